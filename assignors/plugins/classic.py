"""Kafka's two classic strategies, with exactly the results of Java's."""

from assignors.group import Group, Plan
from assignors.plugins.base import EagerAssignor
from assignors.strategies.ranges import ranges
from assignors.strategies.round_robin import round_robin


class RangeAssignor(EagerAssignor):
    """Gives each subscriber a run of every topic, from its own `rack` where it can."""

    name = "range"

    def __init__(self, *, rack: str | None = None) -> None:
        super().__init__(rack=rack)

    def plan(self, group: Group) -> Plan:
        return ranges(group)


class RoundRobinAssignor(EagerAssignor):
    """Deals out all partitions of all topics in turn."""

    name = "roundrobin"

    def __init__(self) -> None:
        super().__init__()

    def plan(self, group: Group) -> Plan:
        return round_robin(group)
