"""The id-mod strategy as a plug-in: its arguments, and the slots that members report."""

import logging
import struct
from collections.abc import Mapping

from assignors.group import Group, Plan
from assignors.plugins.cooperative import Assignor
from assignors.strategies.id_mod import id_mod
from assignors.strategies.slots import SlotAssignment, SlotRequest, assign_slots

log = logging.getLogger(__name__)

_MAX_SLOT = 2**31 - 1
_UNSET = -1
_VERSION = 1
# Later versions may only append fields.
_REQUEST = struct.Struct(">Biiii")  # version, slot, slots, the slot last held, its generation
_REPLY = struct.Struct(">Bi")  # version, slot


class IdModAssignor(Assignor):
    """Sends partition p to the member in slot p mod n, the same for every topic.

    `slot` defaults to the number at the end of `group_instance_id`. With `slots`, n is fixed and
    the others read the partitions of a vacant slot. Without, n counts the subscribers.
    """

    name = "id-mod"
    pins_partitions = True

    def __init__(self, *, slot: int | None = None, slots: int | None = None) -> None:
        super().__init__()
        _check("slot", slot, lowest=0)
        _check("slots", slots, lowest=1)
        if slot is not None and slots is not None and slot >= slots:
            raise ValueError(f"slot={slot} is out of range: slots={slots} has 0 to {slots - 1}")
        self._request = SlotRequest(slot, slots)

    def member_data(self) -> bytes:
        fields = [_UNSET if field is None else field for field in self._request]
        return _REQUEST.pack(_VERSION, *fields)

    def configuration(self, member_data: bytes) -> object:
        request = read_slot_request(member_data)
        return request.slot, request.slots

    def plan(self, group: Group) -> Plan:
        assigned = _slots(group)
        for problem in assigned.problems:
            log.warning("id-mod: %s", problem)
        return id_mod(group, assigned)

    def replies(self, group: Group) -> Mapping[str, bytes]:
        assigned = _slots(group)
        if assigned.slots is None:
            return {}
        return {member: _REPLY.pack(_VERSION, slot) for member, slot in assigned.slot_of.items()}

    def on_reply(self, data: bytes, generation: int) -> None:
        slot = _REPLY.unpack_from(data)[1] if len(data) >= _REPLY.size else None
        self._request = SlotRequest(self._request.slot, self._request.slots, slot, generation)


def _check(name: str, value: object, *, lowest: int) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not lowest <= value <= _MAX_SLOT:
        raise ValueError(f"{name} must be from {lowest} to {_MAX_SLOT}, not {value}")


def _slots(group: Group) -> SlotAssignment:
    return assign_slots(group.members, [read_slot_request(member.data) for member in group.members])


def read_slot_request(data: bytes) -> SlotRequest:
    """What a member sent. What cannot be read counts as not sent."""
    if len(data) < _REQUEST.size:
        return SlotRequest()
    _, slot, slots, held, held_in = _REQUEST.unpack_from(data)
    return SlotRequest(
        slot if slot >= 0 else None,
        slots if slots >= 1 else None,
        held if held >= 0 else None,
        held_in,
    )
