"""Commits, sent in order and repeated until the broker gives a final answer.

A topic that is deleted and made again keeps its name. Offsets that were read from the old one would
make the group skip records of the new one, so a commit's topic ids are checked before it counts:
by the broker where it can (Kafka 4.2 and later), or else against fresh metadata.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from uuid import UUID

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network.messages import CommitOffsets, Committed, OffsetsToCommit
from assignors.network.metadata import Metadata
from assignors.network.route import TRANSIENT, Backoff

# Metadata that is this recent will do, for records that were fetched before it.
_ID_CHECK_AGE = 1.0


@dataclass(eq=False)
class Commit:
    offsets: OffsetsToCommit
    deadline: float
    then: Callable[["Commit"], None]
    """Called once, when `refused` is final."""
    topic_ids: Mapping[str, UUID | None] = field(default_factory=dict)
    """Those that the offsets were read from. A new topic of the same name must not get them."""
    refused: Mapping[TopicPartition, Exception] = field(default_factory=dict)
    read_at: float = -math.inf
    """When the newest record that it covers was fetched."""
    due_at: float | None = field(default=None, init=False)
    """When the present attempt to send it began."""

    @property
    def error(self) -> Exception | None:
        return next(iter(self.refused.values()), None)

    def fail(self, error: Exception) -> None:
        self.refused = dict.fromkeys(self.offsets, error)
        self.then(self)


class Commits:
    """One request at a time, so that a repeated commit never overtakes a later one."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._broker_checks_ids = False
        self._waiting: deque[Commit] = deque()
        self._sent: list[Commit] = []
        self._in_flight = False
        self.backoff = Backoff(longest=1.0)

    def __bool__(self) -> bool:
        return bool(self._waiting or self._sent)

    @property
    def next_deadline(self) -> float:
        return min((commit.deadline for commit in self._waiting), default=math.inf)

    def add(self, commit: Commit) -> None:
        self._waiting.append(commit)

    def concern(self, partitions: Set[TopicPartition]) -> bool:
        return any(not partitions.isdisjoint(c.offsets) for c in (*self._sent, *self._waiting))

    def expire(self, now: float) -> None:
        for commit in [commit for commit in self._waiting if now >= commit.deadline]:
            self._waiting.remove(commit)
            commit.fail(errors.KafkaTimeoutError("the coordinator did not take the commit in time"))

    def fail_all(self, error: Exception) -> None:
        failed, self._sent, self._waiting = [*self._sent, *self._waiting], [], deque()
        for commit in failed:
            commit.fail(error)

    def next_request(self, generation: int, member_id: str, now: float) -> CommitOffsets | None:
        """Those that wait and are checked, as one request, if it is time for one."""
        while self._waiting and not self._in_flight and now >= self.backoff.until:
            first = self._waiting[0]
            topic_ids = first.topic_ids
            by_topic_id = self._broker_checks(first)
            offsets: dict[TopicPartition, OffsetAndMetadata] = {}
            while self._waiting and self._waiting[0].topic_ids == topic_ids:
                commit = self._waiting[0]
                if self._broker_checks(commit) != by_topic_id:
                    break
                commit.refused = {}
                if not (by_topic_id or self._check_ids(commit, now)):
                    break
                self._sent.append(self._waiting.popleft())
                offsets.update({p: o for p, o in commit.offsets.items() if p not in commit.refused})
            if not self._sent:
                break
            if offsets:
                self._in_flight = True
                return CommitOffsets(generation, member_id, offsets, topic_ids, by_topic_id)
            self._finish({})
        return None

    def try_again(self, now: float) -> None:
        self.backoff.failed(now)
        for commit in reversed(self._sent):
            commit.due_at = None
            self._waiting.appendleft(commit)
        self._sent, self._in_flight = [], False

    def answered(self, request: CommitOffsets, outcome: Committed | Exception, now: float) -> None:
        if request.by_topic_id and isinstance(outcome, errors.IncompatibleBrokerVersion):
            self._broker_checks_ids = False  # The group has moved to an older broker.
            self.try_again(now)
        elif isinstance(outcome, TRANSIENT):
            self.try_again(now)
        elif isinstance(outcome, Exception):
            self._finish(dict.fromkeys(request.offsets, outcome))
        else:
            if outcome.by_topic_id:
                self._broker_checks_ids = True
                taken = {each.topic for each in request.offsets.keys() - outcome.refused.keys()}
                for topic in taken:
                    self._metadata.confirm_id(topic, request.topic_ids.get(topic), request.sent_at)
            self._finish(outcome.refused)

    def _broker_checks(self, commit: Commit) -> bool:
        """A request names its topics by id only if all of them have one."""
        ids = commit.topic_ids
        return self._broker_checks_ids and all(ids.get(each.topic) for each in commit.offsets)

    def _check_ids(self, commit: Commit, now: float) -> bool:
        """False until the metadata is fresh enough. Then it refuses what has another id by now."""
        if commit.due_at is None:
            commit.due_at = now
        metadata = self._metadata
        ids = {t: commit.topic_ids[t] for t, _ in commit.offsets if commit.topic_ids.get(t)}
        if not metadata.check_ids(ids, max(commit.read_at, commit.due_at - _ID_CHECK_AGE), now):
            return False
        changed = {topic for topic, topic_id in ids.items() if metadata.id_of(topic) != topic_id}
        commit.refused = {
            each: errors.UnknownTopicIdError(each)
            for each in commit.offsets
            if each.topic in changed
        }
        return True

    def _finish(self, refused: Mapping[TopicPartition, Exception]) -> None:
        self.backoff.succeeded()
        sent, self._sent, self._in_flight = self._sent, [], False
        for commit in sent:
            by_broker = {p: error for p, error in refused.items() if p in commit.offsets}
            commit.refused = {**by_broker, **commit.refused}
            commit.then(commit)
