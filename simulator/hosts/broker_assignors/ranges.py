"""The broker's `range`: the client's, without its rules for racks."""

from functools import cache

from assignors.group import Group, Member, in_java_order
from assignors.strategies.ranges import ranges
from simulator.engine.interfaces import GroupSpec
from simulator.trace import Partitions


class BrokerRangeAssignor:
    name = "range"

    def assign(self, group: GroupSpec) -> dict[str, Partitions]:
        subscriptions = {tuple(spec.topics) for spec in group.members.values()}
        counts = group.metadata.snapshot.counts(sorted(set[str]().union(*subscriptions)))
        counts = {topic: count for topic, count in counts.items() if count}
        existing = cache(frozenset(counts).intersection)
        members = [
            Member(member_id, existing(tuple(spec.topics)), spec.instance_id)
            for member_id, spec in group.members.items()
        ]
        return {
            member_id: frozenset([(topic, n) for topic in assigned for n in assigned[topic]])
            for member_id, assigned in ranges(Group(in_java_order(members), counts)).items()
        }
