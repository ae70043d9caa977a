"""`Cluster`: its processes, its time, its producers and its trace."""

import asyncio
import gc
import json
import logging
import signal
import socket
import threading
from collections import Counter
from contextlib import closing

import pytest
import sqlalchemy as sa
from confluent_kafka import KafkaError, KafkaException, Message
from kafka import errors
from sqlalchemy.ext.asyncio import create_async_engine

from assignors import Batch, IdModPartitioner, Retry
from assignors.sql import ProcessedRecords
from simulator import trace
from simulator.report.html import to_html
from simulator.testing import Cluster, StuckError

SETTINGS = {"group_id": "g", "auto_offset_reset": "earliest"}
both_protocols = pytest.mark.parametrize("protocol", ["classic", "consumer"])


@pytest.fixture
def cluster(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("a Cluster opens no socket")

    monkeypatch.setattr(socket.socket, "__init__", refuse)
    with Cluster({"orders": 4, "invoices": 2}, seed=1) as made:
        yield made


def send(cluster, count=20):
    return [cluster.send("orders", b"%d" % n, key=b"%d" % (n % 7)).value for n in range(count)]


def service(handler, *arguments, settings=(), **options):
    def main(cluster):
        with cluster.consumer("orders", **SETTINGS | dict(settings)) as consumer:
            consumer.run(handler, *arguments, **options)

    return main


def rules(findings):
    return {each.rule for each in findings}


# The test's own thread


def test_a_consumer_on_the_tests_own_thread_runs_until_it_is_idle(cluster):
    sent, seen = send(cluster), []
    cluster.consumer("orders", value_deserializer=int, **SETTINGS).run(seen.append)
    assert sorted(each.value for each in seen) == sorted(map(int, sent))
    assert sum(cluster.committed("g").values()) == 20


def test_it_waits_for_a_run_that_first_sets_up_its_transactions(cluster):
    sent, producer = send(cluster), cluster.producer(transactional_id="t")
    copy = service(lambda r, out: out.send("invoices", r.value), "exactly-once", output=producer)
    copy(cluster)
    assert sorted(each.value for each in cluster.records("invoices")) == sorted(sent)


def test_confluents_consumer_gives_its_own_messages(cluster):
    written, seen = cluster.send("orders", b"7", b"k", [("trace", b"1")]), []
    config = {"group.id": "g", "auto.offset.reset": "earliest"}
    with cluster.confluent_consumer(
        config | {"value.deserializer": lambda v, _: int(v)}
    ) as consumer:
        consumer.subscribe(["orders"])
        consumer.run(seen.append)
        assert set(consumer.list_topics().topics["orders"].partitions) == {0, 1, 2, 3}
    (message,) = seen
    assert isinstance(message, Message) and message.error() is None
    assert (message.key(), message.value(), message.headers()) == (b"k", 7, [("trace", b"1")])
    assert (message.partition(), message.timestamp()[1]) == (written.partition, written.timestamp)


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_run_async_waits_in_virtual_time_whatever_loop_the_test_has():
    cluster, seen = Cluster({"orders": 1}), []

    async def handle(record):
        await asyncio.sleep(600)
        seen.append(await asyncio.to_thread(int, record.value))

    send(cluster, 3)
    consumer = cluster.consumer("orders", max_poll_interval_ms=10**6, **SETTINGS)
    asyncio.run(consumer.run_async(handle))
    assert seen == [0, 1, 2] and 1_800 < cluster.now < 1_810


# Processes


@both_protocols
def test_a_crash_repeats_what_was_not_committed_once_the_session_has_run_out(cluster, protocol):
    sent, seen = send(cluster, 400), Counter()
    main = service(lambda r: seen.update([r.value]), settings={"group_protocol": protocol})
    first = cluster.start(main)
    while seen.total() < 150:
        cluster.advance(0.1)
    first.crash()
    crashed_at, uncommitted = cluster.now, seen.total() - sum(cluster.committed("g").values())
    cluster.start(main)
    cluster.drain()
    assert seen.keys() == set(sent) and seen.total() - 400 == uncommitted > 0
    assert 42 < cluster.now - crashed_at < 60
    result = cluster.result()
    assert result.ok and rules(result.hazards) == {"duplicate"}
    assert "handled again, after a crashes" in result.hazards[0].message
    assert to_html(result).startswith("<!doctype html>")


@both_protocols
@pytest.mark.parametrize("delivery", ["at-least-once", "at-most-once"])
def test_a_deploy_repeats_nothing_and_breaks_no_rule(cluster, protocol, delivery):
    sent, seen = send(cluster, 600), []
    main = service(seen.append, delivery, settings={"group_protocol": protocol})
    old = [cluster.start(main), cluster.start(main)]
    for process in old:
        cluster.advance(3.5)
        cluster.start(main)
        process.stop()
    cluster.drain()
    assert sorted(each.value for each in seen) == sorted(sent)
    assert not any(each.running for each in old)
    result = cluster.result()
    assert result.ok and not result.hazards


def test_the_trace_tells_what_at_most_once_and_latest_have_lost(cluster):
    send(cluster, 8)
    main = service(id, "at-most-once", settings={"auto_offset_reset": "latest"})
    process = cluster.start(main)
    cluster.drain()
    send(cluster, 400)
    cluster.advance(1)
    process.crash()
    cluster.start(main)
    cluster.drain()
    result = cluster.result()
    assert result.ok and [each.rule for each in result.hazards] == ["loss", "loss"]


def test_a_crash_runs_no_finally_and_a_stop_does(cluster):
    ended = []

    def main(cluster):
        try:
            service(id)(cluster)
        finally:
            ended.append(cluster.process.name)

    crashing, stopping = cluster.start(main), cluster.start(main)
    cluster.drain()
    crashing.crash()
    stopping.stop()
    cluster.advance(120)
    assert ended == ["b"]


@pytest.mark.parametrize("fault", ["stall", "cut"])
def test_a_member_that_is_away_for_too_long_loses_its_partitions_and_comes_back(cluster, fault):
    seen = []
    main = service(lambda record: seen.append(cluster.process.name))
    away, _ = cluster.start(main), cluster.start(main)
    cluster.drain()
    getattr(away, fault)(100)
    send(cluster, 40)
    cluster.advance(99)
    assert seen == ["b"] * 40
    cluster.drain()
    send(cluster, 40)
    cluster.drain()
    assert set(seen[40:]) == {"a", "b"}
    assert rules(cluster.result().hazards) == {"overlap"} and cluster.result().ok


@pytest.mark.parametrize("loop", ["iteration", "polls that never wait"])
def test_a_poll_loop_ends_cleanly_when_it_is_stopped(cluster, loop):
    sent, seen = send(cluster), []

    def main(cluster):
        with closing(cluster.consumer("orders", **SETTINGS)) as consumer:
            if loop == "iteration":
                seen.extend(consumer)
            while True:
                seen.extend(each for records in consumer.poll().values() for each in records)

    process = cluster.start(main)
    cluster.advance(4)
    process.stop()
    cluster.advance(1)
    assert not process.running
    assert len(seen) == len(sent) == sum(cluster.committed("g").values())


def test_a_process_has_signal_handlers_of_its_own(cluster):
    usual, after_run = [signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGINT)], []

    def main(cluster):
        with cluster.consumer("orders", **SETTINGS) as consumer:
            signal.signal(signal.SIGTERM, lambda *_: consumer.stop())
            consumer.run(id)
        after_run.append("sync")

    async def async_main(cluster):
        with cluster.consumer("orders", **SETTINGS) as consumer:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, consumer.stop)
            await consumer.run_async(asyncio.sleep)
        after_run.append("async")

    processes = cluster.start(main), cluster.start(lambda each: asyncio.run(async_main(each)))
    cluster.drain()
    assert [signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGINT)] == usual
    for process in processes:
        process.stop()
    cluster.drain()
    assert sorted(after_run) == ["async", "sync"]


