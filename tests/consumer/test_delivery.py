"""Handlers under the three guarantees, on a real broker."""

import signal
import subprocess
import sys
import threading

import pytest
import sqlalchemy as sa
from kafka.errors import KafkaConfigurationError

from assignors.internals import coordinator
from assignors.sql import ProcessedRecords
from tests.consumer.support import joining, place
from tests.support.waiting import wait_until

every_delivery = pytest.mark.parametrize(
    "delivery", ["at-most-once", "at-least-once", "effectively-once"]
)


@pytest.fixture
def how(delivery, tmp_path):
    """The arguments of `run` after the handler."""
    if delivery != "effectively-once":
        return {"delivery": delivery}
    engine = sa.create_engine(f"sqlite:///{tmp_path}/test.db")
    return {"delivery": delivery, "processed": ProcessedRecords(engine)}


class Handler:
    """Notes each record's place, and then calls `also` with the number seen so far."""

    def __init__(self, also=lambda count: None):
        self.seen = []
        self.also = also

    def __call__(self, record, connection=None):
        self.seen.append(place(record))
        self.also(len(self.seen))


def handle_until(condition, handler, *members, **how):
    def handled():
        for member in members:
            member.run_once(handler, timeout_ms=10, **how)
        return condition()

    wait_until(handled)


@every_delivery
def test_run_handles_everything_in_order_and_commits(rig, how):
    rig.send(5)
    member = rig.member(enable_auto_commit=False, max_poll_records=3)
    handler = Handler(lambda count: member.stop() if count == 20 else None)
    member.run(handler, **how)
    assert sorted(handler.seen, key=lambda entry: entry[1]) == rig.sent
    assert rig.committed() == dict.fromkeys(rig.partitions, 5)


@pytest.mark.parametrize(("delivery", "expected"), [("at-most-once", 1), ("at-least-once", 0)])
def test_the_commit_comes_before_or_after_the_handler(rig, delivery, expected):
    rig.send(1, rig.partitions[:1])
    during = []
    handler = Handler(lambda _: during.append(rig.committed().get(rig.partitions[0], 0)))
    member = rig.member(auto_commit_interval_ms=1)
    handle_until(lambda: rig.committed().get(rig.partitions[0]), handler, member, delivery=delivery)
    assert during == [expected]


@every_delivery
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("resumed_by", ["itself", "another"])
def test_a_handler_that_raises_skips_nothing(rig, how, error, resumed_by):
    def fail_once(count):
        if count == 3:
            raise error

    rig.send(5)
    handler, member = Handler(fail_once), rig.member()
    with pytest.raises(error):
        member.run(handler, **how)
    if resumed_by == "another":
        member.close()
        member = rig.member()
    handle_until(lambda: set(handler.seen) == set(rig.sent), handler, member, **how)

    again = [] if how["delivery"] == "at-most-once" else [handler.seen[2]]
    assert sorted(handler.seen) == sorted(rig.sent + again)


@every_delivery
@pytest.mark.parametrize("action", ["stop", "close"])
def test_ending_in_the_middle_of_a_batch_loses_nothing(rig, how, action):
    rig.send(5)
    member = rig.member()
    handler = Handler(lambda count: getattr(member, action)() if count == 3 else None)
    member.run(handler, **how)
    assert len(handler.seen) == 3
    member.close()
    handle_until(lambda: set(handler.seen) == set(rig.sent), handler, rig.member(), **how)
    # A handler that closes the consumer has not finished its record by then.
    assert len(handler.seen) == 20 + (action == "close" and how["delivery"] == "at-least-once")


@every_delivery
def test_members_come_and_go_without_a_duplicate(rig, how):
    handler = Handler()
    first, second = rig.member(enable_auto_commit=False), rig.member(enable_auto_commit=False)
    for members in ([first], [first, second], [second]):
        rig.send(3)
        if first not in members:
            first.close()
        threads = [
            threading.Thread(target=member.run, args=[handler], kwargs=how) for member in members
        ]
        for thread in threads:
            thread.start()
        try:
            wait_until(lambda: set(handler.seen) == set(rig.sent))
            share = 4 // len(members)
            wait_until(lambda: all(len(m.assignment()) == share for m in members))  # noqa: B023
        finally:
            for member in members:
                member.stop()
            for thread in threads:
                thread.join()
    assert sorted(handler.seen) == sorted(rig.sent)


