"""Traffic and members' rates, from a series of samples of a group's offsets.

Commits move in steps, so a member is timed from one of its commits to a later one. It shows its
capacity only while it never runs out of records. That is sure if the records that waited at one
commit were as many as the next covered, and likely if a backlog grew or shrank and did not end.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from simulator.importers.snapshot import (
    OffsetsByTopic,
    Pace,
    PartitionsByTopic,
    Rates,
    Sample,
    SeenMember,
)

_LEAST_BUSY_S = 2.0
_LEAST_BUSY_RECORDS = 5
_LEAST_CHANGE = 0.05
"""A backlog that changes by less, as a share of what was handled, may be only late commits."""
_STEPS_TO_BE_SURE = 3
_GAPS_KEPT = 15
_NOTHING: dict[int, int] = {}


@dataclass(slots=True)
class _Busy:
    """A time in which a member never ran out of records."""

    seconds: float = 0.0
    records: int = 0
    steps: int = 0
    least_step: int = 0


@dataclass(slots=True)
class _Timing:
    owns: PartitionsByTopic = field(default_factory=dict)
    committed_at: float | None = None
    waiting: OffsetsByTopic = field(default_factory=dict)
    """Its lag at `committed_at`, the time of the sample that showed a commit."""
    surely_waiting: OffsetsByTopic = field(default_factory=dict)
    """Without what came since the sample before, which may have come after that commit."""
    busy: _Busy = field(default_factory=_Busy)
    longest: _Busy = field(default_factory=_Busy)
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=_GAPS_KEPT))
    records: int = 0
    seconds: float = 0.0


class RateMeter:
    """Takes the same memory however many samples it is given.

    `sparse` samples are far apart, as in a paste, so that each is taken to follow a commit.
    """

    def __init__(self, *, sparse: bool = False) -> None:
        self._sparse = sparse
        self._first_log_ends: OffsetsByTopic = {}
        self._first_at_s = 0.0
        self._last: Sample | None = None
        self._timings: dict[str, _Timing] = {}
        self._backlog: OffsetsByTopic = {}
        self._tick_s = 0.0

    def add(self, sample: Sample, members: Iterable[SeenMember]) -> None:
        """A member that is left out is forgotten."""
        assert sample.at_s is not None
        if self._last is None:
            self._first_log_ends, self._first_at_s = sample.log_ends, sample.at_s
        before = self._last or sample
        self._last, self._tick_s = sample, sample.at_s - (before.at_s or 0)
        timings = {}
        for member in members:
            timing = timings[member.id] = self._timings.get(member.id) or _Timing()
            self._follow(timing, member.owns, before, sample, sample.at_s)
        self._timings = timings

    def interrupt(self) -> None:
        """Members may have paused, as in a rebalance, so this time says nothing of capacity."""
        for timing in self._timings.values():
            timing.committed_at, timing.busy = None, _Busy()

    def pace(self, member_id: str) -> Pace:
        timing = self._timings.get(member_id) or _Timing()
        busy = timing.longest
        shown = busy.seconds >= _LEAST_BUSY_S and busy.records >= _LEAST_BUSY_RECORDS
        gap = median(timing.gaps) if timing.gaps and not self._sparse else None
        batch = busy.least_step if shown and not self._sparse else 0
        return Pace(
            handled=timing.records / timing.seconds if timing.seconds else 0.0,
            capacity=busy.records / busy.seconds if shown else None,
            sure=shown and (self._sparse or busy.steps >= _STEPS_TO_BE_SURE),
            commit_interval_s=gap,
            largest_batch=batch or None,
        )

    def rates(self) -> Rates | None:
        last = self._last
        if last is None or not (seconds := (last.at_s or 0) - self._first_at_s):
            return None
        traffic = {
            topic: {
                p: max(0, end - first[p]) / seconds for p, end in log_ends.items() if p in first
            }
            for topic, log_ends in last.log_ends.items()
            if (first := self._first_log_ends.get(topic))
        }
        backlog = {topic: lags | self._backlog.get(topic, {}) for topic, lags in last.lag().items()}
        return Rates(seconds, traffic, {key: self.pace(key) for key in self._timings}, backlog)

    def _follow(
        self, timing: _Timing, owns: PartitionsByTopic, before: Sample, sample: Sample, now_s: float
    ) -> None:
        if owns is not timing.owns and owns != timing.owns:
            timing.owns, timing.committed_at, timing.busy = owns, None, _Busy()
        lags: OffsetsByTopic = {}
        handled = waited = surely_waited = left = 0
        committed = unknown_start = False
        for topic, numbers in owns.items():
            old, new = before.committed.get(topic, _NOTHING), sample.committed.get(topic, _NOTHING)
            log_ends = sample.log_ends.get(topic, _NOTHING)
            waiting = timing.waiting.get(topic, _NOTHING)
            lag = lags[topic] = {
                p: max(0, log_ends[p] - new[p]) for p in numbers if p in new and p in log_ends
            }
            if moved := [p for p in lag if new[p] != old.get(p)]:
                committed = True
                unknown_start |= any(p not in old for p in moved)
                handled += sum([max(0, new[p] - old[p]) for p in moved if p in old])
                waited += sum([waiting.get(p, 0) for p in moved])
                surely_waiting = timing.surely_waiting.get(topic, _NOTHING)
                surely_waited += sum([surely_waiting.get(p, 0) for p in moved])
                left += sum([lag[p] for p in moved])
                self._backlog.setdefault(topic, {}).update({p: lag[p] for p in moved})
        timing.records += handled
        timing.seconds += self._tick_s
        if unknown_start:  # A partition's earliest commit does not say how many records it covers.
            timing.committed_at, timing.busy = None, _Busy()
        if committed or self._sparse:
            if timing.committed_at is not None:
                seconds = now_s - timing.committed_at
                behind = self._stayed_behind(seconds, handled, waited, left)
                _step(timing, seconds, handled, waited, handled <= surely_waited or behind)
            timing.committed_at, timing.waiting = now_s, lags
            timing.surely_waiting = lags if self._sparse else _less_arrivals(lags, before, sample)

    def _stayed_behind(self, seconds: float, handled: int, waited: int, left: int) -> bool:
        # More than can have come between a commit and the sample that shows it.
        least = max(_LEAST_BUSY_RECORDS, handled / seconds * max(1, 3 * self._tick_s))
        return min(waited, left) >= least and abs(waited - left) >= _LEAST_CHANGE * handled


def _less_arrivals(lags: OffsetsByTopic, before: Sample, sample: Sample) -> OffsetsByTopic:
    earlier: OffsetsByTopic = {}
    for topic, each in lags.items():
        old, new = before.log_ends.get(topic, _NOTHING), sample.log_ends.get(topic, _NOTHING)
        earlier[topic] = {p: max(0, lag - new[p] + old.get(p, 0)) for p, lag in each.items() if lag}
    return earlier


def _step(timing: _Timing, seconds: float, handled: int, waited: int, was_busy: bool) -> None:
    timing.gaps.append(seconds)
    if not (handled and was_busy):
        timing.busy = _Busy()
        return
    busy = timing.busy
    busy.seconds += seconds
    busy.records += handled
    busy.steps += 1
    if waited > 2 * handled:  # Or its batch may have been all that there was.
        busy.least_step = min(busy.least_step or handled, handled)
    if busy.seconds > timing.longest.seconds:
        timing.longest = busy
