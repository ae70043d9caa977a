"""Which records go into a member's next batch."""

from math import ceil

from simulator import trace
from simulator.engine.records.batch import BatchInHand
from simulator.engine.records.capacity import Capacity
from simulator.engine.records.consumer import GUARANTEES, WorkerProcess
from simulator.engine.records.cursor import LogCursor
from simulator.engine.records.positions import LogCursors

_ROUNDING = 1e-9


class BatchFiller:
    def __init__(
        self,
        consumer: WorkerProcess,
        capacity: Capacity,
        positions: LogCursors,
        batch: BatchInHand,
        sent: trace.Sent,
    ) -> None:
        transactional = GUARANTEES[consumer.settings.delivery].transactional
        self._fetches_by_poll = consumer.model.fetches_by_poll and not transactional
        self._capacity = capacity
        self._positions = positions
        self._batch = batch
        self._sent = sent
        self._prefetched: dict[LogCursor, int] | None = None
        """Where each partition ends in the fetch that the last poll sent. Empty while it waits."""

    def answer_waiting_fetch(self, cursor: LogCursor) -> None:
        if self._prefetched == {}:
            self._prefetched = {cursor: cursor.log.high_watermark}

    def fill_batch(self) -> None:
        self._positions.read_flows()
        if self._capacity.concurrency == 1:
            self._fill_in_turn()
        else:
            self._fill_side_by_side()

    @property
    def _room(self) -> int:
        return self._capacity.batch_size - self._batch.size

    def _fill_in_turn(self) -> None:
        positions = self._positions
        if self._prefetched:
            self._take_prefetched(self._prefetched)
        if not self._batch.size:
            while self._room and (cursor := positions.next_readable()):
                self._batch.take(cursor, self._room)
        # A poll that empties the buffer sends a fetch, whose answer the next poll returns.
        self._prefetched = None
        if self._fetches_by_poll and self._room and not positions.flowing:
            self._prefetched = {each: each.log.high_watermark for each in positions.readable}

    def _take_prefetched(self, ends: dict[LogCursor, int]) -> None:
        readable = self._positions.readable
        for cursor, end in ends.items():
            count = min(self._room, end - cursor.position)
            if count > 0 and cursor in readable and cursor.has_records:
                del readable[cursor]
                self._batch.take(cursor, count)

    def _fill_side_by_side(self) -> None:
        """Each partition keeps its handlers busy, until the first of them has no more records."""
        if not (handlers := self._allot_handlers()):
            return
        busy = sum(handlers.values())
        steps = min(
            ceil(self._capacity.batch_records(busy) / busy),
            *((each.log.high_watermark - each.position) / handlers[each] for each in handlers),
        )
        for cursor, count in handlers.items():
            records = steps * count + cursor.part_of_a_record
            whole = int(records + _ROUNDING)
            cursor.part_of_a_record = max(records - whole, 0)
            self._batch.take(cursor, whole)
        self._batch.step_ms = self._capacity.step_ms * (steps / self._batch.size)

    def _allot_handlers(self) -> dict[LogCursor, float]:
        handlers: dict[LogCursor, float] = {}
        idle: float = self._capacity.concurrency
        while idle > _ROUNDING and (cursor := self._positions.next_readable()):
            handlers[cursor] = min(self._capacity.handlers(cursor, self._sent), idle)
            idle -= handlers[cursor]
        return handlers
