"""Interrupts a plug-in that does not return. This is where a run meets the wall clock."""

import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, thread_time
from typing import Any, TypeVar

from simulator.hosts.calls import Calls, Overdue

T = TypeVar("T")

_LOOKS = 5


class TimedCalls(Calls):
    """Also keeps the processor time of the slowest call of each name."""

    def __init__(self) -> None:
        super().__init__()
        self.slowest: defaultdict[str, float] = defaultdict(float)

    def run(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        started = thread_time()
        result = super().run(call, function, *arguments)
        self.slowest[call] = max(self.slowest[call], thread_time() - started)
        return result


@contextmanager
def watchdog(calls: Calls, limit_s: float | None) -> Iterator[None]:
    """Raise `Overdue` inside any one call that runs for `limit_s`.

    It needs a timer signal, so it does nothing on Windows or outside the main thread.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    if limit_s is None or not on_main_thread or not hasattr(signal, "setitimer"):
        yield
        return
    # Looks are counted, not timed: a process that was suspended gets one look, and no blame.
    seen, looks = -1, 0

    def look(signal_number: int, frame: object) -> None:
        nonlocal seen, looks
        looks = looks + 1 if calls.running and calls.started == seen else 0
        seen = calls.started
        if looks >= _LOOKS:
            raise Overdue(f"did not return within {limit_s:g}s")

    started = monotonic()
    other_handler = signal.signal(signal.SIGALRM, look)
    other_due, other_interval = signal.setitimer(
        signal.ITIMER_REAL, limit_s / _LOOKS, limit_s / _LOOKS
    )
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, other_handler)
        if other_due:  # Such as a test runner's timeout.
            left = max(other_due - (monotonic() - started), 1e-3)
            signal.setitimer(signal.ITIMER_REAL, left, other_interval)
