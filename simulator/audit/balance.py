"""The best balance that a group's subscriptions allow, and what stands in its way."""

from collections.abc import Iterator, Mapping
from typing import Literal

from assignors.group import Group, Member, Plan
from assignors.strategies.sticky import sticky
from simulator.audit.result import BestBalance, Bottleneck, Move
from simulator.importers.index import GroupIndex


def best_balance(index: GroupIndex) -> tuple[BestBalance, dict[str, int]]:
    """The balance now and at best, and each member's count at best."""
    plan = _best_plan(index)
    best = {name: sum(map(len, plan[name].values())) for name in index.counts}
    moves = [
        Move(topic, partition, source, target)
        for target, assigned in plan.items()
        for topic, partitions in assigned.items()
        for partition in partitions
        if (source := index.owner[topic].get(partition, target)) != target
    ]
    unread = [
        Move(topic, partition, None, target)
        for target, assigned in plan.items()
        for topic, partitions in assigned.items()
        if len(index.owner[topic]) < index.sizes[topic]
        for partition in partitions
        if partition not in index.owner[topic]
    ]
    now = index.counts.values()
    bottlenecks = list(_bottlenecks(index, plan, best))
    fewest, most = min(best.values()), max(best.values())
    balance = BestBalance(
        min(now), max(now), fewest, most, sorted(moves), bottlenecks, sorted(unread)
    )
    return balance, best


def _best_plan(index: GroupIndex) -> Plan:
    # The networkx optimum gives a score for small groups; this gives the moves, at any size.
    owned = index.undisputed()
    members = [Member(key, m.topics, owned=owned[key]) for key, m in index.group.members.items()]
    sizes = {topic: size for topic, size in index.sizes.items() if index.readers[topic]}
    return sticky(Group(members, sizes))


def _bottlenecks(index: GroupIndex, plan: Plan, best: Mapping[str, int]) -> Iterator[Bottleneck]:
    """Follow the ways that a partition could pass: member -> topic it holds -> subscriber.

    The plan is the best, so all that the busiest members reach are about as busy, and nobody
    else reads their topics. Likewise, all that can reach the idlest are about as idle.
    """
    fewest, most = min(best.values()), max(best.values())
    if most - fewest <= 1:
        return
    import networkx  # Slow to load, and most groups can be balanced.

    ways: networkx.DiGraph[tuple[str, str]] = networkx.DiGraph()
    for number, (topics, names) in enumerate(index.subscribers.items()):
        subscription = ("subscription", str(number))
        ways.add_edges_from((("topic", topic), subscription) for topic in topics)
        ways.add_edges_from((subscription, ("member", name)) for name in names)
    for name, assigned in plan.items():
        ways.add_edges_from(
            (("member", name), ("topic", t)) for t, held in assigned.items() if held
        )

    even = sum(best.values()) / len(best)
    extremes: list[tuple[Literal["overloaded", "starved"], int]] = [
        ("overloaded", most),
        ("starved", fewest),
    ]
    for kind, count in extremes:
        if abs(count - even) < 1:
            continue
        graph = ways if kind == "overloaded" else ways.reverse(copy=False)
        starts = [("member", name) for name in best if best[name] == count]
        reached = {node for layer in networkx.bfs_layers(graph, starts) for node in layer}
        for part in sorted(
            map(sorted, networkx.weakly_connected_components(ways.subgraph(reached)))
        ):
            topics_in = [name for sort, name in part if sort == "topic"]
            members_in = [name for sort, name in part if sort == "member"]
            yield Bottleneck(kind, topics_in, members_in, sum(best[name] for name in members_in))
