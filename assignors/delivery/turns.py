"""Which of the waiting records go into one turn."""

import math
from collections import deque
from collections.abc import Callable
from itertools import islice

from assignors.delivery.lane import Lane, Turn
from assignors.delivery.policy import Batch

Allowance = Callable[[Lane], int]
"""How many of a lane's leading records the guarantee lets begin."""


def can_begin(lane: Lane) -> bool:
    return lane.partition.deliverable and bool(lane.records)


def begin_with(turn: Turn, lane: Lane, most: int) -> None:
    """Give an empty turn up to `most` of a lane's records."""
    if setback := lane.setback:
        turn.attempt += setback.attempts
        if setback.suspects:
            turn.unit = min(turn.unit, setback.largest_batch)
            turn.is_part_of_split, most = setback.is_spent, min(most, setback.suspects)
    buffer = lane.partition.buffer
    if buffer.rejected and not (most := _before_a_rejection(lane, most)):
        turn.rejection = buffer.rejected[buffer.format.offset(lane.records[0])]
        turn.unit = most = 1
        if turn.rejection.error and turn.rejection.failed_sends:
            turn.attempt = turn.rejection.failed_sends
    _add(turn, lane, most)


def add_other_lanes(turn: Turn, ready: deque[Lane], allowance: Allowance, most: int) -> None:
    """Fill a turn of single calls up to `most` records, so that quick handlers share its cost."""
    room = most - len(turn.records)
    while ready and room > 0:
        lane = ready[0]
        partition = lane.partition
        if lane.setback or partition.buffer.rejected or not partition.deliverable:
            return
        if not (count := allowance(lane)):
            return
        ready.popleft()
        lane.in_line = False
        room -= _add(turn, lane, min(count, room))


def fill_batch(turn: Turn, ready: deque[Lane], allowance: Allowance, batch: Batch) -> None:
    """Make a turn one batch. Records that have failed before stay apart from the rest."""
    _fill_batch(turn, ready, allowance, batch)
    for lane in turn.lanes:
        has_more = len(lane.records) > lane.taken
        lane.waiting_since = lane.partition.read_at if has_more else turn.began


def _fill_batch(turn: Turn, ready: deque[Lane], allowance: Allowance, batch: Batch) -> None:
    first = turn.lanes[0]
    room_in_bytes = math.inf if batch.max_bytes is None else batch.max_bytes
    most = min(len(turn.records), turn.unit)
    fitting, room_in_bytes = _fitting(first, most, room_in_bytes)
    del turn.records[max(fitting, 1) :]
    first.taken = len(turn.records)
    while ready and len(turn.records) < turn.unit and room_in_bytes >= 0:
        lane = ready[0]
        if not can_begin(lane) or _history(lane) != _history(first):
            return
        most = min(allowance(lane), turn.unit - len(turn.records))
        if lane.setback and lane.setback.suspects:
            most = min(most, lane.setback.suspects)
        fitting, room_in_bytes = _fitting(lane, _before_a_rejection(lane, most), room_in_bytes)
        if not fitting:
            return
        ready.popleft()
        lane.in_line = False
        _add(turn, lane, fitting)


def _add(turn: Turn, lane: Lane, most: int) -> int:
    records = lane.records[:most]
    turn.records += records
    turn.lanes.append(lane)
    lane.turn, lane.taken = turn, len(records)
    return lane.taken


def _history(lane: Lane) -> tuple[int, int, int]:
    setback = lane.setback
    if setback is None:
        return 0, 0, 0
    return setback.attempts, setback.waits, setback.largest_batch if setback.suspects else 0


def _before_a_rejection(lane: Lane, most: int) -> int:
    buffer = lane.partition.buffer
    if buffer.rejected:
        for index, offset in enumerate(map(buffer.format.offset, islice(lane.records, most))):
            if offset in buffer.rejected:
                return index
    return min(most, len(lane.records))


def _fitting(lane: Lane, most: int, room: float) -> tuple[int, float]:
    """How many records fit into `room` bytes, and the room then left: below 0 if one did not."""
    if room < math.inf:
        for index, record in enumerate(islice(lane.records, most)):
            key, value = lane.partition.buffer.original(record)
            room -= len(key or b"") + len(value or b"")
            if room < 0:
                return index, room
    return most, room
