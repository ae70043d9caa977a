"""Where each partition's fetches stand, and the bytes that have come and are not yet parsed."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kafka.structs import TopicPartition

from assignors.clients.kafka_python.record_batches import Slice

# The next fetch leaves while the last is parsed, so that a long round trip costs no throughput.
_UNREAD_BYTES_PER_BROKER = 8 * 2**20


class InvalidPositionError(Exception):
    """The log has no such offset, or has other records there now."""


class Piece(NamedTuple):
    """One partition's share of one reply."""

    content: Iterator[Slice] | Exception
    node: int = -1
    size: int = 0
    next_offset: int = -1
    leader_epoch: int = -1


@dataclass(eq=False, slots=True)
class Cursor:
    """A partition, from one move to the next."""

    name: TopicPartition
    position: int
    """After what `read` has returned."""
    offset: int
    """Of the next fetch."""
    epoch: int = -1
    """Of the batch before `offset`."""
    pieces: deque[Piece] = field(default_factory=deque)
    paused: bool = False
    stopped: bool = False
    """It has failed, or was removed."""
    replica: int | None = None
    """The follower that the leader has told us to read from (KIP-392)."""
    end: int = -1
    """The log's end, for the isolation level."""
    high_watermark: int | None = None


class Prefetched:
    """The caller holds the fetcher's lock."""

    def __init__(self) -> None:
        self._ready: dict[Cursor, None] = {}
        """Not paused, and with pieces. They take turns."""
        self._unread: Counter[int] = Counter()

    def has_room(self, node: int) -> bool:
        return self._unread[node] < _UNREAD_BYTES_PER_BROKER

    def add(self, cursor: Cursor, piece: Piece) -> None:
        cursor.pieces.append(piece)
        self._ready[cursor] = None
        self._unread[piece.node] += piece.size

    def next_ready(self) -> Cursor | None:
        if (cursor := next(iter(self._ready), None)) is not None:
            self._ready[cursor] = self._ready.pop(cursor)
        return cursor

    def finish(self, cursor: Cursor) -> bool:
        """Drop its oldest piece. Says whether that lets a broker be asked again."""
        piece = cursor.pieces.popleft()
        if not cursor.pieces:
            del self._ready[cursor]
        was_full = not self.has_room(piece.node)
        self._unread[piece.node] -= piece.size
        return was_full and self.has_room(piece.node)

    def stop(self, cursor: Cursor) -> None:
        self.pause(cursor)
        cursor.stopped = True
        cursor.pieces.clear()

    def pause(self, cursor: Cursor) -> None:
        """It keeps one piece, which takes no room from the others."""
        if cursor.paused:
            return
        cursor.paused = True
        self._ready.pop(cursor, None)
        for piece in cursor.pieces:
            self._unread[piece.node] -= piece.size
        if len(cursor.pieces) > 1:
            kept = cursor.pieces[0]
            cursor.pieces, cursor.stopped = deque([kept]), False
            cursor.offset, cursor.epoch = kept.next_offset, kept.leader_epoch

    def resume(self, cursor: Cursor) -> None:
        if cursor.paused:
            pieces, cursor.pieces, cursor.paused = cursor.pieces, deque(), False
            for piece in pieces:
                self.add(cursor, piece)
