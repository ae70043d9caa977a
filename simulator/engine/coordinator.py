"""One group's coordinator under the classic protocol.

Heartbeats that would succeed are not simulated. A session has a timer only once its member may
have fallen silent, and a member is nudged when its next heartbeat would get an error.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.messages import NO_MEMBER_ID, Error, Grant, Join, Joined, Peer, Plan
from simulator.engine.roster import Roster, Seat
from simulator.engine.states import Cause, State, advance
from simulator.scenario.durations import format_duration

NEW_MEMBER_TIMEOUT_MS = 300_000

_Seats: TypeAlias = dict[str, tuple[Peer, Join, Grant | None]]


class _Stored(NamedTuple):
    """What the offsets topic holds of the group: all that outlives a failover."""

    seats: _Seats
    generation: int = 0
    protocol: str = ""
    leader: str = NO_MEMBER_ID


class Coordinator:
    def __init__(
        self,
        group: str,
        clock: Clock,
        choices: Choices,
        emit: Callable[[trace.Event], None],
        initial_delay_ms: int,
    ) -> None:
        self._group = group
        self._clock = clock
        self._choices = choices
        self._emit = emit
        self._initial_delay_ms = initial_delay_ms
        self.offsets: dict[trace.Partition, int] = {}
        self.available = True
        self._phase = 0  # Counts changes of state, which cancel the timers of the state before.
        self._stored = _Stored({})
        self._load(self._stored)

    def _load(self, stored: _Stored) -> None:
        self.state = State.STABLE if stored.seats else State.EMPTY
        self.generation = stored.generation
        self.roster = Roster()
        self._protocol = stored.protocol
        self._leader = stored.leader
        self._issued: set[str] = set()
        self._joining: dict[Seat, None] = {}
        self._syncing: dict[Seat, None] = {}
        self._owing_sync: dict[Seat, None] = {}
        self._in_initial_delay = self._arrivals = False
        self._phase += 1
        for member_id, (peer, request, grant) in stored.seats.items():
            seat = Seat(member_id, peer, request, grant)
            self.roster.add(seat)
            self._touch(seat)

    def _store(self) -> None:
        seats = {s.member_id: (s.peer, s.request, s.grant) for s in self.roster.seats.values()}
        self._stored = _Stored(seats, self.generation, self._protocol, self._leader)

    def _store_succession(self, old: Seat, seat: Seat) -> None:
        """As `_store`, when nothing else has changed: a rolling restart would be quadratic."""
        del self._stored.seats[old.member_id]
        self._stored.seats[seat.member_id] = seat.peer, seat.request, seat.grant
        self._stored = self._stored._replace(leader=self._leader)

    def _move(self, cause: Cause) -> None:
        self.state = advance(self.state, cause)
        self._phase += 1

    def start_settled(self, members: Sequence[tuple[Peer, Join]], plan: Plan) -> str:
        """Begin in generation 1, with the first member as leader. Returns the protocol."""
        seats: _Seats = {join.member_id: (peer, join, None) for peer, join in members}
        self._load(_Stored(seats, 1, "", members[0][1].member_id))
        self._protocol = self._vote()
        self._accept(plan)
        return self._protocol

    # Joining

    def join(self, peer: Peer, request: Join) -> None:
        member_id = request.member_id
        seat = self.roster.find(member_id, request.instance_id)
        if not self.available:
            peer.answer(Error.NOT_COORDINATOR)
        elif isinstance(seat, Seat):
            self._rejoin(seat, request)
        elif not self.roster.shared_protocols(request):
            peer.answer(Error.INCONSISTENT_GROUP_PROTOCOL)
        elif member_id in self._issued:
            self._issued.remove(member_id)
            self._admit(Seat(member_id, peer, request))
        elif member_id != NO_MEMBER_ID:
            peer.answer(seat)
        else:
            self._greet(peer, request)

    def _greet(self, peer: Peer, request: Join) -> None:
        member_id = self._choices.member_id(self._group, peer.name, request.instance_id)
        if request.instance_id is None:
            self._issued.add(member_id)
            self._clock.after(request.session_timeout_ms, self._withdraw, member_id)
            peer.answer(Error.MEMBER_ID_REQUIRED, member_id)
        elif predecessor := self.roster.by_instance.get(request.instance_id):
            self._replace(predecessor, Seat(member_id, peer, request, predecessor.grant))
        else:
            self._admit(Seat(member_id, peer, request))

    def _withdraw(self, member_id: str) -> None:
        if member_id in self._issued:
            self._issued.remove(member_id)
            self._end_join_if_complete()

    def _admit(self, seat: Seat) -> None:
        if self.state is State.EMPTY:
            self._leader = seat.member_id
        seat.new = True
        self._arrivals = self._in_initial_delay
        self.roster.add(seat)
        self._joining[seat] = None
        self._clock.after(NEW_MEMBER_TIMEOUT_MS, self._expire_newcomer, seat)
        self._rebalance(f"{seat.peer.name} joins")

    def _expire_newcomer(self, seat: Seat) -> None:
        if seat.new and seat in self._joining:
            self._expel(seat, "join timeout")

    def _rejoin(self, seat: Seat, request: Join) -> None:
        before, seat.request = seat.request, request
        if self.state is State.PREPARING:
            self._joining[seat] = None
            self._end_join_if_complete()
            return
        if before.topics != request.topics:
            reason = "changes its subscription"
        elif before.protocols != request.protocols:
            reason = "rejoins"
        elif self.state is State.STABLE and seat.member_id == self._leader:
            reason = "rejoins as leader"
        else:
            seat.peer.answer(self._joined(seat))
            return
        self._joining[seat] = None
        self._rebalance(f"{seat.peer.name} {reason}")

    def _replace(self, old: Seat, seat: Seat) -> None:
        """A static member returns under a new id."""
        self._unseat(old, "replaced", Error.FENCED_INSTANCE_ID)
        self.roster.add(seat)
        self._touch(seat)
        if leads := self._leader == old.member_id:
            self._leader = seat.member_id
        if self.state is State.STABLE and self._vote() == self._protocol:
            self._store_succession(old, seat)
            name, now = seat.peer.name, self._clock.now
            self._emit(trace.Inherited(now, self._group, name, seat.member_id, old.peer.name))
            seat.peer.answer(Joined(seat.member_id, self.generation, self._protocol, leads, None))
        else:
            self._joining[seat] = None
            self._rebalance(f"{seat.peer.name} returns")

    def _rebalance(self, reason: str) -> None:
        if self.state is not State.PREPARING:
            self._prepare(reason)
        self._end_join_if_complete()

    def _prepare(self, reason: str) -> None:
        self._in_initial_delay = self.state is State.EMPTY
        self._move(Cause.TRIGGER)
        self._emit(trace.RebalanceStarted(self._clock.now, self._group, reason))
        self._owing_sync.clear()
        for seat in self._syncing:
            self._touch(seat)
            seat.peer.answer(Error.REBALANCE_IN_PROGRESS)
        self._syncing.clear()
        for seat in self.roster.seats.values():
            seat.peer.nudge()
        timeout_ms = self.roster.rebalance_timeout_ms()
        if self._in_initial_delay:
            delay_ms = self._initial_delay_ms
            self._clock.after(delay_ms, self._end_delay, self._phase, max(timeout_ms - delay_ms, 0))
        else:
            self._clock.after(timeout_ms, self._end_join, self._phase)

    def _end_delay(self, phase: int, left_ms: int) -> None:
        if phase != self._phase:
            return
        if self._arrivals and left_ms:
            self._arrivals = False
            delay_ms = min(self._initial_delay_ms, left_ms)
            self._clock.after(delay_ms, self._end_delay, phase, left_ms - delay_ms)
        else:
            self._in_initial_delay = self._arrivals = False
            self._end_join(phase)

    def _end_join_if_complete(self) -> None:
        if (
            len(self._joining) == len(self.roster.seats)
            and self.state is State.PREPARING
            and not self._issued
            and not self._in_initial_delay
        ):
            self._end_join(self._phase)

    def _end_join(self, phase: int) -> None:
        if phase != self._phase:
            return
        absent = []
        for seat in [seat for seat in self.roster.seats.values() if seat not in self._joining]:
            if seat.request.instance_id is None:
                self._unseat(seat, "join timeout")
            else:
                absent.append(seat)
        if self._joining:
            self._form_generation(absent)
        elif absent:
            self._clock.after(self.roster.rebalance_timeout_ms(), self._end_join, phase)
        else:
            self.generation += 1
            self._move(Cause.ALL_GONE)
            self._store()

    def _form_generation(self, absent: Sequence[Seat]) -> None:
        self.generation += 1
        self._move(Cause.JOIN_ENDED)
        self._protocol = self._vote()
        seats = self.roster.seats
        if seats.get(self._leader) not in self._joining:
            present = [seat.member_id for seat in seats.values() if seat in self._joining]
            self._leader = self._choices.successor(self._group, self.generation, present)
        for seat in self._joining:
            seat.new = False
            seat.peer.answer(self._joined(seat))
        self._joining.clear()
        for seat in seats.values():
            self._touch(seat)
        self._owing_sync = dict.fromkeys(seats.values())
        self._clock.after(self.roster.rebalance_timeout_ms(), self._end_sync, self._owing_sync)
        self._emit(
            trace.GenerationFormed(
                self._clock.now,
                self._group,
                self.generation,
                self._protocol,
                seats[self._leader].peer.name,
                tuple(seat.peer.name for seat in absent),
            )
        )

    def _vote(self) -> str:
        winners = self.roster.most_voted()
        if len(winners) == 1:
            return winners[0]
        return self._choices.break_tie(self._group, self.generation, winners)

    def _joined(self, seat: Seat) -> Joined:
        if seat.member_id != self._leader:
            return Joined(seat.member_id, self.generation, self._protocol, False, None)
        seats = self.roster.seats
        order = self._choices.order(self._group, self.generation, list(seats))
        members = [(member_id, seats[member_id].request) for member_id in order]
        return Joined(seat.member_id, self.generation, self._protocol, True, members)

    # Syncing

    def sync(
        self,
        peer: Peer,
        member_id: str,
        instance_id: str | None,
        generation: int,
        plan: Plan | None,
    ) -> None:
        if error := self.objection(member_id, instance_id, generation):
            peer.answer(error)
            return
        seat = self.roster.seats[member_id]
        self._owing_sync.pop(seat, None)
        self._syncing[seat] = None
        if self.state is State.COMPLETING:
            if plan is None:
                return
            self._move(Cause.LEADER_SYNCED)
            self._accept(plan)
        for seat in self._syncing:
            assert seat.grant is not None
            self._touch(seat)
            seat.peer.answer(seat.grant)
        self._syncing.clear()

    def _accept(self, plan: Plan) -> None:
        shares = []
        for member_id, seat in self.roster.seats.items():
            seat.grant = grant = plan.grants[member_id]
            shares.append(
                trace.Share(seat.peer.name, member_id, seat.request.topics, grant.partitions)
            )
        self._store()
        now, leader = self._clock.now, self.roster.seats[self._leader].peer.name
        self._emit(
            trace.Assigned(
                now, self._group, self.generation, self._protocol, leader, shares, plan.known
            )
        )

    def _end_sync(self, owing: dict[Seat, None]) -> None:
        if owing is self._owing_sync and owing:
            late = list(owing)
            for seat in late:
                self._unseat(seat, "sync timeout")
            self._rebalance(f"{late[0].peer.name} sent no SyncGroup")

    # Staying

    def objection(self, member_id: str, instance_id: str | None, generation: int) -> Error | None:
        """The error that a heartbeat or a sync would get now."""
        if not self.available:
            return Error.NOT_COORDINATOR
        seat = self.roster.find(member_id, instance_id)
        if isinstance(seat, Error):
            return seat
        if generation != self.generation:
            return Error.ILLEGAL_GENERATION
        return Error.REBALANCE_IN_PROGRESS if self.state is State.PREPARING else None

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> Error | None:
        error = self.objection(member_id, instance_id, generation)
        if error is None or error is Error.REBALANCE_IN_PROGRESS:
            self.roster.seats[member_id].heard_at_ms = self._clock.now
        return error

    def commit(
        self,
        member_id: str,
        instance_id: str | None,
        generation: int,
        offsets: Mapping[trace.Partition, int],
    ) -> Error | None:
        """Store offsets. Whether the member owns the partitions is never checked."""
        error = self.objection(member_id, instance_id, generation)
        if error is not None and error is not Error.REBALANCE_IN_PROGRESS:
            return error
        if self.state is State.COMPLETING:
            return Error.REBALANCE_IN_PROGRESS
        self.roster.seats[member_id].heard_at_ms = self._clock.now
        self.offsets.update(offsets)
        return None

    def watch(self, peer: Peer) -> None:
        """The peer's heartbeats have stopped: time its session."""
        if seat := self.roster.by_peer.get(peer):
            seat.watched = True
            self._set_session_timer(seat)

    def _touch(self, seat: Seat) -> None:
        seat.heard_at_ms = self._clock.now
        if seat.watched:
            self._set_session_timer(seat)

    def _session_end_ms(self, seat: Seat) -> int:
        heard_at_ms = max(seat.heard_at_ms, seat.peer.last_heartbeat(seat.member_id))
        return heard_at_ms + seat.request.session_timeout_ms

    def _set_session_timer(self, seat: Seat) -> None:
        if not seat.timer_set:
            seat.timer_set = True
            at_ms = max(self._session_end_ms(seat), self._clock.now)
            self._clock.at(at_ms, self._check_session, seat)

    def _check_session(self, seat: Seat) -> None:
        seat.timer_set = False
        waiting = seat in self._joining or seat in self._syncing
        if waiting or self.roster.seats.get(seat.member_id) is not seat:
            return
        if seat.peer.beating_as == seat.member_id:
            seat.watched = False
        elif self._session_end_ms(seat) > self._clock.now:
            self._set_session_timer(seat)
        else:
            self._expel(seat, "session timeout")

    # Leaving

    def leave(self, member_id: str, cause: trace.Removal) -> None:
        if seat := self.roster.seats.get(member_id):
            self._expel(seat, cause)
        else:
            self._withdraw(member_id)

    def _expel(self, seat: Seat, cause: trace.Removal) -> None:
        self._unseat(seat, cause)
        if cause == "session timeout":
            what = f"was silent for {format_duration(seat.request.session_timeout_ms)}"
        else:
            what = "left" if cause == "leave" else f"hit its {cause}"
        self._rebalance(f"{seat.peer.name} {what}")

    def _unseat(
        self, seat: Seat, cause: trace.Removal, error: Error = Error.UNKNOWN_MEMBER_ID
    ) -> None:
        self.roster.remove(seat)
        self._owing_sync.pop(seat, None)
        for waiting in (self._joining, self._syncing):
            if seat in waiting:
                del waiting[seat]
                seat.peer.answer(error)
        seat.peer.nudge()
        now = self._clock.now
        self._emit(trace.Removed(now, self._group, seat.peer.name, seat.member_id, cause))

    # Failover

    def unload(self) -> None:
        """Stop serving the group, and forget all that was not stored."""
        for seat in (*self._joining, *self._syncing):
            seat.peer.answer(Error.NOT_COORDINATOR)
        self.available = False
        self._load(_Stored({}))

    def reload(self) -> None:
        """Take the group over as it was last stored, with every session fresh."""
        self.available = True
        self._load(self._stored)
