"""Takes the state machine's requests over the simulated network, as its thread would over TCP.

So that quiet time costs nothing, a heartbeat that would succeed is left unanswered, which keeps
the machine from sending another. It is answered when the next one would bring news.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import ceil, inf
from typing import Generic, TypeVar

from kafka import errors

from assignors.membership.member import Member
from assignors.network import messages
from simulator.engine.clock import Clock
from simulator.engine.member.group_consumer.metadata import BROKER, MetadataRequests
from simulator.engine.messages import error_name
from simulator.engine.metadata import Publisher
from simulator.engine.network import Link

M = TypeVar("M", bound=Member)


class MachineTransport(ABC, Generic[M]):
    def __init__(
        self,
        member: M,
        link: Link,
        publisher: Publisher,
        clock: Clock,
        wake: Callable[[], None],
        on_refusal: Callable[[str], None],
    ) -> None:
        self.member = member
        self._link = link
        self._clock = clock
        self._wake = wake
        self._on_refusal = on_refusal
        max_age_ms = round(member.settings.metadata_max_age * 1_000)
        self.metadata = MetadataRequests(publisher, clock, max_age_ms, self._answer, wake)
        self._quiet_heartbeat: tuple[messages.Request, object] | None = None
        """With its reply."""
        self._stuck: list[messages.Request] = []  # Sent into a dead connection, or to nobody.
        self._timer_ms = -1

    @property
    def in_session(self) -> bool:
        if self._quiet_heartbeat and self._link.heartbeat:
            return True
        return self._clock.now < self.member.session_ends * 1_000

    @property
    def awaits_sync(self) -> bool:
        """Whether the coordinator takes no commit from it, and its leader waits for metadata."""
        return False

    def run(self) -> None:
        """Step the machine until it has nothing more to do at this time."""
        member, now = self.member, self._clock.now / 1_000
        if self._stuck:
            self._resend()
        while requests := self._step(now):
            for request in requests:
                self._send(request)
        self._follow_identity()
        due = member.next_step_at(now)
        if not self._quiet_heartbeat and now < member.session_ends < due:
            due = member.session_ends
        if due < inf:
            due_ms = max(ceil(due * 1_000), self._clock.now + 1)
            if not self._clock.now < self._timer_ms <= due_ms:
                self._timer_ms = due_ms
                self._clock.at(due_ms, self._wake)

    def renew_session(self) -> None:
        """For the heartbeats that have been left out so far."""
        member, link = self.member, self._link
        if self._quiet_heartbeat and link.heartbeat and link.network.has_coordinator:
            ends = link.last_heartbeat_ms() / 1_000 + member.session_timeout
            member.session_ends = max(member.session_ends, ends)

    def end_quiet(self) -> None:
        """Let the machine send its next heartbeat."""
        if quiet := self._quiet_heartbeat:
            self._quiet_heartbeat = None
            self._answer(*quiet)

    @abstractmethod
    def _ask(self, request: messages.Request) -> None:
        """Put a request to the coordinator, which can be reached."""

    @abstractmethod
    def _follow_identity(self) -> None:
        """Have the link stand in for the heartbeats of the member, as it is now."""

    def _step(self, now: float) -> list[messages.Request]:
        return self.member.step(now)

    def _answer(self, request: messages.Request, outcome: object) -> None:
        member = self.member
        before = member.generation, member.active
        member.receive(request, outcome, self._clock.now / 1_000)
        is_out = before != (member.generation, member.active)
        if is_out and isinstance(outcome, errors.BrokerResponseError):
            self._on_refusal(error_name(outcome))

    def _send(self, request: messages.Request) -> None:
        link = self._link
        if isinstance(request, messages.AssignorCall):
            self._answer(request, request.function())
        elif isinstance(request, messages.FetchMetadata):
            self.metadata.send(request, awaited=self.awaits_sync)
        elif isinstance(request, messages.FindCoordinator):
            if link.reaches_coordinator:
                self._answer(request, BROKER)
            else:
                self._stuck.append(request)
        elif not link.up:
            self._stuck.append(request)
            self._clock.after(ceil(request.timeout * 1_000), self._time_out, request)
        elif not link.network.has_coordinator:
            self._answer(request, errors.NotCoordinatorError())
        else:
            self._ask(request)

    def _time_out(self, request: messages.Request) -> None:
        if request in self._stuck:
            self._stuck.remove(request)
            self._answer(request, errors.KafkaTimeoutError())
            self._reconnect()
            self._wake()

    def _reconnect(self) -> None:
        self._link.reconnect()

    def _resend(self) -> None:
        """The link or the coordinator may be back."""
        if self._link.reaches_coordinator:
            stuck, self._stuck = self._stuck, []
            for request in stuck:
                self._send(request)
