"""The loops behind `run` and `run_async`: on the caller's thread, on threads, or on tasks."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from assignors.clients.core import TICK, Core
from assignors.clients.idleness import Idleness
from assignors.delivery.handling import AsyncHandling, SyncHandling
from assignors.delivery.partition import Turn
from assignors.delivery.policy import Policy, Verdict
from assignors.delivery.scheduler import LONGEST_TURN

# A handler that never awaits would hold the event loop for a whole turn.
_LONGEST_ASYNC_TURN = 0.005


class Running:
    """One thread, the caller's or one of our own, serves the consumer and reads for the rest."""

    def __init__(self, core: Core, idle_limit: float) -> None:
        self.stopping = False
        self.thread: int | None = None
        """The one that reads, while a loop runs."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """That of the last `run_async`."""
        self._core, self._idle_limit = core, idle_limit

    def stop(self) -> None:
        self.stopping = True
        self._core.scheduler.stop()

    def run(self, handling: SyncHandling, policy: Policy) -> None:
        with self._session(policy):
            if policy.concurrency == 1:
                self._serve(lambda: self._play_ready_turns(handling, 10_000))
            else:
                with self._workers(handling, policy.concurrency):
                    self._serve(None)

    def run_once(self, handling: SyncHandling, policy: Policy, most: int, seconds: float) -> int:
        core, deadline, handled = self._core, monotonic() + seconds, 0
        self.stopping = False
        with self._session(policy, keep_going=True):
            while not (handled or self.stopping or core.closed):
                core.serve()
                core.fill(max(min(deadline - monotonic(), TICK), 0), ahead=True)
                handled = self._play_ready_turns(handling, most)
                if monotonic() >= deadline:
                    break
        return handled - handling.passed_over

    async def run_async(self, handling: AsyncHandling, policy: Policy) -> None:
        core, loop = self._core, asyncio.get_running_loop()
        tasks: set[asyncio.Task[None]] = set()
        hiring = cancelled = False

        async def work() -> None:
            turn = self._next(None, longest=_LONGEST_ASYNC_TURN)
            while turn:
                try:
                    await handling.play(turn)
                except BaseException as error:
                    if cancelled and isinstance(error, asyncio.CancelledError):
                        turn.verdict = None
                self._finish(turn)
                await asyncio.sleep(0)
                turn = self._next(None, longest=_LONGEST_ASYNC_TURN)

        def hire() -> None:
            nonlocal hiring
            hiring = False
            for _ in range(min(policy.concurrency - len(tasks), len(core.scheduler.ready))):
                tasks.add(task := loop.create_task(work()))
                task.add_done_callback(tasks.discard)

        def on_work() -> None:
            nonlocal hiring
            if not hiring and len(tasks) < policy.concurrency and core.scheduler.accepting:
                hiring = True
                loop.call_soon_threadsafe(hire)

        def serve() -> None:
            with self._session(policy):
                core.on_work, self.loop = on_work, loop
                self._serve(None)

        serving = _in_thread(serve, loop)
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            cancelled = True
            self.stop()
            raise
        finally:
            cancelled = True
            for task in tasks:
                task.cancel()
            # Even a second cancellation waits for the commit: `close` must not meet that thread.
            while not serving.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([serving])
            if tasks:
                await asyncio.wait(tasks, timeout=TICK)
            self.stopping = False

    @contextmanager
    def _session(self, policy: Policy, *, keep_going: bool = False) -> Iterator[None]:
        core = self._core
        with core.lock:
            if self.thread is not None:
                raise RuntimeError("this consumer is running already")
            self.thread = threading.get_ident()
            if not policy.buffers_like(core.scheduler.policy):
                core.feed.drop_unconfirmed()
            core.consumption.use(policy, handled=True)
            core.scheduler.accepting = True
            if self.stopping or core.consumption.error:
                core.scheduler.stop()
        try:
            yield
        except BaseException:
            self._wind_down()
            with core.lock:
                core.consumption.log_error()  # Of another handler that was at work.
            raise
        else:
            if self.stopping or core.consumption.error or not keep_going:
                self._wind_down()
            if not core.closed:
                core.raise_any_error()
        finally:
            with core.lock:
                self.thread = None
                self.stopping, core.on_work = False, lambda: None
                core.changed.notify_all()

    def _wind_down(self) -> None:
        core = self._core
        core.scheduler.stop()
        with core.lock:
            core.consumption.abandon_turns_of(threading.get_ident(), monotonic())
            # A handler that is stuck has cost the member its partitions, and may never return.
            core.wait(
                lambda: not core.scheduler.running or core.consumption.stuck,
                core.settings.rebalance_timeout,
            )
            for turn in [*core.scheduler.running]:
                core.scheduler.abandon(turn, monotonic())
        if not core.closed:
            core.flush(core.settings.request_timeout)
            core.run_callbacks()

    def _serve(self, play: Callable[[], int] | None) -> None:
        core = self._core
        idleness = Idleness(core, self._idle_limit)
        while not (self.stopping or core.closed):
            core.serve()
            filled = core.fill(TICK, ahead=True, then_play=play is not None)
            if not ((play and play()) or filled) and idleness.expired():
                break

    def _play_ready_turns(self, handling: SyncHandling, most: int) -> int:
        """Handle up to `most` records, for one tick or one turn."""
        handled, deadline = 0, monotonic() + TICK
        turn = self._next(None, most)
        while turn:
            try:
                handling.play_now(turn)
            except BaseException:
                turn.verdict = None  # It is raised from here instead.
                self._finish(turn)
                raise
            handled += turn.done
            if handled >= most or monotonic() > deadline:
                self._finish(turn)
                break
            turn = self._next(turn, most - handled)
        return handled

    @contextmanager
    def _workers(self, handling: SyncHandling, count: int) -> Iterator[None]:
        core = self._core
        work, dismissed = threading.Condition(core.lock), False

        def keep_working() -> None:
            turn = None
            while True:
                with core.lock:
                    if turn:
                        self._finish(turn)
                    while not dismissed and not (turn := self._next(None)):
                        work.wait()
                    if dismissed or not turn:
                        return
                with suppress(BaseException):  # It is in `turn.error`, and `run` raises it.
                    handling.play_now(turn)

        core.on_work = work.notify
        try:
            for number in range(count):
                threading.Thread(target=keep_working, name=f"handler-{number}", daemon=True).start()
            yield
        finally:
            with core.lock:
                dismissed = True
                work.notify_all()

    def _next(
        self, finished: Turn | None, most: int = 10_000, longest: float = LONGEST_TURN
    ) -> Turn | None:
        core = self._core
        with core.lock:
            if finished:
                self._finish(finished)
            if turn := core.consumption.take(monotonic(), most, longest):
                turn.worker = threading.get_ident()
                if core.scheduler.ready:
                    core.on_work()
            elif core.committer.wanted_now:
                core.wake()
            return turn

    def _finish(self, turn: Turn) -> None:
        core = self._core
        with core.lock:
            core.consumption.finish(turn, monotonic())
            if (
                turn.verdict is Verdict.RAISE
                or turn.lane.partition.ending
                or not core.scheduler.accepting
            ):
                core.changed.notify_all()
                core.wake()


def _in_thread(
    function: Callable[[], None], loop: asyncio.AbstractEventLoop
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

    threading.Thread(target=call, name="kafka-group-reader", daemon=True).start()
    return outcome
