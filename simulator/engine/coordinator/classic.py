"""A group under the classic protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from kafka import errors

from assignors.network.messages import (
    CommitOffsets,
    Described,
    DescribeGroup,
    Heartbeat,
    Join,
    Joined,
    Leave,
    Sync,
)
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.coordinator.classic_members import ClassicGroupMember, ClassicMembers
from simulator.engine.coordinator.classic_states import GroupState, StateChange, advance
from simulator.engine.coordinator.effects import Step
from simulator.engine.coordinator.members import removal_reason
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.messages import NO_MEMBER_ID, Connection, MemberAssignment, subscribed_topics

NEW_MEMBER_TIMEOUT_MS = 300_000

_StoredMembers: TypeAlias = dict[str, tuple[Connection, Join, MemberAssignment | None]]
_LEFT_OUT = MemberAssignment(b"", trace.NOTHING, frozenset())


class _Stored(NamedTuple):
    """What the offsets topic holds of the group: all that outlives a failover."""

    members: _StoredMembers
    generation: int = 0
    protocol: str = ""
    leader: str = NO_MEMBER_ID


class ClassicGroup:
    def __init__(
        self,
        name: str,
        step: Step,
        sessions: Sessions,
        choices: Choices,
        initial_delay_ms: int,
        decode: Callable[[bytes], MemberAssignment],
    ) -> None:
        self._name = name
        self._step = step
        self._sessions = sessions
        self._choices = choices
        self._initial_delay_ms = initial_delay_ms
        self._decode = decode
        self._phase = 0  # Counts changes of state, which cancel the timers of the state before.
        self._stored = _Stored({})
        self._restore(self._stored)

    def _restore(self, stored: _Stored) -> None:
        self.state = GroupState.STABLE if stored.members else GroupState.EMPTY
        self.generation = stored.generation
        self.members = ClassicMembers()
        self.protocol = stored.protocol
        self._leader = stored.leader
        self._pending_ids: set[str] = set()
        self._awaiting_join: dict[ClassicGroupMember, None] = {}
        self._awaiting_sync: dict[ClassicGroupMember, Sync] = {}
        self._pending_sync: dict[ClassicGroupMember, None] = {}  # They have yet to send SyncGroup.
        self._in_initial_delay = self._arrivals = False
        self._phase += 1
        for member_id, (connection, request, assignment) in stored.members.items():
            self._add(ClassicGroupMember(member_id, connection, request, assignment))

    def _store(self) -> None:
        members = {
            member_id: (member.connection, member.request, member.assignment)
            for member_id, member in self.members.by_id.items()
        }
        self._stored = _Stored(members, self.generation, self.protocol, self._leader)

    def _store_succession(self, old: ClassicGroupMember, new: ClassicGroupMember) -> None:
        """As `_store`, when nothing else has changed: a rolling restart would be quadratic."""
        del self._stored.members[old.member_id]
        self._stored.members[new.member_id] = new.connection, new.request, new.assignment
        self._stored = self._stored._replace(leader=self._leader)

    def _move(self, cause: StateChange) -> None:
        self.state = advance(self.state, cause)
        self._phase += 1

    def start_stable(
        self,
        members: Sequence[tuple[Connection, Join]],
        assignments: Mapping[str, MemberAssignment],
    ) -> str:
        stored: _StoredMembers = {join.member_id: (at, join, None) for at, join in members}
        self._restore(_Stored(stored, 1, "", members[0][1].member_id))
        self.protocol = self._vote()
        self._accept(assignments)
        return self.protocol

    # Migration

    def release_members(self) -> list[ClassicGroupMember]:
        """Let the members go to the consumer protocol, and be an empty group that never was."""
        members = [*self.members.by_id.values()]
        self._refuse_all_waiting(errors.RebalanceInProgressError)
        self._stored = _Stored({})
        self._restore(self._stored)
        return members

    def take_over(
        self, members: Sequence[ClassicGroupMember], generation: int, reason: str | None
    ) -> None:
        """Go on from the consumer protocol. With a reason, start with a rebalance."""
        stored = {
            each.member_id: (each.connection, each.request, each.assignment) for each in members
        }
        leader_id = self._choices.successor(self._name, generation + 1, list(stored))
        self._restore(_Stored(stored, generation, "", leader_id))
        self.protocol = self._vote()
        self._store()
        if reason is None:
            self._step.alert([member.connection for member in members])
        else:
            self._prepare(reason)

    # Joining

    def join(self, sender: Connection, request: Join) -> Joined | Exception | None:
        member_id = request.member_id
        member = self.members.find(member_id, sender.instance_id)
        if isinstance(member, ClassicGroupMember):
            return self._rejoin(member, request)
        if not self.members.shared_protocols(request):
            return errors.InconsistentGroupProtocolError()
        if member_id in self._pending_ids:
            self._pending_ids.remove(member_id)
            self._admit(ClassicGroupMember(member_id, sender, request))
            return None
        if member_id == NO_MEMBER_ID:
            return self._issue_id(sender, request)
        return member  # The error that says why it is not known.

    def _issue_id(self, sender: Connection, request: Join) -> Joined | Exception | None:
        member_id = self._choices.member_id(self._name, sender.client_id, sender.instance_id)
        if sender.instance_id is None:
            self._pending_ids.add(member_id)
            self._step.after(sender.session_timeout_ms, self._withdraw_id, member_id)
            return errors.MemberIdRequiredError(member_id)
        if old := self.members.by_instance.get(sender.instance_id):
            return self._replace(
                old, ClassicGroupMember(member_id, sender, request, old.assignment)
            )
        self._admit(ClassicGroupMember(member_id, sender, request))
        return None

    def _withdraw_id(self, member_id: str) -> None:
        if member_id in self._pending_ids:
            self._pending_ids.remove(member_id)
            self._end_join_if_complete()

    def _add(self, member: ClassicGroupMember) -> None:
        self.members.add(member)
        timeout_ms = member.connection.session_timeout_ms
        self._sessions.open(member.member_id, timeout_ms, self._expire_session)

    def _admit(self, member: ClassicGroupMember) -> None:
        if self.state is GroupState.EMPTY:
            self._leader = member.member_id
        member.new = True
        self._arrivals = self._in_initial_delay
        self._add(member)
        self._awaiting_join[member] = None
        self._step.after(NEW_MEMBER_TIMEOUT_MS, self._expire_newcomer, member)
        self._rebalance(f"{member.name} joins")

    def _expire_newcomer(self, member: ClassicGroupMember) -> None:
        if member.new and member in self._awaiting_join:
            self._remove_and_rebalance(member, "join timeout")

    def _rejoin(self, member: ClassicGroupMember, request: Join) -> Joined | None:
        before, member.request = member.request, request
        if self.state is GroupState.PREPARING:
            self._awaiting_join[member] = None
            self._end_join_if_complete()
            return None
        if subscribed_topics(before) != member.topics:
            reason = "changes its subscription"
        elif before.protocols != request.protocols:
            reason = "rejoins"
        elif self.state is GroupState.STABLE and member.member_id == self._leader:
            reason = "rejoins as leader"
        else:
            return self._joined(member)
        self._awaiting_join[member] = None
        self._rebalance(f"{member.name} {reason}")
        return None

    def _replace(self, old: ClassicGroupMember, new: ClassicGroupMember) -> Joined | None:
        """A static member returns under a new id."""
        self._remove(old, "replaced", errors.FencedInstanceIdError)
        self._add(new)
        if leads := self._leader == old.member_id:
            self._leader = new.member_id
        if self.state is not GroupState.STABLE or self._vote() != self.protocol:
            self._awaiting_join[new] = None
            self._rebalance(f"{new.name} returns")
            return None
        self._store_succession(old, new)
        step = self._step
        step.emit(trace.Inherited(step.now, self._name, new.name, new.member_id, old.name))
        listed = self._listed(list(self.members.by_id)) if leads else ()
        return Joined(self.generation, new.member_id, self._leader, self.protocol, listed, leads)

    def _rebalance(self, reason: str) -> None:
        if self.state is not GroupState.PREPARING:
            self._prepare(reason)
        self._end_join_if_complete()

    def _prepare(self, reason: str) -> None:
        step = self._step
        self._in_initial_delay = self.state is GroupState.EMPTY
        if self.state is GroupState.COMPLETING:
            for member in self.members.by_id.values():
                member.assignment = None
        self._move(StateChange.TRIGGER)
        step.emit(trace.RebalanceStarted(step.now, self._name, reason))
        self._pending_sync.clear()
        for member, sync in self._awaiting_sync.items():
            self._sessions.touch(member.member_id)
            step.reply(member.connection, sync, errors.RebalanceInProgressError())
        self._awaiting_sync.clear()
        step.alert([member.connection for member in self.members.by_id.values()])
        timeout_ms = self.members.rebalance_timeout_ms()
        if self._in_initial_delay:
            delay_ms = self._initial_delay_ms
            step.after(delay_ms, self._end_delay, self._phase, max(timeout_ms - delay_ms, 0))
        else:
            step.after(timeout_ms, self._end_join, self._phase)

    def _end_delay(self, phase: int, left_ms: int) -> None:
        if phase != self._phase:
            return
        if self._arrivals and left_ms:
            self._arrivals = False
            delay_ms = min(self._initial_delay_ms, left_ms)
            self._step.after(delay_ms, self._end_delay, phase, left_ms - delay_ms)
        else:
            self._in_initial_delay = self._arrivals = False
            self._end_join(phase)

    def _end_join_if_complete(self) -> None:
        if (
            len(self._awaiting_join) == len(self.members.by_id)
            and self.state is GroupState.PREPARING
            and not self._pending_ids
            and not self._in_initial_delay
        ):
            self._end_join(self._phase)

    def _end_join(self, phase: int) -> None:
        if phase != self._phase:
            return
        absent = []
        for member in [m for m in self.members.by_id.values() if m not in self._awaiting_join]:
            if member.instance_id is None:
                self._remove(member, "join timeout")
            else:
                absent.append(member)
        if self._awaiting_join:
            self._form_generation(absent)
        elif absent:
            self._step.after(self.members.rebalance_timeout_ms(), self._end_join, phase)
        else:
            self.generation += 1
            self._move(StateChange.ALL_GONE)
            self._store()

    def _form_generation(self, absent: Sequence[ClassicGroupMember]) -> None:
        step, members = self._step, self.members.by_id
        self.generation += 1
        self._move(StateChange.JOIN_ENDED)
        self.protocol = self._vote()
        if members.get(self._leader) not in self._awaiting_join:
            present = [key for key, member in members.items() if member in self._awaiting_join]
            self._leader = self._choices.successor(self._name, self.generation, present)
        for member in self._awaiting_join:
            member.new = False
            step.reply(member.connection, member.request, self._joined(member))
        self._awaiting_join.clear()
        for member_id in members:
            self._sessions.touch(member_id)
        self._pending_sync = dict.fromkeys(members.values())
        step.after(self.members.rebalance_timeout_ms(), self._end_sync, self._pending_sync)
        leader, missed = members[self._leader].name, tuple(member.name for member in absent)
        step.emit(
            trace.GenerationFormed(
                step.now, self._name, self.generation, self.protocol, leader, missed
            )
        )

    def _vote(self) -> str:
        winners = self.members.most_voted()
        if len(winners) == 1:
            return winners[0]
        return self._choices.break_tie(self._name, self.generation, winners)

    def _joined(self, member: ClassicGroupMember) -> Joined:
        listed: Sequence[tuple[str, str | None, bytes]] = ()
        if member.member_id == self._leader:
            member_ids = list(self.members.by_id)
            listed = self._listed(self._choices.order(self._name, self.generation, member_ids))
        return Joined(self.generation, member.member_id, self._leader, self.protocol, listed)

    def _listed(self, member_ids: Sequence[str]) -> list[tuple[str, str | None, bytes]]:
        members = [self.members.by_id[member_id] for member_id in member_ids]
        return [(m.member_id, m.instance_id, m.request.protocols[self.protocol]) for m in members]

    # Syncing

    def sync(self, sender: Connection, request: Sync) -> Exception | None:
        if error := self._check(sender, request):
            return error
        member = self.members.by_id[request.member_id]
        self._pending_sync.pop(member, None)
        self._awaiting_sync[member] = request
        if self.state is GroupState.COMPLETING:
            if request.member_id != self._leader:
                return None
            self._move(StateChange.LEADER_SYNCED)
            decoded = {key: self._decode(each) for key, each in request.assignments.items()}
            self._accept(decoded, sender.known, sender.racks)
        for member, sync in self._awaiting_sync.items():
            self._send_assignment(member, sync)
        self._awaiting_sync.clear()
        return None

    def _send_assignment(self, member: ClassicGroupMember, sync: Sync) -> None:
        step, assignment = self._step, member.assignment
        assert assignment is not None
        self._sessions.touch(member.member_id)
        step.reply(member.connection, sync, assignment.encoded)
        who = self._name, member.name, member.member_id
        step.emit(trace.AssignmentSent(step.now, *who, self.generation, assignment.partitions))

    def _accept(
        self,
        assignments: Mapping[str, MemberAssignment],
        known: Mapping[str, int] | None = None,
        racks: Mapping[int, str | None] | None = None,
    ) -> None:
        targets = []
        for member_id, member in self.members.by_id.items():
            member.assignment = assignment = assignments.get(member_id, _LEFT_OUT)
            name, topics = member.connection.client_id, member.topics
            targets.append(trace.MemberTarget(name, member_id, topics, assignment.partitions))
        self._store()
        now, leader = self._step.now, self.members.by_id[self._leader].name
        self._step.emit(
            trace.TargetComputed(
                now, self._name, self.generation, self.protocol, leader, targets, known, racks
            )
        )

    def _end_sync(self, pending: dict[ClassicGroupMember, None]) -> None:
        if pending is self._pending_sync and pending:
            late = list(pending)
            for member in late:
                self._remove(member, "sync timeout")
            self._rebalance(f"{late[0].name} sent no SyncGroup")

    # Heartbeats and commits

    def _check(
        self, sender: Connection, request: Heartbeat | Sync | CommitOffsets
    ) -> Exception | None:
        member = self.members.find(request.member_id, sender.instance_id)
        if not isinstance(member, ClassicGroupMember):
            return member
        if request.generation != self.generation:
            return errors.IllegalGenerationError()
        return errors.RebalanceInProgressError() if self.state is GroupState.PREPARING else None

    def has_news(self, sender: Connection, heartbeat: Heartbeat) -> bool:
        """Whether this heartbeat would get anything but the usual answer."""
        return self._check(sender, heartbeat) is not None

    def heartbeat(self, sender: Connection, request: Heartbeat) -> Exception | None:
        error = self._check(sender, request)
        if error is None or isinstance(error, errors.RebalanceInProgressError):
            self._sessions.touch(request.member_id)
        return error

    def check_commit(self, sender: Connection, request: CommitOffsets) -> Exception | None:
        """Whether the member owns the partitions is never checked."""
        error = self._check(sender, request)
        if error and not isinstance(error, errors.RebalanceInProgressError):
            return error
        if self.state is GroupState.COMPLETING:
            return errors.RebalanceInProgressError()
        self._sessions.touch(request.member_id)
        return None

    def describe(self, sender: Connection, request: DescribeGroup) -> Described:
        if self.state is not GroupState.STABLE:
            return Described("", {})
        members, protocol = self.members.by_id.values(), self.protocol
        return Described(
            protocol,
            {
                key: each.request.protocols[protocol]
                for key, each in self.members.by_instance.items()
            },
            [each.assignment.encoded for each in members if each.assignment],
            [each.request.protocols[protocol] for each in members],
        )

    # Leaving

    def leave(self, sender: Connection, request: Leave) -> None:
        if member := self.members.find_leaving(request.member_id, sender.instance_id):
            self._remove_and_rebalance(member, sender.leaves_for)
        else:
            self._withdraw_id(request.member_id)

    def _expire_session(self, member_id: str) -> None:
        member = self.members.by_id[member_id]
        if member not in self._awaiting_join and member not in self._awaiting_sync:
            self._remove_and_rebalance(member, "session timeout")

    def _remove_and_rebalance(self, member: ClassicGroupMember, cause: trace.Removal) -> None:
        self._remove(member, cause)
        self._rebalance(removal_reason(member.name, cause, member.connection.session_timeout_ms))

    def _remove(
        self,
        member: ClassicGroupMember,
        cause: trace.Removal,
        error: type[Exception] = errors.UnknownMemberIdError,
    ) -> None:
        step = self._step
        self.members.remove(member)
        self._sessions.close(member.member_id)
        self._pending_sync.pop(member, None)
        if member in self._awaiting_join:
            del self._awaiting_join[member]
            step.reply(member.connection, member.request, error())
        if sync := self._awaiting_sync.pop(member, None):
            step.reply(member.connection, sync, error())
        step.alert([member.connection])
        step.emit(trace.Removed(step.now, self._name, member.name, member.member_id, cause))

    # Failover

    def unload(self) -> None:
        self._refuse_all_waiting(errors.NotCoordinatorError)
        self._restore(_Stored({}))

    def _refuse_all_waiting(self, error: type[Exception]) -> None:
        for member in self._awaiting_join:
            self._step.reply(member.connection, member.request, error())
        for member, sync in self._awaiting_sync.items():
            self._step.reply(member.connection, sync, error())

    def load(self) -> None:
        self._restore(self._stored)
        self._step.emit(trace.GroupLoaded(self._step.now, self._name))
