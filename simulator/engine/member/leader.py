"""A classic member's part as leader: it assigns, and then watches the topics that it assigned."""

from collections.abc import Mapping
from typing import TypeAlias

from assignors.network.messages import Joined
from assignors.protocol.codec import read_topics
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.messages import Connection
from simulator.engine.metadata import View
from simulator.trace import Partitions

Topics: TypeAlias = tuple[str, ...]


class GroupLeader:
    def __init__(self, view: View, topics: Topics, *, looks_topics_up: bool) -> None:
        self._view = view
        self._looks_topics_up = looks_topics_up
        self._topics, self._snapshot = topics, view.snapshot  # As of the latest refresh.
        self._assigned_from: Mapping[str, int] | None = None  # None unless it watches.

    @property
    def metadata_changed(self) -> bool:
        """Whether it watches, and has learnt something that its assignment did not know."""
        return self._assigned_from is not None and self._assigned_from != self._counts()

    def _counts(self) -> dict[str, int]:
        return self._snapshot.counts(self._topics)

    def step_down(self) -> None:
        self._assigned_from = None

    def watch_own(self, subscription: Topics) -> None:
        """Watch its own topics from what it knows now, whether or not it will lead."""
        self._topics, self._snapshot = subscription, self._view.snapshot
        self._assigned_from = self._counts()

    def existing(self, partitions: Partitions) -> Partitions:
        return frozenset(p for p in partitions if p[0] in self._snapshot.topics)

    def watch(self, topics: Topics) -> None:
        """Watch over an assignment that was made earlier."""
        self._track(topics)
        self._assigned_from = self._counts()

    def lead(
        self, joined: Joined, assignors: MemberAssignors, connection: Connection
    ) -> dict[str, bytes]:
        """Assign the group's topics from what is known of them."""
        view, members = self._view, joined.members
        subscriptions = {read_topics(sent) for _, _, sent in members}
        topics = tuple(sorted(set[str]().union(*subscriptions)))
        if joined.skip_assignment:
            # Stock kafka-python takes itself for a follower, and then nobody watches the topics.
            if self._looks_topics_up:
                self.watch(topics)
            return {}
        if self._looks_topics_up:
            if not view.topics.issuperset(topics):
                view.refresh(topics)
            self._topics, self._snapshot = topics, view.snapshot
        self._assigned_from = self._counts()
        connection.known = view.snapshot.existing(sorted(view.topics.intersection(topics)))
        connection.racks = view.snapshot.brokers
        assignments = assignors.assign(joined.protocol, members, view.metadata())
        if not self._looks_topics_up:
            self._track(topics)  # kafka-python assigns first, and asks for metadata afterwards.
        return assignments

    def refresh(self, subscription: Topics) -> None:
        self._track(subscription if self._assigned_from is None else self._topics)

    def subscribe(self, topics: Topics) -> None:
        if not self._view.topics.issuperset(topics):
            self._view.refresh({*self._topics, *topics})
            self._topics, self._snapshot = topics, self._view.snapshot

    def close(self) -> None:
        self._view.close()

    def _track(self, topics: Topics) -> None:
        self._view.refresh(topics)
        self._topics, self._snapshot = topics, self._view.snapshot
