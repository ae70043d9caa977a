"""All that a `Cluster` consists of: virtual time, brokers, processes and the trace."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import Any, Literal, TypeAlias

from simulator.engine.clock import Clock
from simulator.testing.brokers.brokers import SimulatedBrokers
from simulator.testing.clients.connections import SimulatedConnections
from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.pending_work import PendingWork
from simulator.testing.process import SimulatedProcess
from simulator.testing.recording import Recording
from simulator.testing.virtual.clock import VirtualClock
from simulator.testing.virtual.loop import VirtualLoop, VirtualLoopPolicy
from simulator.testing.virtual.threads import Closed, LoopSetAside, ThreadGroup, Threads

Moment: TypeAlias = Literal["handling", "handled", "committed"]
"""A call has begun and has had no effect yet; it has ended; or a broker has taken a commit."""
HandlerTime: TypeAlias = Callable[[Any, int], int]
"""From a record and its number in the trace, to the milliseconds that a call with it takes."""

_PROGRESS_TIMEOUT_MS = 900_000
"""Three times the longest of Kafka's default timeouts."""
_SHORTEST_DRAIN_STEP_MS, _LONGEST_DRAIN_STEP_MS = 50, 2_000
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class ClusterState:
    connections = SimulatedConnections

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.clock = Clock()
        self.chance = Random(seed)
        self.recording = Recording(self.clock)
        self.brokers = SimulatedBrokers(self.clock, seed, self.chance, self.recording)
        self.threads = Threads(self.clock, self.chance, VirtualLoopPolicy(self.new_loop))
        self.processes: dict[ThreadGroup, SimulatedProcess] = {}
        self.test_process = self._add_process("test", self.threads.test_thread.group)
        self.handler_ms: HandlerTime = self._drawn_handler_ms
        self.on_moment: Callable[[Moment, SimulatedProcess], None] | None = None
        """It may crash or stall the process there."""
        self.on_error: Callable[[SimulatedProcess, BaseException], None] = self.fail
        self.database_is_busy = False
        self.tells_messages_apart = False
        """Under effectively-once, records whose contents differ count as different messages."""
        self._advancing = False
        self.clock.after(_PROGRESS_TIMEOUT_MS, self._require_progress)

    @property
    def process(self) -> SimulatedProcess:
        """The one whose code is running."""
        return self.processes[self.threads.current.group]

    @property
    def consumers(self) -> list[ObservedConsumer]:
        """Those that are open."""
        return [each for process in self.processes.values() for each in process.consumers]

    def running(self) -> list[SimulatedProcess]:
        started = (each for each in self.processes.values() if each is not self.test_process)
        return [each for each in started if each.running]

    def virtual_clock(self, process: SimulatedProcess) -> VirtualClock:
        return VirtualClock(self.threads, process.threads, self.chance)

    def new_loop(self) -> VirtualLoop:
        return VirtualLoop(self.threads, self.process.signal_handlers)

    def start(self, main: Callable[[], object], name: str) -> SimulatedProcess:
        """Run a new process up to its first wait."""
        while self.database_is_busy:  # Setting up its tables, it would wait for a real lock.
            self.threads.sleep(1)
        process = self._add_process(name, ThreadGroup())
        self.recording.note_progress()
        with _diverting_signal_handlers(process):
            self.threads.start_now(partial(self._run_main, process, main), "main", process.threads)
        return process

    def start_thread(self, function: Callable[[], object]) -> None:
        """An error in it fails the test, where a real thread would only print it."""
        self.threads.start(function, "application", self.threads.current.group)

    def reach(self, moment: Moment) -> None:
        """The running process is at that moment. If it is crashed or stalled there, it stops."""
        if self.on_moment:
            self.on_moment(moment, self.process)
        if self.threads.current.group.frozen:
            self.threads.give_way()

    def note_commit(self, process: SimulatedProcess) -> None:
        """A broker has taken its commit, and it cannot tell yet."""
        if self.on_moment:
            self.on_moment("committed", process)

    def advance(self, duration_ms: int) -> None:
        __tracebackhide__ = True
        if not self.threads.on_test_thread:
            self.threads.sleep(duration_ms)
            return
        self._advancing = True
        try:
            self.threads.sleep(duration_ms)
            self.threads.run_others()
        finally:
            self._advancing = False
            self.recording.note_progress()

    def drain(self, unless: Callable[[], bool] = lambda: False) -> bool:
        """Wait until no work is pending. False if `unless` has become true first."""
        __tracebackhide__ = True
        began_ms = self.clock.now
        self.recording.note_progress()
        self.threads.give_way()
        while not unless():
            if not any(self._pending_work().reasons()):
                return True
            step_ms = (self.clock.now - began_ms) // 8
            self.threads.sleep(min(max(step_ms, _SHORTEST_DRAIN_STEP_MS), _LONGEST_DRAIN_STEP_MS))
        return False

    def complete(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Run a coroutine on a virtual loop, whatever loop the caller is on."""
        with LoopSetAside(), asyncio.Runner(loop_factory=self.new_loop) as runner:
            return runner.run(coroutine)

    def fail(self, process: SimulatedProcess, error: BaseException) -> None:
        note = f"It ended process {process.name} after {self.clock.now / 1_000:g} virtual seconds."
        if isinstance(error, SystemExit):
            system_exit = error
            error = AssertionError(f"main exited with {system_exit.code!r}")
            error.__cause__ = system_exit
        # Not `add_note`, which a frozen dataclass refuses.
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]
        self.threads.fail(error)

    def _add_process(self, name: str, group: ThreadGroup) -> SimulatedProcess:
        process = SimulatedProcess(name, group, self.threads, self.chance, self.recording)
        self.processes[group] = process
        return process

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

    def _pending_work(self) -> PendingWork:
        return PendingWork(
            self.test_process, self.running(), self.brokers, self.recording, self.clock.now
        )

    def _require_progress(self) -> None:
        recording = self.recording
        if self._advancing:
            recording.note_progress()
        elif self.clock.now - recording.progress_ms >= _PROGRESS_TIMEOUT_MS:
            recording.note_progress()
            self.threads.fail(self._pending_work().stuck_error(_PROGRESS_TIMEOUT_MS))
        self.clock.at(recording.progress_ms + _PROGRESS_TIMEOUT_MS, self._require_progress)

    def _drawn_handler_ms(self, record: Any, number: int) -> int:
        return 1 + int(20 * self.chance.random())


@contextmanager
def _diverting_signal_handlers(process: SimulatedProcess) -> Iterator[None]:
    """What `main` sets with `signal.signal` is that process's, and not the test's."""
    usual = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield
    finally:
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if handler != usual[number] and threading.current_thread() is threading.main_thread():
                signal.signal(number, usual[number])
                if callable(handler):
                    process.signal_handlers[number] = partial(handler, number, None)
