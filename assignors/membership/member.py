"""What the application sees of a member, and what both group protocols share.

The caller carries what `step` returns, brings each outcome to `receive`, steps again after that and
at `next_step_at`, and acts on `events`. Heartbeats and commits go on through a rebalance, so the
application keeps working on the partitions that stay.
"""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Set
from enum import StrEnum
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from assignors.membership.commits import Commit, Commits
from assignors.membership.heartbeats import fast_interval
from assignors.membership.ownership import NOTHING, Event, Failed, Ownership
from assignors.network.messages import Address, CommitOffsets, Request
from assignors.network.metadata import Metadata
from assignors.network.route import Backoff, Route
from assignors.network.settings import MemberSettings
from assignors.protocol.client import NO_GENERATION, Observer

log = logging.getLogger("assignors.consumer")


class RebalanceCause(StrEnum):
    """Why a member takes part in a rebalance. It is logged, here and by the broker."""

    JOINING = "this member is joining"
    LEAVING = "this member is about to leave"
    REMOVED = "this member was removed from the group"
    SUBSCRIPTION = "the subscription changed"
    TOPICS = "a topic's partitions or their racks changed"
    TOPIC_GREW = "a topic grew while the leader was away"
    MOVING = "partitions are being handed over"
    ASSIGNOR = "the assignor asked for it"
    OTHERS = "another member joined, left or asked for it"
    RETRY = "the last attempt failed"


