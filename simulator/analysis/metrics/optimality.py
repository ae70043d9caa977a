"""How far each change was from the best balance, and from the fewest moves to reach it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from simulator.analysis.optimum import Problem, optimum, score
from simulator.trace import (
    NOTHING,
    Assigned,
    Event,
    Held,
    Partition,
    Partitions,
    Removed,
    Settled,
    Started,
    TopicChanged,
)

BUDGET = 10_000
"""A run's changes are solved, latest first, until their partitions and members add up to this."""
_LEAST_COST = 50


@dataclass(frozen=True, slots=True)
class Optimality:
    changes: int
    """Times that the group arrived at a complete plan, in one round or several."""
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


def compare_with_optimum(events: Sequence[Event], share: float) -> Optimality | None:
    """Judge one group's changes, with its `share` of the budget."""
    changes = list(_changes(events))
    budget, solved, unbalanced, moves, fewest_moves = BUDGET * share, 0, 0, 0, 0
    for change in reversed(changes):
        if budget <= 0:
            break
        problem = _problem(change)
        budget -= max(sum(problem.partitions.values()) + len(problem.subscriptions), _LEAST_COST)
        if best := optimum(problem):
            after = {p: each.member for each in change.plan.shares for p in each.partitions}
            actual = score(problem, after)
            solved += 1
            unbalanced += actual.squares > best.squares
            moves += actual.moves
            fewest_moves += best.moves
    return Optimality(len(changes), solved, unbalanced, moves, fewest_moves) if solved else None


def _changes(events: Sequence[Event]) -> Iterator[_Change]:
    """A change runs up to the first plan that gives every partition exactly one owner."""
    counts: dict[str, int] = {}
    racks: dict[str, str | None] = {}
    placements: dict[str, Sequence[frozenset[str]]] = {}
    owned: dict[str, Partitions] = {}  # An eager member still counts as owner while it rejoins.
    before: dict[str, Partitions] | None = None
    for event in events:
        if type(event) is Held and event.cause == "assigned":
            owned[event.member] = event.partitions
        elif type(event) is Removed or (type(event) is Held and event.cause != "revoked"):
            owned.pop(event.member, None)
            if before:
                before.pop(event.member, None)
        elif type(event) is Assigned and event.known is not None:
            before = dict(owned) if before is None else before
            if _is_complete(event, event.known, counts):
                yield _Change(event, before, dict(racks), dict(placements))
                before = None
        elif type(event) is Settled:
            before = None
        elif type(event) is Started:
            racks[event.member] = event.rack
        elif type(event) is TopicChanged:
            counts[event.topic] = event.partitions
            if any(event.racks):
                placements[event.topic] = event.racks


def _is_complete(plan: Assigned, known: Mapping[str, int], counts: Mapping[str, int]) -> bool:
    topics = {topic for each in {share.topics for share in plan.shares} for topic in each}
    given = [share.partitions for share in plan.shares]
    return all(topic in known for topic in topics if counts.get(topic)) and (
        sum(known.values()) == sum(map(len, given)) == len(NOTHING.union(*given))
    )


def _problem(change: _Change) -> Problem:
    counts = change.plan.known or {}
    partition_racks: dict[Partition, frozenset[str]] = {
        (topic, number): racks[number % len(racks)]
        for topic, racks in change.placements.items()
        for number in range(counts.get(topic, 0))
    }
    as_set = cache(frozenset[str])
    return Problem(
        counts,
        {share.member: as_set(share.topics) for share in change.plan.shares},
        {partition: member for member, held in change.before.items() for partition in held},
        change.racks,
        partition_racks,
    )
