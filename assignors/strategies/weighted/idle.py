"""Partitions without load, which the busiest member alone does not decide."""

from assignors.group import Group, Member
from assignors.strategies.sticky import sticky
from assignors.strategies.weighted.packing import NOBODY, Packing


def deal_idle(packing: Packing, *, anyway: bool) -> None:
    """Partitions without load even out the counts, whenever the plan changes in any case."""
    costs, owners, assignments = packing.costs, packing.owners, packing.assignments
    if all(costs):
        return
    idle = [partition for partition, cost in enumerate(costs) if not cost]
    if not (anyway or packing.newcomers or packing.has_changed()):
        return

    # To the sticky solver, a member's loaded partitions are a topic that only it can read.
    pools: dict[frozenset[int], list[int]] = {}
    for partition in idle:
        pools.setdefault(packing.subscribers[partition], []).append(partition)
    counts = {}
    topics: list[list[str]] = [[] for _ in assignments]
    owned: list[dict[str, list[int]]] = [{} for _ in assignments]
    for member, assigned in enumerate(assignments):
        assignments[member] = loaded = dict.fromkeys(filter(costs.__getitem__, assigned))
        if loaded:
            counts[name := f"loaded-{member}"] = len(loaded)
            topics[member].append(name)
    named = {f"idle-{index}": pool for index, pool in enumerate(pools.values())}
    for subscribers, (name, pool) in zip(pools, named.items(), strict=True):
        counts[name] = len(pool)
        for member in subscribers:
            topics[member].append(name)
        for number, partition in enumerate(pool):
            if owners[partition] != NOBODY:
                owned[owners[partition]].setdefault(name, []).append(number)
    members = [
        Member(str(m), frozenset(topics[m]), owned=owned[m]) for m in range(len(assignments))
    ]
    weights = {str(member): weight for member, weight in enumerate(packing.weights)}
    plan = sticky(Group(members, dict(sorted(counts.items()))), weights)
    for assigned, given in zip(assignments, plan.values(), strict=True):
        assigned |= {named[name][n]: None for name in given if name in named for n in given[name]}
