"""Which member sits in which id-mod slot."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from assignors.group import Member

_ORDINAL = re.compile(r"[0-9]{1,249}\Z")  # Kafka allows an instance id 249 characters.


class Wish(NamedTuple):
    """A member's settings, and the seat that it held in generation `held_in`."""

    slot: int | None = None
    slots: int | None = None
    held: int | None = None
    held_in: int = -1


@dataclass
class Seating:
    """With `slots` fixed, who holds which. Without, `seats` only ranks the members."""

    slots: int | None
    seats: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def seat_members(members: Sequence[Member], wishes: Sequence[Wish]) -> Seating:
    """Seat `members`, given in Java's order. The result is the same whoever leads."""
    counts = {wish.slots for wish in wishes}
    # The largest leaves nobody out of range, and changes once in the course of a deploy.
    seating = Seating(max(filter(None, counts), default=None))
    if len(counts) > 1:
        listed = ", ".join(sorted(map(str, counts)))
        seating.problems.append(f"members disagree on slots= ({listed}); using {seating.slots}")

    hall = _Hall(seating)
    wishing = list(zip(members, wishes, strict=True))
    if seating.slots is not None:
        wishing.sort(key=lambda pair: -pair[1].held_in)
    asking = [(m, w, slot) for m, w in wishing if (slot := _slot_of(m, w)) is not None]
    for member, _, slot in sorted(asking, key=lambda entry: entry[1].held != entry[2]):
        hall.ask(member, slot)
    if seating.slots is not None:
        for member, wish in wishing:
            if member.id not in seating.seats and wish.held is not None:
                hall.sit(member, wish.held)
        for member in members:
            if member.id not in seating.seats and member.topics:
                hall.sit_anywhere(member)
    return seating


def _slot_of(member: Member, wish: Wish) -> int | None:
    if wish.slot is None and (ordinal := _ORDINAL.search(member.instance_id or "")):
        return int(ordinal[0])
    return wish.slot


class _Hall:
    """The slots. Members can share one as long as they share no topic."""

    def __init__(self, seating: Seating) -> None:
        self._seating = seating
        self._sitters: dict[int, list[Member]] = defaultdict(list)
        self._first_untried: dict[frozenset[str], int] = {}

    def ask(self, member: Member, slot: int) -> None:
        """Seat a member in its own slot, or say why not."""
        seating, rival = self._seating, self._rival(member, slot)
        if self.sit(member, slot):
            return
        if rival is None:
            cause, outcome = f"is out of range for slots={seating.slots}", "has no slot"
        elif seating.slots is None:
            seating.seats[member.id] = slot
            cause, outcome = f"is also that of {rival.id!r}", "is ranked beside it"
        else:
            cause, outcome = f"is held by {rival.id!r}", "has no slot"
        seating.problems.append(f"slot {slot} {cause}, so {member.id!r} {outcome}")

    def sit(self, member: Member, slot: int) -> bool:
        if not self._exists(slot) or self._rival(member, slot):
            return False
        self._sitters[slot].append(member)
        self._seating.seats[member.id] = slot
        return True

    def sit_anywhere(self, member: Member) -> None:
        slot = self._first_untried.get(member.topics, 0)
        while self._exists(slot) and not self.sit(member, slot):
            slot += 1
        self._first_untried[member.topics] = slot

    def _exists(self, slot: int) -> bool:
        return self._seating.slots is None or slot < self._seating.slots

    def _rival(self, member: Member, slot: int) -> Member | None:
        sitters = self._sitters[slot]
        return next(
            (other for other in sitters if not other.topics.isdisjoint(member.topics)), None
        )
