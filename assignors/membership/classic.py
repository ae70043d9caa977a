"""One member's life in the classic group protocol, as a state machine with no I/O and no clock.

UNJOINED -> JOINING -> SYNCING -> STABLE -> UNJOINED ...     any failure -> UNJOINED

A hand-over takes two rebalances. The first changes nothing, but when it ends, every member sends
fast heartbeats. The member then releases its partitions and leaves, and all hear of that at once.
"""

import logging
import math
from collections.abc import Callable, Generator, Set
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from kafka import errors
from kafka.structs import TopicPartition

from assignors.membership.assignors import Assignors
from assignors.membership.errors import broker_assigns, no_common_strategy
from assignors.membership.member import Member, RebalanceCause
from assignors.membership.ownership import NOTHING, Rebalanced
from assignors.network import messages
from assignors.network.messages import AssignorCall, Joined, Request
from assignors.network.route import TRANSIENT
from assignors.network.settings import MemberSettings
from assignors.network.topic_partitions import by_topic, each_of
from assignors.protocol import codec
from assignors.protocol.client import NO_GENERATION, Observer, ReportedPartitions, WatchingClient
from assignors.protocol.leader import JoinedGroup
from assignors.protocol.wire import GarbledError

log = logging.getLogger("assignors.consumer")

State = Enum("State", "UNJOINED JOINING SYNCING STABLE")
_Rebalance: TypeAlias = Generator[Request, Any, frozenset[TopicPartition]]

_REMOVED = (
    errors.FencedInstanceIdError,
    errors.GroupIdNotFoundError,
    errors.IllegalGenerationError,
    errors.UnknownMemberIdError,
)
# In Java's words, which operators know from the broker's log.
_CLOSING, _STUCK = "the consumer is being closed", "consumer poll timeout has expired."
_MEMBER_ID_SUFFIX = len("-00000000-0000-0000-0000-000000000000")
_NO_ASSIGNMENT = codec.write_assignment(codec.Assignment({}, b""))


class _Beginning(NamedTuple):
    """Of a rebalance, which may take several attempts to join."""

    at: float
    cause: str


