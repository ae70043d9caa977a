"""The group that a strategy reads, and the plan that it returns."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import TypeAlias

PartitionsByTopic: TypeAlias = Mapping[str, Sequence[int]]
"""Partition numbers by topic."""

Plan: TypeAlias = dict[str, dict[str, list[int]]]
"""Where partitions should end up: member id -> topic -> partition numbers."""


@dataclass(slots=True)
class Member:
    """One consumer, as the group's leader sees it."""

    id: str
    topics: frozenset[str]
    """Only topics that exist. Members that subscribe alike share one set object."""
    instance_id: str | None = None
    rack: str | None = None
    owned: PartitionsByTopic = field(default_factory=dict)
    """What it would keep if nothing moved: ascending, existing, subscribed and undisputed."""
    data: bytes = b""
    """What its assignor sent for the strategy to read. It may be anything."""


def _no_racks(topic: str) -> None:
    return None


@dataclass(slots=True)
class Group:
    """The members and topics of one rebalance."""

    members: Sequence[Member]
    """In Java's member order, whatever order they joined in."""
    partitions: Mapping[str, int]
    """The partition count of every subscribed topic that exists, in order of name."""
    racks: Callable[[str], Sequence[frozenset[str]] | None] = _no_racks
    """For a topic, the racks that can serve each partition; None if brokers have no racks."""

    def by_subscribers(self) -> list[tuple[Sequence[Member], list[str]]]:
        """The topics, grouped by who subscribes: pairs of subscribers and their topics."""
        if self.partitions and len({member.topics for member in self.members}) == 1:
            return [(self.members, list(self.partitions))]
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        for position, member in enumerate(self.members):
            alike[member.topics].append(position)
        subscribers: dict[str, list[int]] = {topic: [] for topic in self.partitions}
        for subscription, topics in enumerate(alike):
            for topic in topics:
                subscribers[topic].append(subscription)
        by_subscribers = defaultdict(list)
        for topic, subscriptions in subscribers.items():
            by_subscribers[tuple(subscriptions)].append(topic)

        positions = list(alike.values())
        return [
            ([self.members[i] for i in sorted(chain(*map(positions.__getitem__, key)))], topics)
            for key, topics in by_subscribers.items()
        ]


def in_java_order(members: Sequence[Member]) -> list[Member]:
    """Static members by instance id, then dynamic members by member id."""
    static = [member for member in members if member.instance_id is not None]
    dynamic = [member for member in members if member.instance_id is None]
    return _by_text(static, attrgetter("instance_id")) + _by_text(dynamic, attrgetter("id"))


def _by_text(members: list[Member], text: Callable[[Member], str]) -> list[Member]:
    """Java compares UTF-16 code units, which for ASCII is Python's own order."""
    if "".join(map(text, members)).isascii():
        return sorted(members, key=text)
    return sorted(members, key=lambda member: text(member).encode("utf-16-be", "surrogatepass"))
