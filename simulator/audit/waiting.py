"""Lag as time: how long records have waited, when the wait will end, and what retention takes."""

from collections.abc import Iterator, Mapping
from math import inf

from simulator.analysis.findings import Finding
from simulator.audit.offsets import LAG_WORTH_TELLING, owners_of
from simulator.audit.wording import finding, name_partitions
from simulator.common.wording import plural, rough_duration
from simulator.importers.index import GroupIndex
from simulator.importers.snapshot import NEAR_RETENTION, OldestUnread, Retention, SeenGroup

_COMMIT_INTERVAL_S = 6
"""A member that keeps up may have this much uncommitted, as clients commit every 5 seconds."""


def oldest_unread(group: SeenGroup) -> OldestUnread | None:
    """Without timestamps, as in a paste, it is how long the lag took to write at today's rate."""
    if group.oldest or not group.rates:
        return group.oldest
    estimates = (
        OldestUnread(topic, number, lag / rate)
        for topic, lags in group.lag.items()
        for number, lag in lags.items()
        if lag > 1 and (rate := group.rates.traffic.get(topic, {}).get(number))
    )
    return max(estimates, key=lambda each: each.age_s, default=None)


def catch_up_s(index: GroupIndex) -> float | None:
    """How long the member that needs longest will take, if all go on as they did in the sample.

    Infinite if one of them is not gaining. None if nobody is behind, or one could not be timed.
    """
    if not (rates := index.group.rates):
        return None
    needed, uncommitted = [], index.group.uncommitted()
    for member in index.group.members.values():
        lags = [rates.backlog.get(t, {}).get(n, 0) for t, held in member.owns.items() for n in held]
        backlog = sum(lag for lag in lags if lag > 1)  # One may be a transaction's marker.
        arriving, pace = rates.arriving(member.owns), rates.members.get(member.id)
        if backlog <= arriving * _COMMIT_INTERVAL_S:
            continue
        # Without a commit, nothing says how much of a partition is left to read.
        owned = member.owns.items()
        unknown = any(n in uncommitted.get(topic, ()) for topic, held in owned for n in held)
        if unknown or not (pace and pace.capacity):
            return None
        needed.append(backlog / (pace.capacity - arriving) if pace.capacity > arriving else inf)
    return max(needed, default=None)


def retention(index: GroupIndex, known: Mapping[str, Retention]) -> Iterator[Finding]:
    group = index.group
    for topic in group.topics:
        if group.members and not index.readers[topic]:
            continue
        limits = known.get(topic)
        if limits and limits.ms is not None and (counts := group.expiring.get(topic)):
            kept = rough_duration(limits.ms / 1_000)
            left = rough_duration(round(limits.ms * (1 - NEAR_RETENTION)) / 1_000)
            why = f"within {left}, by their timestamps and the topic's retention.ms of {kept}"
        elif (limits is None or limits.by_size) and (counts := _at_the_start(group, topic)):
            why = (
                f"soon: over {NEAR_RETENTION:.0%} of what the log still holds is unread, and its "
                "start has moved (an estimate, from offsets alone)"
            )
        else:
            continue
        partitions, total = {topic: sorted(counts)}, sum(counts.values())
        message = (
            f"retention may take {plural(total, 'unread record')} of {name_partitions(partitions)} "
            f"{why}. Raise it until the group has caught up"
        )
        yield finding("retention", index, message, partitions, owners_of(index, partitions), total)


def _at_the_start(group: SeenGroup, topic: str) -> dict[int, int]:
    """The unread records in the oldest part of each log that is being cut.

    A log that starts right at the commit is passed over: Kafka Streams cuts its topics there.
    """
    counts = {}
    for number, lag in group.lag.get(topic, {}).items():
        start = group.starts.get(topic, {}).get(number)
        if start and group.latest and lag >= LAG_WORTH_TELLING:
            held = group.latest.log_ends[topic][number] - start
            if NEAR_RETENTION * held < lag < held:
                counts[number] = lag - int(NEAR_RETENTION * held)
    return counts
