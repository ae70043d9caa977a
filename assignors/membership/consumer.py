"""A member under the consumer protocol (KIP-848), as a state machine with no I/O and no clock.

The broker assigns. A heartbeat tells it what the member subscribes to and what it owns, and the
reply says what the member may have. The broker passes a partition on once its owner has stopped
naming it, so a member names all that it has or may yet take.
"""

import logging
import math
from base64 import urlsafe_b64encode
from collections.abc import Callable, Set
from typing import Any, NamedTuple
from uuid import UUID

from kafka import errors
from kafka.structs import TopicPartition

from assignors.membership.errors import cannot_convert, instance_id_in_use, no_consumer_protocol
from assignors.membership.member import Member, RebalanceCause
from assignors.membership.ownership import Rebalanced
from assignors.network.messages import (
    JOIN_EPOCH,
    LEAVE_EPOCH,
    STATIC_LEAVE_EPOCH,
    Address,
    CommitOffsets,
    ConsumerGroupDescription,
    ConsumerHeartbeat,
    ConsumerHeartbeatReply,
    DescribeConsumerGroup,
    PartitionsById,
    Request,
)
from assignors.network.route import TRANSIENT
from assignors.network.settings import MemberSettings
from assignors.protocol.client import NO_GENERATION

log = logging.getLogger("assignors.consumer")

ID_PREFIX = "kasg"
"""A member that hands over waits only for its like: no other client listens for a release."""

_DEFAULT_INTERVAL = 5.0
# The broker keeps its session timeout to itself. Kafka's is nine times its heartbeat interval.
_INTERVALS_IN_A_SESSION = 9
# The broker may take a second to compute a target, and then a member needs a moment to act.
_SLACK = 2.0
_WAITING_INTERVAL = 0.1
_DESCRIBE_INTERVAL, _DESCRIBE_SECONDS_PER_MEMBER = 0.25, 0.01
# A description lists the whole group, so only in a small one does every member ask for it.
_SMALL_GROUP = 100
# Our cooperative strategies' user data, which bars a conversion, lasts for one rebalance.
_CONVERSION_TIMEOUT = 10.0
_REMOVED = (
    errors.FencedInstanceIdError,
    errors.FencedMemberEpochError,
    errors.GroupIdNotFoundError,
    errors.UnknownMemberIdError,
)


class _Report(NamedTuple):
    """What a full heartbeat tells the broker."""

    topics: frozenset[str]
    owned: PartitionsById


