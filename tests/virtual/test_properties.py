"""Hypothesis drives membership and delivery through joins, crashes, failures and a bad network."""

import logging
import random
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assignors import CooperativeStickyAssignor, IdModAssignor, RangeAssignor, Retry
from assignors.clients import feed
from assignors.delivery import handling, partition
from assignors.delivery.committer import Committer
from assignors.delivery.policy import Policy
from assignors.membership.classic import ClassicMember
from tests.virtual.world import READ_SIZE, Consumer, World

KEYS = 6
GRACEFUL = ["join", "leave", "produce", "wait", "stuck key", "slow key", "mend keys"]
HARSH = [*GRACEFUL, "crash", "cut", "bad network", "good network"]


def histories(kinds):
    return st.fixed_dictionaries(
        {
            "seed": st.integers(0, 2**32),
            "delivery": st.sampled_from(["at-least-once", "at-most-once"]),
            "buffer": st.sampled_from([6, 40]),
            "concurrency": st.sampled_from([1, 2, 8]),
            "order_by": st.sampled_from([None, "key"]),
            "batch": st.sampled_from([None, None, 3]),
            "attempts": st.sampled_from([None, 2]),
            "assignor": st.sampled_from([CooperativeStickyAssignor, IdModAssignor, RangeAssignor]),
            "static": st.booleans(),
            "events": st.lists(st.sampled_from(kinds), min_size=4, max_size=14),
        }
    )


@contextmanager
def virtual_world(seed, buffer, delivery, concurrency, order_by, batch, attempts):
    once = delivery == "at-most-once"
    policy = Policy(
        delivery,
        concurrency=concurrency,
        order_by=order_by,
        batch=batch,
        retry=None if once else Retry(attempts, max_backoff=1.0),
        dead_letter=lambda record, error: world.dead_letters.add(record),
    )
    world = World(random.Random(seed), policy, partitions=4)
    small = {"_RECORDS": buffer, "_PARTITION_RECORDS": buffer // 2 + 2, "_STARVING": 2}
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(feed, monotonic=lambda: world.now, **small))
        stack.enter_context(patch.object(handling, "monotonic", lambda: world.now))
        stack.enter_context(patch.object(partition, "MAX_UNFINISHED", 8))
        stack.callback(logging.disable, logging.NOTSET)
        stack.callback(world.close)
        logging.disable(logging.ERROR)
        yield world


def play(assignor, static, events, **arguments):
    with virtual_world(**arguments) as world:
        chance = world.chance

        def join():
            taken = {each.instance_id for each in world.consumers if each.alive}
            free = next(f"pod-{n}" for n in range(99) if f"pod-{n}" not in taken)
            world.consumers.append(Consumer(world, assignor, free if static else None))

        world.failure_rate = 0.1
        join()
        world.produce(60, KEYS)
        for event in events:
            world.advance(chance.choice([0.003, 0.05, 0.4, 1.5]))
            victim = chance.choice(world.running or [None])
            if event == "join" or victim is None:
                join()
            elif event == "leave":
                victim.leave()
            elif event == "crash":
                world.crash(victim)
            elif event == "cut":
                victim.cut_until = world.now + chance.choice([3, 15])
            elif event == "produce":
                world.produce(chance.choice([5, 80]), KEYS)
            elif event == "wait":
                world.advance(6)
            elif event in ("stuck key", "slow key"):
                keys = world.failing_keys if event == "stuck key" else world.slow_keys
                keys.add(chance.randrange(KEYS))
            elif event == "mend keys":
                world.failing_keys, world.slow_keys = set(), set()
            else:
                world.fault_rate = 0.25 * (event == "bad network")
        world.advance(3)
        world.fault_rate = world.failure_rate = 0.0
        world.failing_keys, world.slow_keys = set(), set()
        join()
        settle(world)
    judge(world)
    assert world.most_buffered <= 2 * arguments["buffer"] + READ_SIZE
    return world


def settle(world):
    ends = {each: world.broker.end(each.partition) for each in world.broker.partitions}
    for _ in range(120):
        world.advance(1)
        running = world.running
        owned = sorted(name for each in running for name in each.consumption.partitions)
        committed = {name: offset.offset for name, offset in world.broker.offsets.items()}
        if (
            owned == world.broker.partitions
            and committed == ends
            and all(each.member.settled and not each.scheduler.buffered for each in running)
            and not any(each.alive and each.leaving for each in world.consumers)
        ):
            return
    raise AssertionError(f"the group did not come to rest: {owned}, {committed}, {ends}")


def judge(world):
    done = set(world.finished) | world.dead_letters
    if world.policy.commits_ahead:
        assert max(world.begun.values(), default=0) <= 1, "begun twice"
    if world.graceful or not world.policy.commits_ahead:
        assert done == world.records, "lost"
    if world.graceful:
        assert max(world.finished.values(), default=0) <= 1, "repeated"
        assert world.dead_letters.isdisjoint(world.finished), "repeated"


@settings(max_examples=120)
@given(histories(GRACEFUL))
def test_joins_leaves_and_failing_handlers_lose_and_repeat_nothing(history):
    play(**history)


@settings(max_examples=120)
@given(histories(HARSH))
def test_each_guarantee_survives_crashes_and_lost_late_and_failed_replies(history):
    play(**history)


def release_without_committing(self, partition):
    return True


def commit_what_was_fetched(self, *, ahead=False):
    return self.fetched is not None and partition.Progress(self.fetched)


def forget_the_gaps(self, *, ahead=False, honest=partition.Partition.progress):
    return (progress := honest(self, ahead=ahead)) and partition.Progress(progress.offset)


def outlive_the_session(self, request):
    self.session_ends = float("inf")


def ignore_the_key(self, key, honest=partition.Partition._lane):
    return honest(self, object())


@pytest.mark.parametrize(
    ("owner", "method", "mistake"),
    [
        (Committer, "is_committed", release_without_committing),
        (partition.Partition, "progress", commit_what_was_fetched),
        (partition.Partition, "progress", forget_the_gaps),
        (ClassicMember, "_renew_session", outlive_the_session),
        (partition.Partition, "_lane", ignore_the_key),
    ],
)
def test_a_planted_mistake_is_caught(owner, method, mistake):
    events = ["stuck key", "produce", "cut", "wait", "wait"]
    changes = ["slow key", *["produce", "join", "produce", "leave"] * 3]
    how = {"buffer": 40, "concurrency": 8, "order_by": "key", "batch": None, "attempts": None}
    with patch.object(owner, method, mistake), pytest.raises(AssertionError):
        for seed in range(60):
            chosen = events if mistake is outlive_the_session else changes
            play(
                CooperativeStickyAssignor, False, chosen, seed=seed, delivery="at-least-once", **how
            )
