"""`run`, `run_async`, `stop`, `hand_over` and `status`, for every client's `GroupConsumer`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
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

from assignors.delivery.policy import MAX_DEAD_LETTERS, Batch, Delivery, Policy
from assignors.delivery.retry import Retry, require_seconds
from assignors.delivery.status import Status
from assignors.membership.factory import new_member
from assignors.network.settings import MemberSettings
from assignors.runtime.call import Call
from assignors.runtime.consumer import ConsumerOptions, Runtime
from assignors.runtime.environment import Environment
from assignors.runtime.handler_tasks import AsyncHandling
from assignors.runtime.handler_threads import SyncHandling
from assignors.runtime.output import Out
from assignors.runtime.run_loop import HAND_OVER_TIMEOUT
from assignors.runtime.serving import in_background
from assignors.runtime.writer import Writer

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncConnection

    from assignors.sql import ProcessedRecords

R = TypeVar("R")
_Plain: TypeAlias = Literal["at-least-once", "at-most-once"]
_WithOutput: TypeAlias = Literal["at-least-once", "at-most-once", "exactly-once"]
_InDatabase: TypeAlias = Literal["effectively-once"]


class Options(TypedDict, Generic[R], total=False):
    concurrency: int
    order_by: Literal["key"] | Callable[[R], Hashable] | None
    retry: Retry | Sequence[Retry] | None
    dead_letter: Callable[[R, Exception], object] | str | None
    max_dead_letters: int | None
    rate_limit: float | None
    around: Sequence[Callable[[Call], Any]]
    commit_interval: float | None


class RunMethods(Generic[R]):
    """`R` is the client's class of records."""

    _reader: Any
    _commit_interval: float | None
    """The client's own setting, if the user has set it."""

    # A handler takes a record or a list, then a connection with `processed`, then `out` with
    # `output`. The overloads let mypy check that.
    @overload
    def run(
        self,
        handler: Callable[[R], None],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        output: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: Callable[[list[R]], None],
        delivery: _Plain = ...,
        *,
        batch: int | Batch,
        processed: None = ...,
        output: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: Callable[[R, Out], None],
        delivery: _WithOutput = ...,
        *,
        output: object,
        processed: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: Callable[[list[R], Out], None],
        delivery: _WithOutput = ...,
        *,
        output: object,
        batch: int | Batch,
        processed: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[R, Connection], None]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[list[R], Connection], None]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        batch: int | Batch,
        output: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[R, Connection, Out], None]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: object,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    def run(
        self,
        handler: "Callable[[list[R], Connection, Out], None]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: object,
        batch: int | Batch,
        **options: Unpack[Options[R]],
    ) -> None: ...
    def run(
        self,
        handler: Callable[..., object],
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        output: object = None,
        batch: int | Batch | None = None,
        concurrency: int = 1,
        order_by: Literal["key"] | Callable[[R], Hashable] | None = None,
        retry: Retry | Sequence[Retry] | None = None,
        dead_letter: Callable[[R, Exception], object] | str | None = None,
        max_dead_letters: int | None = MAX_DEAD_LETTERS,
        rate_limit: float | None = None,
        around: Sequence[Callable[[Call], Any]] = (),
        commit_interval: float | None = None,
    ) -> None:
        """Call `handler(record)` for every record, and commit. Returns after `stop()`.

        Args:
            delivery: The guarantee. Under "effectively-once" the call is
                `handler(record, connection)`, in a transaction of `processed`.
            output: The client's own producer. The handler's last argument is then an `Out`.
            batch: The handler gets a list: up to so many records of one partition, or a `Batch`.
            concurrency: How many handlers may run at once, on threads.
            order_by: What stays in order: the partition (None), the "key", or whatever a
                function of the record returns.
            retry: Without it, a handler's error is raised from here and no record is skipped. Of
                a list, the earliest whose `on` matches applies.
            dead_letter: Called with a record and its error, when its attempts are spent. With
                `output` it may be a topic's name.
            max_dead_letters: After so many records in a row have spent their attempts, one is
                tried at a time until one succeeds.
            rate_limit: The most calls of the handler in a second, in this process.
            around: Functions from a `Call` to a context manager, which wraps that call.
            commit_interval: Seconds. By default the client's auto-commit interval if you have set
                it, or else 1; under "exactly-once", 0.1.
        """
        policy = Policy(
            delivery,
            processed,
            output,
            concurrency,
            order_by,
            batch,
            retry,
            dead_letter,
            max_dead_letters,
            rate_limit,
            around,
            self._interval(commit_interval),
        )
        handling = SyncHandling(handler, policy, self._prepare(policy), self._runtime.means)
        with self._own_errors():
            self._runtime.run_loop.run(handling)

    @overload
    async def run_async(
        self,
        handler: Callable[[R], Awaitable[None]],
        delivery: _Plain = ...,
        *,
        processed: None = ...,
        output: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: Callable[[list[R]], Awaitable[None]],
        delivery: _Plain = ...,
        *,
        batch: int | Batch,
        processed: None = ...,
        output: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: Callable[[R, Out], Awaitable[None]],
        delivery: _WithOutput = ...,
        *,
        output: object,
        processed: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: Callable[[list[R], Out], Awaitable[None]],
        delivery: _WithOutput = ...,
        *,
        output: object,
        batch: int | Batch,
        processed: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[R, AsyncConnection], Awaitable[None]]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: None = ...,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[list[R], AsyncConnection], Awaitable[None]]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        batch: int | Batch,
        output: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[R, AsyncConnection, Out], Awaitable[None]]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: object,
        batch: None = ...,
        **options: Unpack[Options[R]],
    ) -> None: ...
    @overload
    async def run_async(
        self,
        handler: "Callable[[list[R], AsyncConnection, Out], Awaitable[None]]",
        delivery: _InDatabase,
        *,
        processed: "ProcessedRecords",
        output: object,
        batch: int | Batch,
        **options: Unpack[Options[R]],
    ) -> None: ...
    async def run_async(
        self,
        handler: Callable[..., Awaitable[object]],
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        output: object = None,
        batch: int | Batch | None = None,
        concurrency: int = 1,
        order_by: Literal["key"] | Callable[[R], Hashable] | None = None,
        retry: Retry | Sequence[Retry] | None = None,
        dead_letter: Callable[[R, Exception], object] | str | None = None,
        max_dead_letters: int | None = MAX_DEAD_LETTERS,
        rate_limit: float | None = None,
        around: Sequence[Callable[[Call], Any]] = (),
        commit_interval: float | None = None,
    ) -> None:
        """`run` for an `async def` handler, on the caller's loop.

        Cancelling it cancels the handlers in progress, and commits what has finished.
        """
        policy = Policy(
            delivery,
            processed,
            output,
            concurrency,
            order_by,
            batch,
            retry,
            dead_letter,
            max_dead_letters,
            rate_limit,
            around,
            self._interval(commit_interval),
        )
        handling = AsyncHandling(handler, policy, self._prepare(policy), self._runtime.means)
        with self._own_errors():
            await self._runtime.run_loop.run_async(handling)

    @asynccontextmanager
    async def serving(
        self, handler: Callable[..., Awaitable[None]], *arguments: Any, **options: Any
    ) -> AsyncIterator[None]:
        """`run_async` in the background for the length of an `async with`, as in a lifespan.

        It hands over at the end; a static member stops and keeps its place. If it fails before,
        the block is cancelled and raises the error.
        """
        run = self.run_async(handler, *arguments, **options)
        async with in_background(run, self._runtime.run_loop.shut_down):
            yield

    def stop(self) -> None:
        """Make `run` return after the records in hand. Safe from any thread or a signal handler."""
        self._runtime.run_loop.stop()

    def hand_over(self, timeout: float = HAND_OVER_TIMEOUT) -> None:
        """Work on until the other members are ready; then commit, leave, and make `run` return.

        It waits for them for at most `timeout` seconds. The call itself returns at once, and is
        safe from any thread or a signal handler.
        """
        require_seconds("timeout", timeout)
        self._runtime.run_loop.hand_over(timeout)

    def status(self) -> Status:
        """Where the consumer stands. It asks no broker, and is safe from any thread."""
        return self._runtime.status()

    # For the clients

    def _open(
        self,
        environment: Environment,
        settings: MemberSettings,
        assignors: Iterable[Any],
        options: ConsumerOptions,
    ) -> None:
        self._reader = environment.reader
        try:
            member = new_member(settings, assignors, environment.clock.chance)
        except BaseException:
            environment.connections.close()
            self._disconnect()
            raise
        self._runtime = Runtime(member, environment, options)
        self._polling = self._runtime.polling

    def _close(self, seconds: float, *, commit: bool, leave_group: bool) -> None:
        """In a child of `fork`, the connections and the membership are the parent's."""
        if not (self._runtime.closed or self._runtime.is_forked):
            try:
                self._runtime.close(seconds, commit=commit, leave_group=leave_group)
            finally:
                self._disconnect()

    def _interval(self, commit_interval: float | None) -> float | None:
        if commit_interval is not None:
            return commit_interval
        return self._commit_interval or None  # The client's 0 turns automatic commits off.

    def _prepare(self, policy: Policy) -> Writer | None:
        """The writer, once the consumer and the producer are seen to be fit to run."""
        self._require_open()
        self._runtime.run_loop.require_idle()
        if self._runtime.settings.group_id is None:
            raise errors.KafkaConfigurationError("a delivery guarantee needs a group_id")
        self._polling.end_turn()
        if policy.output is None:
            return None
        writer, exactly_once = self._writer(policy.output), policy.delivery == "exactly-once"
        if exactly_once and not writer.transactional:
            raise ValueError("delivery='exactly-once' needs a producer with a transactional id")
        if writer.transactional and not exactly_once:
            raise ValueError("a producer with a transactional id needs delivery='exactly-once'")
        if exactly_once:
            self._read_committed()
        return writer

    def _require_open(self) -> None:
        if self._runtime.closed:
            raise errors.IllegalStateError("the consumer is closed")

    def _own_errors(self) -> AbstractContextManager[Any]:
        """Turns kafka-python's errors into the client's."""
        return nullcontext()

    def _disconnect(self) -> None:
        raise NotImplementedError

    def _writer(self, producer: Any) -> Writer:
        raise NotImplementedError

    def _read_committed(self) -> None:
        """Read committed records only from now on, or raise."""
        raise NotImplementedError
