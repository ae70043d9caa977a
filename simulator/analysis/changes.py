"""Each change of a group's assignment beside the optimum. Rules, metrics and grades all use this.

A change runs from what the members owned to the first target that gives every partition exactly
one owner. If members or topics change on the way, it starts afresh from what is owned by then.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter

from simulator.analysis.optimum import MAX_ARCS, Problem, Score, optimum, score
from simulator.analysis.tally import Tally
from simulator.trace import (
    NOTHING,
    Event,
    GenerationFormed,
    Held,
    Inherited,
    MemberTarget,
    Partition,
    Partitions,
    Removed,
    Settled,
    Started,
    TargetComputed,
    TopicChanged,
)
from simulator.trace.versions import VersionedTable

_subscription = attrgetter("member_id", "topics")


@dataclass
class SettledChange:
    target: TargetComputed
    rebalances: int
    owned: Iterable[tuple[str, Partitions]]
    member_racks: Mapping[str, str | None]
    placements: Mapping[str, Sequence[Sequence[int]]]
    _best: Score | None = None

    @cached_property
    def before(self) -> Mapping[str, Partitions]:
        """What each member owned. Where two overlap, the later one is the owner."""
        return dict(self.owned)

    @cached_property
    def owners(self) -> dict[Partition, str]:
        return {p: each.member for each in self.target.assignments for p in each.partitions}

    @cached_property
    def problem(self) -> Problem:
        as_set = cache(frozenset[str])
        return Problem(
            self.target.known or {},
            {each.member: as_set(each.topics) for each in self.target.assignments},
            {partition: member for member, held in self.before.items() for partition in held},
            self.member_racks,
            self._partition_racks(),
        )

    def _partition_racks(self) -> dict[Partition, frozenset[str]]:
        brokers = self.target.racks or {}
        if not (any(brokers.values()) and any(self.member_racks.values())):
            return {}
        found: dict[Partition, frozenset[str]] = {}
        for topic, count in (self.target.known or {}).items():
            placement = self.placements.get(topic)
            if placement:
                racks = [frozenset(filter(None, map(brokers.get, each))) for each in placement]
                found |= {(topic, n): racks[n % len(racks)] for n in range(count)}
        return found

    @cached_property
    def actual(self) -> Score:
        return score(self.problem, self.owners)

    def best(self, max_arcs: int = MAX_ARCS) -> Score | None:
        """The optimum, or None if the group is too large to solve within `max_arcs`."""
        if self._best is None:
            self._best = optimum(self.problem, max_arcs)
        return self._best


def changes(events: Sequence[Event]) -> Iterator[SettledChange]:
    """The changes in one group's events."""
    counts: dict[str, int] = {}
    racks: dict[str, str | None] = {}
    placements: dict[str, Sequence[Sequence[int]]] = {}
    eager: dict[str, bool] = {}  # Such a member still counts as the owner while it rejoins.
    owned: dict[str, Partitions] = {}
    before: Iterable[tuple[str, Partitions]] = ()
    targeted = VersionedTable[tuple[str, Partitions]]()  # A broker's last target, by member id.
    latest = _LatestTarget()
    replaced: tuple[str, Partitions] | None = None
    previous: TargetComputed | None = None
    rebalances = 0  # In the change that is under way.
    for event in events:
        if type(event) is Held:
            if event.cause == "revoked" and eager[event.member]:
                continue
            owned.pop(event.member, None)
            owned[event.member] = event.partitions
            if event.cause in ("lost", "stopped"):
                rebalances = 0
        elif type(event) is Removed:
            owned.pop(event.member, None)
            replaced = targeted.rows.get(event.member_id)
            targeted.put(event.member_id, None)
        elif type(event) is Inherited and replaced:
            targeted.put(event.member_id, (event.member, replaced[1]))
        elif type(event) is GenerationFormed:
            for member in event.absent:  # It had no chance to say what it owns.
                owned.pop(member, None)
                rebalances = 0
        elif type(event) is TargetComputed:
            if event.leader is None:  # A broker starts from its previous target.
                before, rebalances = targeted.version(), 0
                if event.changes is None:
                    targeted = VersionedTable()
                for part in event.new_parts:
                    targeted.put(part.member_id, (part.member, part.partitions))
            elif not (rebalances and previous and _same_problem(previous, event)):
                before, rebalances = [*owned.items()], 0
            previous, rebalances = event, rebalances + 1
            if event.changes is None:
                latest = _LatestTarget()
            latest.follow(event)
            if event.known is not None and latest.is_complete(event.known, counts):
                yield SettledChange(event, rebalances, before, racks, placements)
                rebalances = 0
        elif type(event) is Settled:
            rebalances = 0
        elif type(event) is Started:
            eager[event.member] = not event.cooperative
            if racks.get(event.member) != event.rack:
                racks = racks | {event.member: event.rack}
        elif type(event) is TopicChanged:
            counts[event.topic] = event.partitions
            if event.placement:
                known = placements.setdefault(event.topic, event.placement)
                if known != event.placement:  # A copy, since earlier changes keep the old one.
                    placements = placements | {event.topic: event.placement}


def _same_problem(first: TargetComputed, second: TargetComputed) -> bool:
    return (first.known, first.racks) == (second.known, second.racks) and (
        dict(map(_subscription, first.assignments)) == dict(map(_subscription, second.assignments))
    )


class _LatestTarget:
    """Kept up to date part by part, since most of a broker's targets differ in few."""

    def __init__(self) -> None:
        self._parts: dict[str, MemberTarget] = {}
        self._given = Tally()
        self._subscriptions: Counter[tuple[str, ...]] = Counter()

    def follow(self, target: TargetComputed) -> None:
        for member_id in target.changes or ():
            if old := self._parts.pop(member_id, None):
                self._given.put(member_id, NOTHING)
                self._subscriptions[old.topics] -= 1
                if not self._subscriptions[old.topics]:
                    del self._subscriptions[old.topics]
        for part in target.new_parts:
            self._parts[part.member_id] = part
            self._given.put(part.member_id, part.partitions)
            self._subscriptions[part.topics] += 1

    def is_complete(self, known: Mapping[str, int], counts: Mapping[str, int]) -> bool:
        if self._given.any_shared or len(self._given.taken) != sum(known.values()):
            return False
        topics = set[str]().union(*self._subscriptions)
        return all(topic in known for topic in topics if counts.get(topic))
