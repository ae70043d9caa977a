"""Handlers under `run`: on the caller's thread, or on threads that start when there is work."""

import inspect
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from assignors.delivery.lane import Turn
from assignors.delivery.policy import Policy
from assignors.delivery.records import PartitionRecords
from assignors.runtime.handling import (
    LARGEST_OUTPUT_OF_A_TURN,
    Handling,
    Means,
    Work,
    refuse_manager,
    refuse_unfinished,
)
from assignors.runtime.monitor import Monitor
from assignors.runtime.output import Out, end_of_call
from assignors.runtime.writer import Writer


class SyncHandling(Handling):
    def __init__(
        self, handler: Callable[..., Any], policy: Policy, writer: Writer | None, means: Means
    ) -> None:
        super().__init__(handler, policy, writer, means)
        for function in (handler, policy.dead_letter):
            if inspect.iscoroutinefunction(function):
                raise TypeError("run() cannot await an async def: use run_async()")
        if policy.processed and policy.processed.is_async:
            raise TypeError("run() needs ProcessedRecords on create_engine(), not an async engine")

    def play_now(self, turn: Turn) -> None:
        _complete(self.play(turn))

    async def _each_record(self, turn: Turn) -> None:
        if self.writer:
            self._each_record_with_out(turn, self.writer)
            return
        handler, now, new_context = self._handler, self._clock.now, self._context.copy
        for turn.done, record in enumerate(turn.records):  # noqa: B020
            if now() > turn.deadline:
                return
            if (result := new_context().run(handler, record)) is not None:
                refuse_unfinished(result)
        turn.done += 1

    def _each_record_with_out(self, turn: Turn, writer: Writer) -> None:
        handler, now, new_context = self._handler, self._clock.now, self._context.copy
        prepare, outputs = writer.prepare, turn.outputs[0]
        for turn.done, record in enumerate(turn.records):  # noqa: B020
            if now() > turn.deadline or outputs.size > LARGEST_OUTPUT_OF_A_TURN:
                return
            out = Out(prepare)
            try:
                if (result := new_context().run(handler, record, out)) is not None:
                    refuse_unfinished(result)
            finally:
                messages, size = end_of_call(out)
            outputs.add(turn.done, messages, size)
        turn.done += 1

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        refuse_unfinished(function(*arguments))

    async def _call_dead_letter(self, function: Any, record: Any, error: BaseException) -> None:
        refuse_unfinished(function(record, error))

    async def _in_own_context(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._context.copy().run(_complete, coroutine)

    async def _within(self, manager: Any, work: Work) -> Any:
        if not hasattr(manager, "__enter__"):
            refuse_manager(manager)
        with manager:
            return await work()

    @asynccontextmanager
    async def _transaction(
        self, parts: list[PartitionRecords]
    ) -> AsyncIterator[tuple[Any, Sequence[Any]]]:
        assert self.policy.processed is not None
        with self.policy.processed.claim(parts, self._clock.wall()) as claimed:
            yield claimed

    async def _wait_for(self, begin: Callable[[Callable[[Any], None]], None]) -> Any:
        answers: list[Any] = []
        self._monitor.call(lambda now: begin(answers.append))
        self._monitor.wait(lambda now: answers, math.inf)
        return answers[0]

    def _is_cancelled(self) -> bool:
        return False


class HandlerThreads:
    def __init__(self, monitor: Monitor, handling: SyncHandling) -> None:
        self._monitor, self._machine, self._handling = monitor, monitor.machine, handling
        self._has_work = monitor.clock.condition(monitor.lock)
        self._started = self._idle = 0
        self._is_one_coming = self._is_ending = False
        monitor.watch(self._wake_one)

    def end(self) -> None:
        """Each thread ends when it has finished its turn."""
        with self._monitor.lock:
            self._monitor.unwatch(self._wake_one)
            self._is_ending = True
            self._has_work.notify_all()

    def _wake_one(self, now: float) -> None:
        """That one wakes the next, if it leaves a turn to take."""
        if self._is_one_coming or self._machine.next_turn_at(now) > now:
            return
        if self._idle:
            self._is_one_coming = True
            self._has_work.notify()
        elif self._started < self._handling.policy.concurrency:
            self._is_one_coming = True
            self._started += 1
            self._monitor.clock.start_thread(self._work, f"handler-{self._started}")

    def _work(self) -> None:
        try:
            turn = self._next_turn(None)
            while turn:
                self._handling.play_now(turn)
                turn = self._next_turn(turn)
        except BaseException as error:
            self._monitor.note_crash(error)

    def _next_turn(self, played: Turn | None) -> Turn | None:
        with self._monitor.lock:
            turn = self._monitor.call(partial(self._exchange, played))
            while not (turn or self._is_ending):
                self._idle += 1
                self._has_work.wait()
                self._idle -= 1
                turn = self._monitor.call(partial(self._exchange, None))
            return turn

    def _exchange(self, played: Turn | None, now: float) -> Turn | None:
        if played:
            self._machine.finish(played, now)
        else:
            self._is_one_coming = False
        if self._is_ending:
            return None
        return self._machine.take(now, self._monitor.clock.thread_id())


def _complete(coroutine: Coroutine[Any, Any, Any]) -> None:
    with suppress(StopIteration):
        coroutine.send(None)
