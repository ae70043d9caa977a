"""Consumers made of the production state machines, feed and handling, on a virtual clock.

It leaves out threads, sockets and the clients. Its network loses, delays and fails replies.
"""

import heapq
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from itertools import count
from operator import attrgetter
from types import SimpleNamespace
from typing import NamedTuple

from kafka import errors

from assignors.clients.feed import Feed
from assignors.delivery import commit_metadata
from assignors.delivery.consumption import Consumption
from assignors.delivery.handling import AsyncHandling
from assignors.delivery.locator import OffsetReset
from assignors.delivery.records import KAFKA_PYTHON
from assignors.membership.assignors import PluginAssignors
from assignors.membership.classic import ClassicMember
from assignors.network import messages
from assignors.network.settings import MemberSettings
from assignors.runtime.reader import Chunk, Read
from tests.virtual.broker import ADDRESS, TOPIC, FakeBroker

SESSION, REBALANCE_TIMEOUT = 10.0, 30.0
READ_SIZE = 7


class Record(NamedTuple):
    partition: int
    offset: int
    key: int
    leader_epoch: int = 0
    timestamp: int = 0


class Sleep(NamedTuple):
    seconds: float

    def __await__(self):
        yield self


class LogReader:
    format = KAFKA_PYTHON

    def __init__(self, world):
        self._world, self._positions, self._paused = world, {}, set()

    def move(self, remove, add):
        for partition in remove:
            del self._positions[partition]
            self._paused.discard(partition)
        self._positions.update(add)

    def pause(self, partitions):
        self._paused.update(partitions)

    def resume(self, partitions):
        self._paused.difference_update(partitions)

    def read(self, seconds):
        """Like the clients, it stays with one partition for as long as that has records."""
        for partition, position in self._positions.items():
            log = self._world.broker.logs[partition.partition]
            start = bisect_left(log, position, key=attrgetter("offset"))
            if partition not in self._paused and (records := log[start : start + READ_SIZE]):
                self._positions[partition] = records[-1].offset + 1
                return Read([Chunk(partition, records, len(records))])
        return Read([])

    def deserialize(self, records):
        return records, {}


class VirtualHandling(AsyncHandling):
    async def _call_dead_letter(self, record, error):
        self._policy.dead_letter(record, error)


class Consumer:
    def __init__(self, world, assignor, instance_id):
        self.world, self.instance_id = world, instance_id
        settings = MemberSettings(
            group_id="g",
            bootstrap_servers=[ADDRESS],
            instance_id=instance_id,
            session_timeout=SESSION,
            rebalance_timeout=REBALANCE_TIMEOUT,
        )
        self.member = ClassicMember(settings, partial(PluginAssignors, [assignor]))
        self.consumption = Consumption(
            self.member, KAFKA_PYTHON, OffsetReset.of("earliest"), world.chance.random
        )
        self.scheduler = self.consumption.scheduler
        self.consumption.use(world.policy, handled=True)
        self.scheduler.accepting = True
        thread = SimpleNamespace(wake=lambda: None)
        self._feed = Feed(LogReader(world), self.consumption, threading.Condition(), thread)
        self._handling = VirtualHandling(self._handle, world.policy, "g")
        self.alive, self.leaving, self.cut_until = True, False, 0.0
        self._due, self._unanswered = 0.0, set()
        self.member.subscribe([TOPIC])
        self.member.join()
        self.step()

    def leave(self):
        self.leaving = True
        self.scheduler.stop()
        self.member.leave()
        self.step()

    def step(self):
        world, consumption = self.world, self.consumption
        if not self.alive:
            return
        consumption.announce([*consumption.unannounced], world.now)
        while self._feed.fill(0, ahead=False):
            world.most_buffered = max(world.most_buffered, self.scheduler.buffered)
        while len(self.scheduler.running) < world.policy.concurrency and (
            turn := consumption.take(world.now)
        ):
            self._resume(turn, self._handling.play(turn))
        for request in consumption.step(world.now):
            self._send(request)
        assert consumption.error is None, repr(consumption.error)
        self.alive = not (self.leaving and self.member.gone)
        due = consumption.next_step_at(world.now)
        assert due > world.now
        if not world.now < self._due <= due:
            self._due = due
            world.at(due, self.step)

    async def _handle(self, handed):
        records = handed if isinstance(handed, list) else [handed]
        try:
            self.world.begin(self, records)
            await Sleep(self.world.duration(records[0]))
            self.world.end(self, records)
        except AssertionError as violation:
            self.world.violations.append(violation)  # Or it would pass for the handler's failure.
            raise

    def _resume(self, turn, coroutine):
        if not self.alive:
            self.world.unfinished.append(coroutine)
            return
        try:
            pause = coroutine.send(None)
        except StopIteration:
            self.consumption.finish(turn, self.world.now)
            self.world.after(0, self.step)
        else:
            self.world.after(pause.seconds, self._resume, turn, coroutine)

    def _send(self, request):
        world = self.world
        if isinstance(request, messages.Join | messages.Sync):
            self._unanswered -= {
                r for r in self._unanswered if isinstance(r, messages.Join | messages.Sync)
            }
        self._unanswered.add(request)
        if isinstance(request, messages.Call):
            world.after(0, self._receive, request, request.function())
            return
        world.after(request.timeout, self._receive, request, errors.KafkaTimeoutError())
        fate = world.fate(self)
        if fate in ("refused", "moved"):
            error = (
                errors.KafkaConnectionError()
                if fate == "refused"
                else errors.CoordinatorLoadInProgressError()
            )
            world.after(world.latency(), self._receive, request, error)
        elif fate != "request lost":
            world.after(world.latency(), self._arrive, request, fate)

    def _arrive(self, request, fate):
        def answer(outcome):
            delay = world.chance.uniform(0, 3) if fate == "late" else world.latency()
            if fate != "reply lost":
                world.after(
                    delay,
                    self._receive,
                    request,
                    errors.KafkaConnectionError() if fate == "reset" else outcome,
                )

        world = self.world
        world.broker.handle(request, self.instance_id, answer, world.now)

    def _receive(self, request, outcome):
        if self.alive and request in self._unanswered:
            self._unanswered.remove(request)
            self.consumption.receive(request, outcome, self.world.now)
            self.step()


