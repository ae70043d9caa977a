"""One property dictionary logs in both connections."""

import logging

import pytest
from confluent_kafka import KafkaError, KafkaException

from assignors import GroupConsumer as KafkaPythonConsumer
from assignors.confluent import GroupConsumer
from assignors.network.librdkafka_settings import connection_settings
from tests.consumer.support import Handler, Rig
from tests.support.secured import PASSWORD, secured_broker

WHERE = {"bootstrap.servers": "127.0.0.1:1", "group.id": "g"}


@pytest.mark.java
def test_each_login_joins_reads_and_commits_and_a_wrong_password_is_an_error(caplog):
    with secured_broker() as broker, Rig(broker, 1) as rig:
        caplog.set_level(logging.DEBUG)
        for login in broker.logins().values():
            config = login | {"group.id": rig.group, "auto.offset.reset": "earliest"}
            with GroupConsumer(config) as consumer:
                consumer.subscribe([rig.topic])
                sent = rig.send(2)
                rig.start(handler := Handler(), consumer)
                rig.wait_until_committed()
            assert handler.seen == sent

        # kafka-python's own connections, which the reader uses, log every request at DEBUG.
        with KafkaPythonConsumer(rig.topic, **connection_settings(broker.logins()["plain"])) as own:
            assert own.end_offsets(rig.partitions)

        wrong = broker.logins()["scram"] | {"sasl.password": "not-the-password", "log_level": 0}
        with GroupConsumer(wrong | {"group.id": rig.group}) as consumer:
            consumer.subscribe([rig.topic])
            for _ in range(2):
                with pytest.raises(KafkaException) as refused:
                    consumer.run(print)
                assert refused.value.args[0].code() == KafkaError._AUTHENTICATION
                assert "not-the-password" not in str(refused.value)
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (
            {"group.protocol": "consumer", "partition.assignment.strategy": "range"},
            "the broker assigns",
        ),
        ({"security.protocol": "ssl", "ssl.engine.location": "/engine.so"}, "ssl.engine.location"),
        ({"security.protocol": "ssl", "ssl.sigalgs.list": "RSA+SHA256"}, "ssl.sigalgs.list"),
    ],
)
def test_what_cannot_be_honoured_is_refused(config, named):
    with pytest.raises(KafkaException, match=named):
        GroupConsumer(WHERE | config)
