"""Reach a level by chains of moves, for when those with room cannot read what the busiest has."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from assignors.strategies.weighted.packing import Packing

_EFFORT_PER_PARTITION = 8
_LEAST_EFFORT = 50_000
_LEAST = 1e-15
"""Less than any partition costs, unless it is idle."""


class _Link(NamedTuple):
    """How a chain reaches a member."""

    cost: float
    giver: int
    partitions: list[int]


def chains(start: Packing, level: float) -> Packing | None:
    """Each member above `level` hands on partitions. Who has no room for them hands on others."""
    return _Chains(start.copy(), level).run() if start.mixed else None


class _Chains:
    def __init__(self, packing: Packing, level: float) -> None:
        self._packing = packing
        self._capacity = [level * weight for weight in packing.weights]
        self._effort = _EFFORT_PER_PARTITION * len(packing.costs) + _LEAST_EFFORT

    def run(self) -> Packing | None:
        packing = self._packing
        for member in sorted(packing.members, key=packing.level, reverse=True):
            amount = packing.loads[member]
            while (excess := packing.loads[member] - self._capacity[member]) > 0:
                amount = min(amount, excess)
                if self._hand_on(member, amount):
                    continue
                # If even the least can be handed on, several chains may take what one cannot.
                if not self._hand_on(member, _LEAST):
                    return None
                amount = max(amount / 2, _LEAST)
        return packing

    def _hand_on(self, first: int, amount: float) -> bool:
        """Search breadth first for the shortest chain that takes `amount` or more from `first`."""
        packing = self._packing
        links: dict[int, _Link] = {}
        to_hand_on = {first: amount}
        while to_hand_on and self._effort >= 0:
            offers: dict[frozenset[int], _Link] = {}
            for giver, needed in to_hand_on.items():
                for subscribers, offer in self._offers(giver, needed):
                    offers[subscribers] = min(offer, offers.get(subscribers, offer))
            reached: dict[int, _Link] = {}
            for subscribers, offer in sorted(offers.items(), key=lambda entry: entry[1]):
                self._effort -= len(subscribers)
                for member in subscribers:
                    if member != first and member not in links:
                        links[member] = reached[member] = offer
            to_hand_on = {
                member: link.cost - max(self._capacity[member] - packing.loads[member], 0)
                for member, link in reached.items()
            }
            if to_hand_on and to_hand_on[last := min(to_hand_on, key=to_hand_on.__getitem__)] <= 0:
                while last != first:
                    for partition in links[last].partitions:
                        packing.take(partition, links[last].giver)
                        packing.give(partition, last)
                    last = links[last].giver
                return True
        return False

    def _offers(self, giver: int, needed: float) -> Iterator[tuple[frozenset[int], _Link]]:
        """For each set of subscribers, few of the giver's partitions that just cover `needed`."""
        packing, cost_of = self._packing, self._packing.costs.__getitem__
        self._effort -= len(packing.assignments[giver]) + 1
        stock = defaultdict(list)
        for partition in sorted(filter(cost_of, packing.assignments[giver]), key=cost_of):
            stock[packing.subscribers[partition]].append(partition)
        for subscribers, partitions in stock.items():
            chosen, total = [], 0.0
            while partitions and total < needed:
                enough = bisect_left(partitions, needed - total, key=cost_of)
                chosen.append(partitions.pop(min(enough, len(partitions) - 1)))
                total += cost_of(chosen[-1])
            if total >= needed:
                yield subscribers, _Link(total, giver, chosen)
