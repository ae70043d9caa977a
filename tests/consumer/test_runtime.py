"""Processes and threads: a fork, a `run()` that has raised, and users' code that takes long."""

import sys
import threading

import pytest

from assignors import CooperativeStickyAssignor, WeightedAssignor, confluent
from tests.consumer.support import Handler, field, stop
from tests.consumer.traffic import fill, keyed, polled, run_program

FORKING = """
    import os, signal
    from tests.consumer.traffic import polled

    consumer = make()
    if (child := os.fork()) == 0:
        signal.alarm(30)
        for use in (lambda: consumer.run(print), lambda: polled(consumer)):
            try:
                use()
            except Exception as error:
                print("refused" if "fork" in str(error) else repr(error), flush=True)
        consumer.close()
        os._exit(0)
    print("status", os.waitpid(child, 0)[1])
    with consumer:
        consumer.run(lambda record: (print("handled"), consumer.stop()) and None)
"""


def test_a_consumer_from_before_a_fork_refuses_the_child_and_serves_the_parent(group):
    group.send(1, group.partitions[:1])
    assert run_program(group, FORKING).split("\n") == ["refused"] * 2 + ["status 0", "handled", ""]


def test_after_run_has_raised_the_partitions_go_to_others_until_it_runs_again(group):
    def fail(record):
        raise ValueError

    failed = group.start(fail, group.consumer(heartbeat_interval_ms=500))
    other = group.start(handler := Handler(), group.consumer(heartbeat_interval_ms=500))
    group.wait_for_shares(failed, other)
    group.members.remove(failed)
    group.send()
    assert isinstance(failed.outcome.exception(60), ValueError)
    assert not failed.status().ready
    group.wait(lambda: sorted(handler.seen) == group.sent)
    group.start(handler, failed)
    group.wait_for_shares(failed, other)


def heartbeats_go_on(rig, proxy):
    enough = proxy.requests()["Heartbeat"] + 3
    rig.wait(lambda: proxy.requests()["Heartbeat"] >= enough, timeout=20)


def behind(rig, proxy, assignor=CooperativeStickyAssignor, **settings):
    settings |= {"bootstrap_servers": proxy.bootstrap, "heartbeat_interval_ms": 100}
    return rig.consumer(assignors=[assignor], **settings)


def test_a_slow_load_function_stops_neither_heartbeats_nor_commits(group, proxy):
    slow, called, finish = threading.Event(), threading.Event(), group.gate()

    def load(topic, partition):
        if slow.is_set():
            called.set()
            finish.wait()
        return 1

    member = group.start(Handler(), behind(group, proxy, WeightedAssignor(load=load, cooldown=1)))
    group.wait_for_shares(member)
    slow.set()
    assert called.wait(60)
    heartbeats_go_on(group, proxy)
    group.send()
    group.wait_until_committed()


def test_a_slow_assignor_does_not_stop_heartbeats(group, proxy):
    called, finish = threading.Event(), group.gate()

    class Slow(CooperativeStickyAssignor):
        def assign(self, *arguments):
            called.set()
            finish.wait()
            return super().assign(*arguments)

    member = group.start(Handler(), behind(group, proxy, Slow))
    assert called.wait(60)
    heartbeats_go_on(group, proxy)
    finish.set()
    group.wait_for_shares(member)


def committing(rig, callback, proxy):
    """A consumer that commits by hand, and a function that commits and later calls `callback`."""
    if rig.client == "confluent":
        consumer = confluent.GroupConsumer(
            {"bootstrap.servers": proxy.bootstrap, "group.id": rig.group, "on_commit": callback}
            | {"auto.offset.reset": "earliest", "enable.auto.commit": False}
            | {"heartbeat.interval.ms": 100},
            [CooperativeStickyAssignor],
        )
        rig.callback(consumer.close)
        consumer.subscribe([rig.topic])
        return consumer, lambda: consumer.commit(asynchronous=True)
    consumer = behind(rig, proxy, enable_auto_commit=False)
    return consumer, lambda: consumer.commit_async(callback=callback)


def test_a_commits_callback_may_take_long_and_commit(group, proxy):
    threads = []

    def callback(*_):
        if not threads:
            threads.append(threading.current_thread())
            heartbeats_go_on(group, proxy)
            if group.client == "confluent":
                consumer.commit(message=records[0], asynchronous=False)
            else:
                consumer.commit()
            threads.append("committed")

    consumer, commit_later = committing(group, callback, proxy)
    group.send()
    records = group.wait(lambda: polled(consumer))
    commit_later()
    group.wait(lambda: polled(consumer) is None or len(threads) == 2)
    assert threads == [threading.current_thread(), "committed"]


def test_what_is_chained_to_commit_async_does_not_stop_heartbeats(rig, proxy):
    consumer, done = behind(rig, proxy, enable_auto_commit=False), []
    rig.send()
    rig.wait(lambda: polled(consumer))
    proxy.delay_replies("OffsetCommit", 0.2, times=1)

    def commit_again(_):
        heartbeats_go_on(rig, proxy)
        consumer.commit()
        done.append(True)

    consumer.commit_async().add_callback(commit_again)
    rig.wait(lambda: polled(consumer) is None or done, timeout=30)


@pytest.fixture
def restless_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


def test_each_callback_is_called_once_when_many_handlers_commit(rig, restless_threads):
    fill(rig, keyed(400, 16, partitions=4))
    consumer, called = rig.consumer(), []

    def handle(record):
        for _ in range(5):
            consumer.commit_async(callback=lambda *_: called.append(record))

    rig.start(handle, consumer, concurrency=8, order_by="key")
    rig.wait(lambda: len(called) >= 2000)
    stop(consumer)
    assert len(called) == 2000


def test_an_error_on_a_worker_outside_its_handler_is_raised(group):
    class Key:
        """Its hash fails once its record is handled, as that of a closed resource might."""

        def __hash__(self):
            if threading.current_thread() in worker:
                raised.append(LookupError("closed"))
                raise raised[-1]
            return 0

    worker, raised = [], []
    handler = Handler(lambda *_: worker.append(threading.current_thread()))
    key = Key()
    group.send(1, group.partitions[:1])
    consumer = group.start(handler, concurrency=2, order_by=lambda record: key)
    group.members.clear()
    # Whether or not the worker asks for the hash again, it must not vanish with the record.
    group.wait(
        lambda: consumer.outcome.done() or group.committed().get(group.partitions[0]) == 1, 30
    )
    consumer.stop()
    error = consumer.outcome.exception(30)
    assert (error and error.__cause__) in (raised or [None])


@pytest.mark.parametrize("threads", [32, pytest.param(200, marks=pytest.mark.slow)])
def test_handlers_in_pure_python_leave_room_for_heartbeats_and_commits(group, threads):
    """benchmarks/concurrency.py measures how far the commits trail."""
    fill(group, keyed(20_000, 20_000, partitions=4))
    handled = []

    def compute(record):
        sum(number * number for number in range(100_000))
        handled.append(field(record, "offset"))

    member = group.start(compute, concurrency=threads, order_by="key")
    group.wait(lambda: len(handled) >= threads)
    generation, finished = member.status().generation, len(handled)
    group.wait(lambda: member.status().lag <= 20_000 - finished)
    group.wait(lambda: any(each.committed for each in member.status().partitions.values()))
    assert member.status().generation == generation
    assert len(handled) < 20_000
    stop(member)
