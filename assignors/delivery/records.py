"""What delivery needs to know of a client's records, and how an error names one."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from kafka.structs import TopicPartition

KeyAndValue: TypeAlias = tuple[bytes | None, bytes | None]


class RecordFormat(NamedTuple):
    """Functions of a record. Delivery hands on the client's own objects, unconverted."""

    topic: Callable[[Any], str]
    partition: Callable[[Any], int]
    offset: Callable[[Any], int]
    leader_epoch: Callable[[Any], int | None]
    timestamp: Callable[[Any], int | None]
    key: Callable[[Any], Any]
    value: Callable[[Any], Any]
    headers: Callable[[Any], Sequence[tuple[str, bytes | None]] | None]

    def position(self, record: Any) -> "RecordPosition":
        return RecordPosition(self.topic(record), self.partition(record), self.offset(record))


KAFKA_PYTHON = RecordFormat(*map(attrgetter, RecordFormat._fields))


class Activity(Enum):
    """What was being done with a record when it failed."""

    PARSING = "reading"
    DESERIALIZING = "deserializing"
    ORDERING = "calling order_by for"
    SENDING = "sending the output of"


@dataclass(slots=True)
class Rejection:
    """Why a record has a turn of its own. Only the worker that has that turn changes it."""

    record: Any
    """Still bytes, if it could not be deserialized."""
    activity: Activity
    error: Exception | None
    """None once the record is fit for the handler."""
    failed_sends: int = 0

    @property
    def is_final(self) -> bool:
        """Whether another attempt cannot help."""
        return self.error is not None and self.activity is Activity.PARSING


class Fetched(NamedTuple):
    """Consecutive records of one partition, ready for the handler."""

    partition: TopicPartition
    records: list[Any]
    size: int
    """Their bytes."""
    keys: Sequence[Hashable] | None = None
    """What must stay in order, for each record. None: the whole partition."""
    rejected: Mapping[int, Rejection] = {}
    originals: Mapping[int, KeyAndValue] = {}
    """By offset, what was deserialized, if the policy needs it."""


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
