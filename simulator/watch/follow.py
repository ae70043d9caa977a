"""Polling a live group, within a small part of one core."""

import time
from collections.abc import Callable
from os import PathLike
from threading import Event

from simulator.diagnosis import Entry
from simulator.diagnosis.rules import PATIENCE_S
from simulator.importers.cluster import NoSuchGroupError
from simulator.importers.connection import Connection, UnreachableError, connect
from simulator.importers.live import GroupReader
from simulator.importers.snapshot import Sample, Snapshot
from simulator.watch.judge import Polling, judge
from simulator.watch.result import Watch
from simulator.watch.tracker import Tracker

EVERY_S = 0.5
_SHARE_OF_A_CORE = 0.03
"""For the members, and as much again for the offsets."""


def watch(
    bootstrap_servers: str,
    group: str,
    *,
    seconds: float | None = None,
    every: float = EVERY_S,
    patience: float = PATIENCE_S,
    command_config: str | PathLike[str] | None = None,
    timeout: float = 15.0,
    on_entry: Callable[[Entry], None] = lambda entry: None,
    stop: Event | None = None,
) -> Watch:
    """Follow a group for `seconds`, or until `stop` is set, and judge it. Changes nothing.

    Commits may stand still for `patience` seconds, and a member may hold up a rebalance for a
    third of that, before it counts.
    """
    with connect(bootstrap_servers, command_config, timeout) as connection:
        follower = _Follower(connection, group, round(1_000 * patience), on_entry)
        follower.follow(every, float("inf") if seconds is None else seconds, stop or Event())
    return follower.result()


class _Budget:
    """Spaces out a piece of work so that it takes `_SHARE_OF_A_CORE`."""

    def __init__(self) -> None:
        self.count = 0
        self.due = 0.0
        self._cost = 0.0

    def spend(self, cpu_s: float, now: float) -> None:
        # The first time also loads code and metadata.
        self._cost = 0.7 * self._cost + 0.3 * cpu_s * bool(self.count)
        self.count += 1
        self.due = now + self._cost / _SHARE_OF_A_CORE


class _Follower:
    def __init__(
        self, connection: Connection, name: str, patience_ms: int, tell: Callable[[Entry], None]
    ) -> None:
        self._connection, self._name = connection, name
        self._reader = GroupReader(connection.cluster, [name])
        self._tracker = Tracker(name, patience_ms, tell)
        self._descriptions, self._samples = _Budget(), _Budget()
        connection.call(self._reader.describe)
        self._latest = connection.call(self._reader.sample)[name]
        self._started, self._started_at = time.monotonic(), time.time()
        self._start = connection.call(self._snapshot)
        self._end: Snapshot | Exception = self._start
        self._tracker.see(0, self._reader.groups[name], self._reader.topics, self._latest)

    def _snapshot(self) -> Snapshot:
        return self._reader.snapshot({self._name: self._latest})

    def follow(self, every: float, seconds: float, stop: Event) -> None:
        polled, deadline, last = self._started, self._started + seconds, False
        while not last:
            due = min(deadline, max(polled + every, self._descriptions.due))
            last = stop.wait(max(0, due - time.monotonic())) or due == deadline
            last |= self._tracker.full
            polled = time.monotonic()
            try:
                self._poll(polled, last)
                if last:
                    self._end = self._connection.call(self._snapshot)
            except (UnreachableError, NoSuchGroupError) as error:
                self._end = error
                self._tracker.miss(self._ms(time.monotonic()), str(error))

    def _ms(self, now: float) -> int:
        return round(1_000 * (now - self._started))

    def _poll(self, now: float, last: bool) -> None:
        reader, cpu_s = self._reader, time.process_time()
        before = reader.groups[self._name]
        self._connection.call(reader.describe)
        self._descriptions.spend(time.process_time() - cpu_s, now)
        cpu_s = time.process_time()
        sample: Sample | None = None
        # Only the commits at the very time of a departure tell a clean one from a timeout.
        ids = {member.id for member in reader.groups[self._name].members.values()}
        gone = any(member.id not in ids for member in before.members.values())
        if last or gone or now >= self._samples.due:
            sample = self._latest = self._connection.call(reader.sample)[self._name]
        self._tracker.see(self._ms(now), reader.groups[self._name], reader.topics, sample)
        if sample:
            self._samples.spend(time.process_time() - cpu_s, now)

    def result(self) -> Watch:
        polling = Polling(self._started_at, self._descriptions.count, self._samples.count)
        return judge(self._tracker, self._start, self._end, polling)
