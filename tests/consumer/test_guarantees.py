"""Handlers under the three guarantees, with either client."""

import concurrent.futures
import signal
import subprocess
import sys
from collections import Counter

import confluent_kafka
import kafka.future
import pytest
import sqlalchemy as sa
from kafka import KafkaProducer
from kafka.errors import KafkaConfigurationError

from assignors import Retry
from assignors.network import messages
from assignors.sql import ProcessedRecords
from tests.consumer.support import Handler, every_delivery, place, stop


@every_delivery
def test_run_handles_everything_in_order_and_commits(group, how):
    group.send(5)
    consumer = group.consumer(enable_auto_commit=False)
    handler = Handler(lambda _, count: consumer.stop() if count == 20 else None)
    consumer.run(handler, **how)
    assert sorted(handler.seen, key=lambda entry: entry[1]) == group.sent
    assert group.committed() == dict.fromkeys(group.partitions, 5)


@pytest.mark.parametrize(("delivery", "expected"), [("at-most-once", 1), ("at-least-once", 0)])
def test_the_commit_comes_before_or_after_the_handler(group, delivery, expected):
    group.send(1, group.partitions[:1])
    during = []
    handler = Handler(lambda *_: during.append(group.committed().get(group.partitions[0], 0)), 0.3)
    group.start(handler, delivery=delivery)
    group.wait(lambda: during)
    assert during == [expected]


@every_delivery
@pytest.mark.parametrize(
    ("error", "resumed_by"), [(ValueError, "itself"), (KeyboardInterrupt, "another")]
)
def test_a_handler_that_raises_skips_nothing_and_its_record_is_named(group, how, error, resumed_by):
    def fail_once(record, count):
        if count == 3:
            raise error

    group.send(5)
    handler, consumer = Handler(fail_once), group.consumer()
    with pytest.raises(error) as raised:
        consumer.run(handler, **how)
    topic, number, offset = handler.seen[2]
    assert raised.value.record_position == (topic, number, offset)
    raised.match(f"offset {offset} of partition {number} of topic {topic}")
    if resumed_by == "another":
        consumer.close()
        consumer = group.consumer()
    group.start(handler, consumer, **how)
    group.wait(lambda: set(handler.seen) == set(group.sent))
    again = [] if how["delivery"] == "at-most-once" else [handler.seen[2]]
    assert sorted(handler.seen) == sorted(group.sent + again)


@every_delivery
@pytest.mark.parametrize("action", ["stop", "close"])
def test_ending_in_the_middle_of_a_backlog_loses_nothing(group, how, action):
    group.send(5)
    consumer = group.consumer()
    handler = Handler(lambda _, count: getattr(consumer, action)() if count == 3 else None)
    consumer.run(handler, **how)
    assert len(handler.seen) == 3
    consumer.close()
    group.start(handler, **how)
    group.wait(lambda: set(handler.seen) == set(group.sent))
    # A handler that closes the consumer has not finished its record by then.
    assert len(handler.seen) == 20 + (action == "close" and how["delivery"] == "at-least-once")


@every_delivery
def test_members_come_and_go_under_a_backlog_without_a_duplicate(group, how):
    group.send(100)
    handler = Handler(seconds=0.005)
    first = group.start(handler, **how)
    group.wait(lambda: handler.seen)
    second = group.start(handler, **how)
    group.wait_for_shares(first, second)
    group.send(10)
    stop(first)
    first.close()
    group.wait(lambda: set(handler.seen) == set(group.sent))
    assert sorted(handler.seen, key=lambda entry: entry[1]) == sorted(group.sent)


@every_delivery
def test_an_expelled_member_drops_the_rest_of_its_backlog(group, how):
    def be_expelled(record, count):
        if count == 1:
            group.hold(consumer)
            group.expel(consumer)
            group.wait(lambda: consumer.status().generation == -1)

    group.send(5, group.partitions[:1])
    consumer, handler = group.consumer(), Handler(be_expelled)
    group.start(handler, consumer, **how)
    group.wait(lambda: handler.seen and not consumer.status().partitions)
    assert len(handler.seen) == 1


def test_at_most_once_handles_nothing_that_it_could_not_commit(group):
    handler = Handler()
    consumer = group.start(handler, delivery="at-most-once")
    group.wait(lambda: len(group.committed()) == 4)
    commits = group.hold(consumer, messages.CommitOffsets)
    group.send()
    group.wait(lambda: commits.requests and consumer.status().lag == 4)
    assert not handler.seen
    commits.release()
    group.wait(lambda: len(handler.seen) == 4)


def test_a_start_at_the_latest_offset_is_committed_before_the_first_record(group):
    """Or a crash in the handler would have the next owner start further on."""
    group.send(2)
    consumer, handler = group.consumer(auto_offset_reset=None), Handler()
    commits = group.hold(consumer, messages.CommitOffsets)
    group.start(handler, consumer)
    group.wait(lambda: [p.position for p in consumer.status().partitions.values()] == [2] * 4)
    late = group.send()
    group.wait(lambda: consumer.status().lag == 4)
    assert not handler.seen
    commits.release()
    group.wait(lambda: sorted(handler.seen) == late)


