"""Runs users' code that the membership thread must not wait for."""

from collections import deque
from collections.abc import Callable

from assignors.runtime.monitor import Monitor


class Errands:
    """In order, on a thread that lasts only while there are any."""

    def __init__(self, monitor: Monitor, name: str) -> None:
        self._monitor, self._name = monitor, name
        self._waiting: deque[Callable[[], object]] = deque()
        self._has_thread = False

    def add(self, errand: Callable[[], object]) -> None:
        with self._monitor.lock:
            self._waiting.append(errand)
            if not self._has_thread:
                self._has_thread = True
                self._monitor.clock.start_thread(self._run, self._name)

    def _run(self) -> None:
        try:
            while errand := self._next():
                errand()
        except BaseException as error:
            self._monitor.note_crash(error)

    def _next(self) -> Callable[[], object] | None:
        with self._monitor.lock:
            self._has_thread = bool(self._waiting)
            return self._waiting.popleft() if self._waiting else None
