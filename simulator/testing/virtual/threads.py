"""Virtual threads: one runs at a time, until it blocks, and time passes only when all are blocked.

Each is a greenlet. The test's own thread is one too, and runs all the others while it waits.
"""

import asyncio
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from math import ceil, inf
from random import Random
from threading import get_ident

from greenlet import getcurrent, greenlet

from simulator.engine.clock import Clock

_SPINS_PER_MS = 1_000
"""A loop that never waits uses up time too, or nothing that it waits for could ever happen."""


class Closed(BaseException):
    """Unwinds the threads that are left when the simulation is over."""


def to_ms(seconds: float | None) -> float:
    """Rounded up, but for the error of a float. None is for ever."""
    if seconds is None or seconds == inf:
        return inf
    if seconds <= 0:
        return 0
    return max(ceil(seconds * 1_000 - 1e-6), 1)


def duration_ms(seconds: float) -> int:
    """Of a time that the user gives."""
    if not (isinstance(seconds, int | float) and 0 <= seconds < inf):
        raise ValueError(f"a time is a number of seconds, from 0 on, not {seconds!r}")
    return int(to_ms(seconds))


class LoopSetAside:
    """asyncio keeps the running loop for each real thread, and all virtual threads share one.

    From Python 3.14 on, it keeps the current task there too.
    """

    def __enter__(self) -> None:
        self._loop, self._hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        self._task = asyncio.current_task() if self._loop else None
        if self._task:
            asyncio._leave_task(self._task.get_loop(), self._task)
        asyncio._set_running_loop(None)

    def __exit__(self, *exception: object) -> None:
        asyncio._set_running_loop(self._loop)
        if self._task:
            asyncio._enter_task(self._task.get_loop(), self._task)
        sys.set_asyncgen_hooks(*self._hooks)


class ThreadGroup:
    """The threads of one process, which stand still together."""

    def __init__(self) -> None:
        self.frozen = False
        self.parked: list[Thread] = []
        """Those that would run if it were not frozen."""


class Thread:
    def __init__(self, name: str, group: ThreadGroup, runs_on: greenlet) -> None:
        self.name, self.group, self.greenlet = name, group, runs_on
        self.blocked = False
        self.deadline_ms: float = inf
        self.alarm_ms: float = inf
        """Its earliest timer. Most waits end early, so a later deadline sets no timer yet."""
        self.spins = self.spun_at_ms = 0
        self.interruption: BaseException | None = None


