"""The layouts of user data: other clients', and the note that our assignors add.

Nothing here raises on bad bytes. What cannot be read counts as not sent.
"""

from contextlib import suppress
from typing import NamedTuple

from assignors.protocol import wire
from assignors.protocol.client import NO_GENERATION, Holding

# After an int32, no other client's layout can go on with these bytes: they would be a negative
# string length or an impossible generation.
_MAGIC = b"\xa5\x51"
_VERSION = 1
_FROM_MEMORY, _REJOIN = 1, 2


class Note(NamedTuple):
    """What our assignors tell each other, in a subscription or an assignment.

    Later versions may only append fields, so every release reads every other's notes.
    """

    data: bytes = b""
    """The strategy's own bytes."""
    from_memory: bool = False
    """To the leader: these claims are remembered, not confirmed by the consumer."""
    member_id: str = ""
    """The id under which remembered claims were given; the leader sends it, the member echoes."""
    rejoin: bool = False
    """To a member: partitions are still to move from you, so another round must follow."""


NO_NOTE = Note()


def write_note(note: Note) -> bytes:
    if note == NO_NOTE:
        return b""
    flags = _FROM_MEMORY * note.from_memory | _REJOIN * note.rejoin
    head = _MAGIC + bytes([_VERSION, flags]) + wire.string(note.member_id)
    return head + wire.integer(len(note.data)) + note.data


def read_note(data: bytes | None) -> Note:
    if data and data.startswith(_MAGIC):
        with suppress(wire.GarbledError):
            reader = wire.Reader(data)
            flags = reader.take(len(_MAGIC) + 2)[-1]
            member_id = reader.string()
            payload = reader.take(reader.integer())
            return Note(payload, bool(flags & _FROM_MEMORY), member_id, bool(flags & _REJOIN))
    return NO_NOTE


def write_cooperative(generation: int, note: Note) -> bytes:
    """Java's `cooperative-sticky` layout. Java stops reading before the note."""
    return wire.integer(generation) + write_note(note)


def read_cooperative(data: bytes | None) -> tuple[int, Note]:
    """The generation and note in our, Java's or librdkafka's `cooperative-sticky` layout."""
    if not data:
        return NO_GENERATION, NO_NOTE
    if len(data) == 4 or data.startswith(_MAGIC, 4):
        return int.from_bytes(data[:4], signed=True), read_note(data[4:])
    return read_sticky(data).generation, NO_NOTE


def write_sticky(previous: Holding) -> bytes:
    """Java's eager `sticky` layout."""
    return wire.partitions(previous.partitions) + wire.integer(previous.generation)


def read_sticky(data: bytes | None) -> Holding:
    """Java's eager `sticky` layout, old or new, or kafka-python's with a version in front."""
    data = data or b""
    for version_size in (0, 2):
        with suppress(wire.GarbledError):
            reader = wire.Reader(data[version_size:])
            partitions = reader.partitions()
            generation = reader.integer() if reader.remaining else NO_GENERATION
            if not reader.remaining:
                return Holding(partitions, generation)
    return Holding({})
