"""Many handlers at once, batches, retries and dead letters: on threads and on tasks."""

import asyncio
import threading
import time
from collections import Counter, defaultdict

import pytest
import sqlalchemy as sa
from kafka import AsyncConsumerRebalanceListener
from kafka.serializer import JsonSerializer
from kafka.structs import OffsetAndMetadata
from sqlalchemy.ext.asyncio import create_async_engine

from assignors import Retry
from assignors.sql import ProcessedRecords
from tests.consumer.support import Handler, every_delivery, field, place, stop

QUICK = Retry(backoff=0.01, max_backoff=0.05)


class Interrupt(BaseException):
    pass


def interrupt(*_):
    raise Interrupt


@pytest.fixture(params=["threads", "tasks"])
def start(request, group):
    """Like `group.start`. With tasks, the handler's body runs on a thread that a task awaits."""

    def with_tasks(handler, consumer=None, **how):
        async def awaiting(record):
            await asyncio.to_thread(handler, record)

        consumer = consumer or group.consumer()
        consumer.run = lambda _, **how: asyncio.run(consumer.run_async(awaiting, **how))
        return group.start(handler, consumer, **how)

    return group.start if request.param == "threads" else with_tasks


def send_keys(group, keys, rounds=1):
    """To one partition, so that only the keys allow work in parallel."""
    return [
        sent
        for _ in range(rounds)
        for key in keys
        for sent in group.send(1, group.partitions[:1], key=key)
    ]


def test_keys_run_at_once_and_each_in_order(group, start):
    send_keys(group, [b"a", b"b", b"c"], 10)
    together, offsets = threading.Barrier(3), defaultdict(list)

    def handle(record):
        together.wait(60)
        offsets[field(record, "key")].append(field(record, "offset"))

    start(handle, concurrency=4, order_by="key")
    group.wait_until_committed()
    assert offsets == {key: [*range(at, 30, 3)] for at, key in enumerate([b"a", b"b", b"c"])}


def test_no_more_than_the_limit_run_and_a_partition_never_runs_twice(group, start):
    group.send(10)
    running, seen_together = [], set()

    def handle(record):
        running.append(number := field(record, "partition"))
        time.sleep(0.01)
        seen_together.add(tuple(sorted(running)))
        running.remove(number)

    start(handle, concurrency=3)
    group.wait_until_committed()
    assert max(map(len, seen_together)) == 3
    assert all(len(set(each)) == len(each) for each in seen_together)


@pytest.mark.parametrize(
    "successor", [{"order_by": "key", "concurrency": 2}, {}], ids=["by key", "plain"]
)
def test_a_key_stuck_in_retries_holds_up_only_itself_and_a_hand_over_repeats_nothing(
    group, start, successor
):
    def fail_for_a(record):
        if field(record, "key") == b"a":
            raise ConnectionError
        done.append(field(record, "offset"))

    done, handler = [], Handler()
    send_keys(group, [b"b", b"a", b"c"], 5)
    first = start(fail_for_a, concurrency=4, order_by=lambda r: field(r, "key"), retry=QUICK)
    group.wait(lambda: len(done) == 10)
    group.wait(lambda: first.status().partitions[group.partitions[0]] == (1, 1, 5))
    stop(first)
    first.close()
    start(handler, **successor)
    group.wait_until_committed()
    assert handler.offsets == [1, 4, 7, 10, 13]


def test_an_error_ends_the_run_after_the_records_in_hand(group, start):
    def handle(record, count):
        together.wait(60)
        if field(record, "key") == b"a":
            raise KeyError
        time.sleep(0.2)

    together, later = threading.Barrier(2), Handler()
    send_keys(group, [b"a", b"b"])
    consumer = start(Handler(handle), concurrency=2, order_by="key")
    assert consumer.outcome.exception(60).record_position == (group.topic, 0, 0)
    start(later, consumer)
    group.wait_until_committed()
    assert later.offsets == [0]