def test_a_handler_goes_on_during_a_round(rig):
    member, idle = rig.member(), rig.member()
    rig.settle(member, idle)
    rig.open_round(member)
    sent, handler = rig.send(2, member.assignment()), Handler()
    handle_until(lambda: sorted(handler.seen) == sorted(sent), handler, member)
    assert joining(member)


@every_delivery
def test_an_expelled_member_drops_the_rest_of_its_batch(rig, how):
    def be_expelled(count):
        rig.expel(member)
        wait_until(lambda: member.group_metadata().generation_id == -1)

    rig.send(5, rig.partitions[:1])
    member, handler = rig.member(), Handler(be_expelled)
    handle_until(lambda: handler.seen, handler, member, **how)
    assert len(handler.seen) == 1


def test_at_most_once_handles_nothing_that_it_could_not_commit(rig, monkeypatch):
    # With no heartbeats, only the commit can tell the member that it is out.
    monkeypatch.setattr(coordinator, "_ALERT_SECONDS", 0)
    member = rig.member(heartbeat_interval_ms=100_000, session_timeout_ms=300_000)
    rig.settle(member)
    rig.expel(member)
    rig.send(1, rig.partitions[:1])
    committed = []
    handler = Handler(lambda _: committed.append(rig.committed()[rig.partitions[0]]))
    handle_until(lambda: handler.seen, handler, member, delivery="at-most-once")
    assert committed == [1]


def test_an_idle_member_commits_where_it_starts(rig):
    """Or else its successor, starting from `latest` too, would skip what came in between."""
    rig.send(2)
    member = rig.member(auto_offset_reset="latest", enable_auto_commit=False)
    handle_until(lambda: rig.committed() == dict.fromkeys(rig.partitions, 2), Handler(), member)


def test_a_handler_may_seek_and_pause(rig):
    partition = rig.partitions[0]
    moves = {2: lambda: member.seek(partition, 1), 4: lambda: member.pause(partition)}
    rig.send(5, [partition])
    member, handler = rig.member(), Handler(lambda count: moves.get(count, list)())
    handle_until(member.paused, handler, member)
    assert [offset for *_, offset in handler.seen] == [0, 1, 1, 2]
    member.resume(partition)
    handle_until(lambda: len(handler.seen) == 6, handler, member)
    assert [offset for *_, offset in handler.seen[4:]] == [3, 4]


def test_run_ends_when_idle_or_on_a_signal(rig):
    member = rig.member(consumer_timeout_ms=200)
    member.run(Handler())
    member = rig.member(group_id=f"{rig.group}-2")
    rig.send()
    before = signal.signal(signal.SIGUSR1, lambda *_: member.stop())
    try:
        member.run(handler := Handler(lambda _: signal.raise_signal(signal.SIGUSR1)))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert len(handler.seen) == 1


def test_an_async_handler_is_refused_before_anything_is_skipped(rig):
    async def handler(record):
        raise AssertionError

    rig.send()
    with pytest.raises(TypeError, match="async def"):
        rig.member().run(handler)
    assert not any(rig.committed().values())


def test_bad_arguments(rig):
    member = rig.member()
    with pytest.raises(ValueError, match=r"'at-most-once'.*not 'exactly-once'"):
        member.run(print, "exactly-once")
    with pytest.raises(ValueError, match="pass both"):
        member.run(print, "effectively-once")
    with pytest.raises(TypeError, match="handler"):
        member.run("print")
    with pytest.raises(KafkaConfigurationError, match="group_id"):
        rig.member(group_id=None).run(print)


def test_sqlalchemy_is_loaded_only_on_request():
    script = (
        "import sys; sys.modules['sqlalchemy'] = None\n"
        "from assignors import GroupConsumer\n"
        "import assignors.sql"
    )
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "line 3" in failed.stderr
    assert "pip install sqlalchemy" in failed.stderr
