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
        self.subscribers: list[frozenset[int]] = [frozenset()] * len(costs)
        """By partition, its subscribers. Equal sets are one object."""
        self._subscriber_sets = []
        for members, topics in group.by_subscribers():
            subscriber_set = frozenset(position[member.id] for member in members)
            self._subscriber_sets.append(subscriber_set)
            for topic in topics:
                count = group.partitions[topic]
                self.subscribers[first[topic] : first[topic] + count] = [subscriber_set] * count
        self.mixed = len(self._subscriber_sets) > 1
        """Whether subscriptions differ."""
        self.members = sorted(frozenset().union(*self._subscriber_sets))
        """Those that subscribe to anything."""

        self.assignments = [
            {first[topic] + n: None for topic, numbers in member.owned.items() for n in numbers}
            for member in group.members
        ]
        """By member, its partitions as an ordered set."""
        self.loads: list[float] = [
            sum(map(costs.__getitem__, assigned)) for assigned in self.assignments
        ]
        self.owners = [NOBODY] * len(costs)
        """By partition, who came with it."""
        for member, assigned in enumerate(self.assignments):
            for partition in assigned:
                self.owners[partition] = member
        self.subscriptions = [member.topics for member in group.members]
        self.newcomers = [member for member in self.members if not self.assignments[member]]
        self.floor, self.fair = self._levels()

    def _levels(self) -> tuple[float, float]:
        """The level that no plan can beat, and that of an even quota once giants are set aside."""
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
        twin.assignments = [*map(dict.copy, self.assignments)]
        twin.loads = self.loads.copy()
        return twin

    def level(self, member: int) -> float:
        return self.loads[member] / self.weights[member]

    def peak(self) -> float:
        return float(max(map(truediv, self.loads, self.weights)))

    def give(self, partition: int, member: int) -> None:
        self.assignments[member][partition] = None
        self.loads[member] += self.costs[partition]

    def take(self, partition: int, member: int) -> None:
        del self.assignments[member][partition]
        self.loads[member] -= self.costs[partition]

    def has_changed(self) -> bool:
        """Whether any partition is not with the member that came with it."""
        return NOBODY in self.owners or any(
            self.owners[partition] != member
            for member, assigned in enumerate(self.assignments)
            for partition in assigned
        )

    def place_unowned(self) -> None:
        """Heaviest first, each to the subscriber with most room. Idle partitions come last."""
        costs, subscribers = self.costs, self.subscribers
        unowned = [p for p, owner in enumerate(self.owners) if owner == NOBODY and costs[p]]
        unowned.sort(key=costs.__getitem__, reverse=True)
        if self.mixed:
            # What far fewer members can read goes first.
            breadth = {them: len(them).bit_length() for them in self._subscriber_sets}
            unowned.sort(key=lambda partition: breadth[subscribers[partition]])
        Rooms(self, self.fair).deal(unowned)

    def plan(self) -> Plan:
        assignment_of: list[dict[str, list[int]]] = [{}] * len(self.costs)
        plan: Plan = {}
        for member, partitions in zip(self._group.members, self.assignments, strict=True):
            assigned = plan[member.id] = {}
            for partition in partitions:
                assignment_of[partition] = assigned
        for topic, first in self._first.items():
            end = first + self._group.partitions[topic]
            for number, assigned in enumerate(assignment_of[first:end]):
                if topic in assigned:
                    assigned[topic].append(number)
                else:
                    assigned[topic] = [number]
        return plan


class Rooms:
    """Keeps a packing's members in order of how much more they can take below a level."""

    def __init__(self, packing: Packing, level: float) -> None:
        self._assignments, self._loads = packing.assignments, packing.loads
        self._costs, self._subscribers = packing.costs, packing.subscribers
        self.excess = [
            load - level * weight
            for load, weight in zip(packing.loads, packing.weights, strict=True)
        ]
        """By member, its load above the level. Room is a negative excess."""
        self._key = self.excess.__getitem__
        by_count = sorted(packing.members, key=lambda member: len(packing.assignments[member]))
        self._order = sorted(by_count, key=self._key)

    def among(self, subscribers: frozenset[int]) -> Iterator[int]:
        """The roomiest first."""
        if len(subscribers) ** 2 < len(self._order):
            return iter(sorted(subscribers, key=self._key))
        return filter(subscribers.__contains__, self._order)

    def has_room_for(self, partition: int) -> bool:
        roomiest = next(self.among(self._subscribers[partition]))
        return self._costs[partition] <= -self.excess[roomiest]

    def deal(self, partitions: Iterable[int]) -> None:
        """Give each to its roomiest subscriber, whether or not it fits."""
        order, subscribers = self._order, self._subscribers
        for partition in partitions:
            if (member := order[0]) not in subscribers[partition]:
                member = next(self.among(subscribers[partition]))
            self.give(partition, member)

    def give(self, partition: int, member: int) -> None:
        self._assignments[member][partition] = None
        self._add(member, self._costs[partition])

    def take(self, partition: int, member: int) -> None:
        del self._assignments[member][partition]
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
