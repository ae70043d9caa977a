"""The same calls on `confluent_kafka.Consumer` and on ours: results, callbacks and errors.

docs/guides/confluent.md lists what differs. The last test here pins those.
"""

from contextlib import ExitStack

import confluent_kafka.admin
import pytest
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from assignors.confluent import GroupConsumer
from tests.support.broker import unique
from tests.support.waiting import wait_until

MANUAL = {"enable.auto.commit": False}


class Play(ExitStack):
    """One class of consumer on a topic of its own: two partitions of five records."""

    def __init__(self, broker, kind):
        super().__init__()
        self.kind, self.log, self.topic = kind, [], broker.create_topic(2)
        self.where = {"bootstrap.servers": broker.bootstrap, "log_level": 0}
        self.group = unique("group")
        producer = confluent_kafka.Producer(self.where)
        for number in range(10):
            producer.produce(
                self.topic,
                b"%d" % number,
                b"k",
                number % 2,
                headers={"h": b"v"},
                timestamp=1000 + number,
            )
        assert producer.flush(60) == 0

    def consumer(self, config=(), subscribe=True, **callbacks):
        base = {
            "group.id": self.group,
            "auto.offset.reset": "earliest",
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 20,
        }
        consumer = self.kind(self.where | base | dict(config))
        self.callback(consumer.close)
        if subscribe:
            consumer.subscribe([self.topic], **callbacks)
        return consumer

    def at(self, number, *offset, **more):
        return TopicPartition(self.topic, number, *offset, **more)

    @property
    def both(self):
        return [self.at(0), self.at(1)]

    def read(self, consumer, count):
        messages = [
            wait_until(lambda: [m] if (m := consumer.poll(0.2)) is not None else None)[0]
            for _ in range(count)
        ]
        messages.sort(key=lambda message: message.partition())
        self.note("read", messages)
        return messages

    def call(self, function, *arguments, **keywords):
        try:
            self.note(function.__name__, function(*arguments, **keywords))
        except Exception as error:
            self.note(function.__name__, error)

    def noting(self, name):
        return lambda *arguments: self.note(
            name, [a for a in arguments if not isinstance(a, self.kind)]
        )

    def note(self, name, value):
        self.log.append((name, plain(value)))


def plain(value):
    if isinstance(value, list):
        return [*map(plain, value)]
    if isinstance(value, Message):
        where = value.partition(), value.offset()
        return (
            (plain(value.error()), *where)
            if value.error()
            else (*where, value.key(), value.value(), value.headers(), value.timestamp())
        )
    if isinstance(value, TopicPartition):
        return value.partition, value.offset, value.metadata or None
    if isinstance(value, KafkaError):
        return value.name()
    if isinstance(value, Exception):
        return type(value), plain(value.args[0]) if isinstance(value, KafkaException) else None
    return value


def reading_and_positions(play):
    consumer = play.consumer(MANUAL)
    play.call(consumer.assignment)
    play.call(consumer.position, play.both)
    play.read(consumer, 10)
    play.call(consumer.poll, 0.2)
    play.call(consumer.assignment)
    play.call(consumer.position, [*play.both, TopicPartition("other", 0)])
    play.call(consumer.get_watermark_offsets, play.at(0))
    play.call(consumer.offsets_for_times, [play.at(0, 1004)])
    play.note("memberid", bool(consumer.memberid()))


def consuming_in_bulk(play):
    consumer = play.consumer(MANUAL)
    play.note(
        "sizes",
        [
            len(consumer.consume(size, timeout))
            for size, timeout in ((4, 60), (6, 60), (3, 0.2), (0, 0))
        ],
    )
    play.call(consumer.consume, -1)


def committing_by_hand(play):
    consumer = play.consumer(MANUAL | {"on_commit": play.noting("on_commit")})
    first, *_ = play.read(consumer, 10)
    play.call(consumer.committed, play.both)
    play.call(consumer.commit, first, asynchronous=False)
    play.call(consumer.commit, offsets=[play.at(1, 3, metadata="mine")], asynchronous=False)
    play.call(consumer.committed, play.both, 60)
    play.call(consumer.commit, asynchronous=False)
    play.call(consumer.commit, offsets=[play.at(0, 2)])
    wait_until(lambda: consumer.poll(0.05) or play.log[-1] == ("on_commit", [None, [(0, 2, None)]]))
    play.call(consumer.committed, play.both)