class Member(ABC):
    def __init__(self, settings: MemberSettings) -> None:
        self.settings = settings
        self.events: list[Event] = []
        self.watches: list[tuple[float, Observer]] = []
        """Assignors that want to see the offsets, and how often."""
        self.route = Route(settings, self._report)
        self.metadata = Metadata(settings, self.route, self._report)
        self.ownership = Ownership(self.events)
        self.commits = Commits(self.metadata)
        self.active = False
        """Whether it wants to be in the group."""
        self.generation, self.member_id = NO_GENERATION, ""
        """Under the consumer protocol, the generation is the member epoch."""
        self.session_ends = -math.inf
        """Until then, the coordinator cannot have given this member's partitions away."""
        self.session_timeout = settings.session_timeout
        self.fenced: Exception | None = None

        self._backoff = Backoff()
        self._assigned = NOTHING
        """As of the last `Rebalanced`."""
        self._identity_at_loss = (NO_GENERATION, "")
        self._metadata_version = -1
        self._keeps_place = False
        """It is static, and the group may hold a place for it."""
        self._for_good = False
        self._hand_over_ends = math.inf
        self._heartbeat: Request | None = None
        self._heartbeat_at = -math.inf
        self._leave: Request | None = None

    # What the application may ask

    @property
    @abstractmethod
    def cooperative(self) -> bool:
        """Whether it keeps its partitions through a rebalance."""

    @property
    @abstractmethod
    def joined(self) -> bool:
        """Whether it is in the group, or has asked to be."""

    @property
    @abstractmethod
    def stable(self) -> bool:
        """Whether it has its assignment, and is in no rebalance."""

    @property
    @abstractmethod
    def settled(self) -> bool:
        """Whether it is stable, has nothing to release, and knows of no rebalance to come."""

    @property
    def handing_over(self) -> bool:
        """Whether it is waiting for the others, and still reads its partitions."""
        return self._hand_over_ends < math.inf

    @property
    def gone(self) -> bool:
        """Whether it has finished leaving."""
        return not (self.active or self.member_id or self._leave or self._must_give_up_place)

    @property
    def identity(self) -> tuple[int, str]:
        """The generation and member id under which the application has its records.

        After a loss it is the old one, so that the broker refuses a transaction's offsets.
        """
        return self._identity_at_loss if self.ownership.lost else (self.generation, self.member_id)

    def subscribe(
        self, topics: Iterable[str], matches: Callable[[str], object] | None = None
    ) -> None:
        self.metadata.subscribe(topics, matches)
        self._follow_metadata()

    def join(self) -> None:
        if not (self.active or self.fenced):
            self.active, self._for_good, self._hand_over_ends = True, False, math.inf
            self._keeps_place = self.settings.instance_id is not None
            self._begin_joining()

    def leave(self, *, for_good: bool = False) -> None:
        """Revoke everything, and leave once it is released.

        A static member keeps its place, unless it leaves `for_good`, which it can also do later.
        """
        self.active, self._hand_over_ends = False, math.inf
        self._for_good |= for_good
        self.ownership.revoke(self.ownership.owned)

    def leave_now(self) -> None:
        """Leave without waiting for the application, which loses its partitions."""
        self._lose_partitions()
        self.leave()

    def hand_over(self, now: float, seconds: float) -> None:
        """Leave for good, but keep the partitions until the others are ready to take them.

        They are revoked after `seconds` at the latest, or by `leave`.
        """
        if self.handing_over:
            self._hand_over_ends = min(self._hand_over_ends, now + seconds)
        elif self.active and self.cooperative and self.ownership.owned - self.ownership.revoking:
            self.active, self._for_good = False, True
            self._hand_over_ends = now + min(seconds, self.settings.rebalance_timeout)
            self.ownership.take_no_more()
            self._begin_hand_over(now)
        else:
            self.leave(for_good=True)

    def release(self, partitions: Set[TopicPartition]) -> None:
        """The application has finished with these, which were revoked or lost, and committed."""
        self.ownership.release(partitions)

    def commit(self, commit: Commit) -> None:
        if self.fenced:
            commit.fail(self.fenced)
        elif self.ownership.lost or (self.active and self.generation == NO_GENERATION):
            commit.fail(errors.CommitFailedError("this consumer is not a member of the group"))
        else:
            self.commits.add(commit)

    # What the runtime calls

    def step(self, now: float) -> list[Request]:
        self._follow_metadata()
        self.commits.expire(now)
        nothing_left = self.ownership.revoking == self.ownership.owned
        if self.handing_over and (now >= self._hand_over_ends or nothing_left):
            self.leave()
        if self.commits or not self.gone:
            self.route.find_coordinator(now)
        self._advance(self.route.coordinator, now)
        self.metadata.step(now)
        requests, self.route.outbox = self.route.outbox, []
        return requests

    def receive(self, request: Request, outcome: object, now: float) -> None:
        self.route.observe(request, outcome, now)
        request.then(request, outcome, now)

    def next_step_at(self, now: float) -> float:
        timers = (
            self.metadata.due,
            self.route.backoff.until,
            self.commits.backoff.until,
            self.commits.next_deadline,
            self._backoff.until,
            self._heartbeat_due(),
            self._hand_over_ends,
        )
        return min((at for at in timers if at > now), default=math.inf)

    # What each protocol does in its own way

    @abstractmethod
    def _begin_joining(self) -> None: ...

    @abstractmethod
    def _begin_hand_over(self, now: float) -> None:
        """Make the others expect a change, and call `leave` once they do."""

    @abstractmethod
    def _advance(self, coordinator: Address | None, now: float) -> None:
        """Send whatever is due."""

    @abstractmethod
    def _heartbeat_due(self) -> float: ...

    @abstractmethod
    def _on_metadata_change(self) -> None: ...

    @abstractmethod
    def _on_commit(self, request: CommitOffsets, outcome: Any, now: float) -> None: ...

    # What they share

    @property
    def _finishing(self) -> bool:
        """Whether the application still needs the membership, to commit under."""
        return bool(self.commits or (self.ownership.owned and not self.ownership.lost))

    @property
    def _must_give_up_place(self) -> bool:
        return self._keeps_place and self._for_good and not self.fenced

    def _follow_metadata(self) -> None:
        metadata = self.metadata
        if metadata.version == self._metadata_version:
            return
        self._metadata_version = metadata.version
        owned = self.ownership.owned
        self.ownership.revoke({each for each in owned if each.topic not in metadata.subscribed})
        self._on_metadata_change()

    def _maybe_commit(self, coordinator: Address, now: float) -> None:
        if request := self.commits.next_request(self.generation, self.member_id, now):
            self.route.send(request, coordinator, now, self._on_commit)

    def _estimate_members(self) -> float:
        """The size of the group, as its own share of the partitions suggests."""
        partitions = sum(map(self.metadata.count, self.metadata.subscribed))
        return partitions / len(self._assigned) if self._assigned else 1

    def _fast_interval(self, usual: float, members: float, waited: float) -> float:
        throttled = self._heartbeat_at < self.route.throttled_until + usual
        return usual if throttled else fast_interval(usual, members, waited)

    def _renew_session(self, request: Request) -> None:
        self.session_ends = max(self.session_ends, request.sent_at + self.session_timeout)

    def _on_left(self, request: Request, outcome: object, now: float) -> None:
        """If it failed, the session runs out instead."""
        if request is self._leave:
            self._leave = None

    def _fence(self) -> None:
        self.fenced = errors.FencedInstanceIdError(
            f"another consumer has joined group {self.settings.group_id!r} with the instance id"
            f" {self.settings.instance_id!r}"
        )
        self._log_fencing()
        self._give_up(self.fenced, lose=True)

    def _log_fencing(self) -> None:
        """The application may never log the error, and `groupsim explain` needs the cause."""
        log.error(
            "Group %s: fenced, as another process has the instance id %r",
            self.settings.group_id,
            self.settings.instance_id,
        )

    def _lose_partitions(self) -> None:
        if not self.ownership.lost:
            self._identity_at_loss = self.generation, self.member_id
        self.ownership.lose()
        self._assigned, self.session_ends = NOTHING, -math.inf
        self.commits.fail_all(
            self.fenced or errors.CommitFailedError("this consumer was removed from the group")
        )

    def _give_up(self, error: Exception, *, lose: bool) -> None:
        self._report(error)
        if lose:
            self._lose_partitions()
        self.leave()

    def _report(self, error: Exception) -> None:
        self.events.append(Failed(error))
