"""The base class that makes any plan safe to reach by cooperative rebalancing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.collector import without_collections
from assignors.group import Group, Member, Plan
from assignors.internals import calling_client
from assignors.plugins.base import NOTHING_HELD, EagerAssignor, assignments, by_topic
from assignors.protocol.claims import Claim, Ownership
from assignors.protocol.client import Holding
from assignors.protocol.handover import hand_over
from assignors.protocol.userdata import (
    Note,
    read_cooperative,
    read_note,
    write_cooperative,
    write_note,
)


class Assignor(EagerAssignor):
    """Base for a strategy: set `name` and write `plan`.

    It settles claims, hands partitions over in two rounds, and also works in an eager consumer.
    """

    _remembered: Holding = NOTHING_HELD
    _remembered_as = ""
    _subscribed: frozenset[str] = frozenset()
    _watched: frozenset[str] = frozenset()
    _leading = False

    def member_data(self) -> bytes:
        """What to tell the leader, whose `plan` finds it in `Member.data`."""
        return b""

    def replies(self, group: Group) -> Mapping[str, bytes]:
        """What the leader tells members, by member id. Each gets its part in `on_reply`."""
        return {}

    def on_reply(self, data: bytes, generation: int) -> None:
        """Receive the leader's reply, or no bytes, with every assignment."""

    def supported_protocols(self) -> list[RebalanceProtocol]:
        return [RebalanceProtocol.COOPERATIVE, RebalanceProtocol.EAGER]

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolSubscription:
        self._subscribed = subscribed = frozenset(topics)
        if client := calling_client() or self._client:
            holding, note = client.holding(), Note(self.member_data())
        else:
            # A consumer lets go of the topics that it has dropped before it joins.
            held, generation = self._remembered
            kept = {topic: numbers for topic, numbers in held.items() if topic in subscribed}
            holding = self._remembered = Holding(kept, generation)
            note = Note(self.member_data(), from_memory=True, member_id=self._remembered_as)
        return self._subscription(subscribed, write_cooperative(holding.generation, note), holding)

    @without_collections
    def assign(
        self, cluster: ClusterMetadata, members: Sequence[Any]
    ) -> dict[str, ConsumerProtocolAssignment]:
        group = self._picture(cluster, members)
        subscriptions = {entry.member_id: entry.metadata for entry in members}
        claims, from_memory = _read_claims(group.members, subscriptions)
        ownership = Ownership(claims, group.partitions)
        unseen = self._unseen_topics(ownership, subscriptions)
        plan, rejoining = self._this_round(group, ownership, unseen)
        for member_id, kept in unseen.items():
            plan[member_id] |= kept
        self._watched = frozenset(group.partitions).union(*ownership.unknown.values())
        self._leading = True

        replies = self.replies(group)
        notes = {
            member_id: write_note(
                Note(
                    replies.get(member_id, b""),
                    member_id=member_id if member_id in from_memory else "",
                    rejoin=member_id in rejoining,
                )
            )
            for member_id in rejoining.union(from_memory, replies)
        }
        return assignments(group, plan, notes)

    def on_assignment(self, assignment: ConsumerProtocolAssignment, generation: int) -> None:
        user_data: Any = assignment.user_data
        note = read_note(user_data)
        given = by_topic(assignment.assigned_partitions)
        # With nothing new to claim, another round would end as this one did, and so on for ever.
        renamed = note.member_id != self._remembered_as
        news = renamed or self._remembered != Holding(given, generation - 1)
        self._remembered, self._remembered_as = Holding(given, generation), note.member_id
        if not self._leading:
            self._watched = frozenset()
        self._leading = False
        self.on_reply(note.data, generation)
        # A consumer rejoins by itself only if it really let go of something. One that restarted
        # in the meantime has inherited this assignment, and never held the rest.
        if note.rejoin and news and (client := calling_client() or self._client):
            client.request_rejoin()

    def _this_round(
        self, group: Group, ownership: Ownership, unseen: Plan
    ) -> tuple[Plan, set[str]]:
        """What members get now, and who must rejoin. `unseen` stays with its owners besides."""
        return hand_over(self._plan(group), group.members, ownership)

    def _unseen_topics(self, ownership: Ownership, subscriptions: Mapping[str, Any]) -> Plan:
        """What members own of topics that this leader has not looked up yet.

        A new leader has metadata only for its own topics, and starts another round once it has
        the rest. A topic that it has looked up and still lacks is gone.
        """
        looked_up = self._subscribed | self._watched
        unseen = {}
        for member_id, claimed in ownership.unknown.items():
            topics = (claimed.keys() - looked_up) & set(subscriptions[member_id].topics or ())
            unseen[member_id] = {topic: claimed[topic] for topic in sorted(topics)}
        return unseen


def _read_claims(
    members: Sequence[Member], subscriptions: Mapping[str, Any]
) -> tuple[list[Claim], set[str]]:
    """Every member's claim, and the ids of those that claim from memory. Sets `Member.data`."""
    claims = []
    from_memory = []
    for member in members:
        subscription = subscriptions[member.id]
        generation, note = read_cooperative(subscription.user_data)
        member.data = note.data
        claim = Claim(member, by_topic(subscription.owned_partitions), generation)
        if subscription.version < 2:
            # kafka-python's own assignor goes on claiming topics that its consumer has dropped.
            topics = claim.partitions.keys() & (subscription.topics or ())
            claim.partitions = {topic: claim.partitions[topic] for topic in sorted(topics)}
        elif subscription.generation_id >= 0:
            claim.generation = subscription.generation_id
        claims.append(claim)
        if note.from_memory:
            from_memory.append((claim, note.member_id))

    newest = max((claim.generation for claim in claims), default=0)
    for claim, given_to in from_memory:
        renamed = given_to not in ("", claim.member.id)
        if renamed and claim.member.instance_id is None:
            claim.partitions = {}  # Only expulsion gives a dynamic member a new id.
        # A static member also gets one by restarting, and a true owner can miss a generation.
        claim.in_doubt = renamed or claim.generation < newest
    return claims, {claim.member.id for claim, _ in from_memory}
