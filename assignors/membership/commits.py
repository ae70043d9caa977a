"""Commits, sent in order and repeated until the broker gives a final answer."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from itertools import takewhile
from uuid import UUID

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network.messages import CommitOffsets, Committed, Offsets
from assignors.network.route import Backoff


@dataclass(eq=False)
class Commit:
    offsets: Offsets
    deadline: float
    then: Callable[["Commit"], None]
    """Called once, when `refused` is final."""
    topic_ids: Mapping[str, UUID | None] = field(default_factory=dict)
    """Those that the offsets were read from. A new topic of the same name must not get them."""
    refused: Mapping[TopicPartition, Exception] = field(default_factory=dict)
    read_at: float = -math.inf
    """When the newest record that it covers was fetched."""
    ids_confirmed_at: float = -math.inf

    @property
    def error(self) -> Exception | None:
        return next(iter(self.refused.values()), None)

    def fail(self, error: Exception) -> None:
        self.refused = dict.fromkeys(self.offsets, error)
        self.then(self)


class Commits:
    """One request at a time, so that a repeated commit never overtakes a later one."""

    def __init__(self) -> None:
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
        """All that wait, as one request, if it is time for one."""
        if self._in_flight or not self._waiting or now < self.backoff.until:
            return None
        topic_ids = self._waiting[0].topic_ids
        self._sent = list(takewhile(lambda commit: commit.topic_ids == topic_ids, self._waiting))
        offsets: dict[TopicPartition, OffsetAndMetadata] = {}
        for _ in self._sent:
            offsets.update(self._waiting.popleft().offsets)
        self._in_flight = True
        return CommitOffsets(generation, member_id, offsets, topic_ids)

    def try_again(self, now: float) -> None:
        self.backoff.failed(now)
        self._waiting.extendleft(reversed(self._sent))
        self._sent, self._in_flight = [], False

    def answered(self, request: CommitOffsets, outcome: Committed | Exception) -> None:
        self.backoff.succeeded()
        sent, self._sent, self._in_flight = self._sent, [], False
        for commit in sent:
            if isinstance(outcome, Exception):
                commit.fail(outcome)
                continue
            commit.refused = {p: e for p, e in outcome.refused.items() if p in commit.offsets}
            if outcome.by_topic_id:
                commit.ids_confirmed_at = request.sent_at
            commit.then(commit)
