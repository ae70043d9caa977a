"""What a Kafka client must do for us: read the partitions that it is told to, as bytes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

from kafka.structs import TopicPartition

from assignors.delivery.records import RecordFormat

LONGEST_READ = 0.05
"""Seconds, for a client whose poll cannot be ended from another thread."""


class Chunk(NamedTuple):
    """Consecutive records of one partition."""

    partition: TopicPartition
    records: list[Any]
    size: int
    """The bytes that they hold in memory: keys, values and headers, decompressed."""
    rejected: Mapping[int, Exception] = {}
    """By offset, why the client could not parse a record whole. It is still in `records`."""


class Read(NamedTuple):
    chunks: list[Chunk]
    invalid: Collection[TopicPartition] = ()
    """These have no such offset as the reader asked for."""
    error: Exception | None = None


class Reader(Protocol):
    """Only one thread at a time calls it, but for `wake` and `log_end_offsets`."""

    format: RecordFormat

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        """Drop `remove` with all that was prefetched, and then read `add` from those offsets."""

    def pause(self, partitions: Collection[TopicPartition]) -> None: ...

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        """Each comes with the offset after the last record that was returned."""

    def read(self, seconds: float) -> Read:
        """Return as soon as there is anything, or soon after `wake`. It may return earlier."""

    def wake(self) -> None:
        """End the current `read` or the next. A reader that cannot must keep its reads short."""

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        """From the latest fetches, for the reader's isolation level. It sends no request."""

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        """Beyond the last record, if transaction markers or aborted records follow it."""

    def deserialize(self, records: list[Any]) -> tuple[list[Any], dict[int, Exception]]:
        """The records for the handler, and by offset the errors. A bad record stays as it is."""
