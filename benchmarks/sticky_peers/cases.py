"""The groups that every contender gets, and the measures of what it made of them."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from operator import ne
from typing import NamedTuple

from assignors.group import Group, Member, Plan
from assignors.strategies.sticky import sticky

RACKS = ("rack-0", "rack-1", "rack-2")
SUBSCRIPTIONS = ("all alike", "one differs", "random half", "nested")
CHANGES = ("fresh", "one joins", "a tenth join", "a tenth leave")
NOBODY = -1


class Size(NamedTuple):
    members: int
    partitions: int
    topics: int

    def __str__(self) -> str:
        return f"{self.members:,} members x {self.partitions:,} partitions ({self.topics:,} topics)"


class Quality(NamedTuple):
    squares: int
    """The sum of squared partition counts."""
    cross_rack: int
    moves: int
    topic_squares: int
    """The same sum, over each member's count of each topic."""


@dataclass(frozen=True)
class Case:
    """Members and partitions are numbered. Partitions run through the topics in order."""

    size: Size
    subscriptions: str
    change: str
    racks: bool
    seed: int = 1

    @cached_property
    def topics(self) -> dict[str, int]:
        count = self.size.partitions // self.size.topics
        return {f"topic-{i:05}": count for i in range(self.size.topics)}

    @cached_property
    def brokers(self) -> list[int]:
        """Each partition's only replica. franz-go matches leaders and Java replicas: here alike."""
        return random.Random(self.seed).choices(range(len(RACKS)), k=self.size.partitions)

    @cached_property
    def members(self) -> list[Member]:
        return self._everybody[: self.size.members]

    @cached_property
    def owners(self) -> list[int]:
        """Each partition's owner in an optimal plan for the group as it was before the change."""
        now, tenth = self.size.members, self.size.members // 10
        before = dict(zip(CHANGES, (0, now - 1, now - tenth, now + tenth), strict=True))
        by_broker = [frozenset([rack]) for rack in RACKS]
        racks = {t: [by_broker[b] for b in some] for t, some in self.by_topic(self.brokers).items()}
        group = Group(self._everybody[: before[self.change]], self.topics, racks.get)
        return self.owners_in(sticky(group))

    @cached_property
    def _everybody(self) -> list[Member]:
        count = self.size.members + self.size.members // 10
        subscriptions = _subscriptions(self.subscriptions, tuple(self.topics), count, self.seed)
        return [
            Member(f"member-{i:05}", topics, rack=RACKS[i % len(RACKS)] if self.racks else None)
            for i, topics in enumerate(subscriptions)
        ]

    def by_topic(self, values: list[int]) -> dict[str, list[int]]:
        return {t: values[i * n : (i + 1) * n] for i, (t, n) in enumerate(self.topics.items())}

    def owners_in(self, plan: Plan) -> list[int]:
        owners = {topic: [NOBODY] * count for topic, count in self.topics.items()}
        for position, member in enumerate(self.members):
            for topic, numbers in plan.get(member.id, {}).items():
                for number in numbers:
                    owners[topic][number] = position
        return list(chain.from_iterable(owners.values()))

    def assignments(self, owners: list[int]) -> list[dict[str, list[int]]]:
        assignments: list[dict[str, list[int]]] = [{} for _ in self.members]
        for topic, its_owners in self.by_topic(owners).items():
            for number, owner in enumerate(its_owners):
                if owner != NOBODY:
                    assignments[owner].setdefault(topic, []).append(number)
        return assignments

    def quality(self, owners: list[int]) -> Quality:
        def squares(some: list[int]) -> int:
            return sum(count**2 for count in Counter(some).values())

        racks = (owner % len(RACKS) for owner in owners)
        return Quality(
            squares(owners),
            sum(map(ne, racks, self.brokers)) if self.racks else 0,
            sum(map(ne, owners, self.owners)) - self.owners.count(NOBODY),
            sum(map(squares, self.by_topic(owners).values())),
        )


@lru_cache(maxsize=1)
def _subscriptions(
    kind: str, topics: tuple[str, ...], members: int, seed: int
) -> list[frozenset[str]]:
    """The first two members cover every topic, so that no partition goes unread."""
    rng = random.Random(seed)
    half = len(topics) // 2
    everything = frozenset(topics)
    if kind == "all alike":
        return [everything] * members
    if kind == "one differs":
        return [everything, frozenset(topics[:half]), *[everything] * (members - 2)]
    if kind == "nested":
        prefixes = (frozenset(topics[: rng.randint(1, len(topics))]) for _ in range(members - 1))
        return [everything, *prefixes]
    halves = [frozenset(rng.sample(topics, half)) for _ in range(members - 1)]
    return [everything - halves[0], *halves]
