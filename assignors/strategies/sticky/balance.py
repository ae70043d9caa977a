"""Goal 1: the partition counts that give the best balance, whoever owns what now."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import heapify, heapreplace
from math import floor
from typing import NamedTuple

from assignors.group import Group
from assignors.strategies.sticky.bitsets import Bitset, bitset, elements, union
from assignors.strategies.sticky.network import Network


class Tier(NamedTuple):
    """Members that share some topics among themselves alone, as evenly as arithmetic allows."""

    subscribers: dict[str, Bitset]
    """The topics, each with its subscribers in this tier."""
    fewest: dict[int, int]
    """By member, the fewest partitions that it may get."""
    most: dict[int, int]
    """The same, or one more."""


def balanced_tiers(group: Group, weights: Sequence[float]) -> Iterator[Tier]:
    """Split the group so that a plan has the best balance just if it keeps to every tier.

    Try to share everything evenly. If subscriptions forbid it, the partitions that are left over
    mark out members that must get more than the rest, and each side is solved on its own.
    """
    first: dict[frozenset[str], int] = {}
    stand_ins = [first.setdefault(member.topics, i) for i, member in enumerate(group.members)]
    parts = [_subscribers(group)]
    while parts:
        if not (subscribers := parts.pop()):
            continue
        supply: dict[Bitset, int] = defaultdict(int)
        for topic, subscriber_set in subscribers.items():
            supply[subscriber_set] += group.partitions[topic]
        members = {member: weights[member] for member in elements(union(supply))}
        tier = Tier(subscribers, *_even_quotas(sum(supply.values()), members))
        if crowded := _crowded(supply, tier, stand_ins):
            parts.append({t: them for t, them in subscribers.items() if not them & ~crowded})
            parts.append({t: rest for t, them in subscribers.items() if (rest := them & ~crowded)})
        else:
            yield tier


def _marginal_cost(count: int, weight: float) -> float:
    """What a member's `count`-th partition adds to the sum of count² / weight."""
    return (2 * count - 1) / weight


def _even_quotas(total: int, weights: Mapping[int, float]) -> tuple[dict[int, int], dict[int, int]]:
    """The fewest and the most that each member could get if all subscribed to everything."""
    alike = Counter(weights.values())
    # Start just short of the proportional quotas, then add the cheapest partitions.
    per_weight = max(0, total - len(weights)) / sum(weights.values())
    counts = {weight: floor(per_weight * weight) for weight in alike}
    left = total - sum(counts[weight] * members for weight, members in alike.items())
    cheapest = [(_marginal_cost(count + 1, weight), weight) for weight, count in counts.items()]
    heapify(cheapest)
    while left > 0:
        last_cost = cheapest[0][0]
        fewest = counts.copy()
        while cheapest[0][0] == last_cost:
            weight = cheapest[0][1]
            counts[weight] += 1
            left -= alike[weight]
            heapreplace(cheapest, (_marginal_cost(counts[weight] + 1, weight), weight))
    most = {member: counts[weight] for member, weight in weights.items()}
    return {member: fewest[weight] for member, weight in weights.items()} if left else most, most


def _crowded(supply: Mapping[Bitset, int], tier: Tier, stand_ins: Sequence[int]) -> Bitset:
    """The members that subscriptions force above the even quota; none if it can be reached."""
    if len(supply) == 1:
        return 0
    # Members that subscribe alike are interchangeable here, so one of them stands for all.
    fewest, most = [0] * len(stand_ins), [0] * len(stand_ins)
    for member, count in tier.most.items():
        fewest[stand_ins[member]] += tier.fewest[member]
        most[stand_ins[member]] += count
    standing = bitset({stand_ins[member] for member in tier.most})
    network = Network(fewest)
    # The topics with fewest subscribers go first, which leaves the least to reroute.
    subscriber_sets = sorted(supply, key=int.bit_count)
    for subscriber_set in subscriber_sets:
        network.add_pool(supply[subscriber_set], subscriber_set & standing, {})
    network.find_tight_arcs()
    stuck = network.flood()
    if min(network.excess) >= 0:
        for member in elements(standing):
            network.excess[member] -= most[member] - fewest[member]
        stuck = network.flood()
    return union(subscriber_sets[pool] for pool in elements(stuck >> network.members))


def _subscribers(group: Group) -> dict[str, Bitset]:
    """The subscribers of every topic that has some, and has partitions."""
    alike: dict[frozenset[str], Bitset] = defaultdict(int)
    for position, member in enumerate(group.members):
        alike[member.topics] |= 1 << position
    subscribers = dict.fromkeys(group.partitions, 0)
    for topics, members in alike.items():
        for topic in topics:
            subscribers[topic] |= members
    return {topic: them for topic, them in subscribers.items() if them and group.partitions[topic]}