def test_serving_runs_beside_an_application_and_hands_over_at_its_end(cluster):
    sent, seen = send(cluster), []

    async def handle(record):
        seen.append(record.value)

    async def main(cluster):
        with cluster.consumer("orders", **SETTINGS) as consumer:
            async with consumer.serving(handle):
                await asyncio.sleep(30)

    process = cluster.start(main)
    cluster.advance(31)
    assert sorted(seen) == sorted(sent) and not process.running


def async_service(handler, settings=(), **options):
    async def awaited(record):
        handler(record)

    async def main(cluster):
        with cluster.consumer("orders", **SETTINGS | dict(settings)) as consumer:
            await consumer.run_async(awaited, **options)

    return main


either_kind = pytest.mark.parametrize("kind", [service, async_service])


@both_protocols
@either_kind
@pytest.mark.parametrize("records", [0, 1])
def test_drain_waits_for_a_process_that_has_only_just_started(protocol, kind, records):
    for seed in range(8):
        with Cluster({"orders": 2}, seed) as cluster:
            send(cluster, records)
            for members in (1, 2):
                cluster.start(kind(id, settings={"group_protocol": protocol}))
                cluster.drain()
                held = [e for e in cluster.result().trace.events if isinstance(e, trace.Held)]
                assert len({each.member for each in held if each.partitions}) == members
                assert sum(cluster.committed("g").values()) == records


