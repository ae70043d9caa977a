"""The least load per weight on the busiest member. See docs/internals/weighted.md."""

from collections.abc import Mapping

from assignors.group import Group, Plan
from assignors.strategies.sticky import sticky
from assignors.strategies.weighted.costs import MAX_LOAD, Loads, costs_of
from assignors.strategies.weighted.idle import deal_idle
from assignors.strategies.weighted.newcomers import welcome
from assignors.strategies.weighted.packing import Packing
from assignors.strategies.weighted.relief import relieve

__all__ = ["MAX_LOAD", "Loads", "weighted"]


def weighted(
    group: Group, loads: Loads, weights: Mapping[str, float] | None = None, tolerance: float = 0.1
) -> Plan:
    """Leave partitions with their owners, unless the busiest member gains more than `tolerance`.

    `loads` may hold any floats. `weights` are by member id, positive, and 1 where missing.
    """
    costs = costs_of(group.partitions, loads)
    if not costs or min(costs) == max(costs):
        return sticky(Group(group.members, group.partitions), weights)

    packing = Packing(group, costs, [(weights or {}).get(m.id, 1.0) for m in group.members])
    packing.place_unowned()
    if any(member.owned for member in group.members):
        welcome(packing, tolerance)
    else:
        tolerance = 0  # Nothing can move, so the best plan costs no more than a fair one.
    packing = relieve(packing, tolerance)
    deal_idle(packing, anyway=not tolerance)
    return packing.plan()
