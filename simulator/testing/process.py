"""One process of a service, and the faults that a test can give it."""

import signal
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import Protocol

from simulator.scenario.durations import format_duration
from simulator.testing.clients.link import ProcessLink
from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.recording import Recording
from simulator.testing.virtual.threads import ThreadGroup, Threads, duration_ms


class Process(Protocol):
    """What `Cluster.start` returns. None of its methods waits: advance the cluster afterwards."""

    name: str
    running: bool
    """False once `main` has ended, or the process has crashed."""
    stopping: bool
    """Whether it has been told to stop."""

    def stop(self) -> None:
        """Send it SIGTERM.

        If it has set a handler, that is called. Otherwise `run` hands over and raises `SystemExit`,
        and so does the next `poll`.
        """

    def crash(self) -> None:
        """Kill it. Nothing more of it runs, not even a `finally`, and it tells nobody."""

    def stall(self, seconds: float) -> None:
        """Freeze all of it, heartbeats included, as a long pause of its machine does."""

    def cut(self, seconds: float) -> None:
        """Cut it off from every broker. It goes on with the records that it has."""


class SimulatedProcess:
    def __init__(
        self, name: str, group: ThreadGroup, threads: Threads, chance: Random, recording: Recording
    ) -> None:
        self.name = name
        self.running, self.stopping = True, False
        self.threads = group
        self.link = ProcessLink(threads, chance)
        self.consumers: list[ObservedConsumer] = []
        self.send_queues: list[Sized] = []
        self.signal_handlers: dict[int, Callable[[], object]] = {}
        self._scheduler, self._clock, self._recording = threads, threads.clock, recording
        self._sigterm_listeners: list[Callable[[], None]] = []
        self._stalled_until_ms = 0
        self._postponed: list[Callable[[], None]] | None = None

    def __repr__(self) -> str:
        return f"<Process {self.name}{'' if self.running else ', ended'}>"

    def stop(self) -> None:
        if self.running and not self.stopping:
            self.stopping = True
            self._note("leave", "is told to stop")
            self._scheduler.start(self._terminate, "signal", self.threads)

    def crash(self) -> None:
        if self._postponed is not None:
            self._postponed.append(self.crash)
        elif self.running:
            self._note("crash", "crashes")
            self.end("crash")

    def stall(self, seconds: float) -> None:
        for_ms = duration_ms(seconds)
        if self._postponed is not None:
            self._postponed.append(partial(self.stall, seconds))
        elif self.running:
            self._note("stall", f"stalls for {format_duration(for_ms)}")
            self.threads.frozen = True
            self._stalled_until_ms = max(self._stalled_until_ms, self._clock.now + for_ms)
            self._report_pause()
            self._clock.after(for_ms, self._recover)

    def cut(self, seconds: float) -> None:
        for_ms = duration_ms(seconds)
        if self.running:
            self._note("cut", f"is cut off for {format_duration(for_ms)}")
            self.link.cut_until_ms = max(self.link.cut_until_ms, self._clock.now + for_ms)
            self._report_pause()
            self._clock.after(for_ms, self._recover)

    # For the cluster

    @property
    def must_exit(self) -> bool:
        return self.stopping and signal.SIGTERM not in self.signal_handlers

    @contextmanager
    def on_sigterm(self, listener: Callable[[], None]) -> Iterator[None]:
        """Inside the block, `stop` calls this, unless the process has a handler of its own."""
        self._sigterm_listeners.append(listener)
        try:
            yield
        finally:
            self._sigterm_listeners.remove(listener)

    def end(self, cause: str) -> None:
        self.running = False
        self.threads.frozen = True
        for consumer in list(self.consumers):
            self.end_consumer(consumer, cause)

    def end_consumer(self, consumer: ObservedConsumer, cause: str) -> None:
        if consumer in self.consumers:
            self.consumers.remove(consumer)
            consumer.end(cause)

    def begin_database_transaction(self) -> None:
        """A crash or a stall waits for its end. The database is real, and would keep its locks."""
        self._postponed = []

    def end_database_transaction(self) -> None:
        faults = self._postponed or []
        self._postponed = None
        for fault in faults:
            fault()

    def _terminate(self) -> None:
        if handler := self.signal_handlers.get(signal.SIGTERM):
            handler()
        else:
            for listener in list(self._sigterm_listeners):
                listener()

    def _recover(self) -> None:
        if self.running:
            if self._clock.now >= self._stalled_until_ms:
                self._scheduler.thaw(self.threads)
            self._report_pause()

    def _report_pause(self) -> None:
        for consumer in self.consumers:
            if self.threads.frozen:
                consumer.pause("stall")
            else:
                consumer.pause(None if self.link.up else "cut")

    def _note(self, kind: str, what: str) -> None:
        self._recording.note_progress()
        for consumer in self.consumers:
            consumer.incident(kind, what)