@either_kind
@pytest.mark.parametrize("fault", [None, "crash", "stop"])
def test_closing_logs_nothing_then_or_later(kind, fault, caplog):
    with Cluster({"orders": 4}) as cluster:
        send(cluster, 400)
        process = cluster.start(kind(id, concurrency=2))
        cluster.advance(3.5)
        if fault:
            getattr(process, fault)()
        caplog.set_level(logging.DEBUG)
    del cluster, process
    gc.collect()
    assert caplog.messages == []


# Time and chance


def test_one_seed_fixes_a_run_and_calls_finish_in_many_orders():
    def order(seed):
        with Cluster({"orders": 4}, seed) as cluster:
            seen = []
            send(cluster)
            for _ in range(2):
                cluster.start(service(seen.append, concurrency=4, order_by="key"))
            cluster.drain()
            return cluster.result().trace.events, tuple(each.value for each in seen)

    assert order(1) == order(1)
    assert len({order(seed)[1] for seed in range(5)}) == 5


@pytest.mark.parametrize(("concurrency", "seconds"), [(1, 14), (7, 2)])
def test_a_call_takes_the_stated_time(concurrency, seconds):
    cluster, times = Cluster({"orders": 1}, handler_time=lambda record: 1.0), []
    send(cluster, 14)
    service(lambda _: times.append(cluster.now), concurrency=concurrency, order_by="key")(cluster)
    assert times[-1] - times[0] + 1 == pytest.approx(seconds, abs=0.02)


# Failures


@pytest.mark.parametrize("waiting_in", ["drain", "a consumer of its own"])
def test_a_handlers_error_fails_the_test_with_its_own_traceback(cluster, waiting_in):
    def charge(record):
        raise LookupError("no such account")

    send(cluster, 1_000)
    cluster.start(service(charge), name="billing-0")
    with pytest.raises(LookupError, match="It ended process billing-0 after 3") as caught:
        if waiting_in == "drain":
            cluster.drain()
        else:
            service(id, retry=Retry(), settings={"group_id": "other"})(cluster)
    assert caught.traceback[-1].name == "charge"


async def _fails_at_once(cluster):
    raise ValueError("needs a producer")


@pytest.mark.parametrize(
    "main",
    [
        service(id, dead_letter="orders"),
        async_service(id, dead_letter="orders"),
        lambda cluster: int("needs a producer"),
        _fails_at_once,
    ],
)
def test_an_error_at_a_processs_start_is_raised_by_drain_on_every_seed(main):
    for seed in range(8):
        with Cluster({"orders": 1}, seed) as cluster:
            cluster.start(main)
            cluster.start(service(id))
            with pytest.raises(ValueError, match="needs a producer"):
                cluster.drain()


def _never_commits(cluster):
    for _ in cluster.consumer("orders", enable_auto_commit=False, **SETTINGS):
        pass


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        (service(lambda _: 1 / 0, retry=Retry()), "last raised ZeroDivisionError, at offset 0"),
        (_never_commits, r"has not committed orders\[\d\] from offset 0 on, which a owns"),
        (lambda cluster: cluster.advance(1e6), "a runs, and neither polls nor runs a consumer"),
        (
            service(id, settings={"consumer_timeout_ms": 1, "auto_offset_reset": "earliest"}),
            "no process is running",
        ),
    ],
)
def test_a_run_that_cannot_end_says_what_it_waits_for(cluster, main, reason):
    cluster.start(main)
    cluster.advance(10)
    send(cluster, 1)
    with pytest.raises(StuckError, match=reason):
        cluster.drain()


def test_the_tests_own_thread_cannot_wait_for_ever_either(cluster):
    with pytest.raises(StuckError, match="the test's own thread still waits"):
        list(cluster.consumer("orders", **SETTINGS))


