"""Reach a level by swapping partitions, for when no member has room for a whole one."""

from bisect import bisect_left
from itertools import islice

from assignors.strategies.weighted.packing import Packing, Rooms

_PARTNERS = 24


def swaps(start: Packing, level: float) -> Packing | None:
    """Each member above `level` swaps with the roomiest members that have something lighter."""
    packing = start.copy()
    rooms = Rooms(packing, level)
    everyone = frozenset(packing.members)
    effort = len(packing.costs) + 10_000
    for member in sorted(packing.members, key=rooms.excess.__getitem__, reverse=True):
        while rooms.excess[member] > 0:
            for partner in islice(rooms.among(everyone), _PARTNERS):
                effort -= len(packing.assignments[member]) + len(packing.assignments[partner])
                if effort < 0:
                    return None
                if pair := _best_swap(packing, member, partner, -rooms.excess[partner]):
                    break
            else:
                return None
            heavier, lighter = pair
            rooms.take(heavier, member)
            rooms.take(lighter, partner)
            rooms.give(heavier, partner)
            rooms.give(lighter, member)
    return packing


def _best_swap(packing: Packing, member: int, partner: int, room: float) -> tuple[int, int] | None:
    """The member's partition and the partner's that differ most, within the partner's room."""
    costs, subscribers = packing.costs, packing.subscribers
    theirs = [p for p in packing.assignments[partner] if costs[p] and member in subscribers[p]]
    theirs.sort(key=costs.__getitem__)
    their_costs = [costs[partition] for partition in theirs]
    best, most = None, 0.0
    for own in packing.assignments[member]:
        at = bisect_left(their_costs, costs[own] - room)
        if at < len(theirs) and costs[own] - their_costs[at] > most and partner in subscribers[own]:
            best, most = (own, theirs[at]), costs[own] - their_costs[at]
    return best