def test_a_handler_may_seek_and_pause(group):
    def call(method, *offset):
        if group.client == "confluent":
            where = confluent_kafka.TopicPartition(*partition, *offset)
            getattr(consumer, method)(where if offset else [where])
        else:
            getattr(consumer, method)(partition, *offset)

    partition = group.partitions[0]
    moves = {2: ("seek", 1), 4: ("pause",)}
    group.send(5, [partition])
    consumer = group.consumer()
    handler = Handler(lambda _, count: call(*moves[count]) if count in moves else None)
    group.start(handler, consumer)
    group.wait(lambda: group.committed().get(partition) == 3)
    assert handler.offsets == [0, 1, 1, 2]
    call("resume")
    group.wait(lambda: handler.offsets[4:] == [3, 4])


def test_run_ends_on_a_signal(group):
    consumer = group.consumer()
    group.send()
    before = signal.signal(signal.SIGUSR1, lambda *_: consumer.stop())
    try:
        consumer.run(handler := Handler(lambda *_: signal.raise_signal(signal.SIGUSR1)))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert len(handler.seen) == 1


def test_a_handler_that_returns_before_its_work_is_done_is_refused(group):
    async def coroutine(record):
        raise AssertionError

    def generator(record):
        yield

    group.send()
    consumer, dead = group.consumer(), []
    for handler in (
        coroutine,
        generator,
        lambda record: coroutine(record),
        lambda record: concurrent.futures.Future(),
        lambda record: kafka.future.Future(),
    ):
        with pytest.raises(TypeError, match="run_async"):
            consumer.run(handler, retry=Retry(), dead_letter=lambda *letter: dead.append(letter))
    assert not dead
    assert not any(group.committed().values())


def test_commits_pass_the_markers_of_transactions(group):
    settings = {"bootstrap_servers": group.broker.bootstrap, "transactional_id": group.group}
    with KafkaProducer(**settings) as producer:
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.send(group.topic, b"", partition=0).get(60)
            end()
    handler = Handler()
    consumer = group.start(handler, group.consumer(isolation_level="read_committed"))
    group.wait(lambda: group.committed().get(group.partitions[0]) == 4)
    assert (handler.offsets, consumer.status().lag) == ([0], 0)


def test_two_members_share_one_sqlite_file(group, tmp_path):
    group.send(20)
    handler = Handler(seconds=0.02)
    for _ in range(2):
        # A member waits 5 s for the lock by default. This only makes it give up sooner.
        engine = sa.create_engine(f"sqlite:///{tmp_path}/test.db?timeout=0.05")
        group.start(handler, delivery="effectively-once", processed=ProcessedRecords(engine))
    group.wait_until_committed()
    assert Counter(handler.seen).keys() == set(group.sent)


def test_run_once_counts_what_it_handled(rig):
    rig.send(3)
    consumer, seen, handled = rig.member(max_poll_records=5), [], []
    while sum(handled) < 12:
        handled.append(
            consumer.run_once(
                lambda record: seen.append(place(record)), "at-most-once", timeout_ms=0
            )
        )
    assert (sorted(seen), max(handled) <= 5) == (sorted(rig.sent), True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"delivery": "just-once"}, r"'at-most-once'.*not 'just-once'"),
        ({"delivery": "exactly-once"}, "needs output="),
        ({"delivery": "effectively-once"}, "pass both"),
        ({"concurrency": 0}, "concurrency"),
        ({"batch": True}, "batch"),
        ({"order_by": "id"}, "order_by"),
        ({"retry": 3}, "Retry"),
        ({"dead_letter": "topic"}, "dead_letter"),
        ({"delivery": "at-most-once", "retry": Retry()}, "drop retry="),
    ],
)
def test_bad_arguments(rig, arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        rig.member().run(print, **arguments)


def test_what_cannot_run(rig):
    by_position = ProcessedRecords(sa.create_engine("sqlite://"))
    with pytest.raises(ValueError, match="message_id="):
        rig.member().run(print, "effectively-once", processed=by_position, order_by="key")
    with pytest.raises(TypeError, match="handler"):
        rig.member().run("print")
    with pytest.raises(KafkaConfigurationError, match="group_id"):
        rig.member(group_id=None).run(print)
    for arguments in ({"attempts": 0}, {"backoff": -1}, {"on": "OSError"}):
        with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
            Retry(**arguments)


@pytest.mark.parametrize(
    ("module", "package"), [("sql", "sqlalchemy"), ("confluent", "confluent_kafka")]
)
def test_an_extra_is_loaded_only_on_request(module, package):
    script = (
        f"import sys; sys.modules[{package!r}] = None\n"
        "from assignors import GroupConsumer\n"
        f"import assignors.{module}"
    )
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "line 3" in failed.stderr
    assert f"pip install {package.replace('_', '-')}" in failed.stderr
