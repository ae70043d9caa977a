"""Polling live groups, within a small part of one core."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from os import PathLike
from threading import Event

from kafka import errors

from simulator.audit.result import BEST_FIRST
from simulator.diagnosis import Entry
from simulator.diagnosis.rules import PATIENCE_S
from simulator.errors import InputError
from simulator.importers.ages import add_ages
from simulator.importers.cluster import NoSuchGroupError
from simulator.importers.connection import ClusterConnection, UnreachableError, connect
from simulator.importers.live import UNUSED, GroupReader, why_skipped
from simulator.importers.snapshot import SeenGroup, Snapshot
from simulator.watch.judge import PollCounts, judge
from simulator.watch.result import ClusterWatch, Watch
from simulator.watch.tracker import LiveTracker

EVERY_S = 0.5
_LIST_EVERY_S = 10.0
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
        follower = _Follower(connection, [group], patience, lambda _, entry: on_entry(entry))
        follower.follow(every, seconds, stop or Event())
    return follower.result(group, follower.notes)


def watch_all(
    bootstrap_servers: str,
    *,
    seconds: float | None = None,
    every: float = EVERY_S,
    patience: float = PATIENCE_S,
    command_config: str | PathLike[str] | None = None,
    timeout: float = 15.0,
    on_entry: Callable[[str, Entry], None] = lambda group, entry: None,
    stop: Event | None = None,
) -> ClusterWatch:
    """As `watch`, for every group of consumers, and those that appear meanwhile."""
    with connect(bootstrap_servers, command_config, timeout) as connection:
        follower = _Follower(connection, None, patience, on_entry)
        follower.follow(every, seconds, stop or Event())
    watches = [follower.result(name, []) for name in follower.used()]
    watches.sort(
        key=lambda each: (BEST_FIRST.index(each.status), each.final.severity), reverse=True
    )
    return ClusterWatch({each.group: each for each in watches}, follower.skipped(), follower.notes)


class _Budget:
    """Spaces out a piece of work so that it takes `_SHARE_OF_A_CORE`."""

    def __init__(self) -> None:
        self.count = 0
        self.due = 0.0
        self._cost = 0.0

    def spend(self, cpu_s: float, now: float) -> None:
        # The first time does not count, as it also loads code and metadata.
        if self.count:
            self._cost = 0.7 * self._cost + 0.3 * cpu_s
        self.count += 1
        self.due = now + self._cost / _SHARE_OF_A_CORE


@dataclass
class _Followed:
    """One group. Its times count from when it was first seen."""

    tracker: LiveTracker
    start: Snapshot
    latest: SeenGroup
    started: float
    polling: PollCounts
    failure: InputError | None = None
    """Why it could not be described the last time."""

    def ms(self, now: float) -> int:
        return round(1_000 * (now - self.started))

    def miss(self, failure: InputError) -> None:
        if not isinstance(self.failure, NoSuchGroupError):  # Whatever else fails, it is gone.
            self.failure = failure
        self.tracker.miss(self.ms(time.monotonic()), str(failure))


class _Follower:
    """Follows the named groups or, with None, all."""

    def __init__(
        self,
        connection: ClusterConnection,
        names: list[str] | None,
        patience: float,
        tell: Callable[[str, Entry], None],
    ) -> None:
        self._connection, self._patience_ms, self._tell = connection, round(1_000 * patience), tell
        self._reader = GroupReader(connection.cluster, names)
        self._descriptions, self._samples = _Budget(), _Budget()
        self._followed: dict[str, _Followed] = {}
        self._listed = time.monotonic()
        self._reader.describe()
        self._latest = self._reader.sample()
        self._end = self._reader.snapshot(self._latest)
        self._add(self._end)

    @property
    def notes(self) -> list[str]:
        return self._end.notes

    def follow(self, every: float, seconds: float | None, stop: Event) -> None:
        polled, last = time.monotonic(), False
        deadline = inf if seconds is None else polled + seconds
        while not last:
            due = min(deadline, max(polled + every, self._descriptions.due))
            last = stop.wait(max(0, due - time.monotonic())) or due == deadline
            last |= any(each.tracker.full for each in self._followed.values())
            polled = time.monotonic()
            try:
                self._poll(polled, last)
            except (errors.KafkaError, NoSuchGroupError) as error:
                failure = self._connection.explained(error)
                if not isinstance(failure, UnreachableError | NoSuchGroupError):
                    raise
                for each in self._followed.values():
                    each.miss(failure)

    def used(self) -> list[str]:
        return [name for name, each in self._followed.items() if not each.latest.unused]

    def skipped(self) -> dict[str, str]:
        unused = dict.fromkeys(self._followed.keys() - self.used(), UNUSED)
        skipped = self._reader.skipped.items()
        return unused | {n: why_skipped(error) for n, error in skipped if n not in self._followed}

    def result(self, name: str, notes: list[str]) -> Watch:
        followed = self._followed[name]
        started_at, descriptions, samples = followed.polling
        polling = PollCounts(
            started_at, self._descriptions.count - descriptions, self._samples.count - samples
        )
        start = replace(followed.start, notes=notes)
        return judge(
            followed.tracker, start, followed.failure or replace(self._end, notes=notes), polling
        )

    def _add(self, snapshot: Snapshot) -> None:
        """Begin to follow the groups that are new."""
        now = time.monotonic()
        polling = PollCounts(time.time(), self._descriptions.count, self._samples.count)
        for name, group in self._reader.groups.items():
            if name not in self._followed:
                tracker = LiveTracker(name, self._patience_ms, partial(self._tell, name))
                start = Snapshot(
                    {name: snapshot.groups[name]}, snapshot.topics, snapshot.broker_racks
                )
                self._followed[name] = _Followed(tracker, start, group, now, polling)
                tracker.see(0, group, snapshot.topics, self._latest[name])

    def _poll(self, now: float, last: bool) -> None:
        reader, cpu_s = self._reader, time.thread_time()
        if last or now >= self._listed + _LIST_EVERY_S:
            self._listed = now
            reader.list_again()
        reader.describe()
        self._descriptions.spend(time.thread_time() - cpu_s, now)
        cpu_s = time.thread_time()
        new = reader.groups.keys() - self._followed.keys()
        if everything := bool(last or new or now >= self._samples.due):
            samples = self._latest = reader.sample()
        else:
            # Only the commits at the very time of a departure tell a clean one from a timeout.
            left = [
                n
                for n, group in reader.groups.items()
                if _lost_a_member(self._followed[n].latest, group)
            ]
            samples = reader.sample(left) if left else {}
        for name, followed in self._followed.items():
            if group := reader.groups.get(name):
                followed.latest, followed.failure = group, None
                followed.tracker.see(followed.ms(now), group, reader.topics, samples.get(name))
            elif name in reader.skipped:
                followed.miss(self._connection.explained(reader.skipped[name]))
        if everything:
            self._samples.spend(time.thread_time() - cpu_s, now)
        if last or new:
            self._end = reader.snapshot(samples)
            self._add(self._end)
        if last:
            add_ages(self._end, self._connection.cluster)


def _lost_a_member(before: SeenGroup, after: SeenGroup) -> bool:
    if before is after:
        return False
    ids = {member.id for member in after.members.values()}
    return any(member.id not in ids for member in before.members.values())