class ConsumerMember(Member):
    def __init__(self, settings: MemberSettings, chance: Callable[[], float]) -> None:
        super().__init__(settings)
        self.heartbeat_interval = _DEFAULT_INTERVAL
        """The broker's."""
        self.own_id = _new_member_id(chance)
        """Its member id whenever it is in the group."""
        self._assignment: PartitionsById = frozenset()
        """What the broker has allowed."""
        self._assignment_is_current = False
        self._topic_ids: dict[TopicPartition, UUID] = {}
        """Under which it has each partition."""
        self._unresolved = False
        """The assignment names a topic id that the metadata does not."""
        self._changed = False
        """Something has happened that `_reconcile` has not seen."""
        self._withdrawn = False
        """It has given up its subscription, to hand over."""
        self._to_tell = _Report(frozenset(), frozenset())
        self._told: _Report | None = None
        """What the broker is known to have heard."""
        self._cause: str | None = None
        self._began_at: float | None = None
        self._refused_since: float | None = None
        self._may_hold_instance_id = False

        self._waiting_since: float | None = None
        """Since when it has expected partitions that others have yet to release."""
        self._target: PartitionsById | None = None
        self._describe_at = math.inf
        self._describing = False
        self._described_members = 1

    # What the application may ask

    @property
    def cooperative(self) -> bool:
        return True

    @property
    def joined(self) -> bool:
        return bool(self.member_id)

    @property
    def stable(self) -> bool:
        return self.generation != NO_GENERATION and not self.ownership.revoking

    @property
    def settled(self) -> bool:
        awaited = self._target is not None and not self._target <= self._assignment
        busy = self._changed or self._unresolved or self._told != self._to_tell
        return self.stable and not (busy or awaited or self.handing_over)

    def release(self, partitions: Set[TopicPartition]) -> None:
        for partition in self.ownership.revoking & partitions:
            del self._topic_ids[partition]
        super().release(partitions)
        self._changed = True

    def _advance(self, coordinator: Address | None, now: float) -> None:
        if self._changed:
            self._reconcile(now)
        if self._unresolved:
            self.metadata.keep_trying()
        if coordinator is not None:
            self._maybe_leave(coordinator, now)
            # The commit goes first: a heartbeat may raise the epoch, and make it stale.
            self._maybe_commit(coordinator, now)
            self._maybe_heartbeat(coordinator, now)
            self._maybe_describe(coordinator, now)

    def next_step_at(self, now: float) -> float:
        describe_at = self._describe_at if self._describe_at > now else math.inf
        return min(super().next_step_at(now), describe_at)

    # Following the assignment

    def _begin_joining(self) -> None:
        self._cause, self._told = RebalanceCause.JOINING, None
        self._withdrawn = self._assignment_is_current = False
        self._changed = True

    def _on_metadata_change(self) -> None:
        self._changed = True

    def _reconcile(self, now: float) -> None:
        self._changed = False
        self._unresolved = False
        assigned = self.active and self._assignment_is_current
        topics = frozenset() if self._withdrawn else self.metadata.subscribed
        if assigned and topics != self._to_tell.topics:
            self._cause = self._cause or RebalanceCause.SUBSCRIPTION
        if assigned:
            self._take_up(self._resolve(), now)
        held = frozenset((self._topic_ids[each], each.partition) for each in self.ownership.owned)
        self._to_tell = _Report(topics, held | self._assignment if assigned else held)

    def _resolve(self) -> dict[TopicPartition, UUID]:
        """The part of the assignment whose topics it knows by name."""
        metadata = self.metadata
        names = {metadata.topics[n].id: n for n in metadata.subscribed if n in metadata.topics}
        resolved = {
            TopicPartition(names[topic_id], number): topic_id
            for topic_id, number in self._assignment
            if topic_id in names
        }
        self._unresolved = len(resolved) < len(self._assignment)
        return resolved

    def _take_up(self, allowed: dict[TopicPartition, UUID], now: float) -> None:
        ownership, ids = self.ownership, self._topic_ids
        # A partition of a topic that was made again is taken once the old one is released.
        target = frozenset(
            each
            for each, topic_id in allowed.items()
            if each not in ownership.revoking and ids.get(each, topic_id) == topic_id
        )
        ownership.assign(frozenset() if ownership.lost else target)
        self._topic_ids = {each: ids.get(each) or allowed[each] for each in ownership.owned}
        joining = self._cause in (RebalanceCause.JOINING, RebalanceCause.REMOVED)
        if not ownership.lost and (target != self._assigned or joining):
            cause, seconds = self._cause or RebalanceCause.OTHERS, now - (self._began_at or now)
            gained, given_up = target - self._assigned, self._assigned - target
            self.events.append(Rebalanced(self.generation, cause, seconds, gained, given_up))
            self._assigned, self._cause, self._began_at = target, None, None

    # Heartbeats

    def _heartbeat_due(self) -> float:
        if self._heartbeat or self._leave:
            return math.inf
        if self.generation == NO_GENERATION:
            may_join = self.active and not self.ownership.owned and self.metadata.known
            return self._backoff.until if may_join else math.inf
        if self._told != self._to_tell:
            return self._backoff.until
        return self._heartbeat_at + self._next_interval()

    @property
    def heartbeats_faster(self) -> bool:
        return self._next_interval() < self.heartbeat_interval

    def _next_interval(self) -> float:
        usual = self.heartbeat_interval
        if self._waiting_since is None:
            return usual
        # Every owner has heard of the change within one interval.
        overdue = self._heartbeat_at - (self._waiting_since + usual + _SLACK)
        fast = self._fast_interval(usual, self._members, overdue)
        return min(usual, max(_WAITING_INTERVAL, fast))

    def _maybe_heartbeat(self, coordinator: Address, now: float) -> None:
        if now < self._heartbeat_due():
            return
        self.member_id = self.own_id
        if self.generation == NO_GENERATION:
            self._began_at = self._began_at or now
            heartbeat = ConsumerHeartbeat(
                self.member_id, JOIN_EPOCH, self._to_tell.topics, frozenset()
            )
        elif self._told != self._to_tell:
            heartbeat = ConsumerHeartbeat(self.member_id, self.generation, *self._to_tell)
        else:
            heartbeat = ConsumerHeartbeat(self.member_id, self.generation)
        self._heartbeat, self._heartbeat_at = heartbeat, now
        self.route.send(heartbeat, coordinator, now, self._on_heartbeat)

    def _on_heartbeat(self, request: ConsumerHeartbeat, outcome: Any, now: float) -> None:
        if request is not self._heartbeat:
            return  # It has left or been removed since.
        self._heartbeat = None
        if isinstance(outcome, ConsumerHeartbeatReply):
            self._on_reply(request, outcome, now)
            return
        self._told = None  # Or an assignment in a lost reply would never be heard.
        self._backoff.failed(now)
        if isinstance(outcome, TRANSIENT):
            self._may_hold_instance_id = True
        elif request.epoch == JOIN_EPOCH:
            self._on_join_refused(outcome, now)
        elif isinstance(outcome, _REMOVED):
            self._on_removed(outcome)
        else:
            self._give_up(outcome, lose=True)

    def _on_reply(
        self, request: ConsumerHeartbeat, reply: ConsumerHeartbeatReply, now: float
    ) -> None:
        self._backoff.succeeded()
        self._refused_since, self._may_hold_instance_id = None, True
        self.heartbeat_interval = reply.heartbeat_interval
        session = _INTERVALS_IN_A_SESSION * reply.heartbeat_interval
        self.session_timeout = min(self.settings.session_timeout, session)
        self._renew_session(request)
        if request.topics is not None and request.owned is not None:
            self._told = _Report(request.topics, request.owned)
        if reply.epoch != self.generation:
            self.generation = reply.epoch
            self.commits.backoff.succeeded()
            self._expect_partitions(now)
        if reply.assignment is not None:
            self._assignment, self._assignment_is_current = reply.assignment, True
            self._stop_waiting_if_served()
            self._reconcile(now)
            if self._unresolved:
                self.metadata.refresh()

    def _on_join_refused(self, error: Exception, now: float) -> None:
        settings = self.settings
        if isinstance(error, errors.UnreleasedInstanceIdError):
            # A process that has crashed holds the id until its session ends.
            timeout, error = 1.5 * settings.session_timeout, instance_id_in_use(settings)
        elif isinstance(error, errors.GroupIdNotFoundError):
            timeout, error = _CONVERSION_TIMEOUT, cannot_convert(settings.group_id, error)
        elif isinstance(error, errors.UnsupportedVersionError):
            timeout, error = 0, no_consumer_protocol(error)
        else:
            timeout = 0
        if self._refused_since is None:
            self._refused_since = now
            if timeout:
                log.warning("%s. Trying again for %.0f s", error.args[0], timeout)
        if now >= self._refused_since + timeout:
            self._refused_since = None
            if isinstance(error, errors.UnreleasedInstanceIdError):
                self._log_fencing()
            self._give_up(error, lose=False)

    def _on_commit(self, request: CommitOffsets, outcome: Any, now: float) -> None:
        stale = isinstance(outcome, errors.StaleMemberEpochError)
        if not (stale or isinstance(outcome, _REMOVED)):
            self.commits.answered(request, outcome, now)
        elif request.generation == NO_GENERATION:
            self.commits.answered(request, errors.CommitFailedError(outcome), now)
        else:
            # Before Kafka 4.3, a commit is stale as soon as a heartbeat has raised the epoch.
            self.commits.try_again(now)
            if request.generation != self.generation:
                self.commits.backoff.succeeded()
            elif stale:
                self._told = None  # A heartbeat will bring the epoch.
            else:
                self._on_removed(outcome)

    # Waiting for other members

    @property
    def _members(self) -> float:
        return self._estimate_members() if self._assigned else self._described_members

    def _expect_partitions(self, now: float) -> None:
        """A new epoch may have partitions in store, of which the broker says nothing yet."""
        self._waiting_since, self._target = now, None
        if self._members <= _SMALL_GROUP:
            self._describe_at = now

    def _stop_waiting_if_served(self) -> None:
        if self._target is not None and self._target <= self._assignment:
            self._waiting_since = None

    def _begin_hand_over(self, now: float) -> None:
        """With no subscription, its partitions get new owners, who then wait for them."""
        self._withdrawn = self._changed = True
        self._waiting_since, self._target, self._describe_at = now, None, now
        # The rebalance timeout runs from now on, and at its end the broker removes the member.
        longest = min(self.heartbeat_interval + _SLACK, self.settings.rebalance_timeout / 2)
        self._hand_over_ends = min(self._hand_over_ends, now + longest)

    def _maybe_describe(self, coordinator: Address, now: float) -> None:
        heard = self._told is not None and self._told.topics == self._to_tell.topics
        if now >= self._describe_at and heard and not self._describing:
            self._describing, self._describe_at = True, math.inf
            self.route.send(DescribeConsumerGroup(), coordinator, now, self._on_description)

    def _on_description(self, request: Request, outcome: Any, now: float) -> None:
        """A description only saves time and heartbeats, so the member can do without."""
        self._describing = False
        if isinstance(outcome, ConsumerGroupDescription) and self.own_id in outcome.members:
            self._follow_description(outcome)
        if self.handing_over:
            pause = max(_DESCRIBE_INTERVAL, self._described_members * _DESCRIBE_SECONDS_PER_MEMBER)
            self._describe_at = now + pause

    def _follow_description(self, group: ConsumerGroupDescription) -> None:
        self._described_members = len(group.members)
        own = group.members[self.own_id]
        target_is_current = group.assignment_epoch == group.group_epoch
        if self.handing_over and not own.topics:
            if target_is_current:
                self._waiting_since = None
            if self._others_are_ready(group):
                self.leave()
        elif target_is_current and group.assignment_epoch == self.generation:
            self._target = own.target
            self._stop_waiting_if_served()

    def _others_are_ready(self, group: ConsumerGroupDescription) -> bool:
        """Whether each member that is to get one of its partitions is waiting for it."""
        # If this leave turns the group classic, a classic member that lags loses its partitions.
        classic = (member for member in group.members.values() if member.is_classic)
        if any(member.epoch != group.group_epoch for member in classic):
            return False
        others = [
            member
            for member_id, member in group.members.items()
            if member_id.startswith(ID_PREFIX)
            and member.epoch != STATIC_LEAVE_EPOCH
            and member.topics & self.metadata.subscribed
        ]
        if others and group.assignment_epoch != group.group_epoch:
            return False
        held = self._to_tell.owned
        return all(each.epoch == group.assignment_epoch for each in others if each.target & held)

    # Leaving

    def _on_removed(self, error: Exception) -> None:
        if isinstance(error, errors.FencedInstanceIdError):
            self._fence()
        self._lose_partitions()
        self._forget_epoch()
        self._cause = RebalanceCause.REMOVED

    def _forget_epoch(self) -> None:
        self.generation, self.session_ends = NO_GENERATION, -math.inf
        self._assignment, self._assigned, self._changed = frozenset(), frozenset(), True
        self._heartbeat = self._told = self._waiting_since = self._target = self._began_at = None
        self._describe_at, self._assignment_is_current = math.inf, False

    def _maybe_leave(self, coordinator: Address, now: float) -> None:
        static = self.settings.instance_id is not None
        if self.active:
            # The broker refuses a static member's join even if the place is its own.
            if static and self._refused_since is not None and self._may_hold_instance_id:
                self._send_leave(STATIC_LEAVE_EPOCH, coordinator, now)
        elif not self._finishing and (self.member_id or self._must_give_up_place):
            self._keeps_place = static and not self._must_give_up_place
            epoch = STATIC_LEAVE_EPOCH if self._keeps_place else LEAVE_EPOCH
            self._send_leave(epoch, coordinator, now)
            self._forget_epoch()
            self.member_id, self._refused_since = "", None

    def _send_leave(self, epoch: int, coordinator: Address, now: float) -> None:
        self._may_hold_instance_id = False
        self._leave = leave = ConsumerHeartbeat(self.own_id, epoch)
        self.route.send(leave, coordinator, now, self._on_left)


def _new_member_id(chance: Callable[[], float]) -> str:
    """It has the form of Kafka's own: 16 bytes in base 64."""
    random_part = b"".join(int(chance() * 2**32).to_bytes(4) for _ in range(4))[:13]
    return ID_PREFIX + urlsafe_b64encode(random_part).decode().rstrip("=")
