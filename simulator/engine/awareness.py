"""What a member knows of its topics and, as leader, whether its plan still fits them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from simulator.engine.messages import Grant, Plan
from simulator.engine.metadata import Metadata, View

Topics: TypeAlias = tuple[str, ...]


class Awareness:
    def __init__(self, view: View, topics: Topics, *, leads_informed: bool) -> None:
        self._view = view
        self._leads_informed = leads_informed
        self._seen = view.snapshot.counts(topics)  # As of the latest refresh.
        self._assigned_from: Mapping[str, int] | None = None  # Only a leader watches metadata.

    @property
    def plan_is_outdated(self) -> bool:
        return self._assigned_from not in (None, self._seen)

    def follow(self) -> None:
        self._assigned_from = None

    def lead(self, topics: Topics) -> None:
        """Watch over a plan that was made earlier."""
        self._track(topics)
        self._assigned_from = self._seen

    def plan(self, topics: Topics, assign: Callable[[Metadata], dict[str, Grant]]) -> Plan:
        """Assign the group's topics from what is known of them, and watch over the result."""
        view = self._view
        if self._leads_informed:
            if not view.topics.issuperset(topics):
                view.refresh(topics)
            self._seen = view.snapshot.counts(topics)
        self._assigned_from = self._seen
        known = view.snapshot.counts(view.topics.intersection(topics))
        grants = assign(view.metadata())
        if not self._leads_informed:
            # kafka-python assigns first and asks for metadata afterwards.
            self._track(topics)
        return Plan(grants, {topic: known[topic] for topic in topics if known.get(topic)})

    def refresh(self, subscription: Topics) -> None:
        self._track(subscription if self._assigned_from is None else tuple(self._seen))

    def subscribe(self, topics: Topics) -> None:
        if not self._view.topics.issuperset(topics):
            self._view.refresh({*self._seen, *topics})
            self._seen = self._view.snapshot.counts(topics)

    def close(self) -> None:
        self._view.close()

    def _track(self, topics: Topics) -> None:
        self._view.refresh(topics)
        self._seen = self._view.snapshot.counts(topics)
