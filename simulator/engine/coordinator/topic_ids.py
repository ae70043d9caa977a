"""The consumer protocol names topics by id on the wire. The coordinator knows them by name."""

from uuid import UUID

from assignors.network.messages import (
    JOIN_EPOCH,
    ConsumerGroupDescription,
    ConsumerHeartbeat,
    ConsumerHeartbeatReply,
    MemberDescription,
    PartitionsById,
)
from simulator.engine.coordinator.consumer import ConsumerGroup
from simulator.engine.messages import HeartbeatByName, ReplyByName
from simulator.engine.metadata import Snapshot
from simulator.trace import Partitions


class TopicIds:
    def __init__(self, snapshot: Snapshot, heartbeat_interval_ms: int) -> None:
        self._snapshots = [snapshot]  # Read only when a member speaks in ids, as few do.
        self._interval = heartbeat_interval_ms / 1_000
        self._ids: dict[str, UUID] = {}
        self._names: dict[UUID, str] = {}  # Of deleted topics too.
        self._sent: dict[str, PartitionsById] = {}

    def on_metadata(self, snapshot: Snapshot) -> None:
        self._snapshots.append(snapshot)

    def by_name(self, request: ConsumerHeartbeat, group: ConsumerGroup | None) -> HeartbeatByName:
        self._catch_up()
        topics = tuple(sorted(request.topics or ()))
        if request.topics is None and group and request.member_id in group.members.by_id:
            topics = group.members.by_id[request.member_id].topics
        owned = None
        if request.owned is not None:
            owned = frozenset((self._names[topic], number) for topic, number in request.owned)
        return HeartbeatByName(request.member_id, request.epoch, topics, owned)

    def by_id(
        self, request: ConsumerHeartbeat, reply: ReplyByName, group: ConsumerGroup | None
    ) -> ConsumerHeartbeatReply:
        """A topic that is made again changes an assignment, although no name does."""
        before = self._sent.pop(request.member_id, None)
        if request.epoch < JOIN_EPOCH or group is None:
            return ConsumerHeartbeatReply(reply.epoch, self._interval, None)
        assigned = self._with_ids(group.members.by_id[request.member_id].assigned)
        self._sent[request.member_id] = assigned
        news = request.topics is not None or assigned != before
        return ConsumerHeartbeatReply(reply.epoch, self._interval, assigned if news else None)

    def describe(self, group: ConsumerGroup) -> ConsumerGroupDescription:
        self._catch_up()
        members = {
            member_id: MemberDescription(
                member.epoch,
                frozenset(member.topics),
                self._with_ids(member.assigned),
                self._with_ids(member.target),
                member in group.members.classic,
            )
            for member_id, member in group.members.by_id.items()
        }
        target = group.target
        return ConsumerGroupDescription(target.group_epoch, target.assignment_epoch, members)

    def _with_ids(self, partitions: Partitions) -> PartitionsById:
        return frozenset((self._ids[topic], number) for topic, number in partitions)

    def _catch_up(self) -> None:
        for snapshot in self._snapshots:
            for name, bits in snapshot.topic_ids.items():
                self._ids[name] = topic_id = UUID(int=bits)
                self._names[topic_id] = name
        self._snapshots.clear()
