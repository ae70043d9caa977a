"""Counts of records, lag over time, end-to-end delay and load."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import accumulate, groupby
from math import ceil

from simulator.analysis.account import NEVER, RecordAccount
from simulator.analysis.counted import CountedAccount
from simulator.analysis.curve import Curve
from simulator.trace import Flow, Span

LAG_SAMPLES = 500
_ALMOST_1 = 0.99


@dataclass(frozen=True, slots=True)
class RecordMetrics:
    processed: int = 0
    """Distinct records that were handled."""
    lost: int = 0
    duplicated: int = 0
    """Handlings beyond a record's first."""
    reordered: int = 0
    unread: int = 0
    """Records that still wait in the log at the end."""
    peak_lag: int = 0
    """The most at any millisecond, not only of the samples."""
    lag: list[tuple[int, int]] = field(default_factory=list)
    """Times, and how many records had been sent and not yet handled by each."""
    delay_ms: dict[str, int] = field(default_factory=dict)
    """From sending to first handling: `p50`, `p99` and `max`."""
    by_member: dict[str, int] = field(default_factory=dict)
    """Handlings, repeats included."""
    by_partition: dict[str, dict[int, int]] = field(default_factory=dict)
    """Topic -> partition -> distinct records handled."""


def measure_records(account: RecordAccount, end_ms: int, *, quantiles: bool) -> RecordMetrics:
    sent, handled, counted = account.sent, account.handled, account.counted
    if not (sent.key or any(flow.total for flows in sent.flows.values() for flow in flows)):
        return RecordMetrics()
    lag = _Lag(account, end_ms)
    delays: dict[int, int] = {}
    by_topic: dict[str, dict[int, int]] = {}
    first_rows, handled_at_ms = account.first_rows, handled.at_ms
    sent_at_ms, partitions, times, changes = sent.at_ms, sent.partition, lag.times, lag.changes
    for source in account.sources:
        load, burst = by_topic.setdefault(source.topic, {}), 0
        for record in source.records:
            if (row := first_rows[record]) != NEVER:
                sent_ms, at_ms = sent_at_ms[record], handled_at_ms[row]
                if times[burst] != sent_ms:
                    burst = bisect_left(times, sent_ms, burst)
                changes[burst] += 1
                changes[bisect_left(times, at_ms, burst)] -= 1
                delay_ms, partition = at_ms - sent_ms, partitions[record]
                delays[delay_ms] = delays.get(delay_ms, 0) + 1
                load[partition] = load.get(partition, 0) + 1
    for record in account.unread:
        changes[bisect_left(times, sent_at_ms[record])] += 1

    by_member = Counter({handled.members[n]: count for n, count in Counter(handled.member).items()})
    for spans in handled.spans.values():
        for span in spans:
            by_member[span.member] += span.records
    for (topic, number), spans in counted.firsts.items():
        if spans:
            load = by_topic.setdefault(topic, {})
            load[number] = load.get(number, 0) + sum(span.records for span in spans)
    processed = sum(sum(load.values()) for load in by_topic.values())
    unread = len(account.unread) + counted.unread
    peak_lag, samples = lag.peak_and_samples(unread)
    return RecordMetrics(
        processed=processed,
        lost=sum(len(each.offsets) for each in account.missing)
        + sum(len(gap.offsets) for gap in counted.gaps),
        duplicated=len(account.repeated_rows) + sum(len(each.offsets) for each in counted.repeats),
        reordered=len(account.overtakers),
        unread=unread,
        peak_lag=peak_lag,
        lag=samples,
        delay_ms=_quantiles(delays, counted, processed) if processed and quantiles else {},
        by_member=dict(sorted(by_member.items())),
        by_partition={t: dict(sorted(load.items())) for t, load in by_topic.items() if load},
    )


