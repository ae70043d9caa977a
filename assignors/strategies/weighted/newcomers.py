"""Newcomers' partitions, which the busiest member alone does not decide."""

from bisect import bisect_right
from collections import defaultdict
from functools import cache, partial
from heapq import heapify, heappop, heappush

from assignors.strategies.weighted.packing import Packing

_REFUSALS = 16


def welcome(packing: Packing, tolerance: float) -> None:
    """Fill up members that came with nothing, from the busiest.

    One more member in twenty gains the busiest 5%, and should still not stand idle.
    """
    alike = defaultdict(list)
    for newcomer in sorted(packing.newcomers, key=packing.weights.__getitem__, reverse=True):
        alike[packing.subscriptions[newcomer]].append(newcomer)
    if alike:
        donors = _Donors(packing)
        for newcomers in alike.values():
            donors.fill(newcomers, packing.fair / (1 + tolerance))


class _Donors:
    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        able = (member for member in packing.members if len(packing.assignments[member]) > 1)
        self._busiest = [(-packing.level(member), member) for member in able]
        heapify(self._busiest)
        self._stock: dict[int, dict[frozenset[int], list[int]]] = {}

    def fill(self, newcomers: list[int], level: float) -> None:
        """Bring members that subscribe alike up to `level`."""
        packing, busiest = self._packing, self._busiest
        offers_of = cache(partial(self._offers, taker=newcomers[0]))
        strangers = []
        for newcomer in newcomers:
            refusing: list[tuple[float, int]] = []
            while busiest and len(refusing) < _REFUSALS and packing.level(newcomer) < level:
                _, donor = entry = heappop(busiest)
                if not (offers := [*filter(None, offers_of(donor))]):
                    strangers.append(entry)
                elif not self._donate(offers, donor, newcomer):
                    refusing.append(entry)
                elif len(packing.assignments[donor]) > 1:
                    heappush(busiest, (-packing.level(donor), donor))
            for entry in refusing:
                heappush(busiest, entry)
        for entry in strangers:
            heappush(busiest, entry)

    def _offers(self, donor: int, taker: int) -> list[list[int]]:
        """The donor's loaded partitions that the taker can read, by subscribers, lightest first."""
        if (stock := self._stock.get(donor)) is None:
            stock = self._stock[donor] = defaultdict(list)
            packing, cost_of = self._packing, self._packing.costs.__getitem__
            for partition in sorted(filter(cost_of, packing.assignments[donor]), key=cost_of):
                stock[packing.subscribers[partition]].append(partition)
        return [offer for subscribers, offer in stock.items() if taker in subscribers]

    def _donate(self, offers: list[list[int]], donor: int, taker: int) -> bool:
        """The heaviest that narrows the gap without reversing it, or the lightest that helps."""
        packing = self._packing
        loads, weights, cost_of = packing.loads, packing.weights, packing.costs.__getitem__
        gap = (packing.level(donor) - packing.level(taker)) * weights[taker]
        even = gap * weights[donor] / (weights[donor] + weights[taker])
        ideal = min(even, packing.fair * weights[taker] - loads[taker])
        fitting = [(o, at - 1) for o in offers if (at := bisect_right(o, ideal, key=cost_of))]
        if fitting:
            offer, at = max(fitting, key=lambda fit: cost_of(fit[0][fit[1]]))
        else:
            offer, at = min(offers, key=lambda offer: cost_of(offer[0])), 0
            if cost_of(offer[0]) >= 0.999 * gap:
                return False
        gift = offer.pop(at)
        packing.take(gift, donor)
        packing.give(gift, taker)
        return True
