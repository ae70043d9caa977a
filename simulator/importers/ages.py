"""How old a group's unread records are, without reading one.

ListOffsets gives the first record that is not older than a timestamp. If that lies past a commit,
the record at the commit is older. So a search over timestamps finds its age, with Describe alone.
"""

import time
from collections.abc import Callable, Generator, Mapping
from itertools import count, takewhile
from typing import TypeAlias, TypeVar

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network.admin import OffsetQuestion
from simulator.importers.cluster import LiveCluster
from simulator.importers.snapshot import (
    NEAR_RETENTION,
    OffsetsByTopic,
    OldestUnread,
    Sample,
    SeenGroup,
    Snapshot,
)

T = TypeVar("T")
AskOffsets: TypeAlias = Callable[
    [list[OffsetQuestion]], Mapping[OffsetQuestion, int | Exception | None]
]
Search: TypeAlias = Generator[list[OffsetQuestion], list[int], T]
"""It yields questions, and is sent an offset for each, or -1 if no record is that new."""

_STEP = 1.1
"""From one age that is tried to the next. All groups try the same, and so share the answers."""
_NONE_SO_NEW = -1


def add_ages(snapshot: Snapshot, cluster: LiveCluster) -> None:
    """Fill in each group's `oldest` and `expiring`, and the retention of the topics with lag."""
    try:
        _add_ages(snapshot, cluster)
    except errors.KafkaError as error:
        snapshot.notes.append(f"cannot tell how old the unread records are: {error}")


def _add_ages(snapshot: Snapshot, cluster: LiveCluster) -> None:
    ask, now_ms = cluster.admin.offsets, round(time.time() * 1_000)
    waiting = {name: _unread(group) for name, group in snapshot.groups.items()}
    ages = _ages_to_try(now_ms)
    oldest = _in_step({name: _oldest(each, now_ms, ages) for name, each in waiting.items()}, ask)
    snapshot.retention = cluster.retention({p.topic for each in waiting.values() for p in each})
    near_ms = {
        topic: round(NEAR_RETENTION * retention.ms)
        for topic, retention in snapshot.retention.items()
        if retention.ms is not None
    }
    searches = {}
    for name, group in snapshot.groups.items():
        group.oldest = oldest[name]
        if group.oldest:
            # Most groups are nowhere near, which their oldest record has shown already.
            most_ms = 1_000 * group.oldest.age_s * _STEP
            reached = [t for t in group.topics if t in near_ms and near_ms[t] <= most_ms]
            searches[name] = _older_than(waiting[name], {t: now_ms - near_ms[t] for t in reached})
    for name, counts in _in_step(searches, ask).items():
        snapshot.groups[name].expiring = counts


def _unread(group: SeenGroup) -> dict[TopicPartition, range]:
    """The offsets that wait on each partition, the most first.

    A single one does not count: it may be a transaction's marker, which nobody commits.
    """
    committed, log_ends, _ = group.latest or Sample({}, {})
    waiting = {}
    for topic, lags in group.lag.items():
        starts = group.starts.get(topic, {})
        for number in lags:
            first = max(committed[topic][number], starts.get(number, 0))
            if log_ends[topic][number] - first > 1:
                waiting[TopicPartition(topic, number)] = range(first, log_ends[topic][number])
    return dict(sorted(waiting.items(), key=lambda item: -len(item[1])))


def _in_step(searches: Mapping[str, Search[T]], ask: AskOffsets) -> dict[str, T]:
    """Run all searches side by side, so that each round is one question to the cluster."""
    known: dict[OffsetQuestion, int] = {}
    results = {}
    asked: dict[str, list[OffsetQuestion] | None] = dict.fromkeys(searches)
    while asked:
        new = [q for questions in asked.values() for q in questions or () if q not in known]
        for question, offset in ask(new).items():
            if isinstance(offset, Exception):
                raise offset
            known[question] = _NONE_SO_NEW if offset is None else offset
        for name, questions in list(asked.items()):
            search = searches[name]
            try:
                if questions is None:
                    asked[name] = next(search)
                else:
                    asked[name] = search.send([known[each] for each in questions])
            except StopIteration as done:
                results[name] = done.value
                del asked[name]
    return results


def _ages_to_try(now_ms: int) -> list[int]:
    """In milliseconds, from a second back to the epoch."""
    ages = (round(1_000 * _STEP**power) for power in count())
    return [*takewhile(lambda age: age < now_ms, ages), now_ms]


def _oldest(
    waiting: dict[TopicPartition, range], now_ms: int, ages: list[int]
) -> Search[OldestUnread | None]:
    """Find the age on one partition, drop all that are no older, and go on with the rest."""
    found, candidates, younger_than = None, list(waiting), 0
    while candidates:
        partition, *candidates = candidates
        if (index := (yield from _age(partition, waiting[partition], now_ms, ages))) is None:
            continue
        if found is None or index > younger_than:
            age_ms = (ages[index - 1] + ages[index]) / 2 if index else 0
            found, younger_than = OldestUnread(*partition, age_ms / 1_000), index
        offsets = yield [(each, now_ms - ages[younger_than]) for each in candidates]
        pairs = zip(candidates, offsets, strict=True)
        candidates = [each for each, offset in pairs if _older(waiting[each], offset)]
    return found


def _older_than(
    waiting: dict[TopicPartition, range], moments: Mapping[str, int]
) -> Search[OffsetsByTopic]:
    """How many unread records on each partition were written before its topic's moment."""
    partitions = [each for each in waiting if each.topic in moments]
    offsets = yield [(each, moments[each.topic]) for each in partitions]
    counts: OffsetsByTopic = {}
    for partition, offset in zip(partitions, offsets, strict=True):
        if older := _older(waiting[partition], offset):
            counts.setdefault(partition.topic, {})[partition.partition] = older
    return counts


def _age(
    partition: TopicPartition, waiting: range, now_ms: int, ages: list[int]
) -> Search[int | None]:
    """The place of the least of `ages` that the first waiting record has not reached."""
    (first,) = yield [(partition, 0)]
    if first == _NONE_SO_NEW:  # The records have no timestamps, or the partition has gone.
        return None
    waiting = range(max(first, waiting.start), waiting.stop)  # Compaction leaves gaps.
    low, high = 0, len(ages) - 1
    while low < high:
        middle = (low + high) // 2
        (offset,) = yield [(partition, now_ms - ages[middle])]
        low, high = (middle + 1, high) if _older(waiting, offset) else (low, middle)
    return low


def _older(waiting: range, offset: int) -> int:
    """How many waiting records come before an offset that a timestamp gave."""
    if offset == _NONE_SO_NEW:
        return len(waiting)
    return max(0, min(offset, waiting.stop) - waiting.start)
