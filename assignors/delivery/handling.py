"""Plays a turn: calls the handler, in a transaction if need be, and deals with its failure.

The logic is written once, as a coroutine. In `SyncHandling` nothing ever suspends it.
"""

import asyncio
import concurrent.futures
import inspect
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from time import monotonic
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, TypeAlias

import kafka.future

from assignors.delivery.errors import DatabaseBusyError, ProcessedRecordsError
from assignors.delivery.partition import Turn
from assignors.delivery.policy import Policy, Verdict
from assignors.delivery.records import PartitionRecords, locate

log = logging.getLogger("assignors.consumer")

_Transaction: TypeAlias = AbstractAsyncContextManager[tuple[Any, Sequence[Any]]]
_UNFINISHED = (GeneratorType, AsyncGeneratorType, concurrent.futures.Future, kafka.future.Future)
_QUIET_SECONDS = 1.0


class _WrongShapeError(TypeError):
    """No retry can mend it, and no record is to blame."""


class _Unit:
    """Where a turn stands inside one unit of records."""

    __slots__ = ("in_handler", "record")

    def __init__(self) -> None:
        self.in_handler = True
        self.record: Any = None


class Handling(ABC):
    def __init__(self, handler: Callable[..., Any], policy: Policy, group: str) -> None:
        if not callable(handler):
            raise TypeError(f"handler must be a function of a record, not {handler!r}")
        self.passed_over = 0
        """Records that effectively-once found applied already."""
        self._handler, self._policy, self._group = handler, policy, group
        self._plain = not (policy.batch or policy.processed)
        self._logged_at, self._unlogged, self._told_busy = -math.inf, 0, False

    async def play(self, turn: Turn) -> None:
        """Leaves the outcome in `turn`. Raises only what is no `Exception`."""
        if isinstance(turn.error, Exception):
            turn.verdict = Verdict.DEAD_LETTER if self._policy.dead_letter else Verdict.RAISE
            await self._dead_letter(turn, 1)
            return
        progress = _Unit()
        try:
            await (self._each_record(turn) if self._plain else self._each_unit(turn, progress))
        except DatabaseBusyError:
            turn.verdict = Verdict.POSTPONE
            if not self._told_busy:
                self._told_busy = True
                log.warning("Record at %s waits for a lock in the database", turn.position())
        except BaseException as error:
            count = min(turn.unit, len(turn.records) - turn.done)
            locate(error, turn.position(progress.record), "handling")
            turn.error, turn.verdict = error, Verdict.RAISE
            if isinstance(error, Exception) and not isinstance(
                error, _WrongShapeError | ProcessedRecordsError
            ):
                attempts = 1 + (0 if turn.done else turn.lane.failures)
                turn.verdict = self._policy.verdict(
                    error, attempts, count, handler=progress.in_handler
                )
                if turn.verdict is Verdict.RETRY and attempts.bit_count() == 1:
                    self._log(turn, f"attempt {attempts} failed")
            begun = turn.done + count
            try:
                await self._dead_letter(turn, count)
            finally:
                if self._policy.commits_ahead:
                    turn.done = begun
            if not isinstance(error, Exception):
                raise

    async def _each_unit(self, turn: Turn, progress: _Unit) -> None:
        while turn.done < len(turn.records) and monotonic() <= turn.deadline:
            records = turn.records[turn.done : turn.done + turn.unit]
            count = len(records)
            if self._policy.processed is None:
                await self._call(self._handler, records)
            else:
                progress.in_handler = False
                async with self._transaction(self._batch(turn, records)) as (connection, unseen):
                    progress.in_handler = True
                    for each in ([[*unseen]] if unseen else []) if self._policy.batch else unseen:
                        progress.record = unseen[0] if self._policy.batch else each
                        await self._call(self._handler, each, connection)
                        turn.calls += 1
                    progress.in_handler, progress.record = False, None
                self.passed_over += count - len(unseen)
            turn.done += count

    async def _dead_letter(self, turn: Turn, count: int) -> None:
        if turn.verdict is not Verdict.DEAD_LETTER:
            return
        self._log(turn, "goes to dead_letter")
        cause = turn.error
        for record in turn.records[turn.done : turn.done + count]:
            turn.calls += 1
            try:
                await self._give_dead_letter(turn, record, cause)
            except DatabaseBusyError:
                turn.verdict = Verdict.POSTPONE
                return
            except BaseException as error:
                locate(error, turn.position(record), "giving dead_letter")
                turn.error, turn.verdict = error, Verdict.RAISE
                if not isinstance(error, Exception):
                    raise
                return
            turn.done += 1

    async def _give_dead_letter(self, turn: Turn, record: Any, error: BaseException | None) -> None:
        processed = self._policy.processed
        if processed is None or processed.by_message_id:
            await self._call_dead_letter(record, error)
            return
        # Unless it is marked too, its timestamp could later pass for that of a new topic.
        async with self._transaction(self._batch(turn, [record])) as (_, unseen):
            if unseen:
                await self._call_dead_letter(record, error)

    def _batch(self, turn: Turn, records: Sequence[Any]) -> PartitionRecords:
        partition = turn.lane.partition
        return PartitionRecords(
            self._group, partition.name, records, partition.format, turn.topic_id
        )

    def _log(self, turn: Turn, what: str) -> None:
        """Only the error's type: its message may quote the record."""
        if (now := monotonic()) < self._logged_at + _QUIET_SECONDS:
            self._unlogged += 1
            return
        more = f", after {self._unlogged:,} failures not shown" if self._unlogged else ""
        log.warning(
            "Record at %s: %s (%s)%s", turn.position(), what, type(turn.error).__name__, more
        )
        self._logged_at, self._unlogged = now, 0

    @abstractmethod
    async def _each_record(self, turn: Turn) -> None: ...

    @abstractmethod
    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None: ...

    @abstractmethod
    async def _call_dead_letter(self, record: Any, error: BaseException | None) -> None: ...

    @abstractmethod
    def _transaction(self, batch: PartitionRecords) -> _Transaction: ...


