"""How far each change was from the best balance, and from the fewest moves to reach it."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulator.analysis.changes import SettledChange

BUDGET = 10_000
"""A run's changes are solved, latest first, until their partitions and members add up to this."""
_LEAST_COST = 50


@dataclass(frozen=True, slots=True)
class Optimality:
    changes: int
    """Times that the group arrived at a complete assignment, in one rebalance or several."""
    solved: int
    """How many of those were compared with the optimum. The figures below are about these."""
    unbalanced: int
    """Changes that ended short of the best balance."""
    moves: int
    """Partitions taken from a living, subscribed owner."""
    fewest_moves: int
    """The same for an assignor that always reaches the best balance, with the least moving."""


def compare_with_optimum(changes: Sequence[SettledChange], part: float) -> Optimality | None:
    """Measure one group's changes, with its `part` of the budget. None if there was no change."""
    budget, solved, unbalanced, moves, fewest_moves = BUDGET * part, 0, 0, 0, 0
    for change in reversed(changes):
        if budget <= 0:
            break
        size = sum((change.target.known or {}).values()) + len(change.target.assignments)
        budget -= max(size, _LEAST_COST)
        if best := change.best():
            solved += 1
            unbalanced += change.actual.squares > best.squares
            moves += change.actual.moves
            fewest_moves += best.moves
    return Optimality(len(changes), solved, unbalanced, moves, fewest_moves) if changes else None
