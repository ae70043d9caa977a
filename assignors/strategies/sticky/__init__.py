"""The optimal sticky strategy. docs/internals/sticky.md explains why the result is exact."""

from collections.abc import Mapping

from assignors.group import Group, Plan
from assignors.strategies.sticky.balance import balanced_tiers
from assignors.strategies.sticky.nodesets import node_sets_for
from assignors.strategies.sticky.polish import polish
from assignors.strategies.sticky.pools import Pools
from assignors.strategies.sticky.spread import spread

__all__ = ["sticky"]


def sticky(group: Group, weights: Mapping[str, float] | None = None) -> Plan:
    """The best balance, then the fewest cross-rack reads, then the fewest moves; topics spread.

    The best balance is the least sum of count² / weight. `weights` are by member id, positive and
    finite, and 1 where missing. Every member is in the plan, with its partitions in order.
    A list that does not change is the very one in `Member.owned`, so do not modify it.
    """
    capacities = [(weights or {}).get(member.id, 1.0) for member in group.members]
    sets = node_sets_for(group)
    pools = Pools(group, sets, balanced_tiers(group, sets, capacities))
    pools.network.settle()
    spread(pools)
    polish(pools)
    return pools.plan()
