"""Simulated time."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Clock:
    """Runs actions in order of time, and those of one millisecond in order of scheduling."""

    def __init__(self) -> None:
        self.now = 0
        self._agenda: list[tuple[int, int, Callable[..., None], tuple[Any, ...]]] = []
        self._turn = count()

    def at(self, at_ms: int, action: Callable[..., None], *arguments: object) -> None:
        heappush(self._agenda, (at_ms, next(self._turn), action, arguments))

    def after(self, delay_ms: int, action: Callable[..., None], *arguments: object) -> None:
        self.at(self.now + delay_ms, action, *arguments)

    def next_tick(self, origin_ms: int, period_ms: int) -> int:
        """The first time after now that lies a whole number of periods after `origin_ms`."""
        return self.now + period_ms - (self.now - origin_ms) % period_ms

    def step(self) -> bool:
        """Run the next action. False if there is none."""
        if not self._agenda:
            return False
        self.now, _, action, arguments = heappop(self._agenda)
        action(*arguments)
        return True

    def skip_to(self, at_ms: int) -> bool:
        """Move on to that time, unless an action is due by then."""
        if self._agenda and self._agenda[0][0] <= at_ms:
            return False
        self.now = at_ms
        return True

    def run(self) -> None:
        """Run until nothing is left to do. After an exception, it can be run again."""
        while self.step():
            pass
