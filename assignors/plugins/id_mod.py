"""The id-mod strategy as a plug-in: its arguments, and the seats that members report."""

import logging
import struct
from collections.abc import Mapping

from assignors.group import Group, Plan
from assignors.plugins.cooperative import Assignor
from assignors.strategies.id_mod import id_mod
from assignors.strategies.seating import Seating, Wish, seat_members

log = logging.getLogger(__name__)

_MAX_SLOT = 2**31 - 1
_UNSET = -1
_VERSION = 1
# Later versions may only append fields.
_WISH = struct.Struct(">Biiii")  # version, slot, slots, the seat last held, its generation
_SEAT = struct.Struct(">Bi")  # version, seat


class IdModAssignor(Assignor):
    """Sends partition p to the member in slot p mod n, the same for every topic.

    `slot` defaults to the number at the end of `group_instance_id`. With `slots`, n is fixed and
    the partitions of a vacant slot are lent to the others. Without, n counts the subscribers.
    """

    name = "id-mod"

    def __init__(self, *, slot: int | None = None, slots: int | None = None) -> None:
        super().__init__()
        _check("slot", slot, lowest=0)
        _check("slots", slots, lowest=1)
        if slot is not None and slots is not None and slot >= slots:
            raise ValueError(f"slot={slot} is out of range: slots={slots} has 0 to {slots - 1}")
        self._wish = Wish(slot, slots)

    def member_data(self) -> bytes:
        return _WISH.pack(_VERSION, *(_UNSET if field is None else field for field in self._wish))

    def plan(self, group: Group) -> Plan:
        seating = _seating(group)
        for problem in seating.problems:
            log.warning("id-mod: %s", problem)
        return id_mod(group, seating)

    def replies(self, group: Group) -> Mapping[str, bytes]:
        seating = _seating(group)
        if seating.slots is None:
            return {}
        return {member: _SEAT.pack(_VERSION, seat) for member, seat in seating.seats.items()}

    def on_reply(self, data: bytes, generation: int) -> None:
        seat = _SEAT.unpack_from(data)[1] if len(data) >= _SEAT.size else None
        self._wish = self._wish._replace(held=seat, held_in=generation)


def _check(name: str, value: object, *, lowest: int) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not lowest <= value <= _MAX_SLOT:
        raise ValueError(f"{name} must be from {lowest} to {_MAX_SLOT}, not {value}")


def _seating(group: Group) -> Seating:
    return seat_members(group.members, [read_wish(member.data) for member in group.members])


def read_wish(data: bytes) -> Wish:
    """What a member sent. What cannot be read counts as not sent."""
    if len(data) < _WISH.size:
        return Wish()
    _, slot, slots, held, held_in = _WISH.unpack_from(data)
    return Wish(
        slot if slot >= 0 else None,
        slots if slots >= 1 else None,
        held if held >= 0 else None,
        held_in,
    )
