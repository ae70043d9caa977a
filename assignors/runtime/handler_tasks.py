"""Handlers under `run_async`: tasks on the caller's loop, each call in a context of its own."""

import asyncio
import inspect
import types
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from functools import partial
from typing import Any

from assignors.delivery.errors import WrongUseError
from assignors.delivery.lane import Turn
from assignors.delivery.policy import Policy
from assignors.delivery.records import PartitionRecords
from assignors.runtime.handling import (
    Handling,
    Means,
    Transaction,
    Work,
    refuse_manager,
    refuse_unfinished,
)
from assignors.runtime.monitor import Monitor
from assignors.runtime.writer import Writer

# A handler that never awaits would hold the event loop for a whole turn.
_LONGEST_TURN = 0.005
_SECONDS_FOR_CANCELLED_HANDLERS = 0.05


class AsyncHandling(Handling):
    """Make it in the task that awaits `run_async`."""

    def __init__(
        self, handler: Callable[..., Any], policy: Policy, writer: Writer | None, means: Means
    ) -> None:
        super().__init__(handler, policy, writer, means)
        if policy.processed and not policy.processed.is_async:
            raise TypeError(
                "run_async() needs ProcessedRecords on create_async_engine(): any other engine"
                " would block the event loop"
            )
        self._is_plain &= writer is None
        self._owner = asyncio.current_task()
        self._earlier_cancellations = self._owner.cancelling() if self._owner else 0
        self._cancelled = False

    def note_cancelled(self) -> None:
        self._cancelled = True

    def _is_cancelled(self) -> bool:
        """A loop that shuts down cancels the handlers' tasks before the owner's has heard of it."""
        owner = self._owner
        return self._cancelled or bool(owner and owner.cancelling() > self._earlier_cancellations)

    async def _each_record(self, turn: Turn) -> None:
        for turn.done, record in enumerate(turn.records):  # noqa: B020
            if self._clock.now() > turn.deadline:
                return
            await self._in_own_context(self._call(self._handler, record))
        turn.done += 1

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        if not inspect.isawaitable(work := function(*arguments)):
            raise WrongUseError("run_async() needs an async def handler: use run() for this one")
        refuse_unfinished(await work)

    async def _call_dead_letter(self, function: Any, record: Any, error: BaseException) -> None:
        if inspect.iscoroutinefunction(function):
            result = function(record, error)
        else:
            result = await asyncio.to_thread(function, record, error)
        refuse_unfinished(await result if inspect.iscoroutine(result) else result)

    async def _in_own_context(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        """Someone else's cancellation is a failure. Passed on, it would end a task in silence."""
        try:
            await _in_context(coroutine, self._context.copy())
        except asyncio.CancelledError as error:
            if self._is_cancelled():
                raise
            raise RuntimeError("the function awaited something that was cancelled") from error

    async def _within(self, manager: Any, work: Work) -> Any:
        if hasattr(manager, "__aenter__"):
            async with manager:
                return await work()
            return None  # It has swallowed an error.
        if not hasattr(manager, "__enter__"):
            refuse_manager(manager)
        with manager:
            return await work()

    def _transaction(self, parts: list[PartitionRecords]) -> Transaction:
        assert self.policy.processed is not None
        return self.policy.processed.claim_async(parts, self._clock.wall())

    async def _wait_for(self, begin: Callable[[Callable[[Any], None]], None]) -> Any:
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        answers = []

        def then(answer: Any) -> None:
            answers.append(answer)
            if not loop.is_closed():
                loop.call_soon_threadsafe(answered.set)

        self._monitor.call(lambda now: begin(then))
        await answered.wait()
        return answers[0]


class HandlerTasks:
    def __init__(self, monitor: Monitor, handling: AsyncHandling) -> None:
        self._monitor, self._machine, self._handling = monitor, monitor.machine, handling
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[asyncio.Task[None], None] = {}
        self._workers = 0
        self._are_coming = self._is_ending = False
        monitor.watch(self._start_more_if_needed)

    def cancel(self) -> None:
        self._handling.note_cancelled()
        self._monitor.unwatch(self._start_more_if_needed)
        self._is_ending = True
        for task in self._tasks:
            task.cancel()

    async def wait_briefly(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_SECONDS_FOR_CANCELLED_HANDLERS)

    def _start_more_if_needed(self, now: float) -> None:
        if not self._are_coming and self._tasks_lacking(now):
            self._are_coming = True
            self._loop.call_soon_threadsafe(self._start_more)

    def _tasks_lacking(self, now: float) -> int:
        """They double while their handlers wait, so one that never waits gets a single task."""
        concurrency = self._handling.policy.concurrency
        if self._workers >= concurrency or self._is_ending or self._machine.next_turn_at(now) > now:
            return 0
        scheduler = self._machine.scheduler
        busy = len(scheduler.running)
        wanted = busy + min(max(busy, 1), len(scheduler.ready))
        return max(min(wanted, concurrency) - self._workers, 0)

    def _start_more(self) -> None:
        for _ in range(self._monitor.call(self._count_new_tasks)):
            task = self._loop.create_task(self._work())
            self._tasks[task] = None
            task.add_done_callback(self._on_task_done)

    def _count_new_tasks(self, now: float) -> int:
        new = self._tasks_lacking(now)
        self._workers += new
        self._are_coming = False
        return new

    def _take(self, now: float) -> Turn | None:
        if self._is_ending:
            return None
        return self._machine.take(now, self._monitor.clock.thread_id(), longest=_LONGEST_TURN)

    async def _work(self) -> None:
        """It takes its own turns: one that waited for its task would be timed as a slow one."""
        task = asyncio.current_task()
        assert task is not None
        while turn := self._monitor.call(self._take):
            await self._handling.play(turn)
            self._monitor.call(partial(self._machine.finish, turn))
            while task.cancelling() and not self._is_ending:
                task.uncancel()  # A handler's TaskGroup that has failed leaves this behind.
            await asyncio.sleep(0)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        def note(now: float) -> None:
            self._workers -= 1

        del self._tasks[task]
        self._monitor.call(note)
        if not task.cancelled() and (error := task.exception()):
            self._monitor.note_crash(error)


@types.coroutine
def _in_context(coroutine: Coroutine[Any, Any, Any], context: Context) -> Generator[Any, Any, None]:
    """Await a coroutine in another context. A task for each call would cost ten times as much."""
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration:
            return
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error
