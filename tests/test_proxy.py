"""The proxy does to stock clients what it says, so that tests which rely on it prove something."""

import socket
import time

import confluent_kafka
import pytest
from kafka import KafkaProducer
from kafka.errors import GroupAuthorizationFailedError
from kafka.protocol.metadata import ApiVersionsRequest

from tests.support.broker import Broker, unique
from tests.support.relay import HOST, port_of
from tests.support.waiting import wait_until


@pytest.fixture
def line(proxy):
    with socket.create_connection((HOST, port_of(proxy.bootstrap)), 60) as connection:
        yield connection


def ask(line):
    request = ApiVersionsRequest(version=0)
    request.with_header()
    line.sendall(request.encode(header=True, framed=True))


def answered(line, seconds=60):
    line.settimeout(seconds)
    try:
        return bool(line.recv(65536))
    except TimeoutError:
        return None


def test_clients_stay_behind_it_when_brokers_move(broker, proxy):
    topic = broker.create_topic(1)
    with KafkaProducer(bootstrap_servers=proxy.bootstrap) as producer:
        producer.send(topic, b"x" * 500_000).get(60)
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": proxy.bootstrap, "group.id": unique("group"), "log_level": 0}
    )
    proxy.move_brokers()
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    assert wait_until(lambda: consumer.poll(0.1)).value() == b"x" * 500_000
    consumer.close()
    assert {"Produce", "Fetch"} <= proxy.requests().keys()


def test_delays_add_up(proxy, line):
    proxy.delay(0.1)
    proxy.delay_replies("ApiVersions", 0.2)
    started = time.monotonic()
    ask(line)
    assert answered(line)
    assert time.monotonic() - started >= 0.4


def test_a_frozen_broker_answers_once_it_is_thawed(broker, proxy, line):
    proxy.freeze(broker.bootstrap)
    ask(line)
    assert answered(line, 0.3) is None
    proxy.thaw()
    assert answered(line)


def test_an_idle_connection_is_forgotten_in_silence(proxy, line):
    ask(line)
    assert answered(line)
    proxy.forget_idle(0.1)
    time.sleep(0.2)
    ask(line)
    assert answered(line, 0.3) is None
    assert proxy.requests() == {"ApiVersions": 1}


@pytest.mark.parametrize(("fault", "answer"), [("lose_replies", None), ("hang_up_on", False)])
def test_a_reply_does_not_come(proxy, line, fault, answer):
    getattr(proxy, fault)("ApiVersions")
    ask(line)
    assert answered(line, 0.3 if answer is None else 60) is answer


def test_connections_are_accepted_and_closed(proxy):
    proxy.accept_and_close()
    with socket.create_connection((HOST, port_of(proxy.bootstrap))) as line:
        assert answered(line) is False
    assert proxy.connections() == 1


def test_a_reply_fails_once(proxy):
    proxy.fail_replies("OffsetFetch", GroupAuthorizationFailedError)
    with Broker(proxy.bootstrap).admin() as admin:
        with pytest.raises(GroupAuthorizationFailedError):
            admin.list_group_offsets("nobody")
        assert admin.list_group_offsets("nobody") == {"nobody": {}}
