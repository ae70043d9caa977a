"""Reach a level by moving whole partitions, which takes the fewest moves."""

from bisect import bisect_left
from heapq import heappop, heappush

from assignors.strategies.weighted.packing import Packing, Rooms


def shuffle(start: Packing, level: float) -> Packing | None:
    return _Shuffle(start.copy(), level).run()


class _Shuffle:
    """Members above a level shed partitions. One that then fits nowhere pushes others out.

    It may push out lighter ones, and unmoved ones that have other subscribers. So it ends.
    """

    def __init__(self, packing: Packing, level: float) -> None:
        self._packing = packing
        self._level = level
        self._rooms = Rooms(packing, level)
        self._loose: list[tuple[float, int]] = []
        self._moved: set[int] = set()
        self._tries = len(packing.costs) // 20 + 600

    def run(self) -> Packing | None:
        packing, rooms = self._packing, self._rooms
        for member in packing.members:
            if rooms.excess[member] > 0:
                self._shed(member, [*packing.assignments[member]])
        while self._loose:
            if not self._place(heappop(self._loose)[1]):
                return None
        return packing

    def _place(self, partition: int) -> bool:
        packing, rooms = self._packing, self._rooms
        costs, subscribers = packing.costs, packing.subscribers
        cost, subscriber_set = costs[partition], subscribers[partition]
        self._moved.add(partition)
        for member in rooms.among(subscriber_set):
            if (lacking := rooms.excess[member] + cost) <= 0:
                rooms.give(partition, member)
                return True
            self._tries -= 1 + len(packing.assignments[member]) // 256
            if self._tries < 0:
                break
            yielding = [
                other
                for other in packing.assignments[member]
                if costs[other] < cost
                or (subscribers[other] is not subscriber_set and other not in self._moved)
            ]
            if sum(map(costs.__getitem__, yielding)) >= lacking:
                rooms.give(partition, member)
                self._shed(member, yielding)
                return True
        return False

    def _shed(self, member: int, candidates: list[int]) -> None:
        packing, rooms = self._packing, self._rooms
        cost_of = packing.costs.__getitem__
        candidates = sorted(sorted(filter(cost_of, candidates)), key=cost_of)
        capacity = self._level * packing.weights[member]
        while candidates and (excess := rooms.excess[member]) > 0:
            too_heavy = cost_of(candidates[-1]) > capacity
            at = -1 if too_heavy else self._choose(candidates, excess)
            partition = candidates.pop(at)
            rooms.take(partition, member)
            heappush(self._loose, (-cost_of(partition), partition))

    def _choose(self, candidates: list[int], excess: float) -> int:
        """The lightest that is enough, if it fits elsewhere, or else the next lighter."""
        enough = bisect_left(candidates, excess, key=self._packing.costs.__getitem__)
        if enough < len(candidates) and self._rooms.has_room_for(candidates[enough]):
            return enough
        return max(enough - 1, 0)