class World:
    """It asserts what must hold at every moment. The tests judge the end."""

    FAULTS = ("refused", "moved", "request lost", "reply lost", "reset", "late")

    def __init__(self, chance, policy, partitions):
        self.chance, self.policy, self.now = chance, policy, 0.0
        self.broker = FakeBroker(partitions, SESSION, REBALANCE_TIMEOUT, self._check_commit)
        self.consumers, self.unfinished, self.violations = [], [], []
        self.fault_rate = self.failure_rate = 0.0
        self.failing_keys, self.slow_keys = set(), set()
        self.begun, self.finished = Counter(), Counter()
        self.dead_letters, self.in_hand = set(), {}
        self.most_buffered = self.crashes = 0
        self._latest = defaultdict(lambda: -1)
        self._timers, self._order = [], count()
        self._tick()

    @property
    def records(self):
        return {record for log in self.broker.logs for record in log}

    @property
    def graceful(self):
        return not (self.crashes or self.broker.removals)

    @property
    def running(self):
        return [each for each in self.consumers if each.alive and not each.leaving]

    def at(self, moment, action, *arguments):
        heapq.heappush(self._timers, (moment, next(self._order), action, arguments))

    def after(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def advance(self, seconds):
        end = self.now + seconds
        while self._timers[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._timers)
            action(*arguments)
            if self.violations:
                raise self.violations[0]
        self.now = end

    def produce(self, records, keys):
        for _ in range(records):
            number = self.chance.randrange(len(self.broker.logs))
            # Compaction and transactions leave holes.
            offset = self.broker.end(number) + self.chance.choice([0, 0, 0, 1, 40])
            self.broker.logs[number].append(Record(number, offset, self.chance.randrange(keys)))

    def crash(self, consumer):
        consumer.alive = False
        self.crashes += 1
        self.in_hand = {
            lane: owner for lane, owner in self.in_hand.items() if owner is not consumer
        }

    def fate(self, consumer):
        if self.now < consumer.cut_until:
            return "request lost"
        return self.chance.choice(self.FAULTS) if self.chance.random() < self.fault_rate else None

    def latency(self):
        return self.chance.choice([0.001, 0.002, 0.02])

    def duration(self, record):
        return 2.5 if record.key in self.slow_keys else self.chance.choice([0.001, 0.01, 0.2])

    def begin(self, consumer, records):
        lane = self._lane(records[0])
        # A member that was removed may still be finishing what it began before its session ended.
        assert lane not in self.in_hand or (
            self.in_hand[lane] is not consumer and self.broker.removals
        )
        assert consumer.member.member_id not in self.broker.expired, "began after its session"
        self.in_hand[lane] = consumer
        self.begun.update(records)
        assert {self._lane(record) for record in records} == {lane}

    def end(self, consumer, records):
        lane = self._lane(records[0])
        if self.in_hand.get(lane) is consumer:
            del self.in_hand[lane]
        if (
            any(record.key in self.failing_keys for record in records)
            or self.chance.random() < self.failure_rate
        ):
            raise ConnectionError
        for record in records:
            if not self.finished[record] and (self.graceful or not self.policy.commits_ahead):
                assert record.offset > self._latest[lane] or record in self.dead_letters, (
                    "out of order"
                )
                self._latest[lane] = max(record.offset, self._latest[lane])
            self.finished[record] += 1

    def close(self):
        coroutines = [
            arguments[1] for _, _, action, arguments in self._timers if action.__name__ == "_resume"
        ]
        for coroutine in [*coroutines, *self.unfinished]:
            with suppress(GeneratorExit):
                coroutine.close()

    def _lane(self, record):
        return record.partition, record.key if self.policy.order_by else None

    def _tick(self):
        self.broker.tick(self.now)
        self.after(0.25, self._tick)

    def _check_commit(self, offsets):
        for partition, (offset, metadata, _) in offsets.items():
            assert len(metadata) <= 4096
            (horizon, unfinished), _ = commit_metadata.read(offset, metadata)
            passed = [
                r
                for r in self.broker.logs[partition.partition]
                if r.offset < horizon and r.offset not in unfinished
            ]
            if not self.policy.commits_ahead:
                assert all(self.finished[r] or r in self.dead_letters for r in passed), (
                    "passed unfinished work"
                )
