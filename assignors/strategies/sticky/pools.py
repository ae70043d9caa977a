"""From a group to a network that counts partitions, and from the counts back to partitions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple, TypeAlias, cast

from assignors.group import Group, PartitionsByTopic, Plan
from assignors.strategies.sticky.balance import Tier
from assignors.strategies.sticky.network import FlowNetwork
from assignors.strategies.sticky.nodesets import NodeSet, NodeSets
from assignors.strategies.sticky.racks import Racks

_Assignment: TypeAlias = dict[str, list[int]]


class PooledTopic(NamedTuple):
    name: str
    size: int
    subscribers: NodeSet
    """The subscribers that balance allows to have some of it."""
    owners: Mapping[int, Sequence[int]]
    """What each of those came with."""
    came_with: Mapping[int, int]
    """The same as counts."""
    pools: dict[int, Sequence[int]]
    """Its partitions, in pools of those that are near the same members."""
    pool_of: dict[int, int]
    """The same by partition, if there are several pools and some owners."""


class Pools:
    """The network in which every flow has the best balance, and the cheapest is the best plan."""

    def __init__(self, group: Group, sets: NodeSets, tiers: Iterable[Tier]) -> None:
        self.group = group
        tiers = list(tiers)
        quotas: dict[int, int] = {}
        self._kept: list[PartitionsByTopic] = [{}] * len(group.members)
        owners: dict[str, dict[int, Sequence[int]]] = defaultdict(dict)
        for tier in tiers:
            for member, quota in tier.most.items():
                quotas[member] = quota
                kept = self._kept[member] = _within(tier, group.members[member].owned)
                for name, numbers in kept.items():
                    owners[name][member] = numbers
        self.network = FlowNetwork(
            sets, len(group.members), dict(sorted(quotas.items())), sum(quotas.values()) + 2
        )

        self._racks = Racks(group, sets)
        self.topics = [
            self._add_topic(name, subscribers, owners[name])
            for tier in tiers
            # The topics with fewest subscribers go first, which leaves the least to reroute.
            for name, subscribers in sorted(tier.subscribers.items(), key=lambda t: sets.size(t[1]))
        ]
        self.topic_of = {pool: topic for topic in self.topics for pool in topic.pools}
        for tier in tiers:
            self._add_blanks(tier)
        for members, pools in self._racks.near_pools():
            self.network.set_near(members, pools)

    def _add_topic(
        self, name: str, subscribers: NodeSet, owners: Mapping[int, Sequence[int]]
    ) -> PooledTopic:
        by_nearness = self._racks.split(name, subscribers)
        pools = dict(enumerate(by_nearness.values(), start=len(self.network.excess)))
        pool_of: dict[int, int] = {}
        came_with = dict(zip(owners, map(len, owners.values()), strict=True))
        owned = dict.fromkeys(pools, came_with)
        if len(pools) > 1 and owners:
            for pool, numbers in pools.items():
                owned[pool] = {}
                pool_of |= dict.fromkeys(numbers, pool)
            for member, numbers in owners.items():
                for number in numbers:
                    tally = owned[pool_of[number]]
                    tally[member] = tally.get(member, 0) + 1
        for pool, near in zip(pools, by_nearness, strict=True):
            self.network.add_pool(len(pools[pool]), subscribers, owned[pool], near)
            self._racks.record(pool, near)
        size = self.group.partitions[name]
        return PooledTopic(name, size, subscribers, owners, came_with, pools, pool_of)

    def _add_blanks(self, tier: Tier) -> None:
        """Let the flow choose who gets one partition less: those members fill up with a blank."""
        partitions = sum(self.group.partitions[topic] for topic in tier.subscribers)
        if blanks := sum(tier.most.values()) - partitions:
            flexible = {member: 1 for member, n in tier.most.items() if tier.fewest[member] < n}
            nobody = self.network.sets.new()
            self._racks.record(self.network.add_pool(blanks, nobody, flexible, price=1), None)

    def counts(self, topic: PooledTopic) -> dict[int, int]:
        """By member, how much of a topic it has now."""
        counts = defaultdict(int, topic.came_with)
        for pool in topic.pools:
            for member, count in self.network.gained[pool].items():
                counts[member] += count
        return counts

    def plan(self) -> Plan:
        """Owners keep their lowest partitions, and the rest go out in order."""
        assignments = cast("list[_Assignment]", [dict(kept) for kept in self._kept])
        for topic in sorted(self.topics):
            name = topic.name
            taken = None
            for pool, numbers in topic.pools.items():
                if not (gained := self.network.gained[pool]):
                    continue
                if not topic.owners and len(gained) == topic.size:  # One each, of a whole topic.
                    for member, number in zip(gained, sorted(numbers), strict=True):
                        assignments[member][name] = [number]
                    continue
                loose: list[int] = []
                if sum(gained.values()):
                    taken = taken or set(chain.from_iterable(topic.owners.values()))
                    loose += filterfalse(taken.__contains__, numbers)
                for member, count in gained.items():
                    if count < 0:
                        loose += _take_away(assignments[member], topic, pool, -count)
                loose.sort()
                start = 0
                for member, count in gained.items():
                    if count > 0:
                        assigned, given = assignments[member], loose[start : start + count]
                        assigned[name] = (
                            sorted([*assigned[name], *given]) if name in assigned else given
                        )
                        start += count
        return {
            member.id: assigned
            for member, assigned in zip(self.group.members, assignments, strict=True)
        }


def _within(tier: Tier, owned: PartitionsByTopic) -> PartitionsByTopic:
    """What a member could keep. Whatever it owns in another tier has to move, so is nobody's."""
    if owned.keys() <= tier.subscribers.keys() and all(owned.values()):
        return owned
    return {
        name: numbers for name, numbers in owned.items() if numbers and name in tier.subscribers
    }


def _take_away(assigned: _Assignment, topic: PooledTopic, pool: int, count: int) -> list[int]:
    """Remove a pool's highest `count` partitions from an assignment, and return them."""
    held = assigned[topic.name]
    if len(held) == count:
        return assigned.pop(topic.name)
    if len(topic.pools) == 1:
        assigned[topic.name] = held[:-count]
        return held[-count:]
    leaving = [number for number in held if topic.pool_of[number] == pool][-count:]
    assigned[topic.name] = sorted(set(held).difference(leaving))
    return leaving