@pytest.mark.parametrize("delivery", ["at-least-once", "at-most-once"])
def test_batches_are_of_one_partition_and_do_not_wait_to_be_full(group, start, delivery):
    group.send(25)
    batches = []
    start(lambda records: batches.append([*map(place, records)]), batch=10, delivery=delivery)
    group.wait(lambda: sum(map(len, batches)) == 100)
    assert 1 < max(map(len, batches)) <= 10
    assert all(len({number for _, number, _ in batch}) == 1 for batch in batches)
    assert sorted((each for batch in batches for each in batch), key=lambda at: at[1]) == group.sent


def test_attempts_back_off_and_end_in_the_dead_letters(group, start, caplog):
    def fail_at_1(record, count):
        if field(record, "offset") == 1:
            times.append(time.monotonic())
            raise ValueError(field(record, "value"))

    def dead_letter(record, error):
        letters.append(
            (place(record), type(error), group.committed().get(group.partitions[0], 0) <= 1)
        )

    group.send(3, group.partitions[:1], b"secret")
    times, letters, handler = [], [], Handler(fail_at_1)
    start(handler, retry=Retry(attempts=3, backoff=0.2), dead_letter=dead_letter)
    group.wait_until_committed()
    assert (handler.offsets, letters) == ([0, 1, 1, 1, 2], [(group.sent[1], ValueError, True)])
    assert times[1] - times[0] >= 0.1 and times[2] - times[1] >= 0.2
    assert f"offset 1 of partition 0 of topic {group.topic}" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("how", "calls", "raised"),
    [
        ({"retry": Retry(attempts=2, backoff=0.01)}, 2, ValueError),
        ({"retry": Retry(on=OSError)}, 1, ValueError),
        ({"dead_letter": lambda record, error: 1 / 0}, 1, ZeroDivisionError),
        ({"dead_letter": interrupt, "concurrency": 2}, 1, Interrupt),
    ],
)
def test_nothing_is_skipped_unless_a_dead_letter_is_taken(group, start, how, calls, raised):
    group.send(2, group.partitions[:1])
    handler = Handler(lambda *_: int("x"))
    error = start(handler, **how).outcome.exception(60)
    assert (type(error), error.record_position, handler.offsets) == (
        raised,
        group.sent[0],
        [0] * calls,
    )
    assert not any(group.committed().values())


def test_only_the_bad_record_of_a_batch_goes_to_the_dead_letters(group, start):
    def handle(records):
        if 3 in (offsets := [field(record, "offset") for record in records]):
            raise ValueError
        done.extend(offsets)

    group.send(8, group.partitions[:1])
    done, letters = [], []
    start(
        handle, batch=5, dead_letter=lambda record, error: letters.append(field(record, "offset"))
    )
    group.wait_until_committed()
    assert (done, letters) == ([0, 1, 2, 4, 5, 6, 7], [3])


@pytest.mark.parametrize("dead_letter", [True, False])
def test_records_that_cannot_be_read_or_ordered(rig, dead_letter):
    for value in (b'{"id": 1}', b"{not json", b'{"no id": 1}', b'{"id": 2}'):
        rig.send(1, rig.partitions[:1], value)
    handler, letters = Handler(), []
    how = {"dead_letter": lambda record, error: letters.append(record.value)} if dead_letter else {}
    consumer = rig.consumer(value_deserializer=JsonSerializer())
    rig.start(handler, consumer, concurrency=4, order_by=lambda record: record.value["id"], **how)
    if dead_letter:
        rig.wait_until_committed()
        assert sorted(handler.offsets) == [0, 3]
        assert sorted(letters, key=str) == [b"{not json", {"no id": 1}]
    else:
        # The bad record might have the id of the last one, which must not overtake it.
        assert (consumer.outcome.exception(60).record_position, handler.offsets) == (
            rig.sent[1],
            [0],
        )


