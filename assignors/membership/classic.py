"""One member's life in the classic group protocol, as a state machine with no I/O and no clock.

UNJOINED -> JOINING -> SYNCING -> STABLE -> UNJOINED ...     any failure -> UNJOINED
"""

import logging
import math
from collections.abc import Callable, Generator, Set
from enum import Enum
from functools import partial
from typing import Any, TypeAlias

from kafka import errors
from kafka.structs import TopicPartition

from assignors.membership.assignors import Assignors
from assignors.membership.errors import broker_assigns, no_common_strategy
from assignors.membership.member import Member
from assignors.membership.ownership import NOTHING, Rebalanced, by_topic, each_of
from assignors.network import messages
from assignors.network.messages import Call, Joined, Request
from assignors.network.settings import MemberSettings
from assignors.protocol import codec
from assignors.protocol.client import NO_GENERATION, Observer, OwnedPartitions, WatchingClient
from assignors.protocol.leader import JoinedGroup
from assignors.protocol.wire import GarbledError

log = logging.getLogger("assignors.consumer")

State = Enum("State", "UNJOINED JOINING SYNCING STABLE")
_Rebalance: TypeAlias = Generator[Request, Any, frozenset[TopicPartition]]

# A hand-over takes a second rebalance, which other members start: listen hard for a moment.
ALERT_SECONDS = 2.0
ALERT_INTERVAL = 0.1
_REMOVED = (errors.UnknownMemberIdError, errors.IllegalGenerationError)
_NO_ASSIGNMENT = codec.write_assignment(codec.Assignment({}, b""))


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
        self._urgent = False
        """The next join does not wait for the application to release partitions."""
        self._began: tuple[float, str] | None = None
        self._join_unanswered = False
        self._joined_topics: frozenset[str] = frozenset()
        self._reported = NOTHING
        self._layout: tuple[bool, object] | None = None
        """The leader's: whether racks matter, and the metadata that it assigned by."""
        self._synced_at = self._heartbeat_at = -math.inf
        self._heartbeat: Request | None = None
        self._leave: Request | None = None
        self._last_member_id = ""
        self._newly_started = self._told_broker_assigns = False
        self._assignors = assignors(self)

    # What assignors may ask

    def owned_partitions(self) -> OwnedPartitions:
        return OwnedPartitions(by_topic(self._reported), self.generation)

    def request_rejoin(self) -> None:
        self._cause = self._cause or "the assignor asked for it"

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
        return self.state is State.STABLE and not (self._cause or self.ownership.revoking)

    @property
    def gone(self) -> bool:
        return not (self.active or self.member_id or self._leave or self._must_give_up_place)

    def release(self, partitions: Set[TopicPartition]) -> None:
        super().release(partitions)
        if self.state is State.STABLE and (self._reported & partitions) - self.ownership.owned:
            self._cause = self._cause or "partitions are being handed over"
            self._urgent = True

    def _advance(self, coordinator: messages.Address | None, now: float) -> None:
        if coordinator is None:
            self._abandon_rebalance()  # A frozen broker would hold the join for ever.
            return
        self._maybe_leave(coordinator, now)
        self._maybe_join(now)
        self._maybe_heartbeat(coordinator, now)
        # Between the end of a join and the leader's sync, the broker takes no commit.
        if self.state is not State.SYNCING:
            self._maybe_commit(coordinator, now)

    # Joining

    def _begin_joining(self) -> None:
        self._newly_started, self._cause = True, "this member is joining"

    def _on_metadata_change(self) -> None:
        metadata = self.metadata
        if self.state is not State.STABLE:
            return
        if metadata.subscribed != self._joined_topics:
            self._cause = self._cause or "the subscription changed"
        elif self._layout and self._layout[1] != metadata.layout(racks=self._layout[0]):
            self._cause = self._cause or "a topic's partitions or their racks changed"

    def _maybe_join(self, now: float) -> None:
        # A member on its way out still needs the outcome of its join, to commit under.
        wanted = self.active or self._join_unanswered
        if not wanted or self._rebalance or self._leave or now < self._backoff.until:
            return
        if self.state is State.STABLE and not self._cause:
            return
        self._began = self._began or (now, self._cause or "the last attempt failed")
        ownership = self.ownership
        if ownership.lost or not self.cooperative:
            ownership.revoke(ownership.owned)
            if ownership.owned:
                return
        if self.state is State.STABLE and ownership.revoking and not self._urgent:
            return
        if self.metadata.known:
            self.state, self._cause, self._urgent = State.JOINING, None, False
            self._rebalance = self._join_and_sync(self._began[1])
            self._resume(None, None, now)

    def _join_and_sync(self, reason: str) -> _Rebalance:
        self._reported = self.ownership.report()
        # Under a topic that it did not name, no leader would see that a partition is still in use.
        topics = self.metadata.subscribed.union(each.topic for each in self._reported)
        self._joined_topics, self._layout = topics, None
        self.metadata.lead(())
        protocols = yield Call(partial(self._assignors.subscriptions, topics))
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

        assignments = (yield from self._lead(joined)) if joined.leader == joined.member_id else {}
        sync = messages.Sync(joined.generation, joined.member_id, joined.protocol, assignments)
        assignment = self._readable((yield sync))
        self._renew_session(sync)
        yield Call(partial(self._assignors.on_assignment, joined, assignment))
        return _partitions_in(assignment)

    def _remove_changed_predecessor(
        self, instance_id: str, protocols: dict[str, bytes]
    ) -> Generator[Request, Any, None]:
        """The broker hands a restarted static member its old partitions, whatever has changed."""
        protocol, static_members, *_ = yield messages.DescribeGroup()
        before, after = static_members.get(instance_id), protocols.get(protocol)
        if before and after and not self._assignors.configured_alike(protocol, before, after):
            yield messages.Leave("")

    def _enter_generation(self, joined: Joined) -> None:
        group = self.settings.group_id
        classic = bool(joined.leader) and not self._told_broker_assigns
        if classic and self.settings.instance_id and joined.generation > self.generation + 1:
            # A static member stays through a rebalance that it misses, but its partitions may not.
            self._lose_partitions()
        self.generation, self.member_id = joined.generation, joined.member_id
        self.state, self._join_unanswered = State.SYNCING, False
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
        self.metadata.lead(group.topics)
        snapshot = yield self.metadata.request()
        racks = any(member.metadata.rack_id for member in group.members)
        self._layout = racks, self.metadata.layout(racks=racks)
        if joined.skip_assignment:
            # It has taken over from itself, and nobody has watched the topics in between.
            assignments = (yield messages.DescribeGroup()).assignments
            assigned = frozenset().union(*(_partitions_in(self._readable(a)) for a in assignments))
            if (
                each_of({topic: range(self.metadata.count(topic)) for topic in group.topics})
                - assigned
            ):
                self._cause = "a topic grew while the leader was away"
            return {}
        return dict((yield Call(partial(self._assignors.assign, joined, group, snapshot))))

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
        if isinstance(request, Call) and isinstance(outcome, Exception):
            self._give_up(outcome, lose=True)
            return
        steps = self._rebalance
        try:
            awaited = (
                steps.throw(outcome) if isinstance(outcome, Exception) else steps.send(outcome)
            )
        except StopIteration as end:
            self._finish_rebalance(end.value, now)
        except errors.KafkaError as error:
            self._on_rebalance_error(error, now)
        else:
            route = self.route
            to = (
                route.any_broker
                if isinstance(awaited, messages.FetchMetadata)
                else route.coordinator
            )
            self._awaited = awaited
            if to is not None:  # Or else the next step abandons this rebalance.
                route.send(awaited, to, now, self._resume)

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
            self._cause = "partitions are being handed over"
        self._urgent = bool(self._reported - target - self.ownership.owned)
        self._metadata_version = -1  # It may have changed since the join.
        began, cause = self._began or (now, "")
        before = self._assigned if self.cooperative else NOTHING
        given_up = self._assigned - target if self.cooperative else self._assigned
        self.events.append(
            Rebalanced(self.generation, cause, now - began, target - before, given_up)
        )
        self._assigned, self._began = target, None

    def _on_rebalance_error(self, error: Exception, now: float) -> None:
        self._abandon_rebalance()
        if isinstance(error, errors.RebalanceInProgressError):
            return
        if isinstance(error, (*_REMOVED, errors.FencedInstanceIdError)):
            self._on_removed(error)
        elif not isinstance(error, errors.RetriableError):
            self._give_up(error, lose=False)
        self._backoff.failed(now)

    def _abandon_rebalance(self) -> None:
        if self._rebalance is not None:
            self.state, self._rebalance, self._awaited = State.UNJOINED, None, None

    # Staying

    def _heartbeat_due(self) -> float:
        """During a join too: a join that the broker holds looks just like one that was lost."""
        if self._heartbeat or not (self._rebalance or self.generation != NO_GENERATION):
            return math.inf
        interval = self.settings.heartbeat_interval
        if self.state is State.STABLE and self._heartbeat_at < self._synced_at + ALERT_SECONDS:
            interval = min(interval, ALERT_INTERVAL)
        if self._began and self.generation == NO_GENERATION:
            return max(self._heartbeat_at, self._began[0]) + interval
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
        if outcome is None or isinstance(outcome, errors.RebalanceInProgressError):
            self._renew_session(request)
            if outcome and self.state is State.STABLE and request.sent_at >= self._synced_at:
                self._cause = self._cause or "another member joined, left or asked for it"
                # A broker that assigns repeats this until we have revoked, but waits for nobody.
                self._urgent |= not self._told_broker_assigns
        elif not (isinstance(outcome, errors.RetriableError) or self._on_refusal(outcome)):
            self._give_up(outcome, lose=True)

    def _on_commit(self, request: messages.CommitOffsets, outcome: Any, now: float) -> None:
        member = request.generation != NO_GENERATION
        if isinstance(outcome, (*_REMOVED, errors.RebalanceInProgressError)) and not member:
            self.commits.answered(request, errors.CommitFailedError(outcome))
        elif isinstance(outcome, (*_REMOVED, errors.FencedInstanceIdError)) and member:
            if self._is_current(request):
                self._on_refusal(outcome)  # If the member is out, this fails every commit.
            self.commits.try_again(now)
        elif isinstance(outcome, errors.RetriableError | errors.RebalanceInProgressError):
            self.commits.try_again(now)
        else:
            self.commits.answered(request, outcome)

    def _is_current(self, request: messages.Heartbeat | messages.CommitOffsets) -> bool:
        """A late refusal is old news, and would undo the join that has followed."""
        return (request.generation, request.member_id) == (self.generation, self.member_id)

    def _on_refusal(self, error: Exception) -> bool:
        """Act on an error that may mean that the member is out. False if it is another kind."""
        if not isinstance(error, (*_REMOVED, errors.FencedInstanceIdError)):
            return False
        # Our own join raises the generation, and its reply may still be on its way.
        if not (isinstance(error, errors.IllegalGenerationError) and self._join_unanswered):
            self._on_removed(error)
        return True

    # Leaving

    def _on_removed(self, error: Exception) -> None:
        if isinstance(error, errors.FencedInstanceIdError):
            self._fence()
        self._lose_partitions()
        self._abandon_rebalance()
        keep_id = isinstance(error, errors.IllegalGenerationError)
        self._forget_generation(self.member_id if keep_id else "")
        self._cause = "this member was removed from the group"

    def _forget_generation(self, member_id: str = "") -> None:
        self.state, self.generation, self.member_id = State.UNJOINED, NO_GENERATION, member_id
        self.session_ends, self._join_unanswered = -math.inf, False
        self._assigned, self._layout = NOTHING, None
        self.metadata.lead(())

    def _give_up(self, error: Exception, *, lose: bool) -> None:
        self._abandon_rebalance()
        self._join_unanswered = False
        super()._give_up(error, lose=lose)

    def _maybe_leave(self, coordinator: messages.Address, now: float) -> None:
        if self.active or self._finishing:
            return
        self._abandon_rebalance()
        if self._must_give_up_place or (self.member_id and self.settings.instance_id is None):
            # Under its own id, so that it cannot remove a successor that has taken its place.
            self._leave = leave = messages.Leave(self.member_id or self._last_member_id)
            self._keeps_place = False
            self.route.send(leave, coordinator, now, self._on_left)
        self._last_member_id = self.member_id or self._last_member_id
        self._forget_generation()
        self._began = None

    def _on_left(self, request: messages.Leave, outcome: object, now: float) -> None:
        """If it failed, the session runs out instead."""
        self._leave = None


def _partitions_in(assignment: bytes) -> frozenset[TopicPartition]:
    return each_of(codec.read_assignment(assignment).assigned_partitions)
