"""One owned partition, and the states that it goes through."""

import math
from enum import Enum, auto
from uuid import UUID

from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.partition_buffer import BufferTotals, PartitionBuffer
from assignors.delivery.records import RecordFormat


class State(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and every read looks states up.

    ASSIGNED = auto()
    """The application has not been told of it yet."""
    LOCATING = auto()
    """Its position is being looked up."""
    COMMITTING_START = auto()
    """It starts at the log's end. Only this process knows where that is, so nothing may begin."""
    READING = auto()
    CHECKING = auto()
    """The log may have lost its position. What is buffered is still handled."""
    MISSING = auto()
    """Its topic does not exist."""
    REVOKING = auto()
    """It must go, and the application may have records of it in hand."""
    REVOKED = auto()
    """It waits for its last commit, and for the listener."""
    LOST = auto()
    """It may have another owner already, so nothing more is committed."""
    RELEASED = auto()


class Cause(Enum):
    ANNOUNCED = auto()
    PLACED = auto()
    """A look-up or a seek has given its position."""
    PLACED_AT_END = auto()
    START_COMMITTED = auto()
    POSITION_DOUBTED = auto()
    POSITION_DROPPED = auto()
    TOPIC_GONE = auto()
    TOPIC_BACK = auto()
    REVOKED = auto()
    FINISHED = auto()
    """The application has no record of it in hand."""
    LOST = auto()
    RELEASED = auto()


KEPT = (State.LOCATING, State.COMMITTING_START, State.READING, State.CHECKING, State.MISSING)
ENDING = (State.REVOKING, State.REVOKED, State.LOST)
FETCHED = (State.COMMITTING_START, State.READING)
HANDLED = (State.READING, State.CHECKING)
COMMITTED = (State.COMMITTING_START, *HANDLED, State.REVOKING, State.REVOKED)

TRANSITIONS = {
    (State.ASSIGNED, Cause.ANNOUNCED): State.LOCATING,
    (State.ASSIGNED, Cause.REVOKED): State.RELEASED,
    (State.ASSIGNED, Cause.LOST): State.RELEASED,
    **{(state, Cause.PLACED): State.READING for state in KEPT},
    **{(state, Cause.POSITION_DROPPED): State.LOCATING for state in KEPT},
    (State.LOCATING, Cause.PLACED_AT_END): State.COMMITTING_START,
    (State.COMMITTING_START, Cause.START_COMMITTED): State.READING,
    (State.COMMITTING_START, Cause.POSITION_DOUBTED): State.LOCATING,
    (State.COMMITTING_START, Cause.TOPIC_GONE): State.LOCATING,
    (State.READING, Cause.POSITION_DOUBTED): State.CHECKING,
    **{(state, Cause.TOPIC_GONE): State.MISSING for state in HANDLED},
    (State.MISSING, Cause.TOPIC_BACK): State.READING,
    **{(state, Cause.REVOKED): State.REVOKING for state in KEPT},
    (State.REVOKING, Cause.FINISHED): State.REVOKED,
    **{(state, Cause.LOST): State.LOST for state in (*KEPT, *ENDING)},
    # A listener may seek a partition that is going, to choose what is committed last.
    **{(state, Cause.PLACED): state for state in ENDING},
    **{(state, Cause.POSITION_DROPPED): state for state in ENDING},
    **{(state, Cause.REVOKED): state for state in ENDING},
    **{(state, Cause.RELEASED): State.RELEASED for state in ENDING},
}


class Partition:
    """Only `OwnedPartitions` changes its state, its pause and its position."""

    def __init__(self, name: TopicPartition, form: RecordFormat, totals: BufferTotals) -> None:
        self.name = name
        self.state = State.ASSIGNED
        self.paused = False
        self.deliverable = False
        """Whether a record may begin. It follows from the two above."""
        self.buffer = PartitionBuffer(self, form, totals)

        # The log that it is read from
        self.topic_id: UUID | None = None
        self.original_count: int | None = None
        """How many partitions its topic had when the group began to read it."""
        self.log_end: int | None = None
        self.checked_epoch = -1
        """Up to this leader epoch, the log is known to have lost nothing that was read."""
        self.read_at = -math.inf

        # Its commits
        self.placed_at: int | None = None
        self.checkpoint: Progress | None = None
        """Where it was last placed or committed. Going back there loses nothing."""
        self.committed: OffsetAndMetadata | None = None
        """What the broker is known to hold."""
        self.stored: OffsetAndMetadata | None = None
        """For an application that says itself what may be committed."""

    def __repr__(self) -> str:
        return f"<{self.name.topic}-{self.name.partition} {self.state.name}>"

    @property
    def unfetched(self) -> int:
        fetched = self.buffer.fetched
        return 0 if self.log_end is None or fetched is None else max(self.log_end - fetched, 0)

    def advance(self, cause: Cause) -> None:
        if (self.state, cause) not in TRANSITIONS:
            raise RuntimeError(f"{cause.name} cannot happen to {self}")
        self.state = TRANSITIONS[self.state, cause]
        self.set_paused(self.paused)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self.deliverable = self.state in HANDLED and not paused

    def place(self, progress: Progress | None, leader_epoch: int) -> None:
        self.buffer.restart(progress, leader_epoch)
        self.checkpoint, self.placed_at = progress, progress and progress.offset

    def cut_back(self, end: int) -> None:
        """The log has lost everything from `end` on."""
        self.buffer.cut_back(end)
        self.checkpoint = self.checkpoint and self.checkpoint.before(end)
        self.log_end = None

    def identify(self, topic_id: UUID | None) -> None:
        """What was known of another topic of this name no longer holds."""
        if self.topic_id not in (None, topic_id):
            self.committed = self.stored = self.log_end = None
            self.checked_epoch = -1
            self.buffer.forget_failed_outputs()
        self.topic_id = topic_id

    def note_original_count(self, count: int | None) -> None:
        self.original_count = count

    def note_log_end(self, offset: int) -> None:
        self.log_end = offset

    def note_checked_epoch(self, epoch: int) -> None:
        self.checked_epoch = max(self.checked_epoch, epoch)

    def note_read(self, now: float) -> None:
        self.read_at = now

    def note_commit_sent(self, progress: Progress) -> None:
        self.checkpoint = progress

    def note_committed(self, offset: OffsetAndMetadata | None) -> None:
        self.committed = offset

    def store(self, offset: OffsetAndMetadata) -> None:
        self.stored = offset
        self.buffer.note_progress()
