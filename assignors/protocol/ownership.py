"""Who owns what, decided from the owned partitions that members report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from assignors.group import Member, PartitionsByTopic
from assignors.protocol.client import NO_GENERATION

_ANY_PARTITION = 2**31


@dataclass(slots=True, eq=False)
class Owner:
    """A member, and the partitions that it says it owns. Any of it may be stale or nonsense."""

    member: Member
    partitions: PartitionsByTopic
    generation: int = NO_GENERATION
    possibly_lost: bool = False
    """The member may have lost these without knowing, and then would not rejoin to free them."""

    def is_plausible(self) -> bool:
        """Whether to take the member's word on topics that the leader cannot check."""
        return all(min(numbers, default=0) >= 0 for numbers in self.partitions.values())


TopicOwners: TypeAlias = list[tuple[Owner, Sequence[int]]]


class ResolvedOwnership:
    """Settles conflicts between owners, and sets each member's `owned`.

    Per partition the highest generation wins, a sole owner counts however old its generation is,
    and equal generations cancel each other.
    """

    def __init__(self, owners: Sequence[Owner], counts: Mapping[str, int]) -> None:
        self.owners = owners
        self.taken: dict[str, set[int]] = {}
        """By topic, the partitions that anybody says it owns."""
        self.unknown: dict[str, dict[str, list[int]]] = defaultdict(dict)
        """By member id, what it owns of topics that the leader has no metadata for."""

        named: dict[str, list[int]] = defaultdict(list)
        for owner in owners:
            for topic, numbers in owner.partitions.items():
                named[topic] += numbers
        disputed: dict[str, dict[Owner, list[int]]] = {}
        for topic, numbers in named.items():
            taken = self.taken[topic] = set(numbers)
            count = counts.get(topic, _ANY_PARTITION)
            if len(taken) < len(numbers) or not taken or min(taken) < 0 or max(taken) >= count:
                disputed[topic] = _winners(self.by_topic[topic], count)

        for owner in owners:
            member, reported = owner.member, owner.partitions
            # Nearly every member reports the truth, in order, and then needs no copy.
            if (
                member.topics.issuperset(reported)
                and (not disputed or disputed.keys().isdisjoint(reported.keys()))
                and _ascending(reported.values())
            ):
                member.owned = reported
                continue
            member.owned = owned = {}
            for topic, numbers in reported.items():
                won = disputed[topic].get(owner) if topic in disputed else numbers
                if won and topic in member.topics:
                    owned[topic] = sorted(won)
                elif won and topic not in counts:
                    self.unknown[member.id][topic] = sorted(won)

        for owner in owners:
            if owner.member.id in self.unknown and not owner.is_plausible():
                del self.unknown[owner.member.id]

    @cached_property
    def by_topic(self) -> dict[str, TopicOwners]:
        """By topic, each owner with the partitions that it names."""
        by_topic = defaultdict(list)
        for owner in self.owners:
            for topic, numbers in owner.partitions.items():
                by_topic[topic].append((owner, numbers))
        return by_topic


def _ascending(lists: Iterable[Sequence[int]]) -> bool:
    """Whether each list has some numbers, and has them in order."""
    for numbers in lists:
        if len(numbers) != 1 and not (numbers and numbers == sorted(numbers)):
            return False
    return True


def _winners(owners: TopicOwners, count: int) -> dict[Owner, list[int]]:
    newest: dict[int, Owner] = {}
    tied = set()
    for owner, numbers in sorted(owners, key=lambda entry: -entry[0].generation):
        for number in numbers:
            best = newest.setdefault(number, owner)
            if best is not owner and best.generation == owner.generation:
                tied.add(number)
    won: dict[Owner, list[int]] = defaultdict(list)
    for number, owner in newest.items():
        if 0 <= number < count and number not in tied:
            won[owner].append(number)
    return won
