"""The best that any assignor could do with a group, as a plain networkx min-cost flow.

This judges the sticky solver, so it shares no code with it and prefers plainness to speed.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import NamedTuple, TypeAlias

Partition: TypeAlias = tuple[str, int]

MAX_ARCS = 20_000
"""The largest network that is solved: about a second's work."""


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


def optimum(problem: Problem) -> Score | None:
    """The best score of any complete assignment, or None if that takes more than `MAX_ARCS`.

    Each partition is a unit of flow. It goes straight to its owner, or by way of its topic to any
    subscriber, and on to the sink, where a member's k-th partition adds 2k - 1 to the squares.
    """
    import networkx  # Slow to load, and not every command needs it.

    readers: dict[str, list[str]] = {}
    for member, topics in problem.subscriptions.items():
        for topic in dict.fromkeys(topics):
            if problem.partitions.get(topic):
                readers.setdefault(topic, []).append(member)
    total = sum(problem.partitions[topic] for topic in readers)
    if not total:
        return Score(0, 0, 0)
    if max(total, sum(map(len, readers.values()))) > MAX_ARCS:
        return None
    most = _most_partitions(problem, readers)
    lots = Counter(
        (topic, problem.partition_racks.get((topic, n)), problem.rightful_owner((topic, n)))
        for topic in readers
        for n in range(problem.partitions[topic])
    )
    hubs = dict.fromkeys((topic, racks) for topic, racks, _ in lots)
    if 2 * len(lots) + sum(len(readers[topic]) for topic, _ in hubs) + most.total() > MAX_ARCS:
        return None

    # One step in a goal outweighs every possible step in the goals after it.
    rack_cost = total + 1
    square_cost = rack_cost**2
    network: networkx.MultiDiGraph[object] = networkx.MultiDiGraph()
    network.add_node("sink", demand=total)
    for lot, size in lots.items():
        topic, racks, owner = lot
        network.add_node(("lot", lot), demand=-size)
        network.add_edge(("lot", lot), ("hub", topic, racks), weight=int(owner is not None))
        if owner is not None:
            cost = rack_cost * problem.is_cross_rack(owner, racks)
            network.add_edge(("lot", lot), ("member", owner), weight=cost)
    for topic, racks in hubs:
        for member in readers[topic]:
            cost = rack_cost * problem.is_cross_rack(member, racks)
            network.add_edge(("hub", topic, racks), ("member", member), weight=cost)
    for member, limit in most.items():
        for k in range(1, limit + 1):
            network.add_edge(
                ("member", member), "sink", weight=square_cost * (2 * k - 1), capacity=1
            )

    squares, rest = divmod(networkx.network_simplex(network)[0], square_cost)
    return Score(squares, *divmod(rest, rack_cost))


def _most_partitions(problem: Problem, readers: Mapping[str, list[str]]) -> Counter[str]:
    """A bound on each member's count, which keeps the network small.

    The best balance also has the smallest largest count, so nobody gets more than the busiest
    member would if every topic were split evenly.
    """
    subscribed: Counter[str] = Counter()
    even_split: dict[str, Fraction] = {}
    for topic, members in readers.items():
        share = Fraction(problem.partitions[topic], len(members))
        for member in members:
            subscribed[member] += problem.partitions[topic]
            even_split[member] = even_split.get(member, 0) + share
    busiest = ceil(max(even_split.values()))
    return Counter({member: min(count, busiest) for member, count in subscribed.items()})