def test_a_real_thread_is_told_what_to_use(cluster):
    raised = []

    def drain():
        with pytest.raises(RuntimeError, match=r"cluster\.start_thread") as caught:
            cluster.drain()
        raised.append(caught)

    (thread := threading.Thread(target=drain)).start()
    thread.join()
    assert raised


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda c: Cluster(["orders"]), "names with partition counts"),
        (lambda c: Cluster({"orders": 0}), "needs 1 to"),
        (lambda c: Cluster({"orders": 1}, handler_time=-1), "number of seconds"),
        (lambda c: c.send("order", b""), "did you mean 'orders'"),
        (lambda c: c.send("orders", "text"), "must be bytes"),
        (lambda c: c.send("orders", b"", partition=4), "partitions 0 to 3"),
        (lambda c: c.send("orders", b"", headers={"a": b"b"}), "headers"),
        (lambda c: c.advance(float("nan")), "number of seconds"),
        (lambda c: c.start(None), "function of the cluster"),
        (lambda c: c.create_topic("orders", 1), "exists already"),
        (lambda c: c.grow_topic("orders", 4), "needs 5 to"),
        (lambda c: c.truncate("orders", 0, 1), "goes from 0 to 0"),
        (lambda c: service(id, output=object())(c), r"cluster\.producer\(\)"),
    ],
)
def test_a_misuse_is_named(cluster, misuse, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        misuse(cluster)


# Databases


@pytest.mark.parametrize("asynchronous", [False, True])
def test_effectively_once_on_sqlite_outlasts_a_crash_and_a_stall(cluster, tmp_path, asynchronous):
    url, insert = f"sqlite:///{tmp_path}/test.db", sa.text("insert into seen values (:value)")
    with sa.create_engine(url).begin() as connection:
        connection.exec_driver_sql("create table seen (value)")
    sent, options = send(cluster, 24), {"concurrency": 4}

    def handle(record, connection, out):
        out.send("invoices", record.value)
        return connection.execute(insert, {"value": record.value})

    async def main(cluster):
        options["output"] = cluster.producer()
        with cluster.consumer("orders", **SETTINGS) as consumer:
            if asynchronous:
                engine = create_async_engine(
                    url.replace("sqlite", "sqlite+aiosqlite", 1), poolclass=sa.NullPool
                )
                processed = ProcessedRecords(engine)
                await consumer.run_async(handle, "effectively-once", processed=processed, **options)
            else:
                processed = ProcessedRecords(sa.create_engine(url))
                consumer.run(
                    lambda *a: handle(*a) and None,
                    "effectively-once",
                    processed=processed,
                    **options,
                )

    for fault in (lambda p: p.crash(), lambda p: p.stall(100)):
        process, before = cluster.start(main), len(cluster.records("invoices"))
        while len(cluster.records("invoices")) < before + 4:
            cluster.advance(0.01)
        fault(process)
    cluster.start(main)
    cluster.drain()
    with sa.create_engine(url).connect() as connection:
        assert sorted(connection.exec_driver_sql("select * from seen").scalars()) == sorted(sent)
    assert cluster.result().ok


# Producers


def test_the_producer_serializes_places_and_acknowledges(cluster):
    encode = {
        "key_serializer": lambda key: b"%d" % key,
        "value_serializer": lambda v: json.dumps(v).encode(),
    }
    with cluster.producer(partitioner=IdModPartitioner(), **encode) as producer:
        futures = [producer.send("orders", {"id": key}, key) for key in (5, 6, 9)]
        assert cluster.records("orders") == []
        assert [(f.get().partition, f.get().offset) for f in futures] == [(1, 0), (2, 0), (1, 1)]
        with pytest.raises(errors.UnknownTopicOrPartitionError):
            producer.send("nowhere", 1, 1).get()
    assert cluster.records("orders")[0].value == b'{"id": 5}'


def test_confluents_producer_reports_in_poll_and_flush(cluster):
    producer, reports = cluster.confluent_producer(), []
    for topic in ("orders", "nowhere"):
        producer.produce(topic, "v", "k", on_delivery=lambda *report: reports.append(report))
    cluster.advance(1)
    assert (len(producer), reports) == (2, [])
    assert producer.flush() == 0
    (error, message), (failure, _) = reports
    assert (error, message.offset(), failure.code()) == (None, 0, KafkaError.UNKNOWN_TOPIC_OR_PART)


def test_a_transaction_that_is_left_open_holds_readers_back_until_it_times_out(cluster):
    dying, seen = cluster.confluent_producer({"transactional.id": "t"}), []
    dying.init_transactions()
    dying.begin_transaction()
    dying.produce("orders", b"aborted", partition=0)
    dying.flush()
    cluster.send("orders", b"plain", partition=0)
    service(seen.append, settings={"isolation_level": "read_committed"})(cluster)
    assert [each.value for each in seen] == [b"plain"] and cluster.now > 60
    with pytest.raises(KafkaException) as caught:
        dying.commit_transaction()
    assert caught.value.args[0].txn_requires_abort()
    assert len(cluster.records("orders", read_committed=False)) == 2 and cluster.result().ok


def test_dead_letters_and_batches_are_in_the_trace(cluster):
    def handle(records, out):
        if any(each.value == b"3" for each in records):
            raise ValueError

    send(cluster)
    options = {"batch": Batch(8, max_wait=2), "dead_letter": "invoices"}
    service(handle, output=cluster.producer(), **options)(cluster)
    assert [each.value for each in cluster.records("invoices")] == [b"3"]
    assert cluster.result().ok and not cluster.result().hazards
