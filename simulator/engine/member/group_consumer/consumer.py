"""`GroupConsumer` under the consumer protocol (KIP-848), where no request has to wait."""

from random import Random
from uuid import UUID

from assignors.membership.consumer import ConsumerMember
from assignors.network.messages import (
    JOIN_EPOCH,
    ConsumerHeartbeat,
    ConsumerHeartbeatReply,
    Request,
)
from assignors.protocol.client import NO_GENERATION
from simulator.engine.member.group_consumer.client import GroupConsumerClient
from simulator.engine.member.group_consumer.transport import MachineTransport
from simulator.engine.messages import HeartbeatByName, MemberAssignment
from simulator.trace import NOTHING


class ConsumerTransport(MachineTransport[ConsumerMember]):
    first_reply: ConsumerHeartbeatReply | None = None
    """For a member that the coordinator has from the start."""

    @property
    def _has_no_news(self) -> bool:
        return self.member.settled and not self.member.heartbeats_faster

    def _step(self, now: float) -> list[Request]:
        requests = super()._step(now)
        if self._quiet_heartbeat and not self._has_no_news:
            self.renew_session()
            self.end_quiet()
            requests += super()._step(now)
        return requests

    def _ask(self, request: Request) -> None:
        link = self._link
        if not isinstance(request, ConsumerHeartbeat):
            self._answer(request, link.exchange(request))
            return
        if request.epoch < JOIN_EPOCH:
            link.stop_heartbeats()
        else:  # They are counted from this one.
            link.start_heartbeats(HeartbeatByName(request.member_id, request.epoch, (), None))
        reply = self.first_reply or link.exchange(request)
        self.first_reply = None
        as_before = ConsumerHeartbeatReply(request.epoch, self.member.heartbeat_interval, None)
        if request.epoch > JOIN_EPOCH and reply == as_before and self._has_no_news:
            self._quiet_heartbeat = request, reply
        else:
            self._answer(request, reply)

    def _follow_identity(self) -> None:
        member, link = self.member, self._link
        if member.generation == NO_GENERATION or not member.route.coordinator:
            link.stop_heartbeats()


class Kip848GroupConsumer(GroupConsumerClient):
    _transport: ConsumerTransport
    _doubts = False
    """The trace takes it to be waiting for an assignment."""

    def start(self) -> None:
        context = self._context
        seed = context.choices.random_member_id(context.group, self._spec.name)
        member = ConsumerMember(self._settings(), Random(seed).random)
        self.member_id = member.own_id
        self._start(ConsumerTransport, member)

    def join_request(self) -> HeartbeatByName:
        return HeartbeatByName(self.member_id, JOIN_EPOCH, self.topics, NOTHING)

    def resume_in(self, protocol: str, held: MemberAssignment, leads: None) -> None:
        """Play the machine the reply that has made it a member in epoch 1."""
        ids = self._context.cluster.publisher.snapshot.topic_ids
        assignment = frozenset((UUID(int=ids[topic]), number) for topic, number in held.partitions)
        interval = self.link.heartbeat_interval_ms / 1_000
        self._transport.first_reply = ConsumerHeartbeatReply(1, interval, assignment)
        self._wake()

    def _follow_settling(self) -> None:
        """A heartbeat may end its doubts with no new assignment."""
        if self._doubts and self._member.settled:
            self._doubts = False
            self._application.hold(self._application.held, "assigned")

    def _note_rejoin(self, reason: str) -> None:
        super()._note_rejoin(reason)
        self._doubts = True

    def _follow_events(self) -> bool:
        self._doubts |= bool(self._member.ownership.revoking)
        return super()._follow_events()
