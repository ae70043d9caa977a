"""All that a `Cluster` consists of: virtual time, brokers, processes and the trace."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from simulator.engine.clock import Clock
from simulator.testing.brokers.brokers import Brokers
from simulator.testing.clients.connections import SimulatedConnections
from simulator.testing.process import SimulatedProcess
from simulator.testing.recording import Recording
from simulator.testing.rest import stuck, unrest
from simulator.testing.virtual.clock import VirtualClock
from simulator.testing.virtual.loop import VirtualLoop, VirtualLoopPolicy
from simulator.testing.virtual.threads import Closed, LoopSetAside, ThreadGroup, Threads

if TYPE_CHECKING:
    from simulator.testing.clients.session import ConsumerSession

Moment: TypeAlias = Literal["handling", "handled", "committed"]
"""A call has begun and has had no effect yet; it has ended; or a broker has taken a commit."""
HandlerTime: TypeAlias = Callable[[Any, int], int]
"""From a record and its number in the trace, to the milliseconds that a call with it takes."""

_LONGEST_STANDSTILL_MS = 900_000
"""Three times the longest of Kafka's default timeouts."""
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class World:
    connections = SimulatedConnections

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.clock = Clock()
        self.chance = Random(seed)
        self.recording = Recording(self.clock)
        self.brokers = Brokers(self.clock, seed, self.chance, self.recording)
        own = ThreadGroup()
        self.threads = Threads(self.clock, self.chance, own)
        self.own = SimulatedProcess("test", own, self.threads, self.chance, self.recording)
        self.processes = {own: self.own}
        self.sessions: list[ConsumerSession] = []
        """Of the consumers that are open."""
        self.handler_ms: HandlerTime = self._drawn_handler_ms
        self.reach: Callable[[Moment, SimulatedProcess], None] = lambda moment, process: None
        """Is told of each moment, and may crash or stall the process there."""
        self.on_error: Callable[[SimulatedProcess, BaseException], None] = self.fail
        self.database_is_busy = False
        self.tells_messages_apart = False
        """Under effectively-once, records whose contents differ count as different messages."""
        self._policy = VirtualLoopPolicy(self._new_loop)
        self.threads.while_others_run = lambda: self._policy
        self._advancing = False
        self.clock.after(_LONGEST_STANDSTILL_MS, self._watch_for_standstill)

    @property
    def process(self) -> SimulatedProcess:
        """The one whose code is running."""
        return self.processes[self.threads.current.group]

    def running(self) -> list[SimulatedProcess]:
        return [each for each in self.processes.values() if each.running and each is not self.own]

    def virtual_clock(self, process: SimulatedProcess) -> VirtualClock:
        return VirtualClock(self.threads, process.threads, self.chance)

    def start(self, main: Callable[[], object], name: str) -> SimulatedProcess:
        """Run a new process up to its first wait."""
        while self.database_is_busy:  # Setting up its tables, it would wait for a real lock.
            self.threads.sleep(1)
        group = ThreadGroup()
        process = SimulatedProcess(name, group, self.threads, self.chance, self.recording)
        self.processes[group] = process
        self.recording.progress_ms = self.clock.now
        usual = [signal.getsignal(number) for number in _SIGNALS]
        begun = False

        def run() -> None:
            nonlocal begun
            begun = True
            self._run_main(process, main)

        self.threads.start(run, "main", group)
        try:
            while not begun:
                self.threads.give_way()
        finally:
            _take_signal_handlers(process, usual)
        return process

    def start_thread(self, function: Callable[[], object]) -> None:
        """An error in it fails the test, where a real thread would only print it."""

        def run() -> None:
            function()

        self.threads.start(run, "application", self.threads.current.group)

    def advance(self, duration_ms: int) -> None:
        __tracebackhide__ = True
        if self.threads.current is not self.threads.own:
            self.threads.sleep(duration_ms)
            return
        self._advancing = True
        try:
            self.threads.sleep(duration_ms)
            self.threads.run_others()
        finally:
            self._advancing, self.recording.progress_ms = False, self.clock.now

    def drain(self, unless: Callable[[], bool] = lambda: False) -> bool:
        """Wait until all is at rest. False if `unless` has become true first."""
        __tracebackhide__ = True
        self.recording.progress_ms = began_ms = self.clock.now
        self.threads.give_way()
        while not unless():
            if not any(unrest(self)):
                return True
            self.threads.sleep(min(max((self.clock.now - began_ms) // 8, 50), 2_000))
        return False

    def _watch_for_standstill(self) -> None:
        now, recording = self.clock.now, self.recording
        if self._advancing:
            recording.progress_ms = now
        elif now - recording.progress_ms >= _LONGEST_STANDSTILL_MS:
            recording.progress_ms = now
            self.threads.fail(stuck(self, _LONGEST_STANDSTILL_MS))
        self.clock.at(recording.progress_ms + _LONGEST_STANDSTILL_MS, self._watch_for_standstill)

    def complete(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Run a coroutine on a virtual loop, whatever loop the caller is on."""
        with LoopSetAside(), asyncio.Runner(loop_factory=self._new_loop) as runner:
            return runner.run(coroutine)

    def _run_main(self, process: SimulatedProcess, main: Callable[[], object]) -> None:
        __tracebackhide__ = True
        try:
            if inspect.iscoroutine(result := main()):
                self.complete(result)
        except (Closed, KeyboardInterrupt):
            raise
        except BaseException as error:
            exited = isinstance(error, SystemExit) and (process.stopping or not error.code)
            process.end("exit" if exited else type(error).__name__)
            if not (exited or self.threads.closed):
                self.on_error(process, error)
        else:
            process.end("exit")

    def fail(self, process: SimulatedProcess, error: BaseException) -> None:
        note = f"It ended process {process.name} after {self.clock.now / 1_000:g} virtual seconds."
        if isinstance(error, SystemExit):
            cause, error = error, AssertionError(f"main exited with {error.code!r}")
            error.__cause__ = cause
        # Not `add_note`, which a frozen dataclass refuses.
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]
        self.threads.fail(error)

    def _new_loop(self) -> VirtualLoop:
        return VirtualLoop(self.threads, self.process.signal_handlers)

    def _drawn_handler_ms(self, record: Any, number: int) -> int:
        return 1 + int(20 * self.chance.random())


def _take_signal_handlers(process: SimulatedProcess, usual: list[Any]) -> None:
    """What `main` has set with `signal.signal` is that process's, and not the test's."""
    if threading.current_thread() is threading.main_thread():
        for number, before in zip(_SIGNALS, usual, strict=True):
            if (handler := signal.getsignal(number)) != before:
                signal.signal(number, before)
                if callable(handler):
                    process.signal_handlers[number] = partial(handler, number, None)
