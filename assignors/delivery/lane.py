"""Lanes, which keep records in order, and turns, in which a worker handles some of them."""

import math
from collections import deque
from collections.abc import Hashable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from assignors.delivery.outputs import TurnOutputs
from assignors.delivery.records import KeyAndValue, Rejection
from assignors.delivery.retry import Retry

if TYPE_CHECKING:
    from assignors.delivery.partition import Partition

ALONE = object()
"""The key of a record that may belong to any lane. It waits for all before it, and holds up all."""


class Setback:
    """What has gone wrong at the front of a lane."""

    __slots__ = ("attempts", "is_spent", "largest_batch", "suspects", "waits")

    def __init__(self, suspects: int = 0, largest_batch: int = 1, is_spent: bool = False) -> None:
        self.attempts = 0
        """That the next record has spent."""
        self.waits = 0
        """For failures that were not its fault."""
        self.suspects, self.largest_batch = suspects, largest_batch
        """So many records failed together, and are now tried in smaller batches."""
        self.is_spent = is_spent
        """Whether they have spent their attempts together."""


class Lane:
    """Records that must be handled in order: a whole partition's, or one key's.

    The buffer keeps its records. The scheduler keeps its place in line and its turn.
    """

    __slots__ = (
        "dropped",
        "in_line",
        "key",
        "partition",
        "records",
        "reserved_until",
        "setback",
        "taken",
        "turn",
        "waiting_since",
    )

    def __init__(self, partition: "Partition", key: Hashable, records: list[Any]) -> None:
        self.partition, self.key, self.records = partition, key, records
        self.in_line = False
        self.waiting_since = partition.read_at
        """When a `Batch`'s wait began, for the records that are in no turn."""
        self.turn: Turn | None = None
        self.taken = 0
        """How many of that turn's records are this lane's, and are not yet counted as done."""
        self.dropped = 0
        """How many of those, from the last, a seek or a cut log has taken out of `records`."""
        self.setback: Setback | None = None
        self.reserved_until = 0
        """At-most-once: its records below this offset are committed, and so may begin."""

    @property
    def in_hand(self) -> int:
        """How many leading records are in a turn."""
        return self.taken - self.dropped

    def keep(self, count: int) -> None:
        """Drop all but so many leading records."""
        del self.records[count:]
        self.dropped = max(self.dropped, self.taken - count)
        self.reserved_until = 0
        if not count:
            self.setback = None

    def reserve(self, until: int) -> None:
        self.reserved_until = until


class Action(Enum):
    """What becomes of records whose call has not returned normally."""

    RETRY = auto()
    WAIT = auto()
    """They are tried again, and no attempt is spent: they are not at fault."""
    SPLIT = auto()
    """They are tried in smaller batches, so that only a bad one goes to the dead letters."""
    DEAD_LETTER = auto()
    RAISE = auto()
    LEAVE = auto()
    """They stay unfinished: the consumer is being interrupted or cancelled."""


class Verdict(NamedTuple):
    action: Action
    error: BaseException
    attempt: int = 1
    retry: Retry | None = None


class Turn:
    """Records that one worker handles, a unit at a time, without taking the lock.

    The worker sets `done` and then looks at `deadline` before each unit. Any thread may lower
    `deadline`, and then knows that no unit after the one at `done` will begin.
    """

    def __init__(self, unit: int, now: float, worker: int) -> None:
        # The scheduler's
        self.records: list[Any] = []
        self.unit, self.began, self.worker = unit, now, worker
        self.deadline = now
        self.lanes: deque[Lane] = deque()
        """Those that still have records in it, in the order of `records`."""
        self.counted = 0
        """How much of `done` has been taken out of the lanes."""
        self.attempt = 1
        """Of its first unit."""
        self.is_part_of_split = False
        self.rejection: Rejection | None = None
        self.topic_ids: dict[str, UUID | None] = {}
        self.originals: dict[tuple[str, int], dict[int, KeyAndValue]] = {}

        # The worker's
        self.done = 0
        self.seconds: float | None = None
        """How long it took to play, without the waits for the lock before and after."""
        self.dead_letters = 0
        self.calls = 0
        """Of the handler, where one call is not one record."""
        self.outputs: list[TurnOutputs] = []
        """The handler's, and then any dead letters."""
        self.verdict: Verdict | None = None

    @property
    def has_failed_in_handler(self) -> bool:
        """Whether the unit at `done` was begun, and is neither finished nor a dead letter."""
        if self.verdict is None or self.verdict.action is Action.DEAD_LETTER:
            return False
        return self.rejection is None or self.rejection.error is None

    def halt(self) -> None:
        self.deadline = -math.inf

    def current_unit(self) -> list[Any]:
        return self.records[self.done : self.done + self.unit]

    def current_record(self) -> Any:
        return self.records[min(self.done, len(self.records) - 1)]
