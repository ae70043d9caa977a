"""`uniform` where subscriptions differ: direct moves within one topic at a time, never a chain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from simulator.engine.interfaces import GroupSpec
from simulator.trace import Partition, Partitions

_PASSES = 16
_NOBODY = -1


def assign_mixed(group: GroupSpec, member_ids: Sequence[str]) -> dict[str, Partitions]:
    """Keep what can stay, deal the rest to the lightest subscribers, then even out each topic."""
    counts = group.metadata.snapshot.counts(group.metadata.topics)
    owners = {topic: [_NOBODY] * count for topic, count in counts.items() if count}
    subscribers = defaultdict(list)
    sizes = [0] * len(member_ids)
    for member, member_id in enumerate(member_ids):
        spec = group.members[member_id]
        topics = owners.keys() & spec.topics
        for topic in topics:
            subscribers[topic].append(member)
        for topic, number in spec.target:
            if topic in topics and 0 <= number < counts[topic]:
                owners[topic][number] = member
                sizes[member] += 1

    def order(topic: str) -> tuple[float, int, int, int]:
        """Most partitions per subscriber first. Java compares an id's halves as signed numbers."""
        readers, topic_id = len(subscribers[topic]), group.topic_ids[topic]
        return (
            -counts[topic] / readers,
            readers,
            (topic_id >> 64) ^ 2**63,
            (topic_id % 2**64) ^ 2**63,
        )

    ordered = sorted(subscribers, key=order)
    for topic in ordered:
        if _NOBODY in owners[topic]:
            lightest = _lightest(sorted(subscribers[topic], key=sizes.__getitem__), sizes)
            for number, owner in enumerate(owners[topic]):
                if owner == _NOBODY:
                    owners[topic][number] = member = next(lightest)[0]
                    sizes[member] += 1

    shared = [topic for topic in ordered if len(subscribers[topic]) > 1]
    last_changed = None
    for topic in islice(cycle(shared), _PASSES * len(shared)):
        if topic == last_changed:
            break
        if _even_out(owners[topic], subscribers[topic], sizes) or last_changed is None:
            last_changed = topic

    targets: list[list[Partition]] = [[] for _ in member_ids]
    for topic in ordered:
        for number, owner in enumerate(owners[topic]):
            targets[owner].append((topic, number))
    return dict(zip(member_ids, map(frozenset, targets), strict=True))


def _lightest(ranked: list[int], sizes: list[int]) -> Iterator[tuple[int, int]]:
    """Members to give a partition to, each with its count: the lowest level, then the next."""
    level, end = sizes[ranked[0]], 0
    while True:
        while end < len(ranked) and sizes[ranked[end]] == level:
            end += 1
        for place in range(end):
            yield ranked[place], level
        level += 1


def _heaviest(
    ranked: list[int], sizes: list[int], has: dict[int, list[int]]
) -> Iterator[tuple[int, int]]:
    """Members to take a partition from, each with its count. Who has none drops out of `ranked`."""
    start = end = len(ranked)
    level = 0
    while start > 0 or start < end:
        level = sizes[ranked[start - 1]] if start == end else level - 1
        while start > 0 and sizes[ranked[start - 1]] == level:
            start -= 1
        for place in reversed(range(start, end)):
            if has.get(ranked[place]):
                yield ranked[place], level
            else:
                end -= 1
                ranked[place], ranked[end] = ranked[end], ranked[place]


def _even_out(owners: list[int], subscribers: list[int], sizes: list[int]) -> bool:
    """Move one topic's partitions from the heaviest to the lightest, and say whether any moved."""
    ranked = sorted(subscribers, key=sizes.__getitem__)
    if sizes[ranked[-1]] - sizes[ranked[0]] <= 1:
        return False
    has = defaultdict(list)
    for number, owner in enumerate(owners):
        has[owner].append(number)
    moved = False
    pairs = zip(_heaviest(ranked, sizes, has), _lightest(ranked, sizes), strict=False)
    for (giver, most), (taker, fewest) in pairs:
        if most - fewest <= 1:
            break
        owners[has[giver].pop()] = taker
        sizes[giver] -= 1
        sizes[taker] += 1
        moved = True
    return moved
