"""Carries the state machine's requests over the simulated network, as its thread would over TCP.

So that quiet time costs nothing, a heartbeat that would succeed is left unanswered, which keeps
the machine from sending another. It is answered when the next one would bring news.
"""

from collections.abc import Callable
from math import ceil, inf

from kafka import errors

from assignors.membership.classic import ClassicMember, State
from assignors.network import messages
from assignors.protocol.client import NO_GENERATION
from simulator.engine.clock import Clock
from simulator.engine.member.group_consumer.metadata import BROKER, MetadataRequests
from simulator.engine.messages import error_name
from simulator.engine.metadata import Publisher
from simulator.engine.network import Link

_FATAL = (errors.FencedInstanceIdError, errors.InconsistentGroupProtocolError)
_REBALANCING = (State.JOINING, State.SYNCING)


class Carrier:
    def __init__(
        self,
        member: ClassicMember,
        link: Link,
        publisher: Publisher,
        clock: Clock,
        wake: Callable[[], None],
        on_refusal: Callable[[str], None],
    ) -> None:
        self.joined: messages.Joined | None = None
        self.holds_joins = False
        """While this is set, a join is kept in `held_join` and not sent."""
        self.held_join: messages.Join | None = None
        self._member = member
        self._link = link
        self._clock = clock
        self._wake = wake
        self._on_refusal = on_refusal
        self._session_s = member.settings.session_timeout
        max_age_ms = round(member.settings.metadata_max_age * 1_000)
        self.metadata = MetadataRequests(publisher, clock, max_age_ms, self._answer, wake)
        self.awaited: messages.Join | messages.Sync | None = None
        self._quiet_heartbeat: messages.Heartbeat | None = None
        self._stuck: list[messages.Request] = []  # Sent into a dead connection, or to nobody.
        self._timer_ms = -1

    @property
    def in_session(self) -> bool:
        if self._quiet_heartbeat and self._link.heartbeat:
            return True
        return self._clock.now < self._member.session_ends * 1_000

    def run(self) -> None:
        """Step the machine until it has nothing more to do at this time."""
        member, now = self._member, self._clock.now / 1_000
        if self._stuck:
            self._resend()
        while requests := member.step(now):
            for request in requests:
                self._carry(request)
        self._follow_identity()
        due = member.next_step_at(now)
        if not self._quiet_heartbeat and now < member.session_ends < due:
            due = member.session_ends
        if due < inf:
            due_ms = max(ceil(due * 1_000), self._clock.now + 1)
            if not self._clock.now < self._timer_ms <= due_ms:
                self._timer_ms = due_ms
                self._clock.at(due_ms, self._wake)

    def _answer(self, request: messages.Request, outcome: object) -> None:
        generation = self._member.generation
        self._member.receive(request, outcome, self._clock.now / 1_000)
        if isinstance(outcome, errors.BrokerResponseError) and (
            isinstance(outcome, _FATAL) or generation != self._member.generation
        ):
            self._on_refusal(error_name(outcome))

    def _carry(self, request: messages.Request) -> None:
        link = self._link
        if isinstance(request, messages.Call):
            self._answer(request, request.function())
        elif isinstance(request, messages.FetchMetadata):
            self.metadata.carry(request, awaited=self._member.state is State.SYNCING)
        elif isinstance(request, messages.Join | messages.Sync):
            self.awaited = request
            self._send_awaited(request)
        elif isinstance(request, messages.FindCoordinator) and not link.reaches_coordinator:
            self._stuck.append(request)
        elif not link.up:
            self._stuck.append(request)
            self._clock.after(ceil(request.timeout * 1_000), self._time_out, request)
        elif not link.network.has_coordinator:
            self._answer(request, errors.NotCoordinatorError())
        else:
            self._ask(request)

    # Requests that the coordinator answers at once

    def _ask(self, request: messages.Request) -> None:
        if isinstance(request, messages.Heartbeat):
            self._heartbeat(request)
        elif isinstance(request, messages.FindCoordinator):
            self._answer(request, BROKER)
        elif isinstance(request, messages.Leave):
            self._link.send(request)
            self._answer(request, None)
        else:
            self._answer(request, self._link.exchange(request))

    def _time_out(self, request: messages.Request) -> None:
        if request in self._stuck:
            self._stuck.remove(request)
            self._link.reconnect()
            self._answer(request, errors.KafkaTimeoutError())
            if awaited := self.awaited:
                self.awaited = None
                self._answer(awaited, errors.KafkaConnectionError())
            self._wake()

    def _resend(self) -> None:
        """The link or the coordinator may be back."""
        if self._link.reaches_coordinator:
            stuck, self._stuck = self._stuck, []
            for request in stuck:
                self._carry(request)

    # Heartbeats

    def _heartbeat(self, request: messages.Heartbeat) -> None:
        if self._member.state not in _REBALANCING:  # Or else the join or sync brings the news.
            if error := self._link.exchange(request):
                self._answer(request, error)
                return
            self._link.stop_heartbeats()  # They are counted from this one.
        self._quiet_heartbeat = request

    def _follow_identity(self) -> None:
        member, link = self._member, self._link
        running, wanted = link.heartbeat, (member.generation, member.member_id)
        if member.generation == NO_GENERATION or not (member.route.coordinator and link.up):
            if running:
                link.stop_heartbeats()
        elif (
            not isinstance(running, messages.Heartbeat)
            or (running.generation, running.member_id) != wanted
        ):
            if running:
                link.stop_heartbeats()
            link.start_heartbeats(messages.Heartbeat(*wanted))

    def _interval_after(self, at_ms: int) -> int:
        return ceil(1_000 * self._member.interval_after(at_ms / 1_000))

    def renew_session(self) -> None:
        """For the heartbeats that have been left out so far."""
        member, link = self._member, self._link
        if self._quiet_heartbeat and link.heartbeat and link.network.has_coordinator:
            ends = link.last_heartbeat_ms() / 1_000 + self._session_s
            member.session_ends = max(member.session_ends, ends)

    def end_quiet(self) -> None:
        """Let the machine send its next heartbeat, unless it is waiting for a rebalance anyway."""
        waiting = self._member.state in _REBALANCING and self._link.reaches_coordinator
        if (request := self._quiet_heartbeat) and not waiting:
            self._quiet_heartbeat = None
            self._answer(request, None)

    # Joining and syncing

    def _send_awaited(self, request: messages.Join | messages.Sync) -> None:
        if not self.holds_joins:
            self._link.send(request)
        elif isinstance(request, messages.Join):
            self.held_join = request

    def release_join(self) -> None:
        self.holds_joins = False
        if join := self.held_join:
            self.held_join = None
            self._link.send(join)

    def on_reply(self, request: messages.Request, outcome: object) -> None:
        if request is not self.awaited:
            return  # The machine has given up on that request, and made another.
        self.awaited = None
        if isinstance(outcome, messages.Joined):
            self.joined = outcome
        elif isinstance(outcome, bytes):
            self._link.stop_heartbeats()  # They are counted from the sync.
            self._link.interval_after = self._interval_after
        self._answer(request, outcome)
        if isinstance(outcome, Exception) and not isinstance(outcome, errors.MemberIdRequiredError):
            self.end_quiet()
