"""Counts of records, lag over time, end-to-end delay and load."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil

from simulator.analysis.account import NEVER, Account

LAG_SAMPLES = 500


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
    lag: list[tuple[int, int]] = field(default_factory=list)
    """Times, and how many records had been sent and not yet handled by each."""
    delay_ms: dict[str, int] = field(default_factory=dict)
    """From sending to first handling: `p50`, `p99` and `max`."""
    by_member: dict[str, int] = field(default_factory=dict)
    """Handlings, repeats included."""
    by_partition: dict[str, dict[int, int]] = field(default_factory=dict)
    """Topic -> partition -> distinct records handled."""


def measure_records(account: Account, end_ms: int) -> RecordMetrics:
    sent, handled = account.sent, account.handled
    if not sent.key:
        return RecordMetrics()
    step_ms = max(ceil(end_ms / LAG_SAMPLES), 1)
    changes = [0] * (ceil(end_ms / step_ms) + 1)
    delays: dict[int, int] = {}
    by_topic: dict[str, dict[int, int]] = {}
    first_rows, handled_at_ms = account.first_rows, handled.at_ms
    sent_at_ms, partitions = sent.at_ms, sent.partition
    for source in account.sources:
        load = by_topic.setdefault(source.topic, {})
        for record in source.records:
            if (row := first_rows[record]) != NEVER:
                sent_ms, at_ms = sent_at_ms[record], handled_at_ms[row]
                changes[-(-sent_ms // step_ms)] += 1
                changes[-(-at_ms // step_ms)] -= 1
                delay_ms, partition = at_ms - sent_ms, partitions[record]
                delays[delay_ms] = delays.get(delay_ms, 0) + 1
                load[partition] = load.get(partition, 0) + 1
    for record in account.unread:
        changes[-(-sent.at_ms[record] // step_ms)] += 1
    lag = [(min(n * step_ms, end_ms), behind) for n, behind in enumerate(accumulate(changes))]

    by_member = Counter(handled.member)
    return RecordMetrics(
        processed=len(handled.record) - len(account.repeated_rows),
        lost=sum(len(missing.records) for missing in account.missing),
        duplicated=len(account.repeated_rows),
        reordered=len(account.overtakers),
        unread=len(account.unread),
        peak_lag=max(behind for _, behind in lag),
        lag=lag,
        delay_ms=_quantiles(delays),
        by_member=dict(sorted((name, by_member[n]) for n, name in enumerate(handled.members))),
        by_partition={t: dict(sorted(load.items())) for t, load in by_topic.items() if load},
    )


def _quantiles(counts: dict[int, int]) -> dict[str, int]:
    wanted = {"p50": 0.5, "p99": 0.99, "max": 1}
    found: dict[str, int] = {}
    total, seen = sum(counts.values()), 0
    for value in sorted(counts):
        seen += counts[value]
        for name, part in wanted.items():
            if seen >= part * total:
                found.setdefault(name, value)
    return found
