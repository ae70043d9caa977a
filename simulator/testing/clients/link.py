"""The network between one process and the brokers."""

from collections.abc import Callable
from random import Random

from simulator.testing.virtual.threads import Threads

_MOST_DELAY_MS = 5


class ProcessLink:
    """Like TCP, it loses nothing: a cut only delays."""

    def __init__(self, threads: Threads, chance: Random) -> None:
        self.cut_until_ms = 0
        self._threads, self._clock, self._draw = threads, threads.clock, chance.random

    @property
    def up(self) -> bool:
        return self._clock.now >= self.cut_until_ms

    def delay_ms(self) -> int:
        """One way."""
        return 1 + int(self._draw() * _MOST_DELAY_MS)

    def deliver_at(self, at_ms: int, action: Callable[..., None], *arguments: object) -> None:
        self._clock.at(at_ms, self._deliver, action, arguments)

    def deliver(self, action: Callable[..., None], *arguments: object) -> None:
        self._clock.after(self.delay_ms(), self._deliver, action, arguments)

    def cross(self) -> None:
        """Keep the calling thread for as long as a message takes one way."""
        self._threads.sleep(self.delay_ms())
        self.wait_until_up()

    def wait_until_up(self) -> None:
        while not self.up:
            self._threads.sleep(self.cut_until_ms - self._clock.now)

    def _deliver(self, action: Callable[..., None], arguments: tuple[object, ...]) -> None:
        if self._clock.now >= self.cut_until_ms:
            action(*arguments)
        else:
            self._clock.at(self.cut_until_ms, self._deliver, action, arguments)
