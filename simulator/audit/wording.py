"""Findings about a real group, and the words for its partitions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from simulator.analysis.findings import Finding
from simulator.common.wording import listing, rough_duration
from simulator.importers.index import GroupIndex
from simulator.scenario.ranges import format_ranges

_TOPICS_NAMED = 3
VIOLATIONS = ("single-owner", "coverage", "subscribed", "no-leader")


def finding(
    rule: str,
    index: GroupIndex,
    message: str,
    partitions: Mapping[str, Sequence[int]] | None = None,
    members: Sequence[str] = (),
    records: int = 0,
) -> Finding:
    pairs = tuple((topic, n) for topic, numbers in (partitions or {}).items() for n in numbers)
    return Finding(
        rule,
        0,
        index.group.name,
        message,
        partitions=pairs,
        members=tuple(members),
        records=records,
        hazard=rule not in VIOLATIONS,
    )


def name_partitions(partitions: Mapping[str, Sequence[int]]) -> str:
    """Such as `orders partitions 0-2 and 5`."""
    named = []
    for topic, numbers in islice(partitions.items(), _TOPICS_NAMED):
        noun = "partitions" if len(numbers) > 1 else "partition"
        named.append(f"{topic} {noun} {listing(format_ranges(numbers).split(','))}")
    return listing([*named, *islice(partitions, _TOPICS_NAMED, None)], _TOPICS_NAMED)


def name_lag(lag: int, *, partial: bool) -> str:
    if partial:
        return f"lag {lag:,} without the partitions that have no commit"
    return f"lag {lag:,}"


def name_age(age_s: float) -> str:
    """Every age is an estimate, and says so."""
    return f"about {rough_duration(age_s)}" if age_s >= 1 else "under 1s"


def name_skipped(skipped: Mapping[str, str]) -> str:
    """Such as `connect group: 2, not authorized: 1`."""
    return ", ".join(f"{why}: {n:,}" for why, n in Counter(skipped.values()).most_common())


def span(fewest: int, most: int) -> str:
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
