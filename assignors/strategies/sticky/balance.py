"""Goal 1: the partition counts that give the best balance, whoever owns what now."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import heapify, heapreplace
from math import floor
from typing import NamedTuple

from assignors.group import Group
from assignors.strategies.sticky.network import FlowNetwork
from assignors.strategies.sticky.nodesets import NodeSet, NodeSets, within, without

_NOBODY: Mapping[int, int] = {}


class Tier(NamedTuple):
    """Members that share some topics among themselves alone, as evenly as arithmetic allows."""

    subscribers: dict[str, NodeSet]
    """The topics, each with its subscribers in this tier."""
    fewest: dict[int, int]
    """By member, the fewest partitions that it may get."""
    most: dict[int, int]
    """The same, or one more."""


def balanced_tiers(group: Group, sets: NodeSets, weights: Sequence[float]) -> Iterator[Tier]:
    """Split the group so that a plan has the best balance just if it keeps to every tier.

    Try to share everything evenly. If subscriptions forbid it, the partitions that are left over
    mark out members that must get more than the rest, and each side is solved on its own.
    """
    first: dict[frozenset[str], int] = {}
    stand_ins = [first.setdefault(member.topics, i) for i, member in enumerate(group.members)]
    parts = [_subscribers(group, sets)]
    while parts:
        if not (subscribers := parts.pop()):
            continue
        supply: dict[NodeSet, int] = defaultdict(int)
        for topic, them in subscribers.items():
            supply[them] += group.partitions[topic]
        members = {member: weights[member] for member in sets.elements(sets.union(supply))}
        tier = Tier(subscribers, *_even_quotas(sum(supply.values()), members))
        if crowded := _crowded(sets, supply, tier, stand_ins):
            rest = {them: without(them, crowded) for them in supply}
            parts.append({t: them for t, them in subscribers.items() if not rest[them]})
            parts.append({t: left for t, them in subscribers.items() if (left := rest[them])})
        else:
            yield tier


def _marginal_cost(count: int, weight: float) -> float:
    """What a member's `count`-th partition adds to the sum of count² / weight."""
    return (2 * count - 1) / weight


def _even_quotas(total: int, weights: Mapping[int, float]) -> tuple[dict[int, int], dict[int, int]]:
    """The fewest and the most that each member could get if all subscribed to everything."""
    if len({*weights.values()}) == 1:
        even, extras = divmod(total, len(weights))
        return dict.fromkeys(weights, even), dict.fromkeys(weights, even + (extras > 0))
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
    if not left:
        return most, most
    return {member: fewest[weight] for member, weight in weights.items()}, most


def _crowded(
    sets: NodeSets, supply: Mapping[NodeSet, int], tier: Tier, stand_ins: Sequence[int]
) -> NodeSet:
    """The members that subscriptions force above the even quota; none if it can be reached."""
    if len(supply) == 1:
        return sets.new()
    # Members that subscribe alike are interchangeable here, so one of them stands for all.
    fewest: dict[int, int] = defaultdict(int)
    most: dict[int, int] = defaultdict(int)
    for member, count in tier.most.items():
        fewest[stand_ins[member]] += tier.fewest[member]
        most[stand_ins[member]] += count
    representatives = sets.of(most)
    network = FlowNetwork(sets, len(stand_ins), fewest)
    # The topics with fewest subscribers go first, which leaves the least to reroute.
    pools = {
        network.add_pool(supply[them], within(them, representatives), _NOBODY): them
        for them in sorted(supply, key=sets.size)
    }
    network.find_tight_arcs()
    stuck = network.flood()
    if all(network.excess[member] >= 0 for member in most):
        for member in most:
            network.excess[member] -= most[member] - fewest[member]
        stuck = network.flood()
    return sets.union(pools[node] for node in sets.elements(stuck) if node in pools)


def _subscribers(group: Group, sets: NodeSets) -> dict[str, NodeSet]:
    """The subscribers of every topic that has some, and has partitions."""
    alike = defaultdict(list)
    for position, member in enumerate(group.members):
        alike[member.topics].append(position)
    if len(alike) == 1:
        ((topics, positions),) = alike.items()
        everybody = sets.frozen(sets.of(positions))
        return {t: everybody for t, count in group.partitions.items() if count and t in topics}
    subscribers = {topic: sets.new() for topic in group.partitions}
    for topics, positions in alike.items():
        members = sets.of(positions)
        for topic in topics:
            subscribers[topic] |= members
    return {t: sets.frozen(them) for t, them in subscribers.items() if them and group.partitions[t]}
