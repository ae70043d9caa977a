"""Joins the state machine to the simulated application: what it holds, reads and commits.

Membership runs beside the application, so only a partition that moves waits for a handler, and
then only for the record in hand.
"""

from collections.abc import Mapping
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from assignors.delivery.rebalances import RELEASE_TOGETHER, may_release
from assignors.membership.commits import Commit
from assignors.membership.member import Member
from assignors.membership.ownership import Failed, Rebalanced
from assignors.network.settings import MemberSettings
from assignors.protocol.client import NO_GENERATION
from simulator import trace
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.client import ProtocolClient, with_metadata
from simulator.engine.member.context import Context
from simulator.engine.member.group_consumer.metadata import BROKER
from simulator.engine.member.group_consumer.transport import M, MachineTransport
from simulator.engine.metadata import RETRY_BACKOFF_MS
from simulator.engine.network import Link
from simulator.scenario import resolved
from simulator.trace import NOTHING, Partition

_HAND_OVER_SECONDS = 15
"""The longest that it waits for the others."""
_RELEASE_TOGETHER_MS = round(1_000 * RELEASE_TOGETHER) + 1
"""With a millisecond to spare, since the rule compares seconds as floats."""
_CAUSES: dict[type[Exception], str] = {
    errors.FencedInstanceIdError: "FENCED_INSTANCE_ID",
    errors.GroupIdNotFoundError: "GROUP_ID_NOT_FOUND",
    errors.InconsistentGroupProtocolError: "INCONSISTENT_GROUP_PROTOCOL",
    errors.UnreleasedInstanceIdError: "UNRELEASED_INSTANCE_ID",
}


