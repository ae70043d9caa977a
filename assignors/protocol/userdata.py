"""The layouts of user data: other clients', and our own.

Nothing here raises on bad bytes. What cannot be read counts as not sent.
"""

import struct
from contextlib import suppress
from typing import NamedTuple

from assignors.protocol import wire
from assignors.protocol.client import NO_GENERATION, ReportedPartitions

# After an int32, no other client's layout can go on with these bytes: they would be a negative
# string length or an impossible generation.
_MAGIC = b"\xa5\x51"
_VERSION = 1
_FROM_MEMORY, _REJOIN = 1, 2
_HEAD = struct.Struct(">2sBB")  # magic, version, flags


class UserData(NamedTuple):
    """What our assignors tell each other, in a subscription or an assignment.

    Later versions may only append fields, so every release reads every other's.
    """

    data: bytes = b""
    """The strategy's own bytes."""
    from_memory: bool = False
    """To the leader: these owned partitions are remembered, not confirmed by the consumer."""
    member_id: str = ""
    """The id under which those were given. The leader sends it, and the member echoes it."""
    rejoin: bool = False
    """To a member: partitions are still to move from you, so another rebalance must follow."""


NO_USER_DATA = UserData()


def write_user_data(ours: UserData) -> bytes:
    if ours == NO_USER_DATA:
        return b""
    data, from_memory, member_id, rejoin = ours
    flags = (_FROM_MEMORY if from_memory else 0) | (_REJOIN if rejoin else 0)
    head = _HEAD.pack(_MAGIC, _VERSION, flags)
    return head + wire.string(member_id) + wire.nullable_bytes(data)


def read_user_data(data: bytes | None) -> UserData:
    if not (data and data.startswith(_MAGIC)):
        return NO_USER_DATA
    reader = wire.FieldReader(data)
    try:
        flags = reader.take(_HEAD.size)[-1]
        member_id = reader.string()
        payload = reader.take(reader.integer())
    except wire.GarbledError:
        return NO_USER_DATA
    return UserData(payload, bool(flags & _FROM_MEMORY), member_id, bool(flags & _REJOIN))


def write_cooperative(generation: int, ours: UserData) -> bytes:
    """Java's `cooperative-sticky` layout. Java stops reading before our part."""
    return wire.integer(generation) + write_user_data(ours)


def read_cooperative(data: bytes | None) -> tuple[int, UserData]:
    """The generation and our user data, from any client's `cooperative-sticky` layout."""
    if not data:
        return NO_GENERATION, NO_USER_DATA
    if len(data) == 4 or data.startswith(_MAGIC, 4):
        return int.from_bytes(data[:4], signed=True), read_user_data(data[4:])
    return read_sticky(data).generation, NO_USER_DATA


def write_sticky(previous: ReportedPartitions) -> bytes:
    """Java's eager `sticky` layout."""
    return wire.partitions(previous.partitions.items()) + wire.integer(previous.generation)


def read_sticky(data: bytes | None) -> ReportedPartitions:
    """Java's eager `sticky` layout, old or new, or kafka-python's with a version in front."""
    data = data or b""
    for version_size in (0, 2):
        with suppress(wire.GarbledError):
            reader = wire.FieldReader(data[version_size:])
            partitions = reader.partitions()
            generation = reader.integer() if reader.remaining else NO_GENERATION
            if not reader.remaining:
                return ReportedPartitions(partitions, generation)
    return ReportedPartitions({})
