"""Goal 2: which members are near which partitions. Where a rack is unknown, they are near."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from assignors.group import Group
from assignors.strategies.sticky.bitsets import Bitset, bitset, union
from assignors.strategies.sticky.network import EVERY_NODE


class Racks:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._members: dict[str, Bitset] = defaultdict(int)
        for position, member in enumerate(group.members):
            if member.rack:
                self._members[member.rack] |= 1 << position
        self._without_rack = ~union(self._members.values())
        self._near: dict[frozenset[str], Bitset] = {frozenset(): EVERY_NODE}
        self._pools: dict[Bitset, list[int]] = defaultdict(list)

    def split(self, topic: str, subscribers: Bitset) -> Mapping[Bitset, Sequence[int]]:
        """A topic's partitions, by the members that are near them."""
        if not self._members or not (racks := self._group.racks(topic)):
            return {EVERY_NODE: range(self._group.partitions[topic])}
        by_racks = defaultdict(list)
        for number, its_racks in enumerate(racks):
            by_racks[its_racks].append(number)
        pools: dict[Bitset, list[int]] = defaultdict(list)
        for its_racks, numbers in by_racks.items():
            if (near := self._near.get(its_racks)) is None:
                in_them = union(self._members.get(rack, 0) for rack in its_racks)
                near = self._near[its_racks] = in_them | self._without_rack
            # Being far from every subscriber favours none of them.
            pools[near if near & subscribers not in (0, subscribers) else EVERY_NODE] += numbers
        return pools

    def record(self, pool: int, near: Bitset) -> None:
        """Note the node that a part of `split` has become."""
        self._pools[near].append(pool)

    def near_pools(self) -> Iterator[tuple[Bitset, Bitset]]:
        """For each rack, its members and the nodes that they are near."""
        pools = {near: bitset(them) for near, them in self._pools.items() if near != EVERY_NODE}
        in_rack: dict[str, Bitset] = defaultdict(int)
        for racks, near in self._near.items():
            for rack in racks if near in pools else ():
                in_rack[rack] |= pools[near]
        near_everybody = ~union(pools.values())
        for rack, members in self._members.items():
            yield members, in_rack[rack] | near_everybody
