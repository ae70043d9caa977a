"""The broker's `range`: the client's, without its rules for racks."""

from functools import cache

from assignors.group import Group, Member, in_java_order
from assignors.strategies.ranges import ranges
from simulator.engine.interfaces import GroupSpec
from simulator.trace import Partitions, from_topics


class BrokerRangeAssignor:
    name = "range"

    def assign(self, group: GroupSpec) -> dict[str, Partitions]:
        subscriptions = {tuple(spec.topics) for spec in group.members.values()}
        counts = group.metadata.snapshot.existing(sorted(set[str]().union(*subscriptions)))
        existing = cache(frozenset(counts).intersection)
        members = [
            Member(member_id, existing(tuple(spec.topics)), spec.instance_id)
            for member_id, spec in group.members.items()
        ]
        plan = ranges(Group(in_java_order(members), counts))
        return {member_id: from_topics(assigned) for member_id, assigned in plan.items()}