class _Lag:
    """Known at each time when it can peak: as records are sent, or where its slope changes."""

    def __init__(self, account: RecordAccount, end_ms: int) -> None:
        self._curve = Curve()
        self._at_start = 0
        counted = account.counted
        for partition, (flow, offsets) in counted.owed.items():
            self._add_arrivals(flow, offsets, 1)
            for span in counted.firsts[partition]:
                # A record that is finished within a millisecond counts as handled at its start.
                self._curve.add(span.start_ms - _ALMOST_1, span.end_ms - _ALMOST_1, -span.records)
        for gap in counted.gaps:
            self._add_arrivals(counted.owed[gap.partition][0], gap.offsets, -1)
        self._samples = {*range(0, end_ms, max(ceil(end_ms / LAG_SAMPLES), 1)), end_ms}
        turns = sorted(
            self._samples.union(t for t in self._curve.turning_points() if 0 < t < end_ms)
        )
        self.times = array("q", merge(turns, _distinct(account.sent.at_ms)))
        self.changes = array("i", [0]) * len(self.times)
        """For the caller to fill in: how the lag of listed records changes up to each time."""

    def _add_arrivals(self, flow: Flow, offsets: range, sign: int) -> None:
        self._at_start += sign * len(range(offsets.start, min(offsets.stop, flow.backlog)))
        if steady := range(max(offsets.start, flow.backlog), offsets.stop):
            # The line through the middle of the steps.
            half_step_ms = 0.5 / flow.per_ms
            first_ms = flow.sent_ms(steady.start) - half_step_ms
            last_ms = flow.sent_ms(steady.stop) - half_step_ms
            self._curve.add(first_ms, last_ms, sign * len(steady))

    def peak_and_samples(self, at_end: int) -> tuple[int, list[tuple[int, int]]]:
        peak, peak_ms, samples = self._at_start, None, {}
        lags = zip(self.times, accumulate(self.changes), self._curve.at(self.times), strict=True)
        for at_ms, listed, counted in lags:
            lag = max(listed + self._at_start + ceil(counted - 0.005), 0)
            if lag > peak:
                peak, peak_ms = lag, at_ms
            if at_ms in self._samples:
                samples[at_ms] = lag
        if peak_ms is not None:  # So that a chart of the samples shows it.
            samples[peak_ms] = peak
        samples[self.times[-1]] = at_end
        return max(peak, at_end), sorted(samples.items())


def _distinct(ascending: Iterable[int]) -> Iterator[int]:
    return (value for value, _ in groupby(ascending))


def _delay_lines(flow: Flow, span: Span) -> Iterator[tuple[float, float, int]]:
    """The shortest and longest delay, and how many records lie evenly between the two."""
    start, stop = span.offset, span.offset + span.records
    if backlog := range(start, min(stop, flow.backlog)):
        yield span.finished_ms(backlog[0]), span.finished_ms(backlog[-1]), len(backlog)
    if steady := range(max(start, flow.backlog), stop):
        ends = [max(span.finished_ms(n) - flow.sent_ms(n), 0) for n in (steady[0], steady[-1])]
        yield min(ends), max(ends), len(steady)


def _quantiles(listed: dict[int, int], counted: CountedAccount, total: int) -> dict[str, int]:
    curve, longest = Curve(), max(listed, default=0)
    for partition, spans in counted.firsts.items():
        for span in spans:
            for least, most, records in _delay_lines(counted.owed[partition][0], span):
                step = (most - least) / (records - 1) if records > 1 else 0
                curve.add(least - step - _ALMOST_1, most - _ALMOST_1, records)
                longest = max(longest, int(most + 1e-6))
    points = sorted(curve.turning_points().union(listed))
    wanted, found = {"p50": ceil(0.5 * total) - 1e-7, "p99": ceil(0.99 * total) - 1e-7}, {}
    before, before_point, seen_listed = 0.0, 0, 0
    for point, seen_counted in zip(points, curve.at(points), strict=True):
        line = seen_listed + seen_counted  # Where the straight line from the last point ends.
        seen_listed += listed.get(point, 0)
        for name, rank in wanted.items():
            if name not in found and seen_listed + seen_counted >= rank:
                part = min((rank - before) / (line - before), 1) if line > before else 1
                found[name] = ceil(before_point + part * (point - before_point))
        before, before_point = seen_listed + seen_counted, point
    quantiles = {name: min(max(found.get(name, longest), 0), longest) for name in wanted}
    return quantiles | {"max": longest}