class ClassicMember(Member):
    """It is also the `WatchingClient` of its assignors."""

    def __init__(
        self, settings: MemberSettings, assignors: Callable[[WatchingClient], Assignors]
    ) -> None:
        super().__init__(settings)
        self.rack = settings.rack
        self.state = State.UNJOINED
        self._rebalance: _Rebalance | None = None
        self._awaited: Request | None = None
        self._cause: str | None = None
        """Why it must join again."""
        self._rejoin_requested = False
        """Any thread may set this."""
        self._urgent = False
        """The next join does not wait for the application to release partitions."""
        self._began: _Beginning | None = None
        self._join_unanswered = False
        self._generation_is_stale = False
        """The broker has refused it, but the member still has its partitions."""
        self._join_overdue_since: float | None = None
        self._joined_topics: frozenset[str] = frozenset()
        self._reported = NOTHING
        self._layout: dict[str, object] | None = None
        """The leader's: the metadata that it assigned by."""
        self._racks_matter = False
        self._synced_at = -math.inf
        self._members: float = 1
        """About how many the group has."""
        self._awaits_sync = False
        self._leave_reason = _CLOSING
        self._last_member_id = ""
        self._newly_started = self._told_broker_assigns = False
        self._assignors = assignors(self)

    # What assignors may ask, from any thread

    def owned_partitions(self) -> ReportedPartitions:
        return ReportedPartitions(by_topic(self._reported), self.generation)

    def request_rejoin(self) -> None:
        self._rejoin_requested = True

    def watch(self, seconds: float, observer: Observer) -> None:
        self.watches.append((seconds, observer))

    # What the application may ask

    @property
    def cooperative(self) -> bool:
        return self._assignors.cooperative

    @property
    def joined(self) -> bool:
        return self.state is not State.UNJOINED

    @property
    def stable(self) -> bool:
        return self.state is State.STABLE

    @property
    def settled(self) -> bool:
        must_rejoin = self._cause or self._rejoin_requested
        return self.state is State.STABLE and not (must_rejoin or self.ownership.revoking)

    def leave_now(self) -> None:
        self._leave_reason = _STUCK
        super().leave_now()

    def release(self, partitions: Set[TopicPartition]) -> None:
        super().release(partitions)
        if self.state is State.STABLE and (self._reported & partitions) - self.ownership.owned:
            self._cause = self._cause or RebalanceCause.MOVING
            self._urgent = True

    def _advance(self, coordinator: messages.Address | None, now: float) -> None:
        if coordinator is None:
            self._abandon_rebalance()  # A frozen broker would hold the join for ever.
            return
        if self._rejoin_requested:
            self._cause = self._cause or RebalanceCause.ASSIGNOR
        self._maybe_leave(coordinator, now)
        self._maybe_join(now)
        self._maybe_heartbeat(coordinator, now)
        # Between the end of a join and the leader's sync, the broker takes no commit.
        if not (self.state is State.SYNCING and self._awaits_sync):
            self._maybe_commit(coordinator, now)

    # Joining

    def _begin_joining(self) -> None:
        self._newly_started, self._cause = True, RebalanceCause.JOINING
        self._leave_reason = _CLOSING

    def _begin_hand_over(self, now: float) -> None:
        """It keeps its topics: some leaders overlook what a member owns of any other topic."""
        if self._told_broker_assigns:
            self.leave()  # There, its join would tell nobody anything.
        elif self.state is State.STABLE:
            self._cause, self._urgent = RebalanceCause.LEAVING, True

    def _on_metadata_change(self) -> None:
        metadata = self.metadata
        if self.state is not State.STABLE:
            return
        if metadata.subscribed != self._joined_topics:
            self._cause = self._cause or RebalanceCause.SUBSCRIPTION
        elif self._layout is not None and self._layout != metadata.layout(racks=self._racks_matter):
            self._cause = self._cause or RebalanceCause.TOPICS

    def _maybe_join(self, now: float) -> None:
        # A member on its way out still needs the outcome of its join, to commit under.
        needs_generation = self._join_unanswered or self._generation_is_stale
        wanted = self.active or self.handing_over or needs_generation
        if not wanted or self._rebalance or self._leave or now < self._backoff.until:
            return
        if self.state is State.STABLE and not self._cause:
            return
        self._began = self._began or _Beginning(now, self._cause or RebalanceCause.RETRY)
        ownership = self.ownership
        if ownership.lost or not self.cooperative:
            ownership.revoke(ownership.owned)
            if ownership.owned:
                return
        if self.state is State.STABLE and ownership.revoking and not self._urgent:
            return
        if self.metadata.known:
            self.state, self._cause, self._urgent = State.JOINING, None, False
            self._rejoin_requested, self._join_overdue_since = False, None
            self._rebalance = self._join_and_sync(self._began.cause)
            self._resume(None, None, now)

    def _join_and_sync(self, reason: str) -> _Rebalance:
        self._reported = self.ownership.report()
        # Under a topic that it did not name, no leader would see that a partition is still in use.
        topics = self.metadata.subscribed.union(each.topic for each in self._reported)
        self._joined_topics, self._layout = topics, None
        self.metadata.lead(())
        protocols = yield AssignorCall(partial(self._assignors.subscriptions, topics))
        if self._newly_started and self.settings.instance_id and not self.member_id:
            yield from self._remove_changed_predecessor(self.settings.instance_id, protocols)
        self._newly_started = False

        self._join_unanswered = True
        try:
            try:
                joined = yield messages.Join(self.member_id, protocols, reason)
            except errors.MemberIdRequiredError as required:
                self.member_id = required.args[0]
                joined = yield messages.Join(self.member_id, protocols, reason)
        except errors.InconsistentGroupProtocolError as refusal:
            in_use = (yield messages.DescribeGroup()).protocol
            raise no_common_strategy(self.settings.group_id, [*protocols], in_use) from refusal
        self._enter_generation(joined)

        assignments: dict[str, bytes] = {}
        if joined.leader == joined.member_id and not joined.skip_assignment:
            assignments = yield from self._lead(joined)
        elif joined.leader == joined.member_id or self._has_replaced(joined.leader):
            yield from self._resume_leading(joined)
        sync = messages.Sync(joined.generation, joined.member_id, joined.protocol, assignments)
        assignment = self._readable((yield sync))
        self._awaits_sync = False
        self._renew_session(sync)
        yield AssignorCall(partial(self._assignors.on_assignment, joined, assignment))
        return _partitions_in(assignment)

    def _remove_changed_predecessor(
        self, instance_id: str, protocols: dict[str, bytes]
    ) -> Generator[Request, Any, None]:
        """The broker hands a restarted static member its old partitions, whatever has changed."""
        group = yield messages.DescribeGroup()
        protocol = group.protocol
        before, after = group.static_members.get(instance_id), protocols.get(protocol)
        if before and after and not self._assignors.configured_alike(protocol, before, after):
            yield messages.Leave("", "its successor has other settings")

    def _enter_generation(self, joined: Joined) -> None:
        group = self.settings.group_id
        classic = bool(joined.leader) and not self._told_broker_assigns
        if classic and self.settings.instance_id and joined.generation > self.generation + 1:
            # A static member stays through a rebalance that it misses, but its partitions may not.
            self._lose_partitions()
        self.generation, self.member_id = joined.generation, joined.member_id
        self._generation_is_stale = False
        self.state, self._join_unanswered, self._awaits_sync = State.SYNCING, False, True
        if not joined.leader and self._assignors.pins_partitions(joined.protocol):
            raise broker_assigns(group, joined.protocol)
        if not joined.leader and not self._told_broker_assigns:
            log.warning(
                "Group %s has a member with group.protocol=consumer, so the broker assigns the"
                " partitions and ignores the strategy %r",
                group,
                joined.protocol,
            )
        self._told_broker_assigns = not joined.leader

    def _lead(self, joined: Joined) -> Generator[Request, Any, dict[str, bytes]]:
        group = JoinedGroup(joined.members)
        metadata = yield from self._watch_topics(group)
        return dict((yield AssignorCall(partial(self._assignors.assign, joined, group, metadata))))

    def _has_replaced(self, leader: str) -> bool:
        """Before Kafka 3.2, a static leader that returns is told that its predecessor leads."""
        return leader[:-_MEMBER_ID_SUFFIX] == self.settings.instance_id

    def _resume_leading(self, joined: Joined) -> Generator[Request, Any, None]:
        """It has taken over from itself, and nobody has watched the topics in between."""
        described = yield messages.DescribeGroup()
        nameless = [("", None, each) for each in described.subscriptions if each]
        group = JoinedGroup(joined.members or nameless)
        yield from self._watch_topics(group)
        unassigned = each_of({topic: range(self.metadata.count(topic)) for topic in group.topics})
        for assignment in described.assignments:
            unassigned -= _partitions_in(self._readable(assignment))
        if unassigned:
            self._cause = RebalanceCause.TOPIC_GREW

    def _watch_topics(self, group: JoinedGroup) -> Generator[Request, Any, messages.MetadataReply]:
        self.metadata.lead(group.topics)
        metadata: messages.MetadataReply = yield self.metadata.request()
        self._racks_matter = any(member.metadata.rack_id for member in group.members)
        self._layout = self.metadata.layout(racks=self._racks_matter)
        return metadata

    def _readable(self, assignment: bytes) -> bytes:
        try:
            codec.read_assignment(assignment)
        except GarbledError as error:
            if assignment:
                log.warning("Group %s: unreadable assignment (%s)", self.settings.group_id, error)
            return _NO_ASSIGNMENT
        return assignment

    def _resume(self, request: Request | None, outcome: Any, now: float) -> None:
        """Run the rebalance up to its next request."""
        if request is not self._awaited or self._rebalance is None:
            return
        if isinstance(request, messages.FetchMetadata) and not isinstance(outcome, Exception):
            self.metadata.learn(request, outcome, now)
        if isinstance(request, AssignorCall) and isinstance(outcome, Exception):
            self._give_up(outcome, lose=True)
            return
        try:
            if isinstance(outcome, Exception):
                awaited = self._rebalance.throw(outcome)
            else:
                awaited = self._rebalance.send(outcome)
        except StopIteration as end:
            self._finish_rebalance(end.value, now)
        except errors.KafkaError as error:
            self._on_rebalance_error(error, now)
        else:
            self._awaited, to = awaited, self.route.coordinator
            if isinstance(awaited, messages.FetchMetadata):
                to = self.route.any_broker
            if to is not None:  # Or else the next step abandons this rebalance.
                self.route.send(awaited, to, now, self._resume)

    def _finish_rebalance(self, assigned: frozenset[TopicPartition], now: float) -> None:
        self._rebalance = self._awaited = None
        self.state, self._synced_at = State.STABLE, now
        self._backoff.succeeded()
        self.commits.backoff.succeeded()
        if strays := sorted({each.topic for each in assigned} - self._joined_topics):
            group = self.settings.group_id
            log.warning("Group %s: assigned %s, to which it does not subscribe", group, strays)
        topics = self._joined_topics & self.metadata.subscribed if self.active else frozenset()
        target = frozenset(each for each in assigned if each.topic in topics)
        self.ownership.assign(target)
        if self._reported - target:
            self._cause = RebalanceCause.MOVING
        self._urgent = bool(self._reported - target - self.ownership.owned)
        self._metadata_version = -1  # It may have changed since the join.
        began, cause = self._began or (now, "")
        kept = self._assigned & target if self.cooperative else NOTHING
        gained, given_up = target - kept, self._assigned - kept
        self.events.append(Rebalanced(self.generation, cause, now - began, gained, given_up))
        self._assigned, self._began = target, None
        self._members = self._estimate_members()
        self._hand_over_ends = math.inf

    def _on_rebalance_error(self, error: Exception, now: float) -> None:
        self._abandon_rebalance()
        if isinstance(error, errors.RebalanceInProgressError):
            return
        if isinstance(error, _REMOVED):
            self._on_removed(error)
        elif not isinstance(error, TRANSIENT):
            self._give_up(error, lose=False)
        self._backoff.failed(now)

    def _abandon_rebalance(self) -> None:
        if self._rebalance is not None:
            self.state, self._rebalance, self._awaited = State.UNJOINED, None, None

    # Staying

    def interval_after(self, heartbeat_at: float) -> float:
        """Short after a rebalance: partitions move in a second one, which their owners start."""
        waited = heartbeat_at - self._synced_at
        return self._fast_interval(self.settings.heartbeat_interval, self._members, waited)

    def _heartbeat_due(self) -> float:
        """During a join too: a join that the broker holds looks just like one that was lost."""
        if self._heartbeat or not (self._rebalance or self.generation != NO_GENERATION):
            return math.inf
        interval = self.settings.heartbeat_interval
        if self.state is State.STABLE:
            last = max(self._heartbeat_at, self._synced_at)
            return last + self.interval_after(last)
        if self._began and self.generation == NO_GENERATION:
            return max(self._heartbeat_at, self._began.at) + interval
        return self._heartbeat_at + interval

    def _maybe_heartbeat(self, coordinator: messages.Address, now: float) -> None:
        if now >= self._heartbeat_due():
            heartbeat = messages.Heartbeat(self.generation, self.member_id)
            self._heartbeat, self._heartbeat_at = heartbeat, now
            self.route.send(heartbeat, coordinator, now, self._on_heartbeat)

    def _on_heartbeat(self, request: messages.Heartbeat, outcome: Any, now: float) -> None:
        self._heartbeat = None
        if request.generation == NO_GENERATION or not self._is_current(request):
            return
        self._watch_join(outcome, now)
        if outcome is None or isinstance(outcome, errors.RebalanceInProgressError):
            self._renew_session(request)
            if outcome and self.state is State.STABLE and request.sent_at >= self._synced_at:
                self._cause = self._cause or RebalanceCause.OTHERS
                # A broker that assigns repeats this until we have revoked, but waits for nobody.
                self._urgent |= not self._told_broker_assigns
        elif isinstance(outcome, _REMOVED):
            self._on_refusal(outcome)
        elif not isinstance(outcome, TRANSIENT):
            self._give_up(outcome, lose=True)

    def _watch_join(self, heartbeat_outcome: object, now: float) -> None:
        """Send a join again if the broker is not holding it: it, or its reply, was lost."""
        not_held = heartbeat_outcome is None or isinstance(
            heartbeat_outcome, errors.IllegalGenerationError
        )
        if not (not_held and self._rebalance and isinstance(self._awaited, messages.Join)):
            self._join_overdue_since = None
        elif self._join_overdue_since is None:
            self._join_overdue_since = now
        elif now >= self._join_overdue_since + self.settings.session_timeout / 3:
            self._abandon_rebalance()

    def _on_commit(self, request: messages.CommitOffsets, outcome: Any, now: float) -> None:
        if not isinstance(outcome, (*_REMOVED, errors.RebalanceInProgressError)):
            self.commits.answered(request, outcome, now)
        elif request.generation == NO_GENERATION:
            self.commits.answered(request, errors.CommitFailedError(outcome), now)
        else:
            if isinstance(outcome, _REMOVED) and self._is_current(request):
                self._on_refusal(outcome)  # If the member is out, this fails every commit.
            self.commits.try_again(now)

    def _is_current(self, request: messages.Heartbeat | messages.CommitOffsets) -> bool:
        """A late refusal is old news, and would undo the join that has followed."""
        return (request.generation, request.member_id) == (self.generation, self.member_id)

    def _on_refusal(self, error: Exception) -> None:
        if not isinstance(error, errors.IllegalGenerationError):
            self._on_removed(error)
        elif self._join_unanswered:
            pass  # Our own join raises the generation, and its reply may still be on its way.
        elif self._may_lag_behind_the_group:
            self._generation_is_stale = self._urgent = True
            self._cause = self._cause or RebalanceCause.OTHERS
        else:
            self._on_removed(error)

    @property
    def _may_lag_behind_the_group(self) -> bool:
        """A group that turns classic again takes its own epoch as the generation, and rebalances.

        It waits for a dynamic member whose id it knows, so that one's partitions have not moved.
        An eager member could not commit before it has to give them up.
        """
        is_dynamic = self.settings.instance_id is None
        return self._told_broker_assigns and is_dynamic and self.cooperative

    # Leaving

    def _on_removed(self, error: Exception) -> None:
        if isinstance(error, errors.FencedInstanceIdError):
            self._fence()
        self._lose_partitions()
        self._abandon_rebalance()
        keep_id = isinstance(error, errors.IllegalGenerationError)
        self._forget_generation(self.member_id if keep_id else "")
        self._cause = RebalanceCause.REMOVED

    def _forget_generation(self, member_id: str = "") -> None:
        self.state, self.generation, self.member_id = State.UNJOINED, NO_GENERATION, member_id
        self.session_ends = -math.inf
        self._join_unanswered = self._generation_is_stale = False
        self._assigned, self._layout = NOTHING, None
        self.metadata.lead(())

    def _give_up(self, error: Exception, *, lose: bool) -> None:
        self._abandon_rebalance()
        self._join_unanswered = self._generation_is_stale = False
        super()._give_up(error, lose=lose)

    def _maybe_leave(self, coordinator: messages.Address, now: float) -> None:
        if self.active or self._finishing:
            return
        self._abandon_rebalance()
        self._last_member_id = self.member_id or self._last_member_id
        if self._must_give_up_place or (self.member_id and self.settings.instance_id is None):
            # Under its own id, so that it cannot remove a successor that has taken its place.
            self._leave = leave = messages.Leave(self._last_member_id, self._leave_reason)
            self._keeps_place = False
            self.route.send(leave, coordinator, now, self._on_left)
        self._forget_generation()
        self._began = None


def _partitions_in(assignment: bytes) -> frozenset[TopicPartition]:
    return each_of(codec.read_assignment(assignment).assigned_partitions)
