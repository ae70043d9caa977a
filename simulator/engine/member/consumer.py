"""The client's side of the consumer protocol (KIP-848), as Java and librdkafka play it.

Heartbeats run in the background and bring assignments. The member takes one up only inside
`poll()`, and then acknowledges it at once. It reads on throughout.
"""

from collections.abc import Mapping

from kafka import errors

from assignors.network.messages import JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH
from assignors.protocol.client import NO_GENERATION
from simulator import trace
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.client import ProtocolClient
from simulator.engine.member.context import Context
from simulator.engine.messages import HeartbeatByName, MemberAssignment, error_name
from simulator.engine.network import Link
from simulator.scenario import resolved
from simulator.trace import NOTHING, Partition, Partitions

_FENCING = (errors.UnknownMemberIdError, errors.FencedMemberEpochError)


class ConsumerClient(ProtocolClient):
    cooperative = True

    def __init__(
        self,
        spec: resolved.ScenarioMember,
        context: Context,
        application: SimulatedApplication,
        link: Link,
    ) -> None:
        super().__init__(spec, context, application, link)
        self._librdkafka = spec.settings.client == "librdkafka"
        self._received: Partitions | None = None  # To be taken up at the next poll.
        self._postponed: Partitions | None = None  # librdkafka acknowledges the one before first.
        self._committed_to_reconcile = False
        self._owes_acknowledgement = False
        self._owes_leave = False
        self._out_of_turn = False  # The next heartbeat restarts the interval.

    def start(self) -> None:
        """The client makes up its member id, and keeps it for life."""
        context = self._context
        self.member_id = context.choices.random_member_id(context.group, self._spec.name)

    def resume_in(self, protocol: str, held: MemberAssignment, leads: None) -> None:
        """Be a member in epoch 1 already."""
        self.epoch = 1
        self.link.start_heartbeats(self._request(self.epoch))
        self._application.hold(held.partitions, "assigned")
        self._application.poll()

    def join_request(self) -> HeartbeatByName:
        return self._request(JOIN_EPOCH, NOTHING)

    def _request(self, epoch: int, owned: Partitions | None = None) -> HeartbeatByName:
        return HeartbeatByName(self.member_id, epoch, self.topics, owned)

    def poll(self) -> None:
        application, self.needs_next_poll = self._application, False
        if self.epoch == NO_GENERATION:
            if application.held:
                application.hold(NOTHING, "lost")
            if self._owes_leave:
                self._owes_leave = False
                self._send_leave("poll timeout")
            self.epoch = JOIN_EPOCH
            self._heartbeat_now()
        elif self._received is not None and self.link.reaches_coordinator:
            self._take_up(self._received)
        if application.worker:
            application.worker.commit_if_due()

    def _take_up(self, assignment: Partitions) -> None:
        """While records wait, Java takes a poll each to commit, to revoke and to acknowledge."""
        application, worker = self._application, self._application.worker
        kept = application.held & assignment
        if worker and not (self._librdkafka and kept == application.held):
            worker.commit()
        if worker and not (self._librdkafka or self._committed_to_reconcile):
            self._committed_to_reconcile = True
            worker.hold(kept)
            if self._commits_automatically() and worker.has_records:
                self.needs_next_poll = True
                return
        if not (self._librdkafka or kept == application.held):
            application.hold(kept, "revoked")
            if worker and worker.has_records:
                self.needs_next_poll = True
                return
        self._received, self._owes_acknowledgement = None, True
        self._committed_to_reconcile = False
        application.hold(assignment, "assigned")
        self._heartbeat_now()

    def _heartbeat_now(self) -> None:
        self._out_of_turn = True
        self.link.heartbeat_at(self._clock.now)

    def on_heartbeat_due(self) -> None:
        link = self.link
        if not link.network.has_coordinator:
            return
        if self.epoch != NO_GENERATION:
            reports = self._owes_acknowledgement or self.epoch == JOIN_EPOCH
            request = self._request(self.epoch, self._application.held if reports else None)
            if self._out_of_turn or link.heartbeat is None:
                link.start_heartbeats(request)
            self._out_of_turn = self._owes_acknowledgement = False
            reply = link.exchange(request)
            if isinstance(reply, Exception):
                self._heed(reply)
            else:
                self.epoch = reply.epoch
                self._receive(reply.assignment)
        self._application.poll()

    def _receive(self, assignment: Partitions | None) -> None:
        if assignment is not None:
            self._postponed = assignment
        if self._postponed is not None and not (self._librdkafka and self._received is not None):
            self._received, self._postponed = self._postponed, None

    def _heed(self, error: Exception) -> None:
        self._note_refusal(error_name(error))
        if isinstance(error, _FENCING):
            self._lose_epoch()
        else:
            self._application.stop(error_name(error))

    def _lose_epoch(self) -> None:
        """It gives up its partitions at its next poll, and joins again."""
        self.link.stop_heartbeats()
        self.epoch, self._received, self._postponed = NO_GENERATION, None, None
        self._owes_acknowledgement = self._committed_to_reconcile = False

    def commit(self, offsets: Mapping[Partition, int]) -> bool:
        if self.epoch <= JOIN_EPOCH or not self.link.reaches_coordinator:
            return False
        return self._commit_now(offsets) is None

    def subscribe(self, topics: tuple[str, ...]) -> None:
        self.topics = topics
        if self._librdkafka:
            self._heartbeat_now()
        else:
            self.link.alert()

    def on_poll_timeout(self) -> None:
        if self.epoch != NO_GENERATION:
            # librdkafka falls silent, and leaves only once the application has heard of the loss.
            self._owes_leave = self._librdkafka
            if not self._owes_leave:
                self._send_leave("poll timeout")
            self._lose_epoch()
            self._note_poll_timeout()

    def leave(self) -> None:
        if self.epoch != NO_GENERATION:
            if self._application.held and self.link.reaches_coordinator:
                self._application.hold(NOTHING, "stopped")
            self._send_leave("leave")

    def _send_leave(self, reason: trace.Removal) -> None:
        """It waits for the answer, so a successor cannot overtake the request."""
        self.link.stop_heartbeats()
        if self.link.reaches_coordinator:
            static = self._spec.instance_id is not None
            request = self._request(STATIC_LEAVE_EPOCH if static else LEAVE_EPOCH)
            self.link.connection.leaves_for = reason
            self.link.exchange(request)
