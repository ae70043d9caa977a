"""Reach a level by moving whole partitions, which takes the fewest moves."""

from bisect import bisect_left, bisect_right
from heapq import heappop, heappush

from assignors.strategies.weighted.packing import Packing, Rooms


def shuffle(start: Packing, level: float) -> Packing | None:
    return _Shuffle(start.copy(), level).run()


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
        self._tries = len(packing.costs) // 20 + 600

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
            self._tries -= 1 + len(packing.shares[member]) // 256
            if self._tries < 0:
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
        packing, rooms = self._packing, self._rooms
        cost_of = packing.costs.__getitem__
        candidates.sort(key=cost_of)
        del candidates[: bisect_right(candidates, 0.0, key=cost_of)]
        capacity = self._level * packing.weights[member]
        while candidates and (excess := rooms.excess[member]) > 0:
            too_heavy = cost_of(candidates[-1]) > capacity
            partition = candidates.pop(-1 if too_heavy else self._choose(candidates, excess))
            rooms.take(partition, member)
            heappush(self._loose, (-cost_of(partition), partition))

    def _choose(self, candidates: list[int], excess: float) -> int:
        """The lightest that is enough, if it fits elsewhere, or else the next lighter.

        Where that fits nowhere either, the heaviest that readers of another topic have room for.
        """
        rooms, readers = self._rooms, self._packing.readers
        cost_of = self._packing.costs.__getitem__
        enough = bisect_left(candidates, excess, key=cost_of)
        if enough < len(candidates) and rooms.has_room_for(candidates[enough]):
            return enough
        usual = max(enough - 1, 0)
        if self._packing.mixed and not rooms.has_room_for(candidates[usual]):
            full = readers[candidates[usual]]
            for at in reversed(range(bisect_right(candidates, rooms.most(), key=cost_of))):
                if readers[candidates[at]] is not full and rooms.has_room_for(candidates[at]):
                    return at
        return usual
