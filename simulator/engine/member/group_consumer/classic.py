"""`GroupConsumer` under the classic protocol: its assignors, and its joins, which have to wait."""

from math import ceil
from typing import Any

from kafka import errors

from assignors.membership.classic import ClassicMember, State
from assignors.network.messages import Heartbeat, Join, Joined, Leave, Request, Sync
from assignors.protocol.client import NO_GENERATION, ReportedPartitions
from assignors.protocol.codec import Subscription, write_subscription
from simulator import trace
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.member.client import FUTILE_REJOINS
from simulator.engine.member.group_consumer.assignors import MachineAssignors
from simulator.engine.member.group_consumer.client import GroupConsumerClient
from simulator.engine.member.group_consumer.transport import MachineTransport
from simulator.engine.messages import MemberAssignment

_REBALANCING = (State.JOINING, State.SYNCING)
_FUTILE_REJOINS_IF_CONVERTED = 10
"""There a member joins several times in one epoch, for each step towards its target."""


class ClassicTransport(MachineTransport[ClassicMember]):
    joined: Joined | None = None
    holds_joins = False
    """While this is set, a join is kept in `held_join` and not sent."""
    held_join: Join | None = None
    awaited: Join | Sync | None = None

    @property
    def awaits_sync(self) -> bool:
        return self.member.state is State.SYNCING

    def end_quiet(self) -> None:
        """Not while it is waiting for a rebalance anyway."""
        if not (self.member.state in _REBALANCING and self._link.reaches_coordinator):
            super().end_quiet()

    def release_join(self) -> None:
        self.holds_joins = False
        if join := self.held_join:
            self.held_join = None
            self._link.send(join)

    def on_reply(self, request: Request, outcome: object) -> None:
        if request is not self.awaited:
            return  # The machine has given up on that request, and made another.
        self.awaited = None
        if isinstance(outcome, Joined):
            self.joined = outcome
        elif isinstance(outcome, bytes):
            self._link.stop_heartbeats()  # They are counted from the sync.
            self._link.interval_after = self._interval_after
        self._answer(request, outcome)
        if isinstance(outcome, Exception) and not isinstance(outcome, errors.MemberIdRequiredError):
            self.end_quiet()

    def _send(self, request: Request) -> None:
        if not isinstance(request, Join | Sync):
            super()._send(request)
            return
        self.awaited = request
        if not self.holds_joins:
            self._link.send(request)
        elif isinstance(request, Join):
            self.held_join = request

    def _ask(self, request: Request) -> None:
        if isinstance(request, Heartbeat):
            self._heartbeat(request)
        elif isinstance(request, Leave):
            self._link.send(request)
            self._answer(request, None)
        else:
            self._answer(request, self._link.exchange(request))

    def _reconnect(self) -> None:
        super()._reconnect()
        if awaited := self.awaited:
            self.awaited = None
            self._answer(awaited, errors.KafkaConnectionError())

    def _heartbeat(self, request: Heartbeat) -> None:
        if self.member.state not in _REBALANCING:  # Or else the join or sync brings the news.
            if error := self._link.exchange(request):
                self._answer(request, error)
                return
            self._link.stop_heartbeats()  # They are counted from this one.
        self._quiet_heartbeat = request, None

    def _follow_identity(self) -> None:
        member, link = self.member, self._link
        if member.generation == NO_GENERATION or not (member.route.coordinator and link.up):
            if link.heartbeat:
                link.stop_heartbeats()
            return
        sending, identity = link.heartbeat, (member.generation, member.member_id)
        if isinstance(sending, Heartbeat) and (sending.generation, sending.member_id) == identity:
            return
        if sending:
            link.stop_heartbeats()
        link.start_heartbeats(Heartbeat(*identity))

    def _interval_after(self, at_ms: int) -> int:
        return ceil(1_000 * self.member.interval_after(at_ms / 1_000))


class ClassicGroupConsumer(GroupConsumerClient):
    _transport: ClassicTransport
    _member: ClassicMember
    _same_generation = (NO_GENERATION, 0)

    def start(self) -> None:
        hosted = MemberAssignors(self._spec, self._context, self._application, self)
        assignors = MachineAssignors(hosted, self._context, self.link.connection)
        self._start(ClassicTransport, ClassicMember(self._settings(), lambda _: assignors))

    # A group that starts settled

    def join_request(self) -> Join:
        self._transport.holds_joins = True
        self._transport.run()
        assert self._transport.held_join is not None
        join = self._transport.held_join
        join.member_id = self.member_id
        return join

    def resume_in(
        self, protocol: str, held: MemberAssignment, leads: tuple[str, ...] | None
    ) -> None:
        """Play the machine the replies that have made it a member of generation 1."""
        transport = self._transport
        joined = Joined(1, self.member_id, "another member", protocol, skip_assignment=True)
        if leads is not None:
            everything = write_subscription(Subscription(leads))
            listed = [(self.member_id, self._spec.instance_id, everything)]
            joined = joined._replace(leader=self.member_id, members=listed)
        assert transport.awaited is not None
        transport.on_reply(transport.awaited, joined)
        self._step()
        transport.held_join, transport.holds_joins = None, False
        transport.on_reply(transport.awaited, held.encoded)
        self.link.interval_after = None
        self._wake()

    # For its assignors

    @property
    def rebalancing(self) -> bool:
        return not self._member.settled

    def owned_partitions(self) -> ReportedPartitions:
        return self._member.owned_partitions()

    def request_rejoin(self) -> None:
        self._stale = True
        if hasattr(self, "_member"):  # Or else it is only being built, and will join anyway.
            self._member.request_rejoin()

    # Rejoining without end

    def _on_rebalanced(self) -> None:
        """A member whose rejoins change nothing would go on for ever, in no time at all."""
        generation, times = self._same_generation
        # A converted group has it rejoin at every heartbeat until it has finished revoking.
        again = generation == self.epoch and not self._member.ownership.revoking
        times = times + 1 if again else 1
        self._same_generation = self.epoch, times
        converted = self._transport.joined is not None and not self._transport.joined.leader
        most = _FUTILE_REJOINS_IF_CONVERTED if converted else FUTILE_REJOINS
        if times >= most and not self._member.settled:
            self._transport.holds_joins, self._settled = True, False
            where = self._clock.now, self._context.group, self._spec.name
            reason = "its assignor asks to rejoin"
            self._context.emit(trace.Spinning(*where, self.member_id, self.epoch, reason))

    def on_reply(self, request: Request, outcome: Any) -> None:
        self._transport.on_reply(request, outcome)
        self._wake()

    def on_heartbeat_due(self) -> None:
        self._let_it_join()
        super().on_heartbeat_due()

    def subscribe(self, topics: tuple[str, ...]) -> None:
        self._same_generation = (NO_GENERATION, 0)
        self._let_it_join()
        super().subscribe(topics)

    def _let_it_join(self) -> None:
        if self._transport.holds_joins:
            self._same_generation = (NO_GENERATION, 0)
            self._transport.release_join()
