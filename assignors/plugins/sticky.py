"""The optimal sticky strategy, under the names and layouts that other clients use."""

from collections.abc import Iterable, Sequence

from kafka.cluster import ClusterMetadata

from assignors.group import Group, Plan
from assignors.plugins.base import EagerAssignor
from assignors.plugins.cooperative import Assignor
from assignors.protocol.client import ReportedPartitions
from assignors.protocol.codec import Assignment, Subscription
from assignors.protocol.leader import DecodedMember
from assignors.protocol.ownership import Owner, ResolvedOwnership
from assignors.protocol.userdata import read_sticky, write_sticky
from assignors.strategies.sticky import sticky


class CooperativeStickyAssignor(Assignor):
    """The best balance, then the fewest cross-rack reads, then the fewest moves.

    A partition is in a member's `rack` if any replica is, or with `rack_match="leader"` if its
    leader is. Members go on reading what they keep.
    """

    name = "cooperative-sticky"

    def plan(self, group: Group) -> Plan:
        return sticky(group)


class StickyAssignor(EagerAssignor):
    """The plans of `CooperativeStickyAssignor`, for eager groups."""

    name = "sticky"
    _previous: ReportedPartitions | None = None

    def plan(self, group: Group) -> Plan:
        return sticky(group)

    def _metadata(self, topics: Iterable[str]) -> Subscription:
        return self._subscription(topics, write_sticky(self._previous) if self._previous else None)

    def _on_assignment(self, assignment: Assignment, generation: int) -> None:
        self._previous = ReportedPartitions(assignment.assigned_partitions, generation)

    def _group(self, cluster: ClusterMetadata, members: Sequence[DecodedMember]) -> Group:
        group = super()._group(cluster, members)
        user_data = {entry.member_id: entry.metadata.user_data for entry in members}
        owners = [Owner(member, *read_sticky(user_data[member.id])) for member in group.members]
        ResolvedOwnership(owners, group.partitions)
        return group
