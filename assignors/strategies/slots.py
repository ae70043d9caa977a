"""Which member has which id-mod slot."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from assignors.group import Member

_ORDINAL = re.compile(r"[0-9]{1,249}\Z")  # Kafka allows an instance id 249 characters.


class SlotRequest(NamedTuple):
    """A member's settings, and the slot that it had in generation `held_in`."""

    slot: int | None = None
    slots: int | None = None
    held: int | None = None
    held_in: int = -1


@dataclass
class SlotAssignment:
    """With `slots` fixed, who has which. Without, `slot_of` only ranks the members."""

    slots: int | None
    slot_of: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def assign_slots(members: Sequence[Member], requests: Sequence[SlotRequest]) -> SlotAssignment:
    """Give slots to `members`, which are in Java's order. The result is the same whoever leads."""
    counts = {request.slots for request in requests}
    # The largest leaves nobody out of range, and changes once in the course of a deploy.
    result = SlotAssignment(max(filter(None, counts), default=None))
    if len(counts) > 1:
        listed = ", ".join(sorted(map(str, counts)))
        result.problems.append(f"members disagree on slots= ({listed}); using {result.slots}")

    table = _SlotTable(result)
    pairs = list(zip(members, requests, strict=True))
    if result.slots is not None:
        pairs.sort(key=lambda pair: -pair[1].held_in)
    asking = [(m, r, slot) for m, r in pairs if (slot := _own_slot(m, r)) is not None]
    for member, _, slot in sorted(asking, key=lambda entry: entry[1].held != entry[2]):
        table.ask(member, slot)
    if result.slots is not None:
        for member, request in pairs:
            if member.id not in result.slot_of and request.held is not None:
                table.take(member, request.held)
        for member in members:
            if member.id not in result.slot_of and member.topics:
                table.take_any(member)
    return result


def _own_slot(member: Member, request: SlotRequest) -> int | None:
    if request.slot is None and (ordinal := _ORDINAL.search(member.instance_id or "")):
        return int(ordinal[0])
    return request.slot


class _SlotTable:
    """Members can have the same slot as long as they have no topic in common."""

    def __init__(self, result: SlotAssignment) -> None:
        self._result = result
        self._members: dict[int, list[Member]] = defaultdict(list)
        self._first_untried: dict[frozenset[str], int] = {}

    def ask(self, member: Member, slot: int) -> None:
        """Give a member its own slot, or say why not."""
        result, rival = self._result, self._rival(member, slot)
        if self.take(member, slot):
            return
        if rival is None:
            cause, outcome = f"is out of range for slots={result.slots}", "has no slot"
        elif result.slots is None:
            result.slot_of[member.id] = slot
            cause, outcome = f"is also that of {rival.id!r}", "is ranked beside it"
        else:
            cause, outcome = f"is held by {rival.id!r}", "has no slot"
        result.problems.append(f"slot {slot} {cause}, so {member.id!r} {outcome}")

    def take(self, member: Member, slot: int) -> bool:
        if not self._exists(slot) or self._rival(member, slot):
            return False
        self._members[slot].append(member)
        self._result.slot_of[member.id] = slot
        return True

    def take_any(self, member: Member) -> None:
        slot = self._first_untried.get(member.topics, 0)
        while self._exists(slot) and not self.take(member, slot):
            slot += 1
        self._first_untried[member.topics] = slot

    def _exists(self, slot: int) -> bool:
        return self._result.slots is None or slot < self._result.slots

    def _rival(self, member: Member, slot: int) -> Member | None:
        others = self._members[slot]
        return next((other for other in others if not other.topics.isdisjoint(member.topics)), None)
