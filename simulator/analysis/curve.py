"""A running total that rises or falls in straight lines, such as the lag of counted records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import ceil, floor


class Curve:
    def __init__(self) -> None:
        # At each corner: the jump, the change of slope, and the change in the number of lines.
        self._corners: defaultdict[float, list[float]] = defaultdict(lambda: [0, 0, 0])

    def add(self, start: float, stop: float, amount: float) -> None:
        """The total changes by `amount`, evenly between `start` and `stop`."""
        last = self._corners[stop]
        if stop - start < 1e-3:
            last[0] += amount
            return
        first, slope = self._corners[start], amount / (stop - start)
        first[1] += slope
        first[2] += 1
        last[1] -= slope
        last[2] -= 1

    def turning_points(self) -> set[int]:
        """The whole numbers between which it is straight."""
        return {*map(floor, self._corners), *map(ceil, self._corners)}

    def at(self, points: Iterable[int]) -> Iterator[float]:
        """Its value at each of these ascending points."""
        corners = sorted(self._corners, reverse=True)
        last = value = slope = lines = 0.0
        for point in points:
            while corners and corners[-1] <= point:
                corner = corners.pop()
                jump, turn, more = self._corners[corner]
                value += slope * (corner - last) + jump
                last, lines = corner, lines + more
                slope = slope + turn if lines else 0.0  # Rounding must not leave it creeping.
            yield value + slope * (point - last)
