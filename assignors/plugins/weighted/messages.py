"""What members of a weighted group and their leader tell each other.

Later versions may only append fields. What cannot be read counts as not sent.
"""

import struct
from contextlib import suppress
from typing import NamedTuple

from assignors.protocol import wire
from assignors.protocol.client import NO_GENERATION
from assignors.strategies.weighted import Loads

MIN_WEIGHT, MAX_WEIGHT = 1e-6, 1e12
_NO_LOADS: Loads = {}
_VERSION = 1
_ROW_SIZE = 16
_REPORT = struct.Struct(">Bd???iI")
_REPLY = struct.Struct(">Bdd?I")
_SIZES = struct.Struct(">ii")


class LoadReport(NamedTuple):
    """From a member, with its subscription."""

    weight: float = 1.0
    measuring: bool = False
    """It needs to be told the load of what it gains, until it has measured that itself."""
    watching: bool = False
    """It will ask for a rebalance when its load has shifted."""
    asking: bool = False
    """It has asked for this one."""
    generation: int = NO_GENERATION
    """When it was given the partitions in `loads`."""
    hand_over: int = 0
    """Echoes `LoadReply.hand_over`."""
    loads: Loads = _NO_LOADS
    promised: Loads = _NO_LOADS
    """Echoes `LoadReply.promised`."""


class LoadReply(NamedTuple):
    """From the leader, with an assignment."""

    expected: float = 0.0
    """The member's load under the plan."""
    ceiling: float = 0.0
    """The load at which it would be as busy as the busiest."""
    repaired: bool = False
    """A member asked for this rebalance, and it moves something."""
    hand_over: int = 0
    """If a second rebalance must follow, a digest of the group that the plan was made for."""
    gained: Loads = _NO_LOADS
    """The loads of what it gains now."""
    promised: Loads = _NO_LOADS
    """What it gets in the second rebalance. A load that is not known is NaN."""


def write_report(report: LoadReport) -> bytes:
    return _REPORT.pack(_VERSION, *report[:-2]) + _table(report.loads) + _table(report.promised)


def read_report(data: bytes) -> LoadReport:
    with suppress(wire.GarbledError):
        reader = wire.FieldReader(data)
        _, weight, *rest = _REPORT.unpack(reader.take(_REPORT.size))
        weight = weight if MIN_WEIGHT <= weight <= MAX_WEIGHT else 1.0
        return LoadReport._make((weight, *rest, _read_table(reader), _read_table(reader)))
    return LoadReport()


def write_reply(reply: LoadReply) -> bytes:
    return _REPLY.pack(_VERSION, *reply[:-2]) + _table(reply.gained) + _table(reply.promised)


def read_reply(data: bytes) -> LoadReply:
    with suppress(wire.GarbledError):
        reader = wire.FieldReader(data)
        _, *fields = _REPLY.unpack(reader.take(_REPLY.size))
        return LoadReply._make((*fields, _read_table(reader), _read_table(reader)))
    return LoadReply()


def _table(loads: Loads) -> bytes:
    """Topic names, then three columns: a place among those names, a partition, and its load."""
    if not loads:
        return bytes(_SIZES.size)
    topics, numbers = zip(*loads, strict=True)
    places = {topic: place for place, topic in enumerate(dict.fromkeys(topics))}
    names, rows = "\0".join(places).encode(), len(loads)
    cells = [*(places[topic] for topic in topics), *numbers, *loads.values()]
    return _SIZES.pack(len(names), rows) + names + struct.pack(_columns(rows), *cells)


def _read_table(reader: wire.FieldReader) -> Loads:
    size, rows = _SIZES.unpack(reader.take(_SIZES.size))
    topics = reader.take(size).decode(errors="replace").split("\0")
    columns = reader.take(_ROW_SIZE * rows)
    cells = struct.unpack(_columns(rows), columns)
    places, numbers, loads = cells[:rows], cells[rows : 2 * rows], cells[2 * rows :]
    if rows and max(places) >= len(topics):
        raise wire.GarbledError(f"topic {max(places)} of {len(topics)}")
    return {
        (topics[place], number): load
        for place, number, load in zip(places, numbers, loads, strict=True)
    }


def _columns(rows: int) -> str:
    return f">{rows}I{rows}i{rows}d"
