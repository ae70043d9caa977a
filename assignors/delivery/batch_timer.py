"""When the records that wait make a `Batch`."""

import math
from collections.abc import Iterable

from assignors.delivery.lane import Lane
from assignors.delivery.partition_buffer import PartitionBuffer
from assignors.delivery.policy import Batch
from assignors.delivery.turns import can_begin


class BatchTimer:
    """Thousands of lanes may wait, so it counts them only when they may have filled the batch.

    Between counts it is told of all that arrives, and may so count a record twice.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._records, self._size, self._due = math.inf, 0.0, math.inf

    def note_records(self, buffer: PartitionBuffer, count: int) -> None:
        self._records += math.inf if buffer.window_is_full else count
        self._size += count * buffer.record_size

    def note_lane(self, lane: Lane) -> None:
        self.note_records(lane.partition.buffer, len(lane.records))
        self._due = min(self._due, lane.waiting_since + self._batch.max_wait)
        if lane.setback:  # It has waited already.
            self._records = math.inf

    def count_again(self) -> None:
        self._records = math.inf

    def due_at(self, lanes: Iterable[Lane]) -> float:
        """When the records of these lanes make a batch, if no more come."""
        if self._is_full:
            self._records, self._size, self._due = 0, 0, math.inf
            for lane in filter(can_begin, lanes):
                self.note_lane(lane)
                if self._is_full:
                    return -math.inf
        return self._due if self._records else -math.inf

    @property
    def _is_full(self) -> bool:
        batch = self._batch
        return self._records >= batch.max_records or self._size >= (batch.max_bytes or math.inf)
