"""What a member knows of the cluster's topics, and when it asks again."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Any
from uuid import UUID

from kafka import errors
from kafka.structs import TopicPartition
from kafka.util import ensure_valid_topic_name

from assignors.network.messages import Address, FetchMetadata, MetadataReply, TopicMetadata
from assignors.network.route import TRANSIENT, Backoff, Route
from assignors.network.settings import MemberSettings

log = logging.getLogger("assignors.consumer")

# Only the leader can start the rebalance that gives a new partition an owner, so it asks often.
_LEADER_INTERVAL = 5.0
_SECONDS_PER_PARTITION = 0.005
_SHORTEST_INTERVAL = 0.05
_RETRY_INTERVAL = 0.5
# Up to here, asking about every topic costs little more than asking about one.
_FEW_PARTITIONS = 1_000
TOPIC_GONE = (errors.UnknownTopicOrPartitionError, errors.InvalidTopicError)


class Metadata:
    def __init__(
        self, settings: MemberSettings, route: Route, on_error: Callable[[Exception], None]
    ) -> None:
        self.topics: dict[str, TopicMetadata] = {}
        self.as_of: dict[str, float] = {}
        """When the latest answer about each topic was asked for."""
        self.original_counts: dict[str, int] = {}
        """Each topic's partitions when this member began to follow it; 0 if it was made since."""
        self.subscribed: frozenset[str] = frozenset()
        """The topics that were named, and those that match the pattern."""
        self.cluster_id: str | None = None
        self.version = 0
        """Rises whenever `topics` or `subscribed` change."""
        self._settings, self._route, self._on_error = settings, route, on_error
        self._named: frozenset[str] = frozenset()
        self._matches: Callable[[str], object] | None = None
        self._led: frozenset[str] = frozenset()
        self._brokers: dict[int, Address] = {}
        self._racks: dict[int, str] = {}
        self._ever_existed: set[str] = set()
        self._id_known_at: dict[str, float] = {}
        self._asking = False
        self._asked_at = self._listed_at = -math.inf
        self._due = math.inf
        self._failures = Backoff()
        self._missing = Backoff(longest=_LEADER_INTERVAL)

    @property
    def known(self) -> bool:
        """Whether there has been an answer about everything that the member subscribes to."""
        listed = self._matches is None or self._listed_at > -math.inf
        return listed and self._named <= self.as_of.keys()

    @property
    def due(self) -> float:
        return math.inf if self._asking else max(self._due, self._failures.until)

    def subscribe(
        self, topics: Iterable[str], matches: Callable[[str], object] | None = None
    ) -> None:
        self._named, self._matches = frozenset(topics), matches
        self._listed_at = -math.inf
        still_matching = filter(matches, self.subscribed) if matches else ()
        self.subscribed = self._named.union(still_matching)
        self.version += 1
        self.refresh()

    def lead(self, topics: Iterable[str]) -> None:
        """Follow the topics of the whole group too, as its leader must."""
        self._led = frozenset(filter(_is_legal, topics))

    def refresh(self) -> None:
        self._due = min(self._due, self._asked_at + _SHORTEST_INTERVAL)

    def keep_trying(self) -> None:
        """Ask again for something that may take long to appear, such as a leader."""
        self._due = min(self._due, self._asked_at + _RETRY_INTERVAL)

    def request(self) -> FetchMetadata:
        """A question about every topic that is followed. Give its outcome to `learn`."""
        # A topic that was deleted on purpose must not come back because we asked about it.
        fresh = not self._named <= self._ever_existed and self._led <= self._named
        return FetchMetadata(self.subscribed | self._led, self._settings.create_topics and fresh)

    def step(self, now: float) -> None:
        if now < self.due:
            return
        self._asked_at, self._due = now, math.inf
        if self._matches and now >= self._listed_at + self._settings.metadata_max_age:
            request = FetchMetadata(None)
        elif not (request := self.request()).topics:
            self._schedule(now)
            return
        self._ask(request, now)

    def learn(self, request: FetchMetadata, reply: MetadataReply, now: float) -> None:
        self.cluster_id = reply.cluster_id
        self._brokers = dict(reply.brokers)
        # A broker that is down is not listed, but its replicas have not changed racks.
        self._racks |= reply.racks
        self._route.learn(reply.brokers.values())
        if request.topics is None and self._matches:
            self._match(reply, self._matches)
            self._listed_at = request.sent_at
        followed = self.subscribed | self._led
        for name in sorted(followed if request.topics is None else request.topics):
            if request.sent_at >= self.as_of.get(name, -math.inf):
                self.as_of[name] = request.sent_at
                topic = reply.topics.get(name, errors.UnknownTopicOrPartitionError())
                self._update(name, topic)
                # Such as while it is being made again, when it has no leaders yet.
                undecided = isinstance(topic, TRANSIENT) and not isinstance(topic, TOPIC_GONE)
                if not undecided:
                    self._id_known_at[name] = max(self.id_known_at(name), request.sent_at)
        self._schedule(now)

    def check_ids(self, topics: Iterable[str], since: float, now: float) -> bool:
        """Whether these topics' ids are known as of `since`. If not, it asks about them."""
        unknown = frozenset(name for name in topics if self.id_known_at(name) < since)
        if not unknown or self._asking or now < self._failures.until:
            return not unknown
        followed = self.subscribed | self._led
        if any(self.as_of.get(name, -math.inf) >= since for name in unknown):
            self.keep_trying()  # The broker has answered, but could not say.
        elif unknown <= followed and sum(map(self.count, followed)) <= _FEW_PARTITIONS:
            self._due = now
            self.step(now)
        else:
            self._ask(FetchMetadata(unknown), now)
        return False

    def confirm_id(self, name: str, topic_id: UUID | None, at: float) -> None:
        """A commit that the broker took by topic id shows that the id was still in use."""
        if self.id_of(name) == topic_id:
            self._id_known_at[name] = max(self.id_known_at(name), at)

    def id_known_at(self, name: str) -> float:
        """The latest time at which the name is known to have meant what `topics` says."""
        return self._id_known_at.get(name, -math.inf)

    def id_of(self, name: str) -> UUID | None:
        return self.topics[name].id if name in self.topics else None

    def count(self, name: str) -> int:
        return len(self.topics[name].leaders) if name in self.topics else 0

    def leader_of(self, partition: TopicPartition) -> Address | None:
        if not 0 <= partition.partition < self.count(partition.topic):
            return None
        return self._brokers.get(self.topics[partition.topic].leaders[partition.partition])

    def layout(self, *, racks: bool) -> dict[str, object]:
        """What the leader's assignment depends on. When it changes, the group must rebalance."""
        led = self._led & self.topics.keys()
        if not racks:
            return {name: self.count(name) for name in led}
        return {
            name: [frozenset(map(self._racks.get, each)) for each in self.topics[name].replicas]
            for name in led
        }

    def _ask(self, request: FetchMetadata, now: float) -> None:
        self._asking = True
        self._route.send(request, self._route.any_broker, now, self._on_metadata)

    def _on_metadata(self, request: FetchMetadata, outcome: Any, now: float) -> None:
        self._asking = False
        if isinstance(outcome, MetadataReply):
            self._failures.succeeded()
            self.learn(request, outcome, now)
            return
        self._failures.failed(now)
        self.refresh()
        if not isinstance(outcome, TRANSIENT):
            self._on_error(outcome)

    def _match(self, reply: MetadataReply, matches: Callable[[str], object]) -> None:
        hidden = self._settings.exclude_internal_topics
        matching = {
            name
            for name, topic in reply.topics.items()
            if matches(name)
            and not (hidden and isinstance(topic, TopicMetadata) and topic.internal)
        }
        if self._listed_at > -math.inf:
            self.original_counts |= dict.fromkeys(matching - self.subscribed, 0)
        if self._named | matching != self.subscribed:
            self.subscribed = self._named | matching
            self.version += 1

    def _update(self, name: str, topic: TopicMetadata | Exception) -> None:
        before = self.topics.get(name)
        if isinstance(topic, TopicMetadata):
            self._ever_existed.add(name)
            self.topics[name] = topic
            self.original_counts.setdefault(name, len(topic.leaders))
            if before and before.id != topic.id and before.id is not None:
                self.original_counts[name] = 0
        elif isinstance(topic, TOPIC_GONE):
            if name in self._named and (before or name not in self.original_counts):
                log.warning("Topic %s does not exist. The consumer waits for it", name)
            self.topics.pop(name, None)
            self.original_counts[name] = 0
        elif isinstance(topic, errors.TopicAuthorizationFailedError) and name in self.subscribed:
            self._on_error(errors.TopicAuthorizationFailedError({name}))
        if self.topics.get(name) != before:
            self.version += 1

    def _schedule(self, now: float) -> None:
        longest = self._settings.metadata_max_age
        if self._matches:
            self._due = min(self._due, self._listed_at + longest)
        if self._led:
            size = sum(map(self.count, self._led))
            longest = min(longest, max(_LEADER_INTERVAL, size * _SECONDS_PER_PARTITION))
        if self.subscribed <= self.topics.keys():
            self._missing.succeeded()
        else:
            self._missing.failed(now)
            self._due = min(self._due, self._missing.until)
        if self.subscribed or self._led:
            self._due = min(self._due, now + longest)


def _is_legal(topic: str) -> bool:
    try:
        ensure_valid_topic_name(topic)
    except (TypeError, ValueError):
        return False
    return True