class GroupConsumerClient(ProtocolClient):
    def __init__(
        self,
        spec: resolved.ScenarioMember,
        context: Context,
        application: SimulatedApplication,
        link: Link,
    ) -> None:
        super().__init__(spec, context, application, link)
        self._stale = True  # The machine has not been stepped since it was told something.
        self._settled = False
        self._ending_since: dict[Partition, float] = {}
        self._handing_over = False
        self._timed_out: str | None = None
        self._retry_at_ms = -1

    def _settings(self) -> MemberSettings:
        settings, classic = self._spec.settings, self._spec.settings.protocol == "classic"
        session_ms = settings.session_timeout_ms if classic else self._context.consumer_session_ms
        return MemberSettings(
            group_id=self._context.group,
            bootstrap_servers=[BROKER],
            protocol=settings.protocol,
            instance_id=self._spec.instance_id,
            rack=settings.rack,
            session_timeout=session_ms / 1_000,
            heartbeat_interval=self.link.heartbeat_interval_ms / 1_000,
            rebalance_timeout=settings.max_poll_interval_ms / 1_000,
            metadata_max_age=settings.metadata_max_age_ms / 1_000,
        )

    def _start(self, transport: type[MachineTransport[M]], member: M) -> None:
        publisher = self._context.cluster.publisher
        self._member: Member = member
        self._transport: MachineTransport[Any] = transport(
            member, self.link, publisher, self._clock, self._wake, self._note_refusal
        )
        self.cooperative = member.cooperative
        member.subscribe(self.topics)
        member.join()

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
        self._transport.run()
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
        if self._handing_over and member.gone:
            application.stop("leave")
            return
        self._follow_settling()
        self._settled = member.settled
        application.coordinator_lost = not self._transport.in_session
        if application.coordinator_lost and application.worker:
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
            for partition in released:
                del self._ending_since[partition]
            self._stale = True
        if rebalanced or (member.stable and ownership.owned - application.held):
            self.epoch, self.member_id = member.identity
            application.hold(frozenset([(topic, n) for topic, n in ownership.owned]), "assigned")
            self._settled = True
        if rebalanced:
            self._on_rebalanced()
        return False

    def _releasable(self) -> trace.Partitions:
        """The ending partitions that have no record in hand, and have been committed."""
        application, ownership = self._application, self._member.ownership
        worker, now = application.worker, self._clock.now / 1_000
        ending: trace.Partitions = ownership.revoking
        in_hand = worker.stop_after_this_record(ending) if worker else None
        if in_hand is None and application.away and application.held:
            in_hand = min(application.held)  # The scenario does not say what it is stuck on.
        since = self._ending_since = {p: self._ending_since.get(p, now) for p in ending}
        if ownership.lost and in_hand in ending:
            return NOTHING  # A listener hears of a loss in one call, once its thread is free.
        ready = ending - {in_hand}
        if not may_release(ready, since, now, cooperative=self.cooperative):
            if now in since.values():
                self._clock.after(_RELEASE_TOGETHER_MS, self._wake)
            return NOTHING
        committed = worker is None or ownership.lost or worker.commit(ready)
        self.blocks_reading = not committed
        return ready if committed else NOTHING

    def _follow_settling(self) -> None:
        """Tell the trace whether it is content with what it holds."""
        if self._settled and not self._member.settled:
            self._note_rejoin("it must join again")

    def _on_rebalanced(self) -> None:
        """It has taken up an assignment."""

    def on_disturbance(self) -> None:
        super().on_disturbance()
        if hasattr(self, "_transport"):
            self._transport.renew_session()
            self._clock.at(self.link.next_heartbeat_ms(), self._notice_outage)

    def _notice_outage(self) -> None:
        application = self._application
        if application.running and not (application.frozen or self.link.reaches_coordinator):
            self._transport.end_quiet()
            self._wake()

    def on_heartbeat_due(self) -> None:
        self._transport.end_quiet()
        self._wake()

    def on_thaw(self) -> None:
        if not self._application.coordinator_lost and not self._transport.in_session:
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
        return found and not (self._transport.awaits_sync or member.ownership.lost)

    def commit(self, offsets: Mapping[Partition, int]) -> bool:
        """A commit that is not taken at once is withdrawn, and the worker makes it again later."""
        member, done = self._member, list[Commit]()
        if not self._can_commit() or member.generation == NO_GENERATION:
            return False
        member.commit(Commit(with_metadata(offsets), self._clock.now / 1_000 + 1, done.append))
        self._transport.run()
        if member.events or not done:
            member.commits.fail_all(errors.KafkaTimeoutError())
            due_ms = self._clock.now + (0 if member.events else RETRY_BACKOFF_MS)
            if not self._clock.now < self._retry_at_ms <= due_ms:
                self._retry_at_ms = due_ms
                self._clock.at(due_ms, self._wake)
        return not done[0].refused and not member.ownership.lost

    # Changing and leaving

    def subscribe(self, topics: tuple[str, ...]) -> None:
        self.topics = topics
        self._member.subscribe(topics)
        self._transport.metadata.release()
        self._note_rejoin("its subscription has changed")
        self._wake()

    def on_poll_timeout(self) -> None:
        if self._member.active:
            self._timed_out = "application" if self._application.away else "handler"
            self.link.connection.leaves_for = "poll timeout"
            self._member.leave_now()
            self._advance()
            self._note_poll_timeout()

    def hand_over(self) -> bool:
        """As on SIGTERM. A static member only stops, and an eager one has nothing to gain."""
        spec, application = self._spec, self._application
        able = self.link.reaches_coordinator and not (application.away or self._timed_out)
        if able and spec.settings.hand_over and self.cooperative and spec.instance_id is None:
            self._handing_over, self.link.connection.leaves_for = True, "leave"
            self._member.hand_over(self._clock.now / 1_000, _HAND_OVER_SECONDS)
            self._wake()
        return self._handing_over

    def leave(self) -> None:
        if self.link.up:
            self.link.connection.leaves_for = "leave"
            self._member.leave_now()
            self._transport.run()

    def close(self) -> None:
        super().close()
        if hasattr(self, "_transport"):
            self._transport.metadata.close()
