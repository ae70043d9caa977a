"""Answers the state machine's metadata requests, and holds back those that would bring no news."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from uuid import UUID

from assignors.network import messages
from simulator.engine.clock import Clock
from simulator.engine.metadata import Metadata, Publisher, Snapshot

BROKER = ("simulated", 9092)
_ROUTINE_MS = 5_000
"""A request that comes sooner than this after the last may be a retry, which is backing off."""


class MetadataRequests:
    def __init__(
        self,
        publisher: Publisher,
        clock: Clock,
        max_age_ms: int,
        answer: Callable[[messages.Request, object], None],
        wake: Callable[[], None],
    ) -> None:
        self._publisher = publisher
        self._clock = clock
        self._routine_ms = min(max_age_ms, _ROUTINE_MS)
        self._answer = answer
        self._wake = wake
        self._known: Metadata | None = None
        self._answered_at_ms = 0
        self._held: messages.FetchMetadata | None = None
        self._period_ms = 0
        publisher.views[self] = None

    def close(self) -> None:
        del self._publisher.views[self]

    def send(self, request: messages.FetchMetadata, *, awaited: bool) -> None:
        self.release()
        self._period_ms = self._clock.now - self._answered_at_ms
        routine = not awaited and self._period_ms >= self._routine_ms
        if routine and self._metadata_for(request).same_as(self._known):
            self._held = request
        else:
            self._reply(request)

    def expect_change(self) -> None:
        if self._held:
            due_ms = self._clock.next_tick(self._answered_at_ms, self._period_ms)
            self._clock.at(due_ms, self._fall_due, self._held)

    def _fall_due(self, request: messages.FetchMetadata) -> None:
        if request is self._held:
            self.release()
            self._wake()

    def release(self) -> None:
        if request := self._held:
            self._held = None
            self._reply(request)

    def _metadata_for(self, request: messages.FetchMetadata) -> Metadata:
        return Metadata(self._publisher.snapshot, request.topics or frozenset())

    def _reply(self, request: messages.FetchMetadata) -> None:
        self._known = known = self._metadata_for(request)
        self._answered_at_ms = self._clock.now
        brokers = known.snapshot.brokers
        racks = {broker: rack for broker, rack in brokers.items() if rack}
        topics = _describe(known.snapshot, known.topics)
        self._answer(
            request,
            messages.MetadataReply(dict.fromkeys(brokers, BROKER), racks, topics, lambda: known),
        )


def _describe(snapshot: Snapshot, names: frozenset[str]) -> dict[str, messages.TopicMetadata]:
    existing = filter(None, map(snapshot.topics.get, names))
    return {
        topic.name: _topic(snapshot.topic_ids[topic.name], topic.partitions, tuple(topic.placement))
        for topic in existing
    }


@lru_cache(256)
def _topic(
    topic_id: int, partitions: int, placement: tuple[Sequence[int], ...]
) -> messages.TopicMetadata:
    """Membership looks only at its id, the number of partitions, and where their replicas are."""
    replicas = [placement[number % len(placement)] for number in range(partitions)]
    leaders = [each[0] for each in replicas]
    return messages.TopicMetadata(UUID(int=topic_id), leaders, [0] * partitions, replicas)
