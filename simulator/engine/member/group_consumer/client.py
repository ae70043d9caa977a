"""Joins the state machine to the simulated application: what it holds, reads and commits.

Membership runs beside the application, so only a partition that moves waits for a handler, and
then only for the record in hand.
"""

from collections.abc import Mapping
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from assignors.delivery.consumption import RELEASE_TOGETHER
from assignors.membership.classic import ClassicMember, State
from assignors.membership.commits import Commit
from assignors.membership.ownership import Failed, Rebalanced
from assignors.network.messages import Join, Joined, Request
from assignors.network.settings import MemberSettings
from assignors.protocol.client import NO_GENERATION, OwnedPartitions, WatchingClient
from assignors.protocol.codec import Subscription, write_subscription
from simulator import trace
from simulator.engine.member.application import Application
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.member.client import FUTILE_REJOINS, ProtocolClient, with_metadata
from simulator.engine.member.context import Context
from simulator.engine.member.group_consumer.assignors import MachineAssignors
from simulator.engine.member.group_consumer.carrier import Carrier
from simulator.engine.member.group_consumer.metadata import BROKER
from simulator.engine.messages import MemberAssignment
from simulator.engine.metadata import RETRY_BACKOFF_MS
from simulator.engine.network import Link
from simulator.scenario import resolved
from simulator.trace import NOTHING, Partition

_FUTILE_REJOINS_IF_CONVERTED = 10
"""There a member joins several times in one epoch, for each step towards its target."""
_RELEASE_TOGETHER_MS = round(1_000 * RELEASE_TOGETHER)
_CAUSES: dict[type[Exception], str] = {
    errors.FencedInstanceIdError: "FENCED_INSTANCE_ID",
    errors.InconsistentGroupProtocolError: "INCONSISTENT_GROUP_PROTOCOL",
}


