"""What waits to be written through the `output=` producer, in the order in which it must go."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from assignors.delivery.outputs import FailedOutput, Output
from assignors.network.messages import OffsetsToCommit

# No turn begins while so much waits.
_MOST_MESSAGES = 50_000
_MOST_BYTES = 32 * 2**20


class GroupIdentity(NamedTuple):
    """Whose offsets a transaction commits. The broker refuses those of a removed member."""

    group_id: str
    generation: int
    member_id: str
    instance_id: str | None


class End(Enum):
    """What the writer does when it has sent a `Write`'s outputs."""

    NONE = auto()
    FLUSH = auto()
    INIT = auto()
    COMMIT = auto()
    ABORT = auto()


class Written(NamedTuple):
    failures: list[FailedOutput]
    """Of any output that was sent so far."""
    error: Exception | None = None


@dataclass(eq=False)
class Write:
    end: End = End.NONE
    offsets: OffsetsToCommit = field(default_factory=dict)
    identity: GroupIdentity | None = None
    outputs: list[Output] = field(default_factory=list)
    waiters: list[Callable[[Written], None]] = field(default_factory=list)

    @property
    def is_waiting(self) -> bool:
        return self.end is End.COMMIT and self.identity is None

    def allow(self, identity: GroupIdentity) -> None:
        self.identity = identity


class Outbox:
    def __init__(self) -> None:
        self._queue: deque[Write] = deque()
        self._in_hand: Write | None = None
        self._messages = self._size = 0

    @property
    def is_full(self) -> bool:
        return self._messages >= _MOST_MESSAGES or self._size >= _MOST_BYTES

    @property
    def is_busy(self) -> bool:
        return bool(self._queue or self._in_hand)

    @property
    def has_write(self) -> bool:
        return bool(self._queue) and not self._queue[0].is_waiting

    def add(self, outputs: list[Output]) -> Write:
        if not (self._queue and self._queue[-1].end in (End.NONE, End.FLUSH)):
            self._queue.append(Write())
        write = self._queue[-1]
        write.outputs += outputs
        self._count(outputs, +1)
        return write

    def flush(self, outputs: list[Output], then: Callable[[Written], None]) -> None:
        write = self.add(outputs)
        write.end = End.FLUSH
        write.waiters.append(then)

    def append(self, end: End, offsets: OffsetsToCommit | None = None) -> Write:
        self._queue.append(write := Write(end, offsets or {}))
        return write

    def clear(self) -> None:
        while self._queue:
            self._count(self._queue.pop().outputs, -1)

    def take(self) -> Write | None:
        if not self.has_write:
            return None
        self._in_hand = self._queue.popleft()
        return self._in_hand

    def finish(self, write: Write) -> None:
        self._in_hand = None
        self._count(write.outputs, -1)

    def _count(self, outputs: list[Output], sign: int) -> None:
        for output in outputs:
            self._messages += sign * len(output.messages)
            self._size += sign * output.size