@pytest.mark.parametrize("order_by", ["key", lambda record: record.key])
def test_seeking_past_a_bad_record_passes_no_earlier_one_of_another_key(rig, order_by):
    rig.send(10, rig.partitions[:1], b"1", key=b"a")
    rig.send(1, rig.partitions[:1], b"{not json", key=b"b")
    rig.send(2, rig.partitions[:1], b"1", key=b"c")
    consumer, handler = rig.consumer(value_deserializer=JsonSerializer()), Handler(seconds=0.02)
    with pytest.raises(ValueError) as raised:
        consumer.run(handler, concurrency=4, order_by=order_by)
    consumer.seek(rig.partitions[0], raised.value.record_position.offset + 1)
    rig.start(handler, consumer)
    rig.wait_until_committed()
    assert handler.offsets == [*range(10), 11, 12]


def test_a_dead_letter_is_not_mistaken_for_a_new_topic_when_it_is_read_again(rig, tmp_path):
    for timestamp in (1000, 999):
        rig.send(1, rig.partitions[:1], timestamp_ms=timestamp)
    letters, handler = [], Handler(lambda record, _: 1 / record.offset)
    processed = ProcessedRecords(sa.create_engine(f"sqlite:///{tmp_path}/test.db"))
    consumer = rig.consumer(consumer_timeout_ms=200)
    for _ in range(2):
        consumer.run(
            handler,
            "effectively-once",
            processed=processed,
            dead_letter=lambda *letter: letters.append(letter),
        )
        consumer.seek_to_beginning()
    assert (handler.offsets, len(letters)) == ([0, 1], 1)


def test_a_cancellation_that_is_not_the_consumers_is_an_error(group):
    async def handle(record):
        (other := asyncio.get_running_loop().create_future()).cancel()
        await other

    (sent,) = group.send(1, group.partitions[:1])
    with pytest.raises(RuntimeError, match="cancelled") as raised:
        asyncio.run(group.consumer().run_async(handle))
    assert raised.value.record_position == sent


@pytest.mark.parametrize("closed_from", ["the loop", "a thread"])
def test_an_async_listener_awaits_asyncio_and_commits(rig, closed_from):
    class Listener(AsyncConsumerRebalanceListener):
        async def on_partitions_assigned(self, assigned):
            await consumer.commit_async({rig.partitions[1]: OffsetAndMetadata(0)})
            loops.append(asyncio.get_running_loop())

        async def on_partitions_revoked(self, revoked):
            await asyncio.sleep(0.01)
            loops.append(asyncio.get_running_loop())

    async def handle(record):
        consumer.stop()

    async def main():
        await consumer.run_async(handle)
        consumer.close() if closed_from == "the loop" else await asyncio.to_thread(consumer.close)
        return [loop is asyncio.get_running_loop() for loop in loops]

    rig.send()
    consumer, loops = rig.member(listener=Listener()), []
    assert asyncio.run(main()) == [True, closed_from == "a thread"]


@pytest.mark.parametrize("batch", [None, 4])
@pytest.mark.parametrize("tasks", [False, True])
def test_effectively_once_by_key_applies_each_message_once(group, postgres, tasks, batch):
    def rows(handed):
        return [
            {"key": field(r, "key"), "at": field(r, "offset")}
            for r in (handed if batch else [handed])
        ]

    def fail_every_seventh():
        calls[0] += 1
        if calls[0] % 7 == 0:
            raise ConnectionError

    def apply(handed, connection):
        connection.execute(insert, rows(handed))
        fail_every_seventh()

    async def apply_async(handed, connection):
        await connection.execute(insert, rows(handed))
        fail_every_seventh()

    url, calls = postgres.new_database(), [0]
    plain = sa.create_engine(url, poolclass=sa.NullPool)
    with plain.begin() as connection:
        connection.exec_driver_sql("create table applied (place serial, key bytea, at int)")
    insert = sa.text("insert into applied (key, at) values (:key, :at)")
    send_keys(group, [b"a", b"b", b"c"], 8)
    engine = create_async_engine(url, poolclass=sa.NullPool) if tasks else plain
    processed = ProcessedRecords(engine, message_id=lambda record: field(record, "offset") % 21)
    consumer = group.consumer()
    if tasks:
        consumer.run = lambda _, **how: asyncio.run(consumer.run_async(apply_async, **how))
    how = {"concurrency": 3, "order_by": "key", "batch": batch, "retry": QUICK}
    group.start(apply, consumer, delivery="effectively-once", processed=processed, **how)
    group.wait_until_committed()
    with plain.connect() as connection:
        applied = connection.exec_driver_sql("select at from applied order by key, place")
        assert applied.scalars().all() == sorted(range(21), key=lambda offset: offset % 3)


