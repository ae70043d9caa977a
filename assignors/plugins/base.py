"""The adapter between kafka-python and a strategy; and the base class for eager ones."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from kafka.cluster import ClusterMetadata
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.group import Group, Plan
from assignors.plugins.subscriptions import RackMatch, group_of
from assignors.protocol.client import NO_GENERATION, Client, ReportedPartitions
from assignors.protocol.codec import Assignment, Subscription, by_topic, subscription_object
from assignors.protocol.leader import DecodedMember, PlainAssignor

NOTHING_OWNED = ReportedPartitions({}, NO_GENERATION)


class BaseAssignor(PlainAssignor):
    """What `EagerAssignor` and the cooperative `Assignor` have in common."""

    pins_partitions = False
    """If set, a `GroupConsumer` stops when the broker assigns in the strategy's place (KIP-848)."""

    # Defaults on the class, so that a subclass's constructor need not call ours.
    _rack: str | None = None
    _rack_match: RackMatch = "replica"
    _client: Client | None = None

    def __init__(self, *, rack: str | None = None, rack_match: RackMatch = "replica") -> None:
        if rack is not None and not isinstance(rack, str):
            raise TypeError(f"rack must be a string such as 'eu-1a', not {rack!r}")
        if rack is not None and len(rack.encode()) > 2**15 - 1:
            raise ValueError("rack must be at most 32,767 bytes long")
        if rack_match not in get_args(RackMatch):
            raise ValueError(f"rack_match must be 'replica' or 'leader', not {rack_match!r}")
        self._rack = rack
        self._rack_match = rack_match

    @abstractmethod
    def plan(self, group: Group) -> Plan:
        """Where every partition should end up. Members that get nothing may be left out."""

    @abstractmethod
    def _metadata(self, topics: Iterable[str]) -> Subscription:
        """`metadata` and `on_assignment` on plain values, which is all that the simulator needs."""

    def _on_assignment(self, assignment: Assignment, generation: int) -> None:
        """By default there is nothing to remember."""

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolSubscription:
        return subscription_object(self._metadata(topics))

    def on_assignment(self, assignment: ConsumerProtocolAssignment, generation: int) -> None:
        fields: Any = assignment
        plain = Assignment(by_topic(fields.assigned_partitions), fields.user_data)
        self._on_assignment(plain, generation)

    def attach(self, client: Client) -> None:
        """Called by `GroupConsumer` and the simulator, once, before the first join."""
        self._client = client

    def _plan(self, group: Group) -> Plan:
        plan: object = self.plan(group)
        if not isinstance(plan, dict) or not all(isinstance(s, dict) for s in plan.values()):
            raise TypeError(
                f"{type(self).__name__}.plan() must return {{member id: {{topic: [partitions]}}}}, "
                f"not {plan!r:.200}"
            )
        return plan

    def _group(self, cluster: ClusterMetadata, members: Sequence[DecodedMember]) -> Group:
        return group_of(cluster, members, self._rack_match)

    def _subscription(
        self,
        topics: Iterable[str],
        user_data: bytes | None = None,
        owned: ReportedPartitions = NOTHING_OWNED,
    ) -> Subscription:
        rack = self._rack or (self._client and self._client.rack) or None
        return Subscription(sorted(topics), user_data, *owned, rack)


class EagerAssignor(BaseAssignor):
    """Base for a strategy under which every member revokes everything before each rebalance.

    Set `name` and write `plan`. Most strategies are better off as an `Assignor`.
    """

    def _metadata(self, topics: Iterable[str]) -> Subscription:
        return self._subscription(topics)

    def _assign(
        self, cluster: ClusterMetadata, members: Sequence[DecodedMember]
    ) -> dict[str, Assignment]:
        group = self._group(cluster, members)
        return assignments(group, self._plan(group), {})


def assignments(group: Group, plan: Plan, user_data: Mapping[str, bytes]) -> dict[str, Assignment]:
    """An assignment for every member: the client crashes on a missing one."""
    return {
        member.id: Assignment(plan.get(member.id, {}), user_data.get(member.id, b""))
        for member in group.members
    }
