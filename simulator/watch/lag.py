"""A watched group's lag: a short series for the page, and a line now and then."""

from collections import deque

_MOST_POINTS = 1_000
_WINDOW_MS = 6_000
_TOLD_EVERY_MS = 60_000
_CHANGE_TOLD = 100


class LagSeries:
    """Keeps the highest point of each interval, and lengthens the intervals as time passes."""

    def __init__(self) -> None:
        self.points: list[tuple[int, int]] = []
        self._interval_ms = 1
        self._recent: deque[tuple[int, int]] = deque()
        self._told: tuple[int, int] | None = None

    def add(self, at_ms: int, lag: int) -> None:
        points, interval_ms = self.points, self._interval_ms
        if points and points[-1][0] // interval_ms == at_ms // interval_ms:
            points[-1] = max(points[-1], (at_ms, lag), key=lambda point: point[1])
        else:
            points.append((at_ms, lag))
        if len(points) > _MOST_POINTS:
            self.points, self._interval_ms = [], 4 * at_ms // _MOST_POINTS + 1
            for point in points:
                self.add(*point)

    def news(self, at_ms: int, lag: int) -> int | None:
        """The lag to tell now, if any. Commits move in steps, so it is the lowest of late."""
        self._recent.append((at_ms, lag))
        while self._recent[0][0] < at_ms - _WINDOW_MS:
            self._recent.popleft()
        lowest = min(each for _, each in self._recent)
        if self._told:
            told_ms, told = self._told
            changed = abs(lowest - told) >= max(_CHANGE_TOLD, min(lowest, told))
            if at_ms - told_ms < (_WINDOW_MS if changed else _TOLD_EVERY_MS):
                return None
        self._told = at_ms, lowest
        return lowest
