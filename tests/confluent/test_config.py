"""librdkafka's properties mean what they mean to librdkafka."""

import confluent_kafka
import pytest

from assignors import confluent
from assignors.clients.confluent.config import split
from tests.consumer.support import Handler, Rig
from tests.support.broker import unique
from tests.support.waiting import wait_until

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


def test_librdkafkas_reader_gets_nothing_that_is_ours():
    ours = {"group.protocol": "consumer", "group.remote.assignor": "range"}
    ours |= {"key.deserializer": str, "value.deserializer": str}
    config = split(BASE | ours, None)
    assert (config.member.protocol, config.member.remote_assignor) == ("consumer", "range")
    assert not config.reader.keys() & ours.keys()


def test_a_commit_interval_is_known_only_if_it_was_set():
    assert split(BASE, None).commit_interval is None
    assert split(BASE | {"auto.commit.interval.ms": 250}, None).commit_interval == 0.25


def test_patterns_and_the_blacklist_choose_the_topics_that_librdkafka_chooses(broker):
    stem = unique("x")
    names = ["12", "ab", "a.b", "7-secret", "named", "banned"]
    for name in [*(f"{stem}-{name}" for name in names), f"inside-{stem}-end"]:
        broker.create_topic(1, name=name)
    topics = [f"^{stem}-[[:digit:]]+", f"^nothing|{stem}-end", rf"^{stem}-a\>"]
    topics += [f"{stem}-named", f"{stem}-banned"]
    chosen = []
    for kind in (confluent_kafka.Consumer, confluent.GroupConsumer):
        settings = {"bootstrap.servers": broker.bootstrap, "group.id": unique("group")}
        with kind(settings | {"topic.blacklist": "secret$,ban+ed"}) as consumer:
            consumer.subscribe(topics)
            owned = wait_until(lambda c=consumer: (c.poll(0.05), c.assignment())[1])
            chosen.append({each.topic.replace(stem, "") for each in owned})
    assert chosen == [{"-12", "-a.b", "-named", "inside--end"}] * 2
