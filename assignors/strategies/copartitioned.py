"""Partition i of joined topics as one bundle, which the sticky solver places."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from heapq import heappop, heappush
from itertools import chain
from typing import TypeAlias

from assignors.group import Group, Member, PartitionsByTopic, Plan
from assignors.strategies.sticky import sticky

Families: TypeAlias = Mapping[str, Sequence[str]]
"""Topics that travel together, under the name of the first. Every topic is in exactly one."""


def families(group: Group, together: Iterable[frozenset[str]] | None = None) -> Families:
    """The families that `together` names, or else the topics with equal partition counts.

    One that no member subscribes to whole is split, so that nothing is left unread.
    """
    if together is None:
        alike = defaultdict(set)
        for topic, count in group.partitions.items():
            alike[count].add(topic)
        together = map(frozenset, alike.values())
    subscriptions = {member.topics for member in group.members}
    found = [part for topics in together for part in _readable_parts(topics, subscriptions)]
    found += ([topic] for topic in group.partitions.keys() - chain.from_iterable(found))
    return {topics[0]: topics for topics in sorted(found)}


def copartitioned(group: Group, families: Families) -> Plan:
    """The best balance of bundles, then the fewest bundles moved."""
    counts = group.partitions
    sizes = {name: max(map(counts.__getitem__, topics)) for name, topics in families.items()}

    @cache
    def readable(topics: frozenset[str]) -> frozenset[str]:
        return frozenset(n for n in topics if n in families and topics.issuperset(families[n]))

    members = [
        Member(member.id, readable(member.topics), owned=owned)
        for member, owned in zip(group.members, _owned_bundles(group, families), strict=True)
    ]
    for member in members:
        member.owned = {name: held for name, held in member.owned.items() if name in member.topics}
    plan = sticky(Group(members, sizes))
    return {member: unbundle(bundles, families, counts) for member, bundles in plan.items()}


def unbundle(
    bundles: PartitionsByTopic, families: Families, counts: Mapping[str, int]
) -> dict[str, list[int]]:
    """The partitions of some bundles. A short topic has no part in the last ones."""
    return {
        topic: [*numbers] if numbers[-1] < count else [n for n in numbers if n < count]
        for name, numbers in bundles.items()
        for topic in families[name]
        if numbers[0] < (count := counts[topic])
    }


def _readable_parts(
    topics: frozenset[str], subscriptions: Iterable[frozenset[str]]
) -> Iterator[list[str]]:
    """The most of `topics` that one member reads, then the most of the rest, and so on."""
    parts = {topics & subscription for subscription in subscriptions}
    largest_first = sorted((-len(part), sorted(part)) for part in parts if part)
    placed: set[str] = set()
    while largest_first:
        _, part = heappop(largest_first)
        if placed.isdisjoint(part):
            placed.update(part)
            yield part
        elif rest := [topic for topic in part if topic not in placed]:
            # Parts only shrink, so one need not be brought up to date until it comes first.
            heappush(largest_first, (-len(rest), rest))


def _owned_bundles(group: Group, families: Families) -> Iterator[PartitionsByTopic]:
    """For each member, the bundles of which it alone has a part. A split one has to move anyway."""
    name_of = {topic: name for name, topics in families.items() for topic in topics}
    touched = []
    seen: dict[str, set[int]] = defaultdict(set)
    split: dict[str, set[int]] = defaultdict(set)
    for member in group.members:
        bundles: dict[str, set[int]] = defaultdict(set)
        for topic, numbers in member.owned.items():
            bundles[name_of[topic]].update(numbers)
        for name, held in bundles.items():
            split[name] |= seen[name] & held
            seen[name] |= held
        touched.append(bundles)
    for bundles in touched:
        yield {name: sorted(own) for name, held in bundles.items() if (own := held - split[name])}
