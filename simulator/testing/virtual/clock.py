"""The runtime's clock, locks and threads, in virtual time."""

from collections.abc import Callable
from random import Random
from typing import Any

from assignors.runtime.clock import Clock, Lock
from simulator.testing.virtual.threads import Thread, ThreadGroup, Threads, to_ms

START_OF_TIME_MS = 1_700_000_000_000
"""What the wall clock shows when a simulation begins."""


class Condition:
    """It needs no lock, as no other thread runs until its own waits."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._waiters: list[Thread] = []

    def wait(self, timeout: float | None = None) -> bool:
        thread, waiters = self._threads.current, self._waiters
        waiters.append(thread)
        try:
            self._threads.block(to_ms(timeout))
        finally:
            if timed_out := thread in waiters:
                waiters.remove(thread)
        return not timed_out

    def notify(self) -> None:
        if self._waiters:
            self._threads.wake(self._waiters.pop(0))

    def notify_all(self) -> None:
        if self._waiters:
            for thread in self._waiters:
                self._threads.wake(thread)
            self._waiters.clear()


class VirtualClock(Clock):
    def __init__(self, threads: Threads, group: ThreadGroup, chance: Random) -> None:
        clock = threads.clock
        self.now = lambda: clock.now / 1_000
        self.wall = lambda: (START_OF_TIME_MS + clock.now) / 1_000
        self.chance = chance.random
        self.thread_id = lambda: id(threads.current)
        self._threads, self._group = threads, group

    # The inherited lock is always free, because all virtual threads share one real thread.

    def condition(self, lock: Lock | Any) -> Condition:
        return Condition(self._threads)

    def start_thread(self, function: Callable[[], None], name: str) -> None:
        self._threads.start(function, name, self._group)

    def on_main_thread(self) -> bool:
        return False
