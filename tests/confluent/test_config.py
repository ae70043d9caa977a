"""librdkafka's properties mean what they mean to librdkafka."""

import pytest

from assignors import confluent
from assignors.clients.confluent.config import split
from tests.consumer.support import Handler, Rig

BASE = {"bootstrap.servers": "localhost:9092", "group.id": "g"}


@pytest.mark.parametrize(
    "spelling",
    [
        {"topic.auto.offset.reset": "earliest"},
        {"default.topic.config": {"topic.auto.offset.reset": "earliest"}},
        {"auto.offset.reset": "latest", "topic.auto.offset.reset": "earliest"},
        {"topic.auto.offset.reset": "latest", "auto.offset.reset": "earliest"},
    ],
)
def test_a_topic_property_counts_however_it_is_spelt(spelling):
    assert split(BASE | spelling, None)[:3] == split(BASE, None)[:3]
    plain = split(BASE | {"auto.offset.reset": "earliest"}, None)
    assert split(BASE | spelling, None).reset == plain.reset != split(BASE, None).reset


def test_a_global_property_that_starts_with_topic_keeps_its_name():
    name = "topic.metadata.refresh.interval.ms"
    assert split(BASE | {name: 1000}, None).reader[name] == 1000


def test_topic_auto_offset_reset_reads_what_was_there_before(broker):
    with Rig(broker, partitions=1) as rig:
        sent, handler = rig.send(5), Handler()
        where = {"bootstrap.servers": broker.bootstrap, "group.id": rig.group}
        consumer = confluent.GroupConsumer(where | {"topic.auto.offset.reset": "earliest"})
        rig.callback(consumer.close)
        consumer.subscribe([rig.topic])
        rig.start(handler, consumer)
        rig.wait(lambda: handler.seen == sent)