def commits_that_fail(play):
    consumer = play.consumer(MANUAL)
    play.call(consumer.commit, asynchronous=False)
    first, *_ = play.read(consumer, 10)
    play.call(consumer.commit, first, [play.at(0, 1)])
    play.call(
        consumer.commit, offsets=[TopicPartition(unique("missing"), 0, 1)], asynchronous=False
    )
    play.call(consumer.commit, offsets=[play.at(0, 1, metadata="x" * 5000)], asynchronous=False)
    play.call(consumer.commit, asynchronous=False)
    play.call(consumer.commit, asynchronous=False)
    play.call(consumer.store_offsets, first)


def automatic_commits(play):
    consumer = play.consumer({"auto.commit.interval.ms": 100})
    play.read(consumer, 10)
    wait_until(
        lambda: consumer.poll(0.05) or [p.offset for p in consumer.committed(play.both)] == [5, 5]
    )
    consumer.close()
    play.call(play.consumer().poll, 1)


def storing_offsets(play):
    consumer = play.consumer({"enable.auto.offset.store": False})
    messages = play.read(consumer, 10)
    play.call(consumer.store_offsets, messages[1])
    play.call(consumer.commit, asynchronous=False)
    play.call(consumer.store_offsets, offsets=[play.at(1, 4)])
    play.call(consumer.store_offsets, offsets=[TopicPartition("other", 0, 1)])
    play.call(consumer.store_offsets)
    consumer.close()
    play.read(play.consumer(), 4)


def seeking_and_pausing(play):
    consumer = play.consumer(MANUAL)
    play.read(consumer, 10)
    play.call(consumer.seek, play.at(0, 3))
    play.read(consumer, 2)
    play.call(consumer.pause, [play.at(1)])
    play.call(consumer.seek, play.at(1, OFFSET_BEGINNING))
    play.call(consumer.poll, 0.3)
    play.call(consumer.resume, [play.at(1)])
    play.read(consumer, 1)
    play.call(consumer.seek, play.at(1, OFFSET_END))
    play.call(consumer.poll, 0.3)
    play.call(consumer.seek, TopicPartition("other", 0, 1))


def assigning_by_hand(play):
    consumer = play.consumer(subscribe=False)
    consumer.assign([play.at(0, 2)])
    play.read(consumer, 3)
    consumer.incremental_assign([play.at(1)])
    play.read(consumer, 5)
    play.call(consumer.commit, asynchronous=False)
    consumer.incremental_unassign([play.at(0)])
    play.call(consumer.assignment)
    consumer.unassign()
    play.call(consumer.assignment)


def callbacks(strategy):
    def scenario(play):
        def size_of(name):
            return lambda consumer, partitions: play.note(name, len(partitions))

        config = {"partition.assignment.strategy": strategy}
        first = play.consumer(
            config, on_assign=size_of("on_assign"), on_revoke=size_of("on_revoke")
        )
        play.read(first, 10)
        second = play.consumer(config)

        def shared():
            assert first.poll(0.05) is None and second.poll(0.05) is None
            return len(first.assignment()) == len(second.assignment()) == 1

        wait_until(shared)
        first.close()
        # How many rebalances end with nothing new for a member is up to timing.
        play.log[:] = [entry for entry in play.log if entry[1] != 0]

    return scenario


def setting_offsets_in_on_assign(play):
    def from_three(consumer, partitions):
        play.note("on_assign", partitions)
        for partition in partitions:
            partition.offset = 3
        consumer.assign(partitions)

    play.read(play.consumer(on_assign=from_three), 4)


