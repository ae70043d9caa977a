"""A member's hosted assignors, in the shape in which the state machine calls them."""

from assignors.network.messages import Joined, Snapshot
from assignors.protocol.leader import JoinedGroup
from simulator.engine import messages as wire
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.member.context import Context
from simulator.engine.member.group_consumer.carrier import Carrier


class MachineAssignors:
    """Unlike production's, it sends a result with two owners as it is, for the rules to judge."""

    carrier: Carrier

    def __init__(self, assignors: MemberAssignors, context: Context) -> None:
        self.cooperative = assignors.cooperative
        self.configured_alike = assignors.hosted.configured_alike
        self.pins_partitions = assignors.hosted.pins_partitions
        self._assignors = assignors
        self._decode = context.decode_assignment
        self._topics: frozenset[str] | None = None

    def subscriptions(self, topics: frozenset[str]) -> dict[str, bytes]:
        if topics != self._topics:
            self._topics, self.carrier.topics = topics, tuple(sorted(topics))
        return self._assignors.subscriptions(self.carrier.topics)

    def assign(self, joined: Joined, group: JoinedGroup, snapshot: Snapshot) -> dict[str, bytes]:
        metadata, reply = snapshot.cluster(), self.carrier.joined
        assert reply and reply.members
        assignments = self._assignors.assign(joined.protocol, reply.members, metadata)
        counts = metadata.snapshot.counts(sorted(metadata.topics.intersection(group.topics)))
        known = {topic: count for topic, count in counts.items() if count}
        self.carrier.planned = wire.SyncGroup(
            "", None, 0, assignments, known, metadata.snapshot.brokers
        )
        return {member_id: each.encoded for member_id, each in assignments.items()}

    def on_assignment(self, joined: Joined, assignment: bytes) -> None:
        self._assignors.on_assignment(joined.protocol, self._decode(assignment))
