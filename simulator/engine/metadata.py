"""The cluster's metadata, and each client's own, possibly stale, view of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol

from simulator.engine.clock import Clock
from simulator.scenario.resolved import ScenarioTopic

NO_LEADER = -1
RETRY_BACKOFF_MS = 100


@lru_cache(maxsize=64)
def topic_set(topics: tuple[str, ...]) -> frozenset[str]:
    """One set for all the members with the same subscription."""
    return frozenset(topics)


@dataclass(frozen=True)
class Snapshot:
    """The cluster between two changes."""

    topics: Mapping[str, ScenarioTopic]
    brokers: Mapping[int, str | None]
    """The rack of each broker that the controller holds to be alive."""
    leaders: Mapping[str, Sequence[int]]
    """For topics that hold records. Elsewhere the first live replica leads."""
    topic_ids: Mapping[str, int] = field(default_factory=dict)
    """A topic that is made anew has another."""

    def counts(self, topics: Iterable[str]) -> dict[str, int]:
        """The partition count of each of these topics: 0 if it does not exist."""
        return {t: self.topics[t].partitions if t in self.topics else 0 for t in topics}

    def existing(self, topics: Iterable[str]) -> dict[str, int]:
        """The partition count of each of these topics that exists."""
        return {topic: count for topic, count in self.counts(topics).items() if count}


class Metadata(NamedTuple):
    """What one client knows: the brokers, and of the topics only those that it has asked for."""

    snapshot: Snapshot
    topics: frozenset[str]

    def same_as(self, other: "Metadata | None") -> bool:
        """As `==`, without going through the snapshots."""
        return other is not None and self.snapshot is other.snapshot and self.topics == other.topics


class Watcher(Protocol):
    def expect_change(self) -> None: ...


class Publisher:
    """Holds the newest snapshot, and tells the views when there is another."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.views: dict[Watcher, None] = {}
        self.coordinators: list[Callable[[Snapshot], None]] = []
        """Being brokers, they learn of every change at once."""

    def publish(self, snapshot: Snapshot) -> None:
        # A client learns nothing while every broker is down.
        if snapshot.brokers:
            self.snapshot = snapshot
            for view in self.views:
                view.expect_change()
            for coordinator in self.coordinators:
                coordinator(snapshot)


class View:
    """What one client knows. Only those periodic refreshes are simulated that bring news."""

    def __init__(
        self,
        publisher: Publisher,
        clock: Clock,
        max_age_ms: int,
        topics: Iterable[str],
        on_due: Callable[[], None],
    ) -> None:
        self.snapshot = publisher.snapshot
        self.topics = topic_set(tuple(topics))
        self._publisher = publisher
        self._clock = clock
        self._max_age_ms = max_age_ms
        self._on_due = on_due
        self._refreshed_at_ms = clock.now
        self._due_ms: int | None = None
        publisher.views[self] = None

    def close(self) -> None:
        del self._publisher.views[self]
        self._due_ms = None

    def refresh(self, wanted: Iterable[str] = ()) -> None:
        """Fetch metadata. As in kafka-python, a new topic replaces the whole tracked set."""
        if not self.topics.issuperset(wanted):
            self.topics = topic_set(tuple(wanted))
        self.snapshot = self._publisher.snapshot
        self._refreshed_at_ms = self._clock.now
        self._due_ms = None

    def metadata(self) -> Metadata:
        return Metadata(self.snapshot, self.topics)

    def expect_change(self) -> None:
        """Schedule the refresh that will notice it: soon if requests are failing."""
        known, now = self.snapshot, self._publisher.snapshot
        failing = known.brokers != now.brokers or any(
            topic not in known.topics or topic not in now.topics for topic in self.topics
        )
        period_ms = RETRY_BACKOFF_MS if failing else self._max_age_ms
        due_ms = self._clock.next_tick(self._refreshed_at_ms, period_ms)
        if self._due_ms is None or due_ms < self._due_ms:
            self._due_ms = due_ms
            self._clock.at(due_ms, self._fall_due)

    def _fall_due(self) -> None:
        if self._due_ms == self._clock.now:
            self._on_due()
