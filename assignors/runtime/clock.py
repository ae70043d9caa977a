"""Time, chance and threads. The simulator gives a consumer its own, and so runs it unchanged."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

Lock: TypeAlias = AbstractContextManager[Any]


class Condition(Protocol):
    def wait(self, timeout: float | None = None) -> bool: ...

    def notify(self) -> None: ...

    def notify_all(self) -> None: ...


class Clock:
    """The runtime blocks only in a `Condition` from here, in its reader and in its connections."""

    now: Callable[[], float] = staticmethod(time.monotonic)
    wall: Callable[[], float] = staticmethod(time.time)
    chance: Callable[[], float] = staticmethod(random.random)
    thread_id: Callable[[], int] = staticmethod(threading.get_ident)

    def lock(self) -> Lock:
        """One that its holder may take again."""
        return threading.RLock()

    def condition(self, lock: Any) -> Condition:
        return threading.Condition(lock)

    def start_thread(self, function: Callable[[], None], name: str) -> None:
        threading.Thread(target=function, name=name, daemon=True).start()

    def on_main_thread(self) -> bool:
        """Whether the caller may set signal handlers."""
        return threading.current_thread() is threading.main_thread()
