"""The base class that makes any plan safe to reach by cooperative rebalancing."""

from collections.abc import Iterable, Mapping, Sequence

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import RebalanceProtocol

from assignors.group import Group, Member, Plan
from assignors.internals.assignor import calling_client
from assignors.plugins.base import NOTHING_OWNED, BaseAssignor, assignments
from assignors.protocol.client import ReportedPartitions
from assignors.protocol.codec import Assignment, Subscription, by_topic
from assignors.protocol.handover import safe_part
from assignors.protocol.leader import DecodedMember
from assignors.protocol.ownership import Owner, ResolvedOwnership
from assignors.protocol.userdata import (
    UserData,
    read_cooperative,
    read_user_data,
    write_cooperative,
    write_user_data,
)


class Assignor(BaseAssignor):
    """Base for a strategy: set `name` and write `plan`.

    It settles who owns what, moves a partition only once its owner has revoked it, and also works
    in an eager consumer.
    """

    _remembered: ReportedPartitions = NOTHING_OWNED
    _remembered_as = ""
    _subscribed: frozenset[str] = frozenset()
    _watched: frozenset[str] = frozenset()
    _leading = False

    def member_data(self) -> bytes:
        """What to tell the leader, whose `plan` finds it in `Member.data`."""
        return b""

    def configuration(self, member_data: bytes) -> object:
        """The part of some `member_data` that a user has set.

        A static `GroupConsumer` that restarts with another one starts a rebalance.
        """
        return member_data

    def replies(self, group: Group) -> Mapping[str, bytes]:
        """What the leader tells members, by member id. Each gets its part in `on_reply`."""
        return {}

    def on_reply(self, data: bytes, generation: int) -> None:
        """Receive the leader's reply, or no bytes, with every assignment."""

    def supported_protocols(self) -> list[RebalanceProtocol]:
        return [RebalanceProtocol.COOPERATIVE, RebalanceProtocol.EAGER]

    def _metadata(self, topics: Iterable[str]) -> Subscription:
        self._subscribed = subscribed = frozenset(topics)
        if client := self._client or calling_client():
            owned, ours = client.owned_partitions(), UserData(self.member_data())
        else:
            # A consumer revokes the topics that it has dropped before it joins.
            before, generation = self._remembered
            kept = {topic: numbers for topic, numbers in before.items() if topic in subscribed}
            owned = self._remembered = ReportedPartitions(kept, generation)
            ours = UserData(self.member_data(), from_memory=True, member_id=self._remembered_as)
        return self._subscription(subscribed, write_cooperative(owned.generation, ours), owned)

    def _assign(
        self, cluster: ClusterMetadata, members: Sequence[DecodedMember]
    ) -> dict[str, Assignment]:
        group = self._group(cluster, members)
        subscriptions = {entry.member_id: entry.metadata for entry in members}
        owners, from_memory = _read_owners(group.members, subscriptions)
        ownership = ResolvedOwnership(owners, group.partitions)
        unseen = self._unseen_topics(ownership, subscriptions)
        plan, rejoining = self._this_rebalance(group, ownership, unseen)
        for member_id, kept in unseen.items():
            plan[member_id] = plan[member_id] | kept
        self._watched = frozenset(group.partitions).union(*ownership.unknown.values())
        self._leading = True

        replies = self.replies(group)
        user_data = {
            member_id: write_user_data(
                UserData(
                    replies.get(member_id, b""),
                    member_id=member_id if member_id in from_memory else "",
                    rejoin=member_id in rejoining,
                )
            )
            for member_id in rejoining.union(from_memory, replies)
        }
        return assignments(group, plan, user_data)

    def _on_assignment(self, assignment: Assignment, generation: int) -> None:
        ours = read_user_data(assignment.user_data)
        given = assignment.assigned_partitions
        # With nothing new to report, another rebalance would end like this one, and so for ever.
        renamed = ours.member_id != self._remembered_as
        news = renamed or self._remembered != (given, generation - 1)
        self._remembered, self._remembered_as = (
            ReportedPartitions(given, generation),
            ours.member_id,
        )
        if not self._leading:
            self._watched = frozenset()
        self._leading = False
        self.on_reply(ours.data, generation)
        # A consumer rejoins by itself only if it really revoked something. One that restarted
        # in the meantime has inherited this assignment, and never held the rest.
        if ours.rejoin and news and (client := self._client or calling_client()):
            client.request_rejoin()

    def _this_rebalance(
        self, group: Group, ownership: ResolvedOwnership, unseen: Plan
    ) -> tuple[Plan, set[str]]:
        """What members get now, and who must rejoin. `unseen` stays with its owners besides."""
        return safe_part(self._plan(group), group.members, ownership)

    def _unseen_topics(
        self, ownership: ResolvedOwnership, subscriptions: Mapping[str, Subscription]
    ) -> Plan:
        """What members own of topics that this leader has not looked up yet.

        A new leader has metadata only for its own topics, and rebalances again once it has
        the rest. A topic that it has looked up and still lacks is gone.
        """
        looked_up = self._subscribed | self._watched
        unseen = {}
        for member_id, owned in ownership.unknown.items():
            topics = (owned.keys() - looked_up) & set(subscriptions[member_id].topics or ())
            unseen[member_id] = {topic: owned[topic] for topic in sorted(topics)}
        return unseen


def _read_owners(
    members: Sequence[Member], subscriptions: Mapping[str, Subscription]
) -> tuple[list[Owner], set[str]]:
    """What each member says it owns, and the ids of those that go by memory. Sets `Member.data`."""
    owners = []
    from_memory = []
    for member in members:
        subscription = subscriptions[member.id]
        generation, ours = read_cooperative(subscription.user_data)
        member.data = ours.data
        owned = subscription.owned_partitions
        owner = Owner(member, owned if type(owned) is dict else by_topic(owned), generation)
        if subscription.version < 2:
            # kafka-python's own assignor goes on reporting topics that its consumer has dropped.
            topics = owner.partitions.keys() & (subscription.topics or ())
            owner.partitions = {topic: owner.partitions[topic] for topic in sorted(topics)}
        elif subscription.generation_id >= 0:
            owner.generation = subscription.generation_id
        owners.append(owner)
        if ours.from_memory:
            from_memory.append((owner, ours.member_id))

    newest = max((owner.generation for owner in owners), default=0)
    for owner, given_to in from_memory:
        renamed = given_to not in ("", owner.member.id)
        if renamed and owner.member.instance_id is None:
            owner.partitions = {}  # Only removal gives a dynamic member a new id.
        # A static member also gets one by restarting, and a true owner can miss a generation.
        owner.possibly_lost = renamed or owner.generation < newest
    return owners, {owner.member.id for owner, _ in from_memory}
