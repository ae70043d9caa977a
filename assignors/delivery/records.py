"""What delivery needs to know of a client's records, and how an error names one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from kafka.structs import TopicPartition


class RecordFormat(NamedTuple):
    """Functions of a record. Delivery hands on the client's own objects, unconverted."""

    offset: Callable[[Any], int]
    leader_epoch: Callable[[Any], int | None]
    timestamp: Callable[[Any], int | None]
    key: Callable[[Any], bytes | None]


KAFKA_PYTHON = RecordFormat(*map(attrgetter, ("offset", "leader_epoch", "timestamp", "key")))


class Fetched(NamedTuple):
    """Consecutive records of one partition, ready for the handler."""

    records: list[Any]
    size: int
    """Their bytes."""
    keys: Sequence[Hashable] | None = None
    """What must stay in order, for each record. None: the whole partition."""
    rejected: Mapping[int, Exception] = {}
    """By offset, why a record cannot be handled. Such a record still holds its bytes."""


class PartitionRecords(NamedTuple):
    """Records of one partition, in order, that a group is about to apply in one transaction."""

    group: str
    partition: TopicPartition
    records: Sequence[Any]
    format: RecordFormat = KAFKA_PYTHON
    topic_id: UUID | None = None


class RecordPosition(NamedTuple):
    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"offset {self.offset} of partition {self.partition} of topic {self.topic}"


def locate(error: BaseException, position: RecordPosition, doing: str) -> None:
    """Make a user's exception name its record, in its traceback and as `record_position`."""
    if getattr(error, "record_position", None) != position:
        # Not setattr, which a frozen dataclass refuses.
        notes = [*getattr(error, "__notes__", ()), f"Raised while {doing} {position}."]
        vars(error).update(record_position=position, __notes__=notes)
