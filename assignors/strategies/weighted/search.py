"""Backtracking, for groups so small that each partition decides the result."""

from itertools import accumulate

from assignors.strategies.weighted.packing import Packing

SMALL = 32
"""The most partitions for which to try it."""
_STEPS = 3000


def search(start: Packing, level: float) -> Packing | None:
    """A packing with nobody above `level`. Heaviest first, each tries its present member first."""
    costs = start.costs
    present = {
        p: member for member, assigned in enumerate(start.assignments) for p in assigned if costs[p]
    }
    order = sorted(present, key=lambda partition: (-costs[partition], partition))
    rooms = [level * weight for weight in start.weights]
    lightest = costs[order[-1]]
    to_come = [*accumulate(costs[partition] for partition in reversed(order))][::-1]
    subscriber_sets = {start.subscribers[partition] for partition in order}
    kinds = [tuple(member in them for them in subscriber_sets) for member in range(len(rooms))]
    chosen: dict[int, int] = {}
    steps = _STEPS

    def place(depth: int, usable: float) -> bool:
        nonlocal steps
        if depth == len(order):
            return True
        partition = order[depth]
        cost, subscribers = costs[partition], start.subscribers[partition]
        steps -= 1 + len(subscribers) // 16
        if steps < 0 or usable < to_come[depth]:
            return False
        tried = set()
        for member in (
            present[partition],
            *sorted(subscribers, key=rooms.__getitem__, reverse=True),
        ):
            room = rooms[member]
            if room >= cost and (room, kinds[member]) not in tried:
                tried.add((room, kinds[member]))
                chosen[partition], rooms[member] = member, room - cost
                if place(depth + 1, usable - (cost if room - cost >= lightest else room)):
                    return True
                rooms[member] = room
        return False

    if not place(0, sum(rooms[member] for member in start.members)):
        return None
    packing = start.copy()
    for partition, member in chosen.items():
        packing.take(partition, present[partition])
        packing.give(partition, member)
    return packing