@pytest.mark.parametrize("delivery", ["at-least-once", "at-most-once"])
def test_cancelling_cancels_the_handlers_and_commits_what_has_finished(group, delivery):
    async def handle(record):
        assert threading.current_thread() is threading.main_thread()
        begun.append(offset := field(record, "offset"))
        if offset == 2:
            waiting.set()
            await asyncio.Event().wait()

    async def main():
        running = asyncio.create_task(group.consumer().run_async(handle, delivery))
        await waiting.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert asyncio.all_tasks() == {asyncio.current_task()}

    group.send(5, group.partitions[:1])
    begun, waiting = [], asyncio.Event()
    asyncio.run(main())
    assert (begun, group.committed()[group.partitions[0]]) == (
        [0, 1, 2],
        2 + (delivery == "at-most-once"),
    )


def test_the_event_loop_goes_on_under_a_backlog_whose_handler_never_awaits(group):
    async def handle(record):
        time.sleep(0.001)
        ticks_seen[ticks] += 1
        if ticks_seen.total() == 400:
            consumer.stop()

    async def main():
        nonlocal ticks
        running = asyncio.create_task(consumer.run_async(handle))
        while not running.done():
            ticks += 1
            await asyncio.sleep(0)
        await running

    group.send(100)
    consumer, ticks, ticks_seen = group.consumer(), 0, Counter()
    asyncio.run(main())
    assert max(ticks_seen.values()) <= 6


def test_each_loop_refuses_what_is_meant_for_the_other(rig, tmp_path):
    async def handle(record, connection):
        raise AssertionError

    rig.send()
    once, url = {"delivery": "effectively-once"}, f":///{tmp_path}/test.db"
    with pytest.raises(TypeError, match="async def"):
        asyncio.run(rig.consumer().run_async(lambda record: None))
    with pytest.raises(TypeError, match="create_async_engine"):
        asyncio.run(
            rig.consumer().run_async(
                handle, processed=ProcessedRecords(sa.create_engine(f"sqlite{url}")), **once
            )
        )
    with pytest.raises(TypeError, match="not an async engine"):
        rig.consumer().run(
            print, processed=ProcessedRecords(create_async_engine(f"sqlite+aiosqlite{url}")), **once
        )


@every_delivery
def test_the_status_counts_what_is_fetched_but_not_handled(group, how):
    released, partition = group.gate(), group.partitions[0]
    consumer = group.consumer()
    assert (consumer.status().state, consumer.status().ready) == ("idle", False)
    group.send(10, [partition])
    handler = Handler(lambda _, count: count == 4 and released.wait())
    group.start(handler, consumer, **how)
    group.wait(lambda: len(handler.seen) == 4)
    reached = time.time()
    group.wait(lambda: (consumer.status().partitions[partition].committed or 0) >= 3)
    status = consumer.status()
    assert (status.ready, status.partitions[partition].position, status.lag) == (True, 3, 7)
    assert status.last_progress <= reached + 0.2
    released.set()
    group.wait(lambda: consumer.status().lag == 0)
    assert consumer.status().last_progress > reached
    consumer.close()
    assert consumer.status().state == "closed"
