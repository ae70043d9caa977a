"""A member's hosted assignors, in the shape in which the state machine calls them."""

from assignors.network.messages import Joined, MetadataReply
from assignors.protocol.leader import JoinedGroup
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.member.context import Context
from simulator.engine.messages import Connection


class MachineAssignors:
    """Unlike production's, it sends a result with two owners as it is, for the rules to judge."""

    def __init__(
        self, assignors: MemberAssignors, context: Context, connection: Connection
    ) -> None:
        self.cooperative = assignors.cooperative
        self.configured_alike = assignors.hosted.configured_alike
        self.pins_partitions = assignors.hosted.pins_partitions
        self._assignors = assignors
        self._decode = context.decode_assignment
        self._connection = connection

    def subscriptions(self, topics: frozenset[str]) -> dict[str, bytes]:
        return self._assignors.subscriptions(tuple(sorted(topics)))

    def assign(
        self, joined: Joined, group: JoinedGroup, snapshot: MetadataReply
    ) -> dict[str, bytes]:
        metadata = snapshot.cluster()
        topics = sorted(metadata.topics.intersection(group.topics))
        self._connection.known = metadata.snapshot.existing(topics)
        self._connection.racks = metadata.snapshot.brokers
        return self._assignors.assign(joined.protocol, joined.members, metadata)

    def on_assignment(self, joined: Joined, assignment: bytes) -> None:
        self._assignors.on_assignment(joined.protocol, self._decode(assignment))
