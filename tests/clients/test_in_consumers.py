"""What the clients beneath do to a whole consumer."""

import subprocess
import sys

import confluent_kafka
import pytest
from kafka import errors

from assignors import GroupConsumer
from tests.clients.test_readers import Latin1
from tests.consumer.protocols import ProtocolRig
from tests.consumer.support import Handler, Rig, place, stop
from tests.support.broker import unique


def test_a_record_with_a_bad_header_name_is_a_dead_letter(broker):
    with Rig(broker, partitions=2) as rig:
        bad = rig.send(1, rig.partitions[:1], headers=[(Latin1("\xf6"), b"")])
        good, handler, dead = rig.send(3), Handler(), []
        rig.start(handler, dead_letter=lambda record, error: dead.append(error.record_position))
        rig.wait_until_committed()
        assert (sorted(handler.seen), dead) == (good, bad)


def test_lag_reaches_zero_when_only_a_marker_follows_the_commit(broker, client):
    with Rig(broker, partitions=1, client=client) as rig:
        where = {"bootstrap.servers": broker.bootstrap}
        producer = confluent_kafka.Producer(where | {"transactional.id": unique("id")})
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(rig.topic, b"entry")
        producer.commit_transaction(60)
        with confluent_kafka.Consumer(where | {"group.id": rig.group}) as stock:
            before_marker = [confluent_kafka.TopicPartition(rig.topic, 0, 1)]
            stock.commit(offsets=before_marker, asynchronous=False)
        consumer = rig.start(Handler(), rig.consumer(isolation_level="read_committed"))
        rig.wait(lambda: consumer.status().lag == 0 and rig.committed() == {(rig.topic, 0): 2})


def test_a_handler_may_call_librdkafka_while_another_thread_reads(broker):
    def ask(message):
        for _ in range(5):
            partition = confluent_kafka.TopicPartition(*place(message)[:2])
            assert consumer.get_watermark_offsets(partition, 60) == (0, 1)
            assert rig.topic in consumer.list_topics(rig.topic, 60).topics

    with Rig(broker, partitions=2, client="confluent") as rig:
        rig.send()
        consumer = rig.consumer()
        rig.start(ask, consumer, concurrency=2)
        rig.wait_until_committed()
        stop(consumer)


UNDER_GEVENT = """
import sys
from gevent import monkey
monkey.patch_all()
from assignors import GroupConsumer, confluent
address, topic = sys.argv[1:]
if {client!r} == "confluent":
    settings = {{"bootstrap.servers": address, "group.id": topic, "auto.offset.reset": "earliest"}}
    consumer = confluent.GroupConsumer(settings)
else:
    settings = {{"bootstrap_servers": address, "group_id": topic, "auto_offset_reset": "earliest"}}
    consumer = GroupConsumer(**settings)
consumer.subscribe([topic])
consumer.run(lambda record: (print("handled"), consumer.stop())[0])
consumer.close()
"""


@pytest.mark.parametrize(
    ("client", "expected"), [("confluent", "gevent has patched"), ("kafka-python", "handled")]
)
def test_under_gevent_a_consumer_works_or_says_what_to_do(broker, client, expected):
    with Rig(broker, partitions=1) as rig:
        rig.send()
        program = UNDER_GEVENT.format(client=client)
        command = [sys.executable, "-c", program, broker.bootstrap, rig.topic]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert expected in (ended.stderr if ended.returncode else ended.stdout), ended.stderr


def test_kafka_pythons_fetch_metrics_are_filled(broker):
    with Rig(broker, partitions=1) as rig:
        rig.send(3, value=bytes(1000))
        consumer = rig.start(Handler())
        rig.wait_until_committed()
        metrics = consumer.metrics()["consumer-fetch-manager-metrics"]
        assert metrics["fetch-size-max"] > 3000
        assert metrics["records-per-request-avg"] == metrics["records-lag-max"] == 3


def test_a_strategy_is_refused_where_the_broker_assigns():
    with pytest.raises(errors.KafkaConfigurationError, match="the broker assigns"):
        GroupConsumer(group_protocol="consumer", partition_assignment_strategy=[])


def test_kip_848s_heartbeats_count_in_kafka_pythons_metrics(broker):
    with ProtocolRig(broker, "consumer") as rig:
        rig.wait_for_shares(consumer := rig.start(Handler()))
        assert consumer.metrics()["consumer-coordinator-metrics"]["heartbeat-rate"] > 0
