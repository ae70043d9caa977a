"""Goal 2: which members are near which partitions. Where a rack is unknown, they are near."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from assignors.group import Group
from assignors.strategies.sticky.nodesets import NodeSet, NodeSets


class Racks:
    def __init__(self, group: Group, sets: NodeSets) -> None:
        self._group = group
        self._sets = sets
        positions = defaultdict(list)
        for position, member in enumerate(group.members):
            positions[member.rack or None].append(position)
        self._without_rack = sets.of(positions.pop(None, ()))
        self._members = {rack: sets.of(them) for rack, them in positions.items() if rack}
        self._near: dict[frozenset[str], NodeSet | None] = {frozenset(): None}
        self._pools: dict[NodeSet | None, list[int]] = defaultdict(list)

    def split(self, topic: str, subscribers: NodeSet) -> Mapping[NodeSet | None, Sequence[int]]:
        """A topic's partitions, by the members that are near them: None for all."""
        if not self._members or not (racks := self._group.racks(topic)):
            return {None: range(self._group.partitions[topic])}
        by_racks = defaultdict(list)
        for number, its_racks in enumerate(racks):
            by_racks[its_racks].append(number)
        pools: dict[NodeSet | None, list[int]] = defaultdict(list)
        for its_racks, numbers in by_racks.items():
            if its_racks not in self._near:
                in_them = [self._members[rack] for rack in its_racks if rack in self._members]
                near = self._sets.union([self._without_rack, *in_them])
                self._near[its_racks] = self._sets.frozen(near)
            near = self._near[its_racks]
            # Being far from every subscriber favours none of them.
            favoured = near and near & subscribers
            pools[near if favoured and favoured != subscribers else None] += numbers
        return pools

    def record(self, pool: int, near: NodeSet | None) -> None:
        """Note the node that a pool has become."""
        self._pools[near].append(pool)

    def near_pools(self) -> Iterator[tuple[NodeSet, NodeSet]]:
        """For each rack, its members and the nodes that they are near."""
        sets = self._sets
        pools = {near: sets.of(them) for near, them in self._pools.items()}
        near_everybody = pools.pop(None, sets.new())
        in_rack = defaultdict(list)
        for racks, near in self._near.items():
            if near in pools:
                for rack in racks:
                    in_rack[rack].append(pools[near])
        for rack, members in self._members.items():
            yield members, sets.union([near_everybody, *in_rack[rack]])