class GroupConsumerClient(ProtocolClient):
    def __init__(
        self, spec: resolved.ScenarioMember, context: Context, application: Application, link: Link
    ) -> None:
        super().__init__(spec, context, application, link)
        self._stale = True  # The machine has not been stepped since it was told something.
        self._settled = False
        self._revoking_since_ms: int | None = None
        self._same_generation = (NO_GENERATION, 0)
        self._timed_out: str | None = None
        self._retry_at_ms = -1

    def start(self) -> None:
        spec, settings, context = self._spec, self._spec.settings, self._context
        hosted = MemberAssignors(spec, context, self._application, self)
        assignors = MachineAssignors(hosted, context, self.link.connection)

        def build(client: WatchingClient) -> MachineAssignors:
            return assignors

        configured = MemberSettings(
            group_id=context.group,
            bootstrap_servers=[BROKER],
            instance_id=spec.instance_id,
            rack=settings.rack,
            session_timeout=settings.session_timeout_ms / 1_000,
            heartbeat_interval=self.link.heartbeat_interval_ms / 1_000,
            rebalance_timeout=settings.max_poll_interval_ms / 1_000,
            metadata_max_age=settings.metadata_max_age_ms / 1_000,
        )
        self._member = member = ClassicMember(configured, build)
        self._carrier = Carrier(
            member,
            self.link,
            context.cluster.publisher,
            self._clock,
            self._wake,
            self._note_refusal,
        )
        self.cooperative = assignors.cooperative
        member.subscribe(self.topics)
        member.join()

    # A group that starts settled

    def join_request(self) -> Join:
        self._carrier.holds_joins = True
        self._carrier.run()
        assert self._carrier.held_join is not None
        join = self._carrier.held_join
        join.member_id = self.member_id
        return join

    def resume_in(
        self, protocol: str, held: MemberAssignment, leads: tuple[str, ...] | None
    ) -> None:
        """Play the machine the replies that have made it a member of generation 1."""
        carrier = self._carrier
        joined = Joined(1, self.member_id, "another member", protocol, skip_assignment=True)
        if leads is not None:
            everything = write_subscription(Subscription(leads))
            listed = [(self.member_id, self._spec.instance_id, everything)]
            joined = joined._replace(leader=self.member_id, members=listed)
        assert carrier.awaited is not None
        carrier.on_reply(carrier.awaited, joined)
        self._step()
        carrier.held_join, carrier.holds_joins = None, False
        carrier.on_reply(carrier.awaited, held.encoded)
        self.link.interval_after = None
        self._wake()

    # For its assignors

    @property
    def rebalancing(self) -> bool:
        return not self._member.settled

    def owned_partitions(self) -> OwnedPartitions:
        return self._member.owned_partitions()

    def request_rejoin(self) -> None:
        self._stale = True
        if hasattr(self, "_member"):  # Or else it is only being built, and will join anyway.
            self._member.request_rejoin()

    # Driving the machine

    def _wake(self) -> None:
        application = self._application
        self._stale = True
        if application.running and not application.frozen:
            self._advance()
            application.poll()

    def poll(self) -> None:
        application, member = self._application, self._member
        if self._timed_out == "handler":
            application.stop("HandlerTimeoutError")
            return
        if self._timed_out:
            self._timed_out, self._stale = None, True
            self._advance()
            member.join()
            self._stale = True
        if self._stale or member.ownership.revoking:
            self._advance()
        if application.worker and application.running:
            application.worker.commit_if_due()

    def _step(self) -> None:
        self._carrier.run()
        self.epoch, self.member_id = self._member.identity

    def _advance(self) -> None:
        application, member = self._application, self._member
        if application.worker:
            application.worker.interrupt()
        self._stale = True
        while self._stale and application.running:
            self._stale = False
            if not self._follow_events():
                self._step()
                self._follow_events()
        if not application.running:
            return
        if self._settled and not member.settled:
            self._note_rejoin("it must join again")
        self._settled = member.settled
        application.coordinator_lost = lapsed = not self._carrier.in_session
        if lapsed and application.worker:
            application.worker.stop_after_this_record()

    def _follow_events(self) -> bool:
        """Bring the application in line with what the machine owns. True if it has died."""
        application, member = self._application, self._member
        self.epoch, self.member_id = member.identity
        events, ownership = [*member.events], member.ownership
        member.events.clear()
        rebalanced = False
        for event in events:
            if isinstance(event, Failed):
                kind = type(event.error)
                application.stop(_CAUSES.get(kind, kind.__name__))
                return True
            rebalanced |= isinstance(event, Rebalanced)
        cause: trace.Change = "lost" if ownership.lost else "revoked"
        released = self._releasable() if ownership.revoking else NOTHING
        if released:
            if not rebalanced or cause == "lost":
                application.hold(application.held - released, cause)
            member.release({TopicPartition(*each) for each in released})
            self._stale = True
        if rebalanced or (member.state is State.STABLE and ownership.owned - application.held):
            self.epoch, self.member_id = member.identity
            application.hold(frozenset([(topic, n) for topic, n in ownership.owned]), "assigned")
            self._settled = True
        if rebalanced:
            self._count_rebalance()
        return False

    def _releasable(self) -> trace.Partitions:
        """The ending partitions that have no record in hand, and have been committed."""
        application, ownership = self._application, self._member.ownership
        worker, now = application.worker, self._clock.now
        ending: trace.Partitions = ownership.revoking
        in_hand = worker.stop_after_this_record(ending) if worker else None
        if in_hand is None and application.away and application.held:
            in_hand = min(application.held)  # The scenario does not say what it is stuck on.
        if in_hand in ending:
            if self._revoking_since_ms is None:
                self._revoking_since_ms = now
                self._clock.after(_RELEASE_TOGETHER_MS, self._wake)
            overdue = now >= self._revoking_since_ms + _RELEASE_TOGETHER_MS
            if ownership.lost or not (overdue and self.cooperative):
                return NOTHING
            ending -= {in_hand}
        else:
            self._revoking_since_ms = None
        self.blocks_reading = bool(worker and not ownership.lost and not worker.commit(ending))
        return NOTHING if self.blocks_reading else ending

    def _count_rebalance(self) -> None:
        """A member whose rejoins change nothing would go on for ever, in no time at all."""
        generation, times = self._same_generation
        # A converted group has it rejoin at every heartbeat until it has finished revoking.
        again = generation == self.epoch and not self._member.ownership.revoking
        times = times + 1 if again else 1
        self._same_generation = self.epoch, times
        converted = self._carrier.joined is not None and not self._carrier.joined.leader
        most = _FUTILE_REJOINS_IF_CONVERTED if converted else FUTILE_REJOINS
        if times >= most and not self._member.settled:
            self._carrier.holds_joins, self._settled = True, False
            where = self._clock.now, self._context.group, self._spec.name
            reason = "its assignor asks to rejoin"
            self._context.emit(trace.Spinning(*where, self.member_id, self.epoch, reason))

    def on_reply(self, request: Request, outcome: Any) -> None:
        self._carrier.on_reply(request, outcome)
        self._wake()

    def on_disturbance(self) -> None:
        super().on_disturbance()
        if hasattr(self, "_carrier"):
            self._carrier.renew_session()
            self._clock.at(self.link.next_heartbeat_ms(), self._notice_outage)

    def _notice_outage(self) -> None:
        application = self._application
        if application.running and not (application.frozen or self.link.reaches_coordinator):
            self._carrier.end_quiet()
            self._wake()

    def on_heartbeat_due(self) -> None:
        carrier = self._carrier
        if carrier.holds_joins:
            self._same_generation = (NO_GENERATION, 0)
            carrier.release_join()
        carrier.end_quiet()
        self._wake()

    def on_thaw(self) -> None:
        if not self._application.coordinator_lost and not self._carrier.in_session:
            self._application.coordinator_lost = True
            if self._application.worker:
                self._application.worker.stop_after_this_record()
        self._clock.after(0, self._notice_outage)

    # Committing

    def commits_will_succeed(self) -> bool:
        return self._can_commit() and super().commits_will_succeed()

    def _can_commit(self) -> bool:
        member = self._member
        found = member.route.coordinator is not None and self.link.reaches_coordinator
        return found and member.state is not State.SYNCING and not member.ownership.lost

    def commit(self, offsets: Mapping[Partition, int]) -> bool:
        """A commit that is not taken at once is withdrawn, and the worker makes it again later."""
        member, done = self._member, list[Commit]()
        if not self._can_commit() or member.generation == NO_GENERATION:
            return False
        member.commit(Commit(with_metadata(offsets), self._clock.now / 1_000 + 1, done.append))
        self._carrier.run()
        if member.events or not done:
            member.commits.fail_all(errors.KafkaTimeoutError())
            due_ms = self._clock.now + (0 if member.events else RETRY_BACKOFF_MS)
            if not self._clock.now < self._retry_at_ms <= due_ms:
                self._retry_at_ms = due_ms
                self._clock.at(due_ms, self._wake)
        return not done[0].refused and not member.ownership.lost

    # Changing and leaving

    def subscribe(self, topics: tuple[str, ...]) -> None:
        self.topics, self._same_generation = topics, (NO_GENERATION, 0)
        self._member.subscribe(topics)
        self._carrier.metadata.release()
        self._carrier.release_join()
        self._note_rejoin("its subscription has changed")
        self._wake()

    def on_poll_timeout(self) -> None:
        if self._member.active:
            self._timed_out = "application" if self._application.away else "handler"
            self.link.connection.leaves_for = "poll timeout"
            self._member.leave_now()
            self._advance()
            self._note_poll_timeout()

    def leave(self) -> None:
        if self.link.up:
            self.link.connection.leaves_for = "leave"
            self._member.leave_now()
            self._carrier.run()

    def close(self) -> None:
        super().close()
        if hasattr(self, "_carrier"):
            self._carrier.metadata.close()