class SyncHandling(Handling):
    def __init__(self, handler: Callable[..., Any], policy: Policy, group: str) -> None:
        super().__init__(handler, policy, group)
        for function in (handler, policy.dead_letter):
            if inspect.iscoroutinefunction(function):
                raise TypeError("run() cannot await an async def: use run_async()")
        if policy.processed and policy.processed.is_async:
            raise TypeError("run() needs ProcessedRecords on create_engine(), not an async engine")

    def play_now(self, turn: Turn) -> None:
        with suppress(StopIteration):
            self.play(turn).send(None)

    async def _each_record(self, turn: Turn) -> None:
        handler, clock = self._handler, monotonic
        for turn.done, record in enumerate(turn.records):  # noqa: B020
            if clock() > turn.deadline:
                return
            if (result := handler(record)) is not None:
                _refuse_unfinished(result)
        turn.done += 1

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        _refuse_unfinished(function(*arguments))

    async def _call_dead_letter(self, record: Any, error: BaseException | None) -> None:
        assert self._policy.dead_letter is not None
        await self._call(self._policy.dead_letter, record, error)

    @asynccontextmanager
    async def _transaction(
        self, batch: PartitionRecords
    ) -> AsyncIterator[tuple[Any, Sequence[Any]]]:
        assert self._policy.processed is not None
        with self._policy.processed.claim([batch]) as claimed:
            yield claimed


class AsyncHandling(Handling):
    def __init__(self, handler: Callable[..., Any], policy: Policy, group: str) -> None:
        super().__init__(handler, policy, group)
        if policy.processed and not policy.processed.is_async:
            raise TypeError(
                "run_async() needs ProcessedRecords on create_async_engine(): any other engine"
                " would block the event loop"
            )

    async def _each_record(self, turn: Turn) -> None:
        for turn.done, record in enumerate(turn.records):  # noqa: B020
            if monotonic() > turn.deadline:
                return
            await self._call(self._handler, record)
        turn.done += 1

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> None:
        if not inspect.isawaitable(work := function(*arguments)):
            raise _WrongShapeError("run_async() needs an async def handler: use run() for this one")
        _refuse_unfinished(await _uncancelled(work))

    async def _call_dead_letter(self, record: Any, error: BaseException | None) -> None:
        function = self._policy.dead_letter
        assert function is not None and isinstance(error, Exception)
        result = await asyncio.to_thread(function, record, error)
        _refuse_unfinished(await _uncancelled(result) if inspect.iscoroutine(result) else result)

    def _transaction(self, batch: PartitionRecords) -> _Transaction:
        assert self._policy.processed is not None
        return self._policy.processed.claim_async([batch])


async def _uncancelled(work: Awaitable[object]) -> object:
    """Someone else's cancellation is a failure. Passed on, it would end the consumer in silence."""
    try:
        return await work
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("the function awaited something that was cancelled") from error


def _refuse_unfinished(result: object) -> None:
    """A function that returns a coroutine, a generator or a future may yet fail at its work."""
    if result is not None and (isinstance(result, _UNFINISHED) or inspect.isawaitable(result)):
        if isinstance(result, CoroutineType):
            result.close()
        raise _WrongShapeError(
            f"the function returned a {type(result).__name__}, so its work may be unfinished."
            " Wait for the result before you return; for an async def, use run_async()"
        )