def being_lost(play):
    config = {"session.timeout.ms": 2000, "max.poll.interval.ms": 2000}
    consumer = play.consumer(
        MANUAL | config, on_revoke=play.noting("on_revoke"), on_lost=play.noting("on_lost")
    )
    play.read(consumer, 10)
    admin = confluent_kafka.admin.AdminClient(play.where)
    wait_until(
        lambda: not admin.describe_consumer_groups([play.group])[play.group].result().members
    )
    wait_until(lambda: (consumer.poll(0.05), play.log[-1][0] != "read")[1])


def patterns_and_unsubscribing(play):
    consumer = play.consumer(subscribe=False)
    consumer.subscribe([f"^{play.topic[:-1]}.$"], on_revoke=play.noting("on_revoke"))
    play.read(consumer, 10)
    consumer.unsubscribe()
    wait_until(lambda: consumer.poll(0.05) or not consumer.assignment())
    play.call(consumer.subscribe, "not a list")
    play.call(consumer.subscribe, ["^("])


def the_end_of_a_partition(play):
    consumer = play.consumer({"enable.partition.eof": True})
    play.read(consumer, 12)


def after_closing(play):
    consumer = play.consumer(subscribe=False)
    consumer.close()
    for method in (
        consumer.poll,
        consumer.consume,
        consumer.commit,
        consumer.assignment,
        consumer.memberid,
        consumer.close,
    ):
        play.call(method)


def a_transaction(play):
    consumer = play.consumer(MANUAL)
    play.read(consumer, 10)
    producer = confluent_kafka.Producer(play.where | {"transactional.id": play.group})
    producer.init_transactions()

    def commit(offset, metadata):
        producer.begin_transaction()
        producer.send_offsets_to_transaction([play.at(0, offset)], metadata)
        producer.commit_transaction()

    play.call(commit, 2, before := consumer.consumer_group_metadata())
    other = play.consumer(MANUAL)
    wait_until(lambda: (consumer.poll(0.05), other.poll(0.05), other.assignment())[2])
    play.call(commit, 4, before)
    assert play.log[-1] == ("commit", (KafkaException, "ILLEGAL_GENERATION"))
    producer.abort_transaction()
    play.call(consumer.committed, [play.at(0)])


def bad_configuration(play):
    for config in (
        {"no.such.property": 1},
        {"auto.offset.reset": "never"},
        {"partition.assignment.strategy": "best"},
    ):
        with pytest.raises(KafkaException) as refused:
            play.kind(play.where | {"group.id": "g"} | config)
        play.note("refused", refused.value)


SCENARIOS = {
    each.__name__: each
    for each in (
        reading_and_positions,
        consuming_in_bulk,
        committing_by_hand,
        commits_that_fail,
        automatic_commits,
        storing_offsets,
        seeking_and_pausing,
        assigning_by_hand,
        setting_offsets_in_on_assign,
        being_lost,
        patterns_and_unsubscribing,
        the_end_of_a_partition,
        after_closing,
        a_transaction,
        bad_configuration,
    )
} | {f"callbacks_{name}": callbacks(name) for name in ("range", "cooperative-sticky")}


def played(broker, scenario):
    for kind in (confluent_kafka.Consumer, GroupConsumer):
        with Play(broker, kind) as play:
            scenario(play)
            yield [*play.log]


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_behave_alike(broker, name):
    theirs, ours = played(broker, SCENARIOS[name])
    assert ours == theirs


def test_what_differs(broker):
    def scenario(play):
        consumer = play.consumer({"auto.offset.reset": "latest", "auto.commit.interval.ms": 50})
        wait_until(lambda: consumer.poll(0.5) or consumer.assignment())
        for _ in range(5):
            consumer.poll(0.1)
        if play.kind is GroupConsumer:
            wait_until(
                lambda: consumer.poll(0.05) or consumer.committed([play.at(0)])[0].offset > 0
            )
        play.call(consumer.committed, [play.at(0)])
        play.call(consumer.assign, [play.at(0)])

    theirs, ours = played(broker, scenario)
    assert theirs == [("committed", [(0, -1001, None)]), ("assign", None)]
    assert ours == [
        ("committed", [(0, 5, "assignors/1:df")]),
        ("assign", (KafkaException, "_STATE")),
    ]
