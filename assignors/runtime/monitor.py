"""The lock around a consumer's machine, and the waits of the threads that use it.

The rules of the lock are in docs/internals/architecture.md.
"""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from assignors.delivery.machine import ConsumerMachine
from assignors.runtime.environment import Environment

T = TypeVar("T")


class Monitor:
    def __init__(self, machine: ConsumerMachine, environment: Environment) -> None:
        self.machine, self.clock = machine, environment.clock
        self.lock = self.clock.lock()
        self.crash: BaseException | None = None
        """A bug that has ended one of our threads."""
        self.callbacks: deque[Callable[[], object]] = deque()
        """Users' functions, to be called on the application's thread."""
        self.requests: deque[Callable[[float], object]] = deque()
        """Changes that could not wait for the lock. The membership thread makes them."""
        self._connections, self._reader = environment.connections, environment.reader
        self._changed = self.clock.condition(self.lock)
        self._reading_thread_woken = self.clock.condition(self.lock)
        self._waiters = 0
        self._reading_thread: int | None = None
        self._reading_thread_takes_turns = self._is_woken = self._wake_requested = False
        self._interrupted = self._disconnected = False
        self._watchers: list[Callable[[float], None]] = []
        self._process = os.getpid()

    def call(self, function: Callable[[float], T]) -> T:
        """Call `function(now)` under the lock, and wake each thread for which it has made work."""
        with self.lock:
            now = self.clock.now()
            try:
                if self._interrupted:
                    self.machine.recover_from_interrupt(now)
                    self._interrupted = False
                result = function(now)
                self._spread_news(now)
            except BaseException:
                self._interrupted = True  # Before any other thread can see what is half done.
                raise
        return result

    def change(self, function: Callable[[float], T]) -> T:
        """`call`, for a change that gives the membership thread something to do."""

        def changing(now: float) -> T:
            self.machine.want_step()
            return function(now)

        return self.call(changing)

    def read(self, function: Callable[[float], T]) -> T:
        """Call a function that changes nothing."""
        with self.lock:
            return function(self.clock.now())

    def wait(self, condition: Callable[[float], object], seconds: float) -> bool:
        """Until `condition(now)` holds. It is called under the lock, and changes nothing."""
        with self.lock:
            deadline = self.clock.now() + seconds
            while not (met := condition(now := self.clock.now())) and now < deadline:
                self.raise_any_crash()
                self._waiters += 1
                try:
                    self._changed.wait(min(deadline - now, 3600))
                finally:
                    self._waiters -= 1
        return bool(met)

    def watch(self, watcher: Callable[[float], None]) -> None:
        """Have `watcher(now)` called after every call, under the lock, to wake its threads."""
        with self.lock:
            self._watchers = [*self._watchers, watcher]

    def unwatch(self, watcher: Callable[[float], None]) -> None:
        with self.lock:
            self._watchers = [each for each in self._watchers if each != watcher]

    # The thread that reads

    def note_reading_thread(self, *, takes_turns: bool) -> None:
        """Call it under the lock, before each read or sleep."""
        self._reading_thread = self.clock.thread_id()
        self._reading_thread_takes_turns = takes_turns

    def reading_thread_has_work(self, now: float) -> bool:
        machine = self.machine
        if self.callbacks or self.crash or machine.has_work_for_application(now):
            return True
        return self._reading_thread_takes_turns and machine.next_turn_at(now) <= now

    def sleep(self, seconds: float) -> None:
        """In place of a read. It ends when there is work."""
        with self.lock:
            if seconds > 0 and not self._is_woken:
                self._reading_thread_woken.wait(seconds)
            self._is_woken = False

    # Without the lock, and so safe in a signal handler

    def wake_reading_thread(self) -> None:
        self._wake_requested = True
        self._wake_membership_thread()

    def request(self, function: Callable[[float], object]) -> None:
        self.requests.append(function)
        self._wake_membership_thread()

    def note_interrupt(self) -> None:
        """An interrupt has come between two calls that belong together."""
        self._interrupted = True

    # The end

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def refuse_fork(self) -> None:
        if self.is_forked:
            raise RuntimeError(
                "this consumer was made before fork(), and its threads and connections stayed in"
                " the parent process: make the consumer in the child"
            )

    def note_crash(self, error: BaseException) -> None:
        with self.lock:
            self.crash = self.crash or error
            self.machine.crash()
            self._changed.notify_all()
            self._wake_reader()

    def raise_any_crash(self) -> None:
        if self.crash:
            raise RuntimeError("one of the consumer's own threads has failed") from self.crash

    def note_disconnected(self) -> None:
        self._disconnected = True

    def _spread_news(self, now: float) -> None:
        if self.machine.needs_earlier_step(now):
            self._wake_membership_thread()
        for watcher in self._watchers:
            watcher(now)
        if self._waiters:
            self._changed.notify_all()
        if self._wake_requested or (
            self._reading_thread not in (None, self.clock.thread_id())
            and self.reading_thread_has_work(now)
        ):
            self._wake_requested = False
            self._wake_reader()

    def _wake_reader(self) -> None:
        self._is_woken, self._reading_thread = True, None
        self._reading_thread_woken.notify_all()
        if not self.machine.closed:
            self._reader.wake()

    def _wake_membership_thread(self) -> None:
        if not self._disconnected:
            with suppress(OSError):  # The thread has just closed its connections.
                self._connections.wake()
