"""An assignment in the making. Members and partitions are positions in lists."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import accumulate
from operator import truediv
from typing import Self

from assignors.group import Group, Plan

NOBODY = -1


class Packing:
    """Who has which partition, and how much load that is. A level is a load per weight."""

    def __init__(self, group: Group, costs: list[float], weights: list[float]) -> None:
        self._group = group
        self.costs = costs
        self.weights = weights
        self._first = first = dict(
            zip(group.partitions, accumulate(group.partitions.values(), initial=0), strict=False)
        )

        position = {member.id: index for index, member in enumerate(group.members)}
        self.readers: list[frozenset[int]] = [frozenset()] * len(costs)
        """By partition, its subscribers. Equal sets are one object."""
        self._audiences = []
        for members, topics in group.audiences():
            audience = frozenset(position[member.id] for member in members)
            self._audiences.append(audience)
            for topic in topics:
                count = group.partitions[topic]
                self.readers[first[topic] : first[topic] + count] = [audience] * count
        self.mixed = len(self._audiences) > 1
        """Whether subscriptions differ."""
        self.members = sorted(frozenset().union(*self._audiences))
        """Those that subscribe to anything."""

        self.shares = [
            {first[topic] + n: None for topic, numbers in member.owned.items() for n in numbers}
            for member in group.members
        ]
        """By member, its partitions as an ordered set."""
        self.loads: list[float] = [sum(map(costs.__getitem__, share)) for share in self.shares]
        self.owners = [NOBODY] * len(costs)
        """By partition, who came with it."""
        for member, share in enumerate(self.shares):
            for partition in share:
                self.owners[partition] = member
        self.subscriptions = [member.topics for member in group.members]
        self.newcomers = [member for member in self.members if not self.shares[member]]
        self.floor, self.fair = self._levels()

    def _levels(self) -> tuple[float, float]:
        """The level that no plan can beat, and that of an even share once giants are set aside."""
        weights = sorted(map(self.weights.__getitem__, self.members), reverse=True)
        costs = sorted(self.costs, reverse=True)
        load, capacity = sum(costs), sum(weights)
        heaviest = max(map(truediv, accumulate(costs), accumulate(weights)), default=0.0)
        floor = max(heaviest, load / capacity)
        for cost, weight in zip(costs, weights[:-1], strict=False):
            if cost * capacity <= load * weight or capacity <= weight:
                break
            load, capacity = max(load - cost, 0), capacity - weight
        return floor, load / capacity

    def copy(self) -> Self:
        twin = copy(self)
        twin.shares = [*map(dict.copy, self.shares)]
        twin.loads = self.loads.copy()
        return twin

    def level(self, member: int) -> float:
        return self.loads[member] / self.weights[member]

    def peak(self) -> float:
        return float(max(map(truediv, self.loads, self.weights)))

    def give(self, partition: int, member: int) -> None:
        self.shares[member][partition] = None
        self.loads[member] += self.costs[partition]

    def take(self, partition: int, member: int) -> None:
        del self.shares[member][partition]
        self.loads[member] -= self.costs[partition]

    def strays(self) -> list[tuple[int, int]]:
        """The partitions that are not where they came from, each with the member that has it."""
        owners = self.owners
        return [(p, m) for m, share in enumerate(self.shares) for p in share if owners[p] != m]

    def place_unowned(self) -> None:
        """Heaviest first, each to the reader with most room. Idle partitions are left for last."""
        costs, readers = self.costs, self.readers
        unowned = [p for p, owner in enumerate(self.owners) if owner == NOBODY and costs[p]]
        unowned.sort(key=costs.__getitem__, reverse=True)
        if self.mixed:
            # What far fewer members can read goes first.
            breadth = {them: len(them).bit_length() for them in self._audiences}
            unowned.sort(key=[*map(breadth.__getitem__, readers)].__getitem__)
        Rooms(self, self.fair).deal(unowned)

    def plan(self) -> Plan:
        holders: list[dict[str, list[int]]] = [{}] * len(self.costs)
        plan: Plan = {}
        for member, partitions in zip(self._group.members, self.shares, strict=True):
            share = plan[member.id] = {}
            for partition in partitions:
                holders[partition] = share
        for topic, first in self._first.items():
            for number, share in enumerate(holders[first : first + self._group.partitions[topic]]):
                if topic in share:
                    share[topic].append(number)
                else:
                    share[topic] = [number]
        return plan


class Rooms:
    """Keeps a packing's members in order of how much more they can take below a level."""

    def __init__(self, packing: Packing, level: float) -> None:
        self._shares, self._loads, self._costs = packing.shares, packing.loads, packing.costs
        self._readers = packing.readers
        self.excess = [
            load - level * weight
            for load, weight in zip(packing.loads, packing.weights, strict=True)
        ]
        """By member, its load above the level. Room is a negative excess."""
        self._key = self.excess.__getitem__
        by_count = sorted(packing.members, key=lambda member: len(packing.shares[member]))
        self._order = sorted(by_count, key=self._key)

    def among(self, readers: frozenset[int]) -> Iterator[int]:
        """The roomiest first."""
        if len(readers) ** 2 < len(self._order):
            return iter(sorted(readers, key=self._key))
        return filter(readers.__contains__, self._order)

    def most(self) -> float:
        return -self.excess[self._order[0]]

    def has_room_for(self, partition: int) -> bool:
        cost, readers = self._costs[partition], self._readers[partition]
        return cost <= self.most() and cost <= -self.excess[next(self.among(readers))]

    def deal(self, partitions: Iterable[int]) -> None:
        """Give each to its roomiest reader, whether or not it fits."""
        order, readers = self._order, self._readers
        for partition in partitions:
            if (member := order[0]) not in readers[partition]:
                member = next(self.among(readers[partition]))
            self.give(partition, member)

    def give(self, partition: int, member: int) -> None:
        self._shares[member][partition] = None
        self._add(member, self._costs[partition])

    def take(self, partition: int, member: int) -> None:
        del self._shares[member][partition]
        self._add(member, -self._costs[partition])

    def _add(self, member: int, cost: float) -> None:
        order, key = self._order, self._key
        if order[0] == member:
            del order[0]
        else:
            del order[order.index(member, bisect_left(order, self.excess[member], key=key))]
        self._loads[member] += cost
        self.excess[member] += cost
        insort(order, member, key=key)
