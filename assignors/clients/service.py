"""`run`, `run_async`, `stop` and `status`, for every client's `GroupConsumer`."""

import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from kafka import errors

from assignors.clients.core import Core
from assignors.clients.polling import Polling
from assignors.clients.running import Running
from assignors.delivery.handling import AsyncHandling, SyncHandling
from assignors.delivery.partition import Partition
from assignors.delivery.policy import Delivery, Policy, Retry
from assignors.delivery.status import PartitionStatus, Rebalance, State, Status
from assignors.membership.classic import State as MemberState

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection

    from assignors.sql import ProcessedRecords

R = TypeVar("R")
_Plain: TypeAlias = Literal["at-least-once", "at-most-once"]
_Once: TypeAlias = Literal["effectively-once"]


class Options(TypedDict, Generic[R], total=False):
    concurrency: int
    order_by: Literal["key"] | Callable[[R], Hashable] | None
    retry: Retry | None
    dead_letter: Callable[[R, Exception], object] | None


class Service(Generic[R]):
    """`R` is the client's class of records."""

    _core: Core
    _polling: Polling
    _running: Running

    @overload
    def run(
        self,
        handler: Callable[[R], None],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: Callable[[list[R]], None],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        batch: int,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[R, Connection], None]",
        delivery: _Once,
        *,
        processed: "ProcessedRecords",
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[list[R], Connection], None]",
        delivery: _Once,
        *,
        processed: "ProcessedRecords",
        batch: int,
        **options: Unpack[Options[R]],
    ) -> None: ...
    def run(
        self,
        handler: Callable[..., object],
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        batch: int | None = None,
        concurrency: int = 1,
        order_by: Literal["key"] | Callable[[R], Hashable] | None = None,
        retry: Retry | None = None,
        dead_letter: Callable[[R, Exception], object] | None = None,
    ) -> None:
        """Call `handler(record)` for every record, and commit. Returns after `stop()`.

        Args:
            delivery: Under "effectively-once" the call is `handler(record, connection)`, in a
                transaction of `processed`.
            batch: The handler gets a list of up to so many records of one partition.
            concurrency: How many handlers may run at once, on threads.
            order_by: What stays in order: the partition (None), the "key", or whatever a
                function of the record returns.
            retry: Without it, a handler's error is raised from here and no record is skipped.
            dead_letter: Called with a record and its error, when its attempts are spent or it
                cannot be deserialized.
        """
        policy = Policy(delivery, processed, concurrency, order_by, batch, retry, dead_letter)
        handling = SyncHandling(handler, policy, self._prepare())
        with self._own_errors():
            self._running.run(handling, policy)

    @overload
    async def run_async(
        self,
        handler: Callable[[R], Awaitable[None]],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: Callable[[list[R]], Awaitable[None]],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        batch: int,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[R, AsyncConnection], Awaitable[None]]",
        delivery: _Once,
        *,
        processed: "ProcessedRecords",
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[list[R], AsyncConnection], Awaitable[None]]",
        delivery: _Once,
        *,
        processed: "ProcessedRecords",
        batch: int,
        **options: Unpack[Options[R]],
    ) -> None: ...
    async def run_async(
        self,
        handler: Callable[..., Awaitable[object]],
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        batch: int | None = None,
        concurrency: int = 1,
        order_by: Literal["key"] | Callable[[R], Hashable] | None = None,
        retry: Retry | None = None,
        dead_letter: Callable[[R, Exception], object] | None = None,
    ) -> None:
        """`run` for an `async def` handler, on the caller's loop.

        Cancelling it cancels the handlers in progress, and commits what has finished.
        """
        policy = Policy(delivery, processed, concurrency, order_by, batch, retry, dead_letter)
        handling = AsyncHandling(handler, policy, self._prepare())
        with self._own_errors():
            await self._running.run_async(handling, policy)

    def stop(self) -> None:
        """Make `run` return after the records in hand. Safe from any thread or a signal handler."""
        self._running.stop()

    def status(self) -> Status:
        """Where the consumer stands. It asks no broker, and is safe from any thread."""
        core = self._core
        with core.lock:
            wall, now = time.time(), time.monotonic()
            partitions = core.visible()
            figures = {name: _figures(partition) for name, partition in partitions.items()}
            waiting = any(figures[name].lag and not p.paused for name, p in partitions.items())
            rebalance = None
            if core.consumption.last_rebalance:
                at, (_, cause, seconds, gained, given_up) = core.consumption.last_rebalance
                rebalance = Rebalance(wall - now + at, seconds, cause, gained, given_up)
            progress = wall - now + core.scheduler.progress_at if waiting else wall
            return Status(self._state(now), core.member.generation, figures, progress, rebalance)

    def _state(self, now: float) -> State:
        core, member = self._core, self._core.member
        if core.closed:
            return "closed"
        if core.consumption.stuck:
            return "stuck"
        if core.failed or member.fenced or core.crashed:
            return "failed"
        if core.consumption.manual:
            return "stable"
        if not member.active:
            return "idle"
        if member.route.unreachable_since is not None or -float("inf") < member.session_ends <= now:
            return "disconnected"
        if member.session_ends <= now:
            return "joining"
        return "stable" if member.settled and member.state is MemberState.STABLE else "rebalancing"

    def _prepare(self) -> str:
        """The group's id, once the consumer is seen to be fit to run."""
        self._require_open()
        if (group := self._core.settings.group_id) is None:
            raise errors.KafkaConfigurationError("a delivery guarantee needs a group_id")
        self._polling.end_turn()
        return group

    def _close(self, seconds: float, *, commit: bool) -> None:
        core, running = self._core, self._running
        deadline, this_thread = time.monotonic() + seconds, threading.get_ident()
        self._polling.end_turn()
        if running.thread is not None:
            running.stop()
            with core.lock:
                core.consumption.abandon_turns_of(this_thread, time.monotonic())
            core.wait(lambda: running.thread in (None, this_thread), seconds)
        core.close(max(deadline - time.monotonic(), 0), commit=commit)

    def _require_open(self) -> None:
        if self._core.closed:
            raise errors.IllegalStateError("the consumer is closed")

    def _own_errors(self) -> AbstractContextManager[Any]:
        """Turns kafka-python's errors into the client's."""
        return nullcontext()


def _figures(partition: Partition) -> PartitionStatus:
    progress = partition.progress()
    if progress is None or (partition.end is None and not partition.buffered):
        return PartitionStatus(progress and progress.offset, partition.committed, None)
    done = sum(lane.turn.done for lane in partition.lanes.values() if lane.turn)
    return PartitionStatus(
        progress.offset, partition.committed, partition.unfetched + partition.buffered - done
    )
