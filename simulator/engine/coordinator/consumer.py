"""A group under the consumer protocol (KIP-848): one request, ConsumerGroupHeartbeat, does it all.

The broker computes a target, and each member moves towards its part in its own heartbeats.
"""

from collections.abc import Callable, Iterable, Sequence

from kafka import errors

from assignors.network.messages import JOIN_EPOCH, STATIC_LEAVE_EPOCH, CommitOffsets
from simulator import trace
from simulator.engine.coordinator.consumer_members import ConsumerGroupMember, ConsumerMembers
from simulator.engine.coordinator.consumer_target import Target
from simulator.engine.coordinator.effects import Step
from simulator.engine.coordinator.heartbeats import Heartbeats
from simulator.engine.coordinator.members import removal_reason
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.messages import Connection, HeartbeatByName, ReplyByName
from simulator.engine.metadata import Snapshot
from simulator.scenario.settings import ClusterSettings
from simulator.trace import Partitions

SMALL_GROUP = 50
"""In a larger group, a heartbeat that would only raise a member's epoch is not simulated.

The member catches up in its next one that matters. Otherwise a rolling restart would be quadratic.
"""


class ConsumerGroup:
    def __init__(
        self,
        name: str,
        step: Step,
        sessions: Sessions,
        heartbeats: Heartbeats,
        settings: ClusterSettings,
        target: Target,
        downgrade: Callable[[str | None], None],
    ) -> None:
        """`downgrade` turns the group classic, and rebalances it if it is given a reason."""
        self.name = name
        self.members = ConsumerMembers(name, step)
        self.target = target
        self.downgrade = downgrade
        self._step = step
        self._sessions = sessions
        self._settings = settings
        self._heartbeats = heartbeats
        self._expected_id: str | None = None  # Whose heartbeat will bring the target up to date.
        self._reminder_ms = -1

    def take_over(
        self, members: Sequence[ConsumerGroupMember], epoch: int, assignor: str = ""
    ) -> None:
        """Begin with members that have reached their target already."""
        for member in members:
            member.epoch = member.previous_epoch = epoch
            member.target = member.assigned
            self._add(member)
        self.target.take_over(epoch, assignor or self.target.assignor)
        for member in members:
            self.members.note(member)

    # Heartbeats

    def heartbeat(self, sender: Connection, request: HeartbeatByName) -> ReplyByName | Exception:
        member = self.members.find(request.member_id, sender.instance_id)
        if request.epoch == JOIN_EPOCH:
            return self._join(sender, request)
        if isinstance(member, Exception):
            return member
        if request.epoch < JOIN_EPOCH:
            self._leave(member, request)
            return ReplyByName(request.epoch, None)
        if request.epoch != member.epoch and not _missed_a_reply(member, request):
            return errors.FencedMemberEpochError()
        reason = None
        if request.topics != member.topics:
            self.resubscribe(member, request.topics)
            reason = f"{member.name} changes its subscription"
        before = member.assigned
        self._advance(member, reason, request.owned)
        return self._reply(member, with_assignment=member.assigned != before)

    def _join(self, sender: Connection, request: HeartbeatByName) -> ReplyByName | Exception:
        old = self.members.by_instance.get(sender.instance_id or "")
        if old and not old.join and old.epoch != STATIC_LEAVE_EPOCH:
            return errors.UnreleasedInstanceIdError()
        reason = None
        member = self.members.by_id.get(request.member_id)
        if old or member is None:
            member = member_of(sender, request)
            assignor = self.target.assignor
            reason = self.admit(member)
            if reason is None and self.target.assignor != assignor:
                reason = f"{member.name} changes the group's assignor"
        elif request.topics != member.topics:
            self.resubscribe(member, request.topics)
            reason = f"{member.name} changes its subscription"
        self._advance(member, reason, request.owned)
        return self._reply(member, with_assignment=True)

    def _advance(
        self, member: ConsumerGroupMember, reason: str | None, owned: Partitions | None
    ) -> None:
        self._sessions.touch(member.member_id)
        self.update_epoch(reason)
        self.update_target(member)
        if self.reconcile(member, owned, resubscribed=reason is not None):
            member.deadlines.clear()
            if member.state == "UNREVOKED_PARTITIONS":
                self.set_deadline(member, "rebalance timeout")
        self.expect_heartbeat(other_than=member.member_id)

    def _reply(self, member: ConsumerGroupMember, *, with_assignment: bool) -> ReplyByName:
        if with_assignment:
            self.note_sent(member)
        return ReplyByName(member.epoch, member.assigned if with_assignment else None)

    def check_commit(self, sender: Connection, request: CommitOffsets) -> Exception | None:
        """The current epoch may commit anything; an older one, what it has had ever since."""
        member = self.members.by_id.get(request.member_id)
        if member is None:
            return errors.UnknownMemberIdError()
        epoch = request.generation
        if epoch == member.epoch or (
            epoch < member.epoch
            and all(self.members.had_since(member, p, epoch) for p in request.offsets)
        ):
            return None
        return errors.IllegalGenerationError() if member.join else errors.StaleMemberEpochError()

    # The steps of a heartbeat, which a classic member's JoinGroup takes too

    def admit(self, member: ConsumerGroupMember) -> str | None:
        """Add a member, or replace a static one. Returns why the group epoch must rise, if so."""
        old = self.members.by_instance.get(member.instance_id or "")
        if old is None:
            self._add(member)
            return f"{member.name} joins"
        member.state, member.target = old.state, old.target
        member.assigned, member.revoking = old.assigned, old.revoking
        member.remote_assignor = member.remote_assignor or old.remote_assignor
        self._forget(old, "replaced")
        self._add(member)
        step = self._step
        step.emit(trace.Inherited(step.now, self.name, member.name, member.member_id, old.name))
        self.members.note(member)
        return f"{member.name} returns with other topics" if member.topics != old.topics else None

    def _add(self, member: ConsumerGroupMember) -> None:
        self.members.add(member)
        self.target.add(member)
        self.open_session(member)

    def open_session(self, member: ConsumerGroupMember) -> None:
        self._sessions.open(member.member_id, self._session_ms(member), self._expire_session)

    def _session_ms(self, member: ConsumerGroupMember) -> int:
        if member.join:
            return member.connection.session_timeout_ms
        return self._settings.consumer_session_timeout_ms

    def resubscribe(self, member: ConsumerGroupMember, topics: tuple[str, ...]) -> None:
        self.target.remove(member)
        member.topics = topics
        self.target.add(member)

    def update_epoch(self, reason: str | None) -> None:
        if reason is None and (topic := self.target.changed_topic):
            reason = f"{topic} has changed"
        if reason is not None:
            self.target.raise_epoch(reason)

    def update_target(self, sender: ConsumerGroupMember) -> None:
        if not self.target.outdated or self._step.now < self.target.due_ms:
            return
        members, changed = self.members, self.target.compute()
        concerned: Iterable[ConsumerGroupMember] = members.by_id.values()
        if len(members.by_id) > SMALL_GROUP:
            concerned = [*changed, *members.short_of_target, *members.classic]
        self._step.alert([member.connection for member in concerned if member is not sender])

    def reconcile(
        self, member: ConsumerGroupMember, owned: Partitions | None, *, resubscribed: bool
    ) -> bool:
        epoch, existing = self.target.assignment_epoch, self.target.snapshot.topics
        return self.members.reconcile(member, epoch, existing, owned, resubscribed=resubscribed)

    def note_sent(self, member: ConsumerGroupMember) -> None:
        who = self.name, member.name, member.member_id
        self._step.emit(trace.AssignmentSent(self._step.now, *who, member.epoch, member.assigned))

    # No timer computes a target: the next heartbeat does, so that one must really be sent.

    def on_metadata(self, snapshot: Snapshot) -> None:
        self.target.on_metadata(snapshot)
        self.expect_heartbeat()

    def expect_heartbeat(self, other_than: str | None = None) -> None:
        """`other_than` is a member whose awaited heartbeat has come, or never will."""
        step, target = self._step, self.target
        needed = target.outdated or target.changed_topic
        if other_than == self._expected_id or not needed:
            self._expected_id = None
        if self._expected_id or not needed:
            return
        reminder_ms = target.due_ms - 1
        if not target.changed_topic and step.now < reminder_ms:
            if self._reminder_ms != reminder_ms:
                self._reminder_ms = reminder_ms
                step.after(reminder_ms - step.now, self.expect_heartbeat)
            return
        by_id = self.members.by_id
        if len(by_id) <= SMALL_GROUP:
            step.alert([member.connection for member in by_id.values() if not member.join])
            return
        self._expected_id = self._heartbeats.first(step.now + 1, by_id)
        if self._expected_id:
            step.alert([by_id[self._expected_id].connection])

    # Leaving

    def _leave(self, member: ConsumerGroupMember, request: HeartbeatByName) -> None:
        if request.epoch == STATIC_LEAVE_EPOCH:
            member.deadlines.clear()
            self.members.set_aside(member)
        else:
            self.remove(member, member.connection.leaves_for)

    def set_deadline(self, member: ConsumerGroupMember, cause: trace.Removal) -> None:
        """Remove the member after its rebalance timeout, unless its `deadlines` change by then."""
        member.deadlines[cause] = token = object()
        self._step.after(member.rebalance_timeout_ms, self._miss_deadline, member, cause, token)

    def _miss_deadline(
        self, member: ConsumerGroupMember, cause: trace.Removal, token: object
    ) -> None:
        if member.deadlines.get(cause) is token:
            self.remove(member, cause)

    def _expire_session(self, member_id: str) -> None:
        self.remove(self.members.by_id[member_id], "session timeout")

    def remove(self, member: ConsumerGroupMember, cause: trace.Removal) -> None:
        self._forget(member, cause)
        reason = removal_reason(member.name, cause, self._session_ms(member))
        if self.may_downgrade:
            self.downgrade(reason)
        else:
            self.target.raise_epoch(reason)
            self.expect_heartbeat(other_than=member.member_id)

    @property
    def may_downgrade(self) -> bool:
        allowed = self._settings.migration_policy in ("bidirectional", "downgrade")
        return allowed and 0 < len(self.members.classic) == len(self.members.by_id)

    def _forget(self, member: ConsumerGroupMember, cause: trace.Removal) -> None:
        step = self._step
        member.deadlines.clear()
        self.members.remove(member)
        self.target.remove(member)
        self._sessions.close(member.member_id)
        if member.member_id == self._expected_id:
            self._expected_id = None
        step.alert([member.connection])
        step.emit(trace.Removed(step.now, self.name, member.name, member.member_id, cause))

    # Failover: all but the timers is stored.

    def unload(self) -> None:
        for member in self.members.by_id.values():
            member.deadlines.clear()

    def load(self) -> None:
        timeout_ms = self._settings.consumer_session_timeout_ms
        for member in self.members.by_id.values():
            # A classic member gets its own session timeout back with its next request.
            self._sessions.open(member.member_id, timeout_ms, self._expire_session)
            if member.state == "UNREVOKED_PARTITIONS":
                self.set_deadline(member, "rebalance timeout")


def member_of(sender: Connection, request: HeartbeatByName) -> ConsumerGroupMember:
    return ConsumerGroupMember(
        request.member_id,
        sender,
        sender.instance_id,
        request.topics,
        sender.rack,
        sender.remote_assignor,
        sender.rebalance_timeout_ms,
    )


def _missed_a_reply(member: ConsumerGroupMember, request: HeartbeatByName) -> bool:
    """The previous epoch is forgiven if the member shows that it has nothing that it should not."""
    owned = request.owned
    return request.epoch == member.previous_epoch and owned is not None and owned <= member.assigned
