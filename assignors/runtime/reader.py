"""What a Kafka client must do for us: read the partitions that it is told to, as bytes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

from kafka.structs import TopicPartition

from assignors.delivery.records import RecordFormat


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

    def prepare(self, topics: Collection[str]) -> None:
        """Partitions of these may come: get ready, without waiting. Any thread may call it."""

    def read_committed(self) -> None:
        """From now on, read committed records only. The caller then moves every partition."""

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        """Drop `remove` with all that was prefetched, and then read `add` from those offsets."""

    def pause(self, partitions: Collection[TopicPartition]) -> None: ...

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        """Each comes with the offset after the last record that was returned."""

    def read(self, seconds: float) -> Read:
        """Return as soon as there is anything, or soon after `wake`. It may return earlier.

        If it raises, records may have been dropped: move every partition.
        """

    def wake(self) -> None:
        """End the current `read` or the next. Safe in a signal handler."""

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        """From the latest fetches, for the reader's isolation level. It sends no request.

        They age while nobody reads. A partition is left out while paused, and until a fetch ends.
        """

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        """Beyond the last record, if transaction markers or aborted records follow it."""
