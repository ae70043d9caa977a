"""One group's coordinator: its committed offsets, its sessions, and the protocol that it runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network.messages import (
    JOIN_EPOCH,
    CommitOffsets,
    Committed,
    ConsumerHeartbeat,
    DescribeConsumerGroup,
    DescribeGroup,
    FetchOffsets,
    Heartbeat,
    Join,
    Leave,
    Sync,
)
from assignors.protocol.client import NO_GENERATION
from assignors.protocol.codec import read_assignment
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.coordinator.classic import ClassicGroup
from simulator.engine.coordinator.classic_members import ClassicGroupMember
from simulator.engine.coordinator.classic_states import GroupState
from simulator.engine.coordinator.consumer import ConsumerGroup, member_of
from simulator.engine.coordinator.consumer_classic import (
    ClassicMembersOfConsumerGroup,
    classic_member,
)
from simulator.engine.coordinator.consumer_target import Assign, Target
from simulator.engine.coordinator.effects import Effect, Step, Timer
from simulator.engine.coordinator.heartbeats import Heartbeats
from simulator.engine.coordinator.sessions import Sessions
from simulator.engine.coordinator.topic_ids import TopicIds
from simulator.engine.messages import (
    CommitsMade,
    Connection,
    HeartbeatByName,
    HeartbeatsStarted,
    HeartbeatsStopped,
    MemberAssignment,
    Message,
    ReplyByName,
    SubscribedJoin,
)
from simulator.engine.metadata import Snapshot
from simulator.scenario.settings import ClusterSettings
from simulator.trace import NOTHING, Partition, Partitions, by_topic


class GroupCoordinator:
    """Each public method is one step. What it leads to is collected with `take_effects`."""

    def __init__(
        self,
        group: str,
        settings: ClusterSettings,
        choices: Choices,
        offsets: dict[Partition, int],
        assign: Assign,
        snapshot: Snapshot,
        decode: Callable[[bytes], MemberAssignment] = MemberAssignment.decode,
    ) -> None:
        self._name = group
        self._settings = settings
        self._choices = choices
        self._assign = assign
        self._snapshot = snapshot
        self._step = step = Step()
        self.effects = step.effects
        self._offsets = offsets
        self._sessions = sessions = Sessions(step)
        self._classic = ClassicGroup(
            group, step, sessions, choices, settings.initial_rebalance_delay_ms, decode
        )
        self._consumer: ConsumerGroup | None = None
        self._topic_ids = TopicIds(snapshot, settings.consumer_heartbeat_interval_ms)
        self._heartbeats = Heartbeats(settings.consumer_heartbeat_interval_ms)
        self._handlers: dict[type, Callable[[Connection, Any], object]] = {
            Join: self._join,
            SubscribedJoin: self._join,
            DescribeGroup: self._classic.describe,
            ConsumerHeartbeat: self._heartbeat_by_id,
            DescribeConsumerGroup: self._describe_consumer_group,
            HeartbeatByName: self._consumer_group_heartbeat,
            HeartbeatsStarted: self._heartbeats_started,
            HeartbeatsStopped: self._heartbeats_stopped,
            CommitOffsets: self._commit,
            CommitsMade: self._commits_made,
            FetchOffsets: self._fetch_offsets,
        }
        self._answer_classic_members(self._classic)

    def _answer_classic_members(self, by: ClassicGroup | ClassicMembersOfConsumerGroup) -> None:
        self._classic_side = by
        self._handlers |= {Sync: by.sync, Heartbeat: by.heartbeat, Leave: by.leave}

    def receive(self, now: int, sender: Connection, request: Message) -> Any:
        """Returns the outcome. For a join or a sync, None means that a `Reply` will bring it."""
        self._step.now = now
        return self._handlers[type(request)](sender, request)

    def on_metadata(self, now: int, snapshot: Snapshot) -> None:
        self._step.now, self._snapshot = now, snapshot
        self._topic_ids.on_metadata(snapshot)
        if self._consumer:
            self._consumer.on_metadata(snapshot)

    def expire(self, timer: Timer) -> None:
        self._step.now = timer.at_ms
        timer.action(*timer.arguments)

    def take_effects(self) -> Sequence[Effect]:
        effects = self.effects.copy()
        self.effects.clear()
        return effects

    def settled_members(self) -> dict[str, Partitions] | None:
        """What each member id has been given, unless a rebalance is under way."""
        if group := self._consumer:
            members = group.members.by_id
            if group.target.outdated or any(m.assigned != m.target for m in members.values()):
                return None
            return {key: member.assigned for key, member in members.items()}
        if self._classic.state not in (GroupState.STABLE, GroupState.EMPTY):
            return None
        return {
            key: member.assignment.partitions if member.assignment else NOTHING
            for key, member in self._classic.members.by_id.items()
        }

    def start_stable(
        self,
        members: Sequence[tuple[Connection, Join]],
        assignments: Mapping[str, MemberAssignment],
    ) -> str:
        """Begin in generation 1, with the first member as leader. Returns the protocol."""
        return self._classic.start_stable(members, assignments)

    def start_reconciled(
        self, members: Sequence[tuple[Connection, Join | HeartbeatByName, Partitions]]
    ) -> None:
        """Begin under the consumer protocol, in epoch 1, with these partitions assigned."""
        started = []
        for connection, request, assigned in members:
            if isinstance(request, Join):
                started.append(classic_member(request.member_id, connection, request))
            else:
                started.append(member_of(connection, request))
            started[-1].assigned = assigned
        self._become_consumer_group().take_over(started, 1)

    def unload(self, now: int) -> None:
        """Stop serving the group, and forget all that was not stored."""
        self._step.now = now
        self._sessions.close_all()
        (self._consumer or self._classic).unload()

    def load(self, now: int) -> None:
        """Take the group over as it was last stored, with every session fresh."""
        self._step.now = now
        (self._consumer or self._classic).load()

    # Migration

    def _join(self, sender: Connection, request: Join) -> object:
        if self._consumer and not self._consumer.members.by_id:
            self._downgrade(None)
        return self._classic_side.join(sender, request)

    def _consumer_group_heartbeat(self, sender: Connection, request: HeartbeatByName) -> object:
        if self._consumer:
            return self._consumer.heartbeat(sender, request)
        if (reason := self._why_not_upgrade(request)) is None:
            return self._upgrade().heartbeat(sender, request)
        if request.epoch >= JOIN_EPOCH:
            step = self._step
            step.emit(trace.ConversionRefused(step.now, self._name, sender.client_id, reason))
        return errors.GroupIdNotFoundError()

    def _heartbeat_by_id(self, sender: Connection, request: ConsumerHeartbeat) -> object:
        named = self._topic_ids.by_name(request, self._consumer)
        reply = self._consumer_group_heartbeat(sender, named)
        if isinstance(reply, ReplyByName):
            return self._topic_ids.by_id(request, reply, self._consumer)
        return reply

    def _describe_consumer_group(self, sender: Connection, _: DescribeConsumerGroup) -> object:
        if self._consumer is None:
            return errors.GroupIdNotFoundError()
        return self._topic_ids.describe(self._consumer)

    def _why_not_upgrade(self, request: HeartbeatByName) -> str | None:
        if request.epoch != JOIN_EPOCH:
            return "the group removed it, and has since turned classic"
        members, policy = self._classic.members.by_id.values(), self._settings.migration_policy
        if members and policy not in ("bidirectional", "upgrade"):
            return f"the group is classic, and the migration policy is {policy}"
        for member in members:
            if member.assignment and read_assignment(member.assignment.encoded).user_data:
                return (
                    f"{self._classic.protocol} puts user data in the assignment of {member.name}, "
                    "so the broker will not convert the group"
                )
        return None

    def _upgrade(self) -> ConsumerGroup:
        step, classic = self._step, self._classic
        generation, assignor = classic.generation, classic.protocol
        members = []
        for each in classic.release_members():
            members.append(classic_member(each.member_id, each.connection, each.request))
            members[-1].assigned = each.assignment.partitions if each.assignment else NOTHING
        epoch = max(generation, 1) if members else 1
        if generation or members:
            step.emit(trace.GroupConverted(step.now, self._name, "consumer", epoch, len(members)))
        group = self._become_consumer_group()
        if members:
            group.take_over(members, epoch, assignor)
            step.alert([member.connection for member in members])
        return group

    def _become_consumer_group(self) -> ConsumerGroup:
        name, step, settings, choices = self._name, self._step, self._settings, self._choices
        interval_ms = settings.consumer_assignment_interval_ms
        target = Target(name, step, choices, self._assign, self._snapshot, interval_ms)
        group = ConsumerGroup(
            name, step, self._sessions, self._heartbeats, settings, target, self._downgrade
        )
        welcome = settings.migration_policy != "disabled"
        self._answer_classic_members(
            ClassicMembersOfConsumerGroup(group, step, choices, welcome=welcome)
        )
        self._consumer = group
        return group

    def _downgrade(self, reason: str | None) -> None:
        """Every member gets its part of the target, whether or not it had reached it."""
        group, step = self._consumer, self._step
        assert group is not None
        group.unload()
        self._consumer = None
        self._answer_classic_members(self._classic)
        members = [
            ClassicGroupMember(
                key, each.connection, each.join, MemberAssignment.of(by_topic(each.target))
            )
            for key, each in group.members.by_id.items()
            if each.join
        ]
        generation = group.target.group_epoch if members else 0
        step.emit(trace.GroupConverted(step.now, self._name, "classic", generation, len(members)))
        if members:
            self._classic.take_over(members, generation, reason)

    # Under either protocol

    def _heartbeats_started(self, sender: Connection, notice: HeartbeatsStarted) -> None:
        heartbeat = notice.heartbeat
        self._sessions.heartbeats_started(heartbeat.member_id)
        if isinstance(heartbeat, HeartbeatByName):
            self._heartbeats.start(heartbeat.member_id, self._step.now)
        elif self._classic_side.has_news(sender, heartbeat):
            self._step.alert([sender])

    def _heartbeats_stopped(self, sender: Connection, notice: HeartbeatsStopped) -> None:
        self._sessions.heartbeats_stopped(notice.member_id, notice.last_at_ms)
        if self._heartbeats.stop(notice.member_id) and self._consumer:
            self._consumer.expect_heartbeat(other_than=notice.member_id)

    def _commit(self, sender: Connection, request: CommitOffsets) -> Committed | Exception:
        group = self._consumer or self._classic
        unmanaged = request.generation == NO_GENERATION and not group.members.by_id
        if not unmanaged and (error := group.check_commit(sender, request)):
            return error
        for (topic, number), committed in request.offsets.items():
            self._offsets[topic, number] = committed.offset
        return Committed({})

    def _commits_made(self, sender: Connection, notice: CommitsMade) -> None:
        self._offsets.update(notice.offsets)
        self._sessions.heard_at(notice.member_id, notice.last_at_ms)

    def _fetch_offsets(
        self, sender: Connection, request: FetchOffsets
    ) -> dict[TopicPartition, OffsetAndMetadata | None]:
        offsets = self._offsets
        return {
            each: OffsetAndMetadata(offsets[each], "", -1) if each in offsets else None
            for each in request.partitions
        }
