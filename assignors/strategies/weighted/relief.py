"""Lower the busiest member's level, if that gains enough, by moving few partitions."""

from bisect import bisect_left
from heapq import heappop, heappush

from assignors.strategies.weighted.packing import NOBODY, Packing, Rooms
from assignors.strategies.weighted.search import SMALL, search

_PRECISION = 0.002
_ROUNDING = 1 + 1e-9


def relieve(packing: Packing, tolerance: float) -> Packing:
    """`packing` itself, unless its peak is more than `tolerance` above one within reach.

    Bisects for the lowest level that fits. It stops a little short, where a move buys least.
    """
    enough = packing.peak() / (1 + max(tolerance, _PRECISION))
    if enough <= packing.floor:
        return packing
    slack = 1 + max(tolerance / 4, _PRECISION)
    out_of_reach = min(packing.floor * (1 + tolerance / 4) * _ROUNDING, enough)
    if best := _fit(packing, out_of_reach):
        return best
    if not (best := _fit(packing, enough)):
        return packing
    while (reached := best.peak()) > out_of_reach * slack > 0:
        level = reached**0.5 * out_of_reach**0.5
        if better := _fit(packing, level) or _fit(best, level):
            best = better
        else:
            out_of_reach = level
    return best


def _fit(start: Packing, level: float) -> Packing | None:
    """A packing near `start` in which nobody is above `level`, if one can be found."""
    packing = _Shuffle(start.copy(), level).run()
    if not packing and len(start.costs) <= SMALL:
        packing = search(start, level)
    if not packing or packing.peak() > level * _ROUNDING:
        return None
    _send_home(packing, level)
    return packing


def _send_home(packing: Packing, level: float) -> None:
    """Undo the moves that turned out to be needless."""
    for partition, member in packing.strays():
        owner, cost = packing.owners[partition], packing.costs[partition]
        if owner != NOBODY and packing.loads[owner] + cost <= level * packing.weights[owner]:
            packing.take(partition, member)
            packing.give(partition, owner)


class _Shuffle:
    """Members above a level shed partitions. One that then fits nowhere pushes others out.

    It may push out lighter ones, and ones with other readers that have not moved yet. So it ends.
    """

    def __init__(self, packing: Packing, level: float) -> None:
        self._packing = packing
        self._level = level
        self._rooms = Rooms(packing, level)
        self._loose: list[tuple[float, int]] = []
        self._moved: set[int] = set()
        self._effort = 4 * len(packing.costs) + 2000

    def run(self) -> Packing | None:
        packing, rooms = self._packing, self._rooms
        for member in packing.members:
            if rooms.excess[member] > 0:
                self._shed(member, packing.shares[member].copy())
        while self._loose:
            if not self._place(heappop(self._loose)[1]):
                return None
        return packing

    def _place(self, partition: int) -> bool:
        packing, rooms = self._packing, self._rooms
        costs, readers = packing.costs, packing.readers
        cost, audience = costs[partition], readers[partition]
        self._moved.add(partition)
        for member in rooms.among(audience):
            if (lacking := rooms.excess[member] + cost) <= 0:
                rooms.give(partition, member)
                return True
            self._effort -= len(packing.shares[member]) + 1
            if self._effort < 0:
                break
            yielding = [
                other
                for other in packing.shares[member]
                if costs[other] < cost
                or (readers[other] is not audience and other not in self._moved)
            ]
            if sum(map(costs.__getitem__, yielding)) >= lacking:
                rooms.give(partition, member)
                self._shed(member, yielding)
                return True
        return False

    def _shed(self, member: int, candidates: list[int]) -> None:
        """Give up one partition that is enough and fits elsewhere, or else the next lighter."""
        packing, rooms = self._packing, self._rooms
        cost_of = packing.costs.__getitem__
        candidates.sort(key=cost_of)
        del candidates[: bisect_left(candidates, True, key=lambda p: cost_of(p) > 0)]
        capacity = self._level * packing.weights[member]
        while candidates and (excess := rooms.excess[member]) > 0:
            at = bisect_left(candidates, excess, key=cost_of)
            if at == len(candidates) or cost_of(candidates[-1]) > capacity:
                at = -1
            elif not self._fits(candidates[at]):
                at = self._second_best(candidates, at)
            partition = candidates.pop(at)
            rooms.take(partition, member)
            heappush(self._loose, (-cost_of(partition), partition))

    def _second_best(self, candidates: list[int], enough: int) -> int:
        """With unlike subscriptions, the nearest in weight may be the one that nobody can take."""
        readers = self._packing.readers
        nearest: list[int] = [*range(enough - 1, -1, -1)[:8], *range(enough, len(candidates))[:8]]
        usual = nearest[0]
        others = (at for at in nearest if readers[candidates[at]] is not readers[candidates[usual]])
        if self._fits(candidates[usual]):
            return usual
        return next((at for at in others if self._fits(candidates[at])), usual)

    def _fits(self, partition: int) -> bool:
        roomiest = next(self._rooms.among(self._packing.readers[partition]))
        return self._rooms.excess[roomiest] + self._packing.costs[partition] <= 0
