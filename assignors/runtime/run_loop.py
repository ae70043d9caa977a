"""The loops behind `run` and `run_async`: how they begin, and every way in which they end."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.lane import Turn
from assignors.delivery.policy import MAX_BATCH
from assignors.runtime import signals
from assignors.runtime.application import Application
from assignors.runtime.fetching import Fetcher
from assignors.runtime.handler_tasks import AsyncHandling, HandlerTasks
from assignors.runtime.handler_threads import HandlerThreads, SyncHandling
from assignors.runtime.handling import Handling
from assignors.runtime.idleness import Idleness
from assignors.runtime.leaving import SHORT_TIMEOUT, Leaving
from assignors.runtime.monitor import Monitor
from assignors.runtime.output import OutputThread

HAND_OVER_TIMEOUT = 20.0
"""With the last commit and the leave, it fits into the 30 s that Kubernetes allows."""
_LONGEST_AWAY_FROM_THE_READER = 0.05
_SIGTERM_STATUS = 128 + signal.SIGTERM


class RunLoop:
    """One thread, the caller's or our own, attends to the consumer and reads for the rest."""

    def __init__(
        self,
        monitor: Monitor,
        application: Application,
        fetcher: Fetcher,
        leaving: Leaving,
        idle_limit: float,
    ) -> None:
        self.is_running = False
        self.thread: int | None = None
        """The one that reads, while a loop runs."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """That of the last `run_async`."""
        self._monitor, self._machine, self._clock = monitor, monitor.machine, monitor.clock
        self._application, self._fetcher, self._leaving = application, fetcher, leaving
        self._settings, self._idle_limit = monitor.machine.member.settings, idle_limit
        self._is_stopping = False
        self._signalled: BaseException | None = None

    # Without the lock, and so safe in a signal handler

    def stop(self) -> None:
        self._is_stopping = True
        self._machine.scheduler.stop()
        self._monitor.wake_reading_thread()

    def hand_over(self, seconds: float) -> None:
        self._monitor.request(partial(self._machine.hand_over, seconds))
        self._monitor.wake_reading_thread()

    def shut_down(self) -> None:
        if self._settings.instance_id is None:
            self.hand_over(HAND_OVER_TIMEOUT)
        else:
            self.stop()  # A static member is expected back, and keeps its place.

    def _on_sigint(self) -> None:
        if isinstance(self._signalled, KeyboardInterrupt):
            raise KeyboardInterrupt
        self._signalled = KeyboardInterrupt()
        self.stop()

    def _on_sigterm(self) -> None:
        self._signalled = self._signalled or SystemExit(_SIGTERM_STATUS)
        self.shut_down()

    # The loops

    def require_idle(self) -> None:
        self._monitor.refuse_fork()
        if self.is_running:
            raise RuntimeError("this consumer is running already")

    def run(self, handling: SyncHandling) -> None:
        listeners = {signal.SIGINT: self._on_sigint, signal.SIGTERM: self._on_sigterm}
        with self._exclusively(listeners), ExitStack() as stack, self._session(handling):
            if handling.policy.concurrency == 1:
                self._read_until_the_end(partial(self._play_turns, handling, MAX_BATCH))
            else:
                stack.callback(HandlerThreads(self._monitor, handling).end)
                self._read_until_the_end(None)

    def run_once(self, handling: SyncHandling, most: int, seconds: float) -> int:
        deadline, handled = self._clock.now() + seconds, 0
        with self._exclusively({}):
            self._is_stopping = False
            with self._session(handling, goes_on=True):
                while not (handled or self._has_ended()):
                    self._application.attend()
                    left = max(deadline - self._clock.now(), 0)
                    self._fetcher.fill(left, ahead=True, takes_turns=True)
                    handled = self._play_turns(handling, most)
                    if self._clock.now() >= deadline:
                        break
        return handled - handling.passed_over

    async def run_async(self, handling: AsyncHandling) -> None:
        def read() -> None:
            with self._session(handling):
                self._read_until_the_end(None)

        with self._exclusively({signal.SIGTERM: self._on_sigterm}):
            self.loop = asyncio.get_running_loop()
            tasks = HandlerTasks(self._monitor, handling)
            reading = self._on_own_thread(read, self.loop)
            try:
                await asyncio.shield(reading)
            except asyncio.CancelledError:
                self.stop()
                raise
            finally:
                tasks.cancel()
                # Even a second cancellation waits for the commit: `close` must not meet the thread.
                while not reading.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([reading])
                await tasks.wait_briefly()

    @property
    def _hand_over_ends_at(self) -> float:
        """The member lets go at the deadline. If it has not left soon after, it cannot."""
        return self._machine.hand_over_deadline + SHORT_TIMEOUT

    def _has_ended(self) -> bool:
        machine = self._machine
        if self._is_stopping or machine.closed or machine.has_handed_over:
            return True
        return self._clock.now() >= self._hand_over_ends_at

    def _read_until_the_end(self, play: Callable[[], int] | None) -> None:
        idleness = Idleness(self._monitor, self._idle_limit)
        while not self._has_ended():
            self._application.attend()
            left = max(min(idleness.next_check_in, self._hand_over_ends_at - self._clock.now()), 0)
            filled = self._fetcher.fill(left, ahead=True, takes_turns=play is not None)
            if not ((play and play()) or filled) and idleness.has_expired():
                break

    def _play_turns(self, handling: SyncHandling, most: int) -> int:
        """Handle up to `most` records on this thread, and then go back to the reader."""
        machine, worker = self._machine, self._clock.thread_id()
        handled, deadline = 0, self._clock.now() + _LONGEST_AWAY_FROM_THE_READER

        def exchange(played: Turn | None, now: float) -> Turn | None:
            if played:
                machine.finish(played, now)
            goes_on = handled < most and not (played and now > deadline)
            return machine.take(now, worker, most - handled) if goes_on else None

        turn = None
        while turn := self._monitor.call(partial(exchange, turn)):
            handling.play_now(turn)
            handled += turn.done
        return handled

    # Beginning and ending

    @contextmanager
    def _exclusively(self, listeners: dict[signal.Signals, Callable[[], None]]) -> Iterator[None]:
        """A signal that was heard is raised at the end, unless an error is."""
        with self._monitor.lock:
            self.require_idle()
            self.is_running, self._signalled = True, None
        try:
            with ExitStack() as stack:
                for number, listener in listeners.items() if self._clock.on_main_thread() else ():
                    stack.enter_context(signals.listening(number, listener))
                yield
        finally:
            self.is_running = self._is_stopping = False
        if self._signalled:
            raise self._signalled

    @contextmanager
    def _session(self, handling: Handling, *, goes_on: bool = False) -> Iterator[None]:
        """`goes_on`: the caller will run again at once, so nothing waits for a commit."""
        monitor, machine = self._monitor, self._machine
        output, failed = None, True
        try:
            output = monitor.call(partial(self._begin, handling))
            try:
                yield
            except BaseException as error:
                if _is_interrupt(error):
                    raise
                self._wind_down()
                # Another handler that was at work may have failed too.
                monitor.call(lambda now: machine.log_error())
                raise
            if not goes_on or self._has_ended() or machine.error:
                self._wind_down()
            if not machine.closed:
                self._application.raise_any_error()
            failed = False
        except BaseException as error:
            if _is_interrupt(error):
                monitor.note_interrupt()
                machine.scheduler.stop()
            raise
        finally:
            monitor.change(partial(self._end, failed, goes_on))
            if output:
                output.end()

    def _begin(self, handling: Handling, now: float) -> OutputThread | None:
        machine = self._machine
        self.thread = self._clock.thread_id()
        machine.begin_run(handling.policy, now)
        if self._is_stopping:
            machine.scheduler.stop()
        if handling.writer and isinstance(machine.guarantee, AtLeastOnceWithOutput):
            return OutputThread(self._monitor, machine.guarantee, handling.writer)
        return None

    def _end(self, failed: bool, goes_on: bool, now: float) -> None:
        self.thread = None
        if not goes_on or failed or self._has_ended():
            self._machine.end_run(now, failed=failed)

    def _wind_down(self) -> None:
        """Wait for the handlers that are at work, and commit."""
        monitor, machine = self._monitor, self._machine
        machine.scheduler.stop()
        monitor.call(lambda now: machine.abandon_turns(now, self._clock.thread_id()))
        # A handler that is stuck has cost the member its partitions, and may never return.
        monitor.wait(
            lambda now: not machine.scheduler.running or machine.stuck or monitor.crash,
            self._settings.rebalance_timeout,
        )
        monitor.call(machine.abandon_turns)
        if machine.closed or monitor.crash:
            return
        is_overdue = self._clock.now() >= self._hand_over_ends_at
        seconds = SHORT_TIMEOUT if is_overdue else self._settings.request_timeout
        if not self._leaving.commit_everything(seconds):
            monitor.change(machine.guarantee.discard_uncommitted)
        if outbox := machine.guarantee.outbox:
            monitor.wait(lambda now: not outbox.is_busy, seconds)
        if is_overdue:
            self._leaving.release_ending(SHORT_TIMEOUT)
        self._application.run_callbacks()

    def _on_own_thread(
        self, function: Callable[[], None], loop: asyncio.AbstractEventLoop
    ) -> asyncio.Future[None]:
        """Not the loop's executor, which has few threads and waits for them at exit."""
        outcome: asyncio.Future[None] = loop.create_future()

        def call() -> None:
            try:
                function()
            except BaseException as error:
                loop.call_soon_threadsafe(outcome.set_exception, error)
            else:
                loop.call_soon_threadsafe(outcome.set_result, None)

        self._clock.start_thread(call, "kafka-group-reader")
        return outcome


def _is_interrupt(error: BaseException) -> bool:
    """One that has not come from a handler, and so may have come between any two statements."""
    return not isinstance(error, Exception) and not hasattr(error, "record_position")
