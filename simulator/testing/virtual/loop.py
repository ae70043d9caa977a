"""An asyncio event loop that waits in virtual time, and has no sockets."""

import asyncio
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVarTuple

from simulator.testing.virtual.threads import Closed, Threads, Wakeup, to_ms

Ts = TypeVarTuple("Ts")

_REAL_THREAD_LIBRARIES = ("aiosqlite",)
"""They complete their futures from a real thread. No virtual time passes while one is awaited."""
_REAL_WAIT_SECONDS = 60.0
_STEPS_TO_UNWIND = 100


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self, threads: Threads, signal_handlers: dict[int, Callable[[], object]]) -> None:
        super().__init__()
        self._selector = self
        self._threads, self._group = threads, threads.current.group
        self._signal_handlers = signal_handlers
        self._woken = Wakeup(threads)
        self._real_thread = threading.get_ident()
        self._woken_by_real_thread = threading.Event()
        self._real_futures: list[asyncio.Future[Any]] = []
        self._steps_left = _STEPS_TO_UNWIND

    def time(self) -> float:
        return self._threads.clock.now / 1_000

    def run_forever(self) -> None:
        # `asyncio.run` takes this for the main thread. Ctrl-C must end the test, not this task.
        handler = getattr(signal.getsignal(signal.SIGINT), "func", None)
        if isinstance(getattr(handler, "__self__", None), asyncio.Runner):
            signal.signal(signal.SIGINT, signal.default_int_handler)
        super().run_forever()

    def create_future(self) -> asyncio.Future[Any]:
        future = super().create_future()
        if sys._getframe(1).f_globals["__name__"].startswith(_REAL_THREAD_LIBRARIES):
            self._real_futures.append(future)
        return future

    def run_in_executor(
        self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts
    ) -> asyncio.Future[Any]:
        future = self.create_future()

        def settle(method: Callable[[Any], None], outcome: object) -> None:
            if not future.done():
                method(outcome)

        def work() -> None:
            try:
                result = func(*args)
            except Closed:
                raise
            except BaseException as error:
                self.call_soon_threadsafe(settle, future.set_exception, error)
            else:
                self.call_soon_threadsafe(settle, future.set_result, result)

        self._threads.start(work, "executor", self._group)
        return future

    def add_signal_handler(self, sig: Any, callback: Callable[[*Ts], object], *args: *Ts) -> None:
        self._signal_handlers[sig] = lambda: self.call_soon_threadsafe(callback, *args)

    def remove_signal_handler(self, sig: int) -> bool:
        return self._signal_handlers.pop(sig, None) is not None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._threads.closed:
            super().call_exception_handler(context)

    def _check_closed(self) -> None:
        """A real thread may still answer once the cluster is closed, and must not fail for it."""
        if self.is_closed() and not self._threads.closed:
            raise RuntimeError("Event loop is closed")

    # What `BaseEventLoop` asks of its selector

    def select(self, timeout: float | None) -> list[object]:
        if self._real_futures:
            self._real_futures = [each for each in self._real_futures if not each.done()]
        if self._real_futures and timeout != 0:
            if not self._woken_by_real_thread.wait(_REAL_WAIT_SECONDS):
                raise TimeoutError(f"the database did not answer in {_REAL_WAIT_SECONDS:g} s")
            self._woken_by_real_thread.clear()
            return []
        try:
            self._woken.wait(to_ms(timeout))
        except Closed:
            # Tasks that are dropped unfinished would complain, long after, in another test.
            if timeout != 0:
                self._steps_left -= 1
                if self._steps_left <= 0:
                    raise
                for task in asyncio.all_tasks(self):
                    task.cancel()
        return []

    def _process_events(self, events: list[object]) -> None:
        """There are none."""

    def _write_to_self(self) -> None:
        if threading.get_ident() == self._real_thread:
            self._woken.set()
        else:
            self._woken_by_real_thread.set()


def _without_deprecation() -> AbstractContextManager[None]:
    """Python 3.14 deprecates policies, but nothing else reaches a service's own `asyncio.run`."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


with _without_deprecation():

    class VirtualLoopPolicy(asyncio.DefaultEventLoopPolicy):
        """Makes `asyncio.run` use a virtual loop, inside a `with` block."""

        def __init__(self, new_loop: Callable[[], VirtualLoop]) -> None:
            super().__init__()
            self._new_loop = new_loop

        def new_event_loop(self) -> VirtualLoop:
            return self._new_loop()

        def __enter__(self) -> None:
            with _without_deprecation():
                self._usual = asyncio.get_event_loop_policy()
                asyncio.set_event_loop_policy(self)

        def __exit__(self, *exception: object) -> None:
            with _without_deprecation():
                asyncio.set_event_loop_policy(self._usual)
