"""Recorded logs cannot notice that our own consumer's lines have changed. This does."""

import logging

from assignors import GroupConsumer
from tests.explain.support import explained, found
from tests.real_groups.stage import fill
from tests.support.broker import unique


def test_a_consumer_that_is_made_again_and_again(broker, tmp_path, caplog):
    topic, group = broker.create_topic(2), unique("group")
    caplog.set_level(logging.INFO, "assignors.consumer")
    caplog.handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    settings = {"group_id": group, "client_id": "a", "auto_offset_reset": "earliest"}
    for _ in range(3):
        fill(broker, topic, [1])
        with GroupConsumer(topic, bootstrap_servers=broker.bootstrap, **settings) as consumer:
            consumer.run(lambda record, stop=consumer.stop: stop())
    diagnosis = explained(tmp_path, {"app.log": caplog.text})
    assert (diagnosis.group, found(diagnosis)) == (group, [("restart-loop", "a")])
    assert "It closed its consumer each time" in diagnosis.findings[0].message
    assert diagnosis.start.topics[topic].partitions == 2
