"""How far each settled change was from the best balance, and from the fewest moves to reach it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simulator.optimum import Problem, optimum, score
from simulator.trace import (
    Assigned,
    Event,
    Held,
    Partition,
    Partitions,
    Settled,
    Started,
    Stopped,
    TopicChanged,
)

BUDGET = 10_000
"""Changes are solved, latest first, until their partitions add up to this."""
_LEAST_COST = 50


@dataclass(frozen=True, slots=True)
class Optimality:
    changes: int
    """Times that the group settled on a new plan."""
    solved: int
    """How many of those were compared with the optimum. The figures below are about these."""
    unbalanced: int
    """Changes that ended short of the best balance."""
    moves: int
    """Partitions taken from a living, subscribed owner."""
    fewest_moves: int
    """The same for an assignor that always reaches the best balance, with the least moving."""


class _Change(NamedTuple):
    plan: Assigned
    before: Mapping[str, Partitions]
    racks: Mapping[str, str | None]
    placements: Mapping[str, Sequence[frozenset[str]]]


def compare_with_optimum(events: Sequence[Event]) -> Optimality | None:
    changes = list(_changes(events))
    budget, solved, unbalanced, moves, fewest_moves = BUDGET, 0, 0, 0, 0
    for change in reversed(changes):
        if budget <= 0:
            break
        problem = _problem(change)
        budget -= max(sum(problem.partitions.values()), _LEAST_COST)
        after = {p: share.member for share in change.plan.shares for p in share.partitions}
        given = sum(len(share.partitions) for share in change.plan.shares)
        # A plan that breaks a rule could beat the optimum.
        if given == len(after) == sum(problem.partitions.values()) and (best := optimum(problem)):
            actual = score(problem, after)
            solved += 1
            unbalanced += actual.squares > best.squares
            moves += actual.moves
            fewest_moves += best.moves
    return Optimality(len(changes), solved, unbalanced, moves, fewest_moves) if solved else None


def _changes(events: Sequence[Event]) -> Iterator[_Change]:
    held: dict[str, Partitions] = {}
    before: dict[str, Partitions] = {}
    racks: dict[str, str | None] = {}
    placements: dict[str, Sequence[frozenset[str]]] = {}
    plan = None
    for event in events:
        if type(event) is Held:
            held[event.member] = event.partitions
        elif type(event) is Assigned and event.known is not None:
            plan = event
        elif type(event) is Settled:
            if plan:
                yield _Change(plan, before, dict(racks), dict(placements))
            plan, before = None, dict(held)
        elif type(event) is Started:
            racks[event.member] = event.rack
        elif type(event) is Stopped:
            before.pop(event.member, None)
        elif type(event) is TopicChanged and any(event.racks):
            placements[event.topic] = event.racks


def _problem(change: _Change) -> Problem:
    counts = change.plan.known or {}
    partition_racks: dict[Partition, frozenset[str]] = {
        (topic, number): racks[number % len(racks)]
        for topic, racks in change.placements.items()
        for number in range(counts.get(topic, 0))
    }
    return Problem(
        counts,
        {share.member: share.topics for share in change.plan.shares},
        {partition: member for member, held in change.before.items() for partition in held},
        change.racks,
        partition_racks,
    )
