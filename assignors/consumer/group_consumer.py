"""A consumer that hands partitions over cleanly and runs a handler under a guarantee."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

from kafka import KafkaConsumer, errors

from assignors.internals.consumer import Batch, MendedConsumer, after
from assignors.plugins.sticky import CooperativeStickyAssignor

if TYPE_CHECKING:
    from assignors.sql import ProcessedRecords

log = logging.getLogger("assignors.consumer")

Delivery: TypeAlias = Literal["at-most-once", "at-least-once", "effectively-once"]
Handler: TypeAlias = Callable[..., object]
_Guarantee: TypeAlias = Callable[[list[Batch]], int]
_Item = TypeVar("_Item")

# The longest that `run` takes to notice `stop`, and the shortest gap between its commits.
_BEAT_MS = 100
_NOT_OURS_NOW = (errors.CommitFailedError, errors.RebalanceInProgressError, errors.RetriableError)


class GroupConsumer(MendedConsumer):
    """A drop-in `KafkaConsumer` that is safe to poll briefly and reads on through a rebalance.

    It takes the same arguments. The default strategy is `CooperativeStickyAssignor`, which cannot
    join a running `range` or `roundrobin` group in one step: see docs/migrating.md.
    """

    DEFAULT_CONFIG: dict[str, Any] = KafkaConsumer.DEFAULT_CONFIG | {
        "partition_assignment_strategy": (CooperativeStickyAssignor,)
    }
    _stopping = False
    _next_commit = -math.inf
    _last_committed: object = None
    _commit_in_flight: Any = None

    def run(
        self,
        handler: Handler,
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
    ) -> None:
        """Call `handler(record)` for every record, in order within each partition, and commit.

        Under "effectively-once" the call is `handler(record, connection)`, in a transaction of
        `processed`. Returns after `stop()`, or after `consumer_timeout_ms` without a record.
        An error from the handler is raised from here, and no record is skipped.
        """
        guarantee = self._guarantee(handler, delivery, processed)
        patience = self.config["consumer_timeout_ms"] / 1000
        last_busy = time.monotonic()
        try:
            while not (self._stopping or self.closed):
                if batches := self._poll_batches(_BEAT_MS):
                    guarantee(batches)
                    last_busy = time.monotonic()
                elif 0 <= patience <= time.monotonic() - last_busy:
                    break
                self._commit_progress()
        finally:
            self._stopping = False
            if not self.closed:
                self._membership.commit_positions()

    def run_once(
        self,
        handler: Handler,
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        timeout_ms: float = _BEAT_MS,
    ) -> int:
        """One poll of `run`, for a loop of your own. Returns how many records it handled."""
        guarantee = self._guarantee(handler, delivery, processed)
        self._stopping = False
        handled = guarantee(self._poll_batches(timeout_ms))
        self._commit_progress()
        return handled

    def stop(self) -> None:
        """Make `run` return after the record in hand. Safe from any thread or a signal handler."""
        self._stopping = True

    def _guarantee(
        self, handler: Handler, delivery: Delivery, processed: "ProcessedRecords | None"
    ) -> _Guarantee:
        if delivery not in get_args(Delivery):
            raise ValueError(f"delivery must be one of {get_args(Delivery)}, not {delivery!r}")
        if not callable(handler):
            raise TypeError(f"handler must be a function of a record, not {handler!r}")
        if self.config["group_id"] is None:
            raise errors.KafkaConfigurationError("a delivery guarantee needs a group_id")
        if (delivery == "effectively-once") != (processed is not None):
            raise ValueError(
                "delivery='effectively-once' and processed=assignors.sql.ProcessedRecords(engine)"
                " go together: pass both or neither"
            )
        if processed is not None:
            return partial(self._effectively_once, handler, processed)
        if delivery == "at-most-once":
            return partial(self._at_most_once, handler)
        return partial(self._at_least_once, handler)

    def _at_least_once(self, handler: Handler, batches: list[Batch]) -> int:
        handled = 0
        for batch in batches:
            for record in self._while_current(batch, batch.records):
                if (result := handler(record)) is not None:
                    _refuse_unfinished(result)
                batch.advance(record)
                handled += 1
        return handled

    def _at_most_once(self, handler: Handler, batches: list[Batch]) -> int:
        if not batches:
            return 0
        self._last_committed = None
        try:
            self.commit({batch.partition: after(batch.records[-1]) for batch in batches})
        except _NOT_OURS_NOW as error:
            log.warning("Records are left unhandled, since their commit failed: %r", error)
            return 0
        handled = 0
        try:
            for batch in batches:
                for record in self._while_current(batch, batch.records):
                    batch.advance(record)
                    if (result := handler(record)) is not None:
                        _refuse_unfinished(result)
                    handled += 1
        finally:
            if handled < sum(len(batch.records) for batch in batches) and not self.closed:
                # Take the commit back to the first record that the handler has not seen.
                self._membership.commit_positions()
        return handled

    def _effectively_once(
        self, handler: Handler, processed: "ProcessedRecords", batches: list[Batch]
    ) -> int:
        handled = 0
        size = processed.records_per_transaction
        for batch in batches:
            shares = (batch.records[at : at + size] for at in range(0, len(batch.records), size))
            for records in self._while_current(batch, shares):
                with processed.claim(self.config["group_id"], records) as (connection, unseen):
                    for record in unseen:
                        _refuse_unfinished(handler(record, connection))
                batch.advance(records[-1])
                handled += len(unseen)
        return handled

    def _while_current(self, batch: Batch, items: Iterable[_Item]) -> Iterator[_Item]:
        current = batch.current
        for item in items:
            if self._stopping or not current():
                return
            yield item

    def _commit_progress(self) -> None:
        """Commit in the background. That includes where an idle partition starts, so that under
        `auto_offset_reset="latest"` its next owner does not start further on."""
        now = time.monotonic()
        membership = self._membership
        if now < self._next_commit or membership.in_round or not membership.in_session():
            return
        # Commits that piled up at a slow broker would leave no room for heartbeats.
        if self._commit_in_flight is not None and not self._commit_in_flight.is_done:
            return
        self._next_commit = now + _BEAT_MS / 1000
        if (positions := self._positions()) != self._last_committed:
            self._last_committed = positions
            self._commit_in_flight = self.commit_async(positions, self._on_commit)

    def _on_commit(self, offsets: Any, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self._last_committed = None
            log.warning("Group %s could not commit: %r", self.config["group_id"], outcome)
        self.config["default_offset_commit_callback"](offsets, outcome)


def _refuse_unfinished(result: object) -> None:
    """An `async def` or generator handler returns before it has done anything."""
    if isinstance(result, CoroutineType | GeneratorType | AsyncGeneratorType):
        with suppress(AttributeError):
            result.close()  # type: ignore[union-attr]
        raise TypeError("the handler must do its work before it returns: no async def, no yield")
