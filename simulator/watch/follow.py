"""Looking at a live group again and again, within a small part of one core."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from threading import Event

from simulator.analysis.findings import Finding, clock_time
from simulator.audit import GroupAudit, audit
from simulator.common.wording import seconds as in_seconds
from simulator.importers.cluster import NoSuchGroupError
from simulator.importers.connection import Connection, UnreachableError, connect
from simulator.importers.live import GroupReader
from simulator.importers.snapshot import Sample, Snapshot
from simulator.watch.diagnosis import diagnose
from simulator.watch.history import Entry, History
from simulator.watch.result import Watch
from simulator.watch.tracker import Tracker

EVERY_S = 0.5
PATIENCE_S = 30.0
_SHARE_OF_A_CORE = 0.03
"""For the members, and as much again for the offsets."""
_STANDING_HAZARDS = ("past-end", "expired", "self-assigned")
"""The audit's warnings that no deploy causes in passing, and that the history does not show."""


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
        self._connection, self._name, self._patience_ms = connection, name, patience_ms
        self._reader = GroupReader(connection.cluster, [name])
        self._tracker = Tracker(patience_ms, tell)
        self._looks, self._samples = _Budget(), _Budget()
        self._failure: UnreachableError | NoSuchGroupError | None = None
        """That of the latest look."""
        connection.call(self._reader.describe)
        self._latest = connection.call(self._reader.sample)[name]
        self._started, self._started_at = time.monotonic(), time.time()
        self._start = self._end = connection.call(self._snapshot)
        self._tracker.see(0, self._reader.groups[name], self._reader.topics, self._latest)

    def _snapshot(self) -> Snapshot:
        return self._reader.snapshot({self._name: self._latest})

    def follow(self, every: float, seconds: float, stop: Event) -> None:
        looked, deadline, last = self._started, self._started + seconds, False
        while not last:
            due = min(deadline, max(looked + every, self._looks.due))
            last = stop.wait(max(0, due - time.monotonic())) or due == deadline
            last |= self._tracker.full
            looked = time.monotonic()
            self._failure = None
            try:
                self._look(looked, last)
                if last:
                    self._end = self._connection.call(self._snapshot)
            except (UnreachableError, NoSuchGroupError) as error:
                self._failure = error
                self._tracker.miss(self._ms(time.monotonic()), str(error))
        self._tracker.finish()

    def _ms(self, now: float) -> int:
        return round(1_000 * (now - self._started))

    def _look(self, now: float, last: bool) -> None:
        reader, cpu_s = self._reader, time.process_time()
        before = reader.groups[self._name]
        self._connection.call(reader.describe)
        self._looks.spend(time.process_time() - cpu_s, now)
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
        history, name = self._tracker.history, self._name
        first, group = self._start.groups[name], self._end.groups[name]
        rates = self._tracker.meter.rates()
        group = replace(group, earlier=first.latest, rates=rates)
        final = audit(replace(self._end, groups={name: group})).groups[name]
        findings = diagnose(history, group, self._patience_ms)
        if self._failure:
            findings.append(_ended_blind(name, history.unseen[-1][0], self._failure))
        else:
            findings += _standing(final, history.end_ms)
        if rates:
            paces = {stay.member.id: stay.pace for stay in history.stays if stay.pace}
            first.rates = replace(rates, members=paces, backlog=first.lag)
        look_ms = history.end_ms // max(1, self._looks.count)
        sample_ms = history.end_ms // max(1, self._samples.count)
        notes = [*self._end.notes, *self._limits(history, look_ms, sample_ms)]
        started = self._started_at
        return Watch(history, findings, final, self._start, started, look_ms, sample_ms, notes)

    def _limits(self, history: History, look_ms: int, sample_ms: int) -> Iterator[str]:
        yield (
            f"looked at the members every {in_seconds(look_ms)} and at the offsets every "
            f"{in_seconds(sample_ms)}: times are that rough, and a member or a rebalance that "
            "came and went between two looks may have been missed"
        )
        if not any(stay.commits for stay in history.stays):
            yield "saw no commit, so could not tell a timeout from a clean leave"
        for start_ms, end_ms in history.unseen:
            yield f"saw nothing from {clock_time(start_ms)} to {clock_time(end_ms)}"
        if self._tracker.full:
            yield "stopped early, with as many changes as it keeps in memory"


def _ended_blind(group: str, since_ms: int, failure: Exception) -> Finding:
    if isinstance(failure, NoSuchGroupError):
        message = f"{group} was deleted or has expired, with its offsets. Nobody reads for it."
        return Finding("deleted", since_ms, group, message)
    message = f"the cluster stopped answering, so how {group} stands now is unknown: {failure}"
    return Finding("unreachable", since_ms, group, message, hazard=True)


def _standing(final: GroupAudit, at_ms: int) -> Iterator[Finding]:
    for finding in (*final.violations, *final.hazards):
        if not finding.hazard or finding.rule in _STANDING_HAZARDS:
            yield replace(finding, at_ms=at_ms)