class Threads:
    def __init__(
        self, clock: Clock, chance: Random, while_others_run: AbstractContextManager[object]
    ) -> None:
        """`while_others_run` is entered for each wait of the test's own thread."""
        self.clock = clock
        self.test_thread = self.current = Thread("test", ThreadGroup(), getcurrent())
        self.closed = False
        self.take_failure: Callable[[BaseException], bool] | None = None
        """While it is set, it may keep a failure, to raise it at a better time."""
        self.spinners: set[str] = set()
        """The threads that have gone round a loop without ever waiting."""
        self._chance, self._while_others_run = chance, while_others_run
        self._ready: list[Thread] = []
        self._alive: dict[Thread, None] = {}
        self._failures: list[BaseException] = []
        self._postpones_failures = False
        self._real_thread = get_ident()

    @property
    def on_test_thread(self) -> bool:
        return self.current is self.test_thread

    def start(self, function: Callable[[], object], name: str, group: ThreadGroup) -> None:
        def run() -> None:
            try:
                function()
            except BaseException as error:
                self.fail(error)
            finally:
                del self._alive[thread]
                getcurrent().parent = self.test_thread.greenlet

        thread = Thread(name, group, greenlet(run))
        self._alive[thread] = None
        self._ready.append(thread)

    def start_now(self, function: Callable[[], object], name: str, group: ThreadGroup) -> None:
        """Return once it has begun. A failure meanwhile is raised by the test's next wait."""
        begun = False

        def run() -> None:
            nonlocal begun
            __tracebackhide__ = True
            begun = True
            function()

        self.start(run, name, group)
        self._postpones_failures = True
        try:
            while not begun:
                self.give_way()
        finally:
            self._postpones_failures = False

    def fail(self, error: BaseException) -> None:
        """Have the test's own thread raise this."""
        if not self.closed and not (self.take_failure and self.take_failure(error)):
            self._failures.append(error)

    def block(self, timeout_ms: float = inf) -> bool:
        """Wait for `wake`. False if the time has run out first."""
        __tracebackhide__ = True
        thread, clock = self.current, self.clock
        if not timeout_ms:
            thread.spins = thread.spins + 1 if thread.spun_at_ms == clock.now else 0
            thread.spun_at_ms = clock.now
            if thread.spins < _SPINS_PER_MS and not self.closed:
                return False
            self.spinners.add(thread.name)
            timeout_ms = 1
        thread.blocked = True
        thread.deadline_ms = deadline_ms = clock.now + timeout_ms
        if deadline_ms < thread.alarm_ms:
            self._set_alarm(thread)
        self._switch_away(thread)
        if error := thread.interruption:
            thread.interruption = None
            raise error
        return clock.now < deadline_ms

    def wake(self, thread: Thread) -> None:
        if thread.blocked:
            thread.blocked = False
            self._ready.append(thread)

    def interrupt(self, thread: Thread, error: BaseException) -> None:
        """Make a wait raise, as a signal handler can."""
        if thread.blocked:
            thread.interruption = error
            self.wake(thread)

    def sleep(self, duration_ms: int) -> None:
        __tracebackhide__ = True
        clock = self.clock
        end_ms = clock.now + duration_ms
        if not (self._ready or self._failures or self.closed):
            clock.skip_to(end_ms)  # If nothing else is due by then, no thread need be switched to.
        while clock.now < end_ms:
            self.block(end_ms - clock.now)

    def give_way(self) -> None:
        """Let another thread run, if one can. A thread of a frozen group stops here."""
        self._ready.append(self.current)
        self._switch_away(self.current)

    def run_others(self) -> None:
        """On the test's own thread: until they all wait."""
        while self._ready or self._failures:
            self.give_way()

    def thaw(self, group: ThreadGroup) -> None:
        group.frozen = False
        self._ready += group.parked
        group.parked.clear()

    def close(self) -> None:
        """Unwind every thread. A greenlet that is left waiting would never be collected."""
        self.closed = True
        with LoopSetAside(), self._while_others_run:
            self.test_thread.greenlet = getcurrent()
            while self._alive:
                # The newest first, since `run_async` awaits the reader that it has started.
                self.current = thread = next(reversed(self._alive))
                if thread.greenlet:
                    thread.greenlet.throw(Closed)
                else:
                    del self._alive[thread]
        self.current = self.test_thread

    def _set_alarm(self, thread: Thread) -> None:
        thread.alarm_ms = at_ms = int(thread.deadline_ms)
        self.clock.at(at_ms, self._ring, thread)

    def _ring(self, thread: Thread) -> None:
        if thread.alarm_ms == self.clock.now:
            thread.alarm_ms = inf
            if thread.deadline_ms <= self.clock.now:
                self.wake(thread)
            elif thread.blocked and thread.deadline_ms < inf:
                self._set_alarm(thread)

    def _switch_away(self, thread: Thread) -> None:
        __tracebackhide__ = True
        if self.closed:
            raise Closed
        if get_ident() != self._real_thread:
            raise RuntimeError(
                "a Cluster runs on the thread that made it: start a process with"
                " cluster.start(main), and a thread inside it with cluster.start_thread(function)"
            )
        thread.greenlet = getcurrent()
        if thread is self.test_thread:
            with LoopSetAside(), self._while_others_run:
                self._run_until_the_tests_turn()
        elif asyncio._get_running_loop() is None:
            self.test_thread.greenlet.switch()
        else:
            with LoopSetAside():
                self.test_thread.greenlet.switch()

    def _run_until_the_tests_turn(self) -> None:
        """The clock must always have a next action."""
        __tracebackhide__ = True
        test, ready, failures = self.test_thread, self._ready, self._failures
        step, draw = self.clock.step, self._chance.random
        try:
            while not failures or self._postpones_failures:
                if not ready:
                    step()
                    continue
                chosen = int(draw() * len(ready)) if len(ready) > 1 else 0
                thread = ready.pop(chosen)
                if thread is test:
                    return
                if thread.group.frozen:
                    thread.group.parked.append(thread)
                else:
                    self.current = thread
                    thread.greenlet.switch()
                    self.current = test
            raise failures.pop(0)
        finally:
            self.current = test
            test.blocked = False
            if test in ready:
                ready.remove(test)


class Wakeup:
    """Ends its thread's current wait, or else the next."""

    __slots__ = ("_is_set", "_threads", "_waiter")

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._is_set = False
        self._waiter: Thread | None = None

    def set(self) -> None:
        self._is_set = True
        if self._waiter is not None:
            self._threads.wake(self._waiter)

    def wait(self, timeout_ms: float) -> bool:
        if not self._is_set:
            self._waiter = self._threads.current
            try:
                self._threads.block(timeout_ms)
            finally:
                self._waiter = None
        was_set, self._is_set = self._is_set, False
        return was_set
