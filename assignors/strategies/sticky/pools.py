"""From a group to a network that counts partitions, and from the counts back to partitions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from assignors.group import Group, Plan
from assignors.strategies.sticky.balance import Tier
from assignors.strategies.sticky.bitsets import Bitset, bitset
from assignors.strategies.sticky.network import EVERY_NODE, Network


class Topic(NamedTuple):
    name: str
    size: int
    readers: Bitset
    """The subscribers that balance allows to have some of it."""
    owners: Mapping[int, Sequence[int]]
    """What each of those came with."""
    pools: dict[int, Sequence[int]]
    """Its partitions, in pools of those that are near the same members."""


class Pools:
    """The network in which every flow has the best balance, and the cheapest is the best plan."""

    def __init__(self, group: Group, tiers: Iterable[Tier]) -> None:
        self._group = group
        tiers = list(tiers)
        quotas = [0] * len(group.members)
        owners: dict[str, dict[int, Sequence[int]]] = {}
        for tier in tiers:
            # What a member owns in another tier has to move, so it counts as nobody's.
            in_tier: dict[str, dict[int, Sequence[int]]] = {topic: {} for topic in tier.readers}
            for member, quota in tier.most.items():
                quotas[member] = quota
                for name, numbers in group.members[member].owned.items():
                    if numbers and name in in_tier:
                        in_tier[name][member] = numbers
            owners |= in_tier
        self.network = Network(quotas, rack_cost=sum(quotas) + 2)

        self._racks = _Racks(group)
        self.topics = [
            self._add_topic(name, readers, owners[name])
            for tier in tiers
            # The narrowest audiences go first, which leaves the least to reroute.
            for name, readers in sorted(tier.readers.items(), key=lambda t: t[1].bit_count())
        ]
        self.topic_of = {pool: topic for topic in self.topics for pool in topic.pools}
        for members, pools in self._racks.far_pools():
            self.network.set_far(members, pools)
        for tier in tiers:
            self._add_blanks(tier)

    def _add_topic(self, name: str, readers: Bitset, owners: Mapping[int, Sequence[int]]) -> Topic:
        topic = Topic(name, self._group.partitions[name], readers, owners, {})
        by_nearness = self._racks.split(name, readers)
        owned: list[dict[int, int]]
        if len(by_nearness) == 1:
            owned = [dict(zip(owners, map(len, owners.values()), strict=True))]
        else:
            owned = [{} for _ in by_nearness]
            tally_of = {
                number: tally
                for tally, numbers in zip(owned, by_nearness.values(), strict=True)
                for number in numbers
            }
            for member, numbers in owners.items():
                for number in numbers:
                    tally = tally_of[number]
                    tally[member] = tally.get(member, 0) + 1
        for tally, (near, numbers) in zip(owned, by_nearness.items(), strict=True):
            pool = self.network.add_pool(len(numbers), readers, tally, near)
            topic.pools[pool] = numbers
            self._racks.record(pool, near)
        return topic

    def _add_blanks(self, tier: Tier) -> None:
        """Let the flow choose who gets one partition less: those members fill up with a blank."""
        partitions = sum(self._group.partitions[topic] for topic in tier.readers)
        if blanks := sum(tier.most.values()) - partitions:
            flexible = {member: 1 for member, n in tier.most.items() if tier.fewest[member] < n}
            self.network.add_pool(blanks, readers=0, owned=flexible, price=1)

    def plan(self) -> Plan:
        """Owners keep their lowest partitions, and the rest go out in order."""
        shares: list[dict[str, list[int]]] = [{} for _ in self._group.members]
        for topic in sorted(self.topics):
            name = topic.name
            for member, numbers in topic.owners.items():
                shares[member][name] = [*numbers]
            taken = None
            for pool, numbers in topic.pools.items():
                if not (gained := self.network.gained[pool]):
                    continue
                loose = []
                if sum(gained.values()):
                    taken = taken or set(chain.from_iterable(topic.owners.values()))
                    loose = [n for n in numbers if n not in taken] if taken else [*numbers]
                in_pool = numbers if isinstance(numbers, range) else set(numbers)
                for member, count in gained.items():
                    if count < 0:
                        leaving = [n for n in topic.owners[member] if n in in_pool][count:]
                        loose += leaving
                        share = shares[member]
                        share[name] = sorted(set(share[name]).difference(leaving))
                        if not share[name]:
                            del share[name]
                loose.sort()
                start = 0
                for member, count in gained.items():
                    if count > 0:
                        share, given = shares[member], loose[start : start + count]
                        share[name] = sorted(share[name] + given) if name in share else given
                        start += count
        return {member.id: share for member, share in zip(self._group.members, shares, strict=True)}


class _Racks:
    """Which members are near which partitions. Where a rack is unknown, the two count as near."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._members: dict[str, Bitset] = defaultdict(int)
        for position, member in enumerate(group.members):
            if member.rack:
                self._members[member.rack] |= 1 << position
        self._near: dict[frozenset[str], Bitset] = {frozenset(): EVERY_NODE}
        self._pools: dict[Bitset, list[int]] = defaultdict(list)

    def split(self, topic: str, readers: Bitset) -> dict[Bitset, Sequence[int]]:
        """A topic's partitions, by the members that are near them."""
        if not self._members or not (racks := self._group.racks(topic)):
            return {EVERY_NODE: range(self._group.partitions[topic])}
        by_racks = defaultdict(list)
        for number, partition_racks in enumerate(racks):
            by_racks[partition_racks].append(number)
        pools: dict[Bitset, list[int]] = defaultdict(list)
        for partition_racks, numbers in by_racks.items():
            near = self._members_near(partition_racks)
            # Being far from every reader favours none of them.
            pools[near if near & readers not in (0, readers) else EVERY_NODE] += numbers
        return dict(pools)

    def _members_near(self, racks: frozenset[str]) -> Bitset:
        if racks not in self._near:
            self._near[racks] = ~sum(them for r, them in self._members.items() if r not in racks)
        return self._near[racks]

    def record(self, pool: int, near: Bitset) -> None:
        self._pools[near].append(pool)

    def far_pools(self) -> Iterable[tuple[Bitset, Bitset]]:
        """For each rack, its members and the recorded pools that are far from them."""
        pools = {near: bitset(pools) for near, pools in self._pools.items() if near != EVERY_NODE}
        for members in self._members.values():
            yield members, sum(them for near, them in pools.items() if not near & members)
