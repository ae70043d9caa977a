"""The best that any assignor could do with a group, as a plain networkx min-cost flow.

This judges the sticky solver, so it shares no code with it and prefers plainness to speed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

Partition: TypeAlias = tuple[str, int]

MAX_ARCS = 20_000
"""The largest network that is solved by default: about a second's work."""
_PARTITIONS_PER_ARC = 20

_Hubs: TypeAlias = dict[tuple[tuple[str, ...], frozenset[str] | None], Counter[str | None]]
"""For the partitions with the same subscribers and racks, how many each member owns."""


class Score(NamedTuple):
    """How good an assignment is. Lower is better, and scores compare in order of priority."""

    squares: int
    """The sum of the members' squared partition counts."""
    cross_rack: int
    """Partitions whose reader is in none of their racks."""
    moves: int
    """Partitions taken from an owner that is still there and still subscribes."""


@dataclass(frozen=True)
class Problem:
    """A group about to rebalance. Unknown topics, partitions and owners are ignored."""

    partitions: Mapping[str, int]
    """Topic -> partition count."""
    subscriptions: Mapping[str, Collection[str]]
    """Member -> topics."""
    owners: Mapping[Partition, str] = field(default_factory=dict)
    """Who held each partition before."""
    member_racks: Mapping[str, str | None] = field(default_factory=dict)
    partition_racks: Mapping[Partition, frozenset[str]] = field(default_factory=dict)

    def rightful_owner(self, partition: Partition) -> str | None:
        """The member that could keep the partition, if any."""
        owner = self.owners.get(partition)
        if owner is not None and partition[0] in self.subscriptions.get(owner, ()):
            return owner
        return None

    def is_cross_rack(self, member: str, racks: Collection[str] | None) -> bool:
        """A read crosses racks only when the racks of both sides are known."""
        rack = self.member_racks.get(member)
        return bool(rack and racks and rack not in racks)


def score(problem: Problem, assignment: Mapping[Partition, str]) -> Score:
    """Score an assignment, given as partition -> member."""
    return Score(
        squares=sum(count**2 for count in Counter(assignment.values()).values()),
        cross_rack=sum(
            problem.is_cross_rack(member, problem.partition_racks.get(partition))
            for partition, member in assignment.items()
        ),
        moves=sum(
            problem.rightful_owner(partition) not in (None, member)
            for partition, member in assignment.items()
        ),
    )


def optimum(problem: Problem, max_arcs: int = MAX_ARCS) -> Score | None:
    """The best score of any complete assignment, or None if that takes more than `max_arcs`.

    Each partition is a unit of flow. It goes straight to its owner, or by way of a hub to any
    subscriber, and on to the sink, where a member's k-th partition adds 2k - 1 to the squares.

    That cost is exact only in a window around each member's likely count, and too low outside
    it. So a solution inside all the windows is the best; otherwise they are widened.
    """
    readers: dict[str, list[str]] = {}
    for member, topics in problem.subscriptions.items():
        for topic in dict.fromkeys(topics):
            if problem.partitions.get(topic):
                readers.setdefault(topic, []).append(member)
    if not readers:
        return Score(0, 0, 0)
    if sum(problem.partitions[topic] for topic in readers) > _PARTITIONS_PER_ARC * max_arcs:
        return None
    hubs = _hubs(problem, readers)
    even_split: defaultdict[str, float] = defaultdict(float)
    for (subscribers, _), owners in hubs.items():
        part = owners.total() / len(subscribers)
        for member in subscribers:
            even_split[member] += part
    windows = {m: range(max(int(n) - 2, 0), int(n) + 3) for m, n in even_split.items()}
    arcs = sum(len(subscribers) + 2 * len(owners) for (subscribers, _), owners in hubs.items())
    while arcs + sum(map(len, windows.values())) <= max_arcs:
        counts, cross_rack, moves = _solve(problem, hubs, windows)
        if all(count in windows[member] for member, count in counts.items()):
            return Score(sum(count**2 for count in counts.values()), cross_rack, moves)
        windows = {member: _widened(windows[member], count) for member, count in counts.items()}
    return None


def _hubs(problem: Problem, readers: Mapping[str, list[str]]) -> _Hubs:
    hubs: _Hubs = defaultdict(Counter)
    for topic, members in readers.items():
        by_racks: defaultdict[frozenset[str] | None, list[str | None]] = defaultdict(list)
        for number in range(problem.partitions[topic]):
            racks = problem.partition_racks.get((topic, number))
            by_racks[racks].append(problem.rightful_owner((topic, number)))
        for racks, owners in by_racks.items():
            hubs[tuple(members), racks].update(owners)
    return hubs


def _widened(window: range, count: int) -> range:
    if count < window.start:
        return range(max(window.start - 3 * len(window), 0), window.stop)
    if count >= window.stop:
        return range(window.start, window.stop + 3 * len(window))
    return window


def _solve(
    problem: Problem, hubs: _Hubs, windows: Mapping[str, range]
) -> tuple[dict[str, int], int, int]:
    """Each member's count, the cross-rack reads and the moves."""
    import networkx  # Slow to load, and not every command needs it.

    # One step in a goal outweighs every possible step in the goals after it.
    total = sum(owners.total() for owners in hubs.values())
    rack_cost = total + 1
    square_cost = rack_cost**2
    network: networkx.MultiDiGraph[object] = networkx.MultiDiGraph()
    network.add_node("sink", demand=total)
    for hub, ((subscribers, racks), owners) in enumerate(hubs.items()):
        for member in subscribers:
            cost = rack_cost * problem.is_cross_rack(member, racks)
            network.add_edge(hub, ("member", member), weight=cost)
            if member in owners:
                network.add_edge((hub, member), ("member", member), weight=cost)
        for owner, partitions in owners.items():
            network.add_node((hub, owner), demand=-partitions)
            network.add_edge((hub, owner), hub, weight=int(owner is not None))
    for member, window in windows.items():
        # The first arc stands for all counts up to the window, and the last for all beyond it.
        capacities = dict.fromkeys(window, 1) | {window.start: window.start, window.stop: total}
        for k, capacity in capacities.items():
            cost = square_cost * (2 * k - 1)
            network.add_edge(("member", member), "sink", weight=cost, capacity=capacity)
    cost, flows = networkx.network_simplex(network)
    counts = {member: sum(flows["member", member]["sink"].values()) for member in windows}
    cross_rack, moves = divmod(cost % square_cost, rack_cost)
    return counts, cross_rack, moves
