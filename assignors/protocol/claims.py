"""Who owns what, decided from the members' claims."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from assignors.group import Member, Partitions
from assignors.protocol.client import NO_GENERATION

_ANY_PARTITION = 2**31


@dataclass(slots=True, eq=False)
class Claim:
    """One member's word on what it holds. Any of it may be stale or nonsense."""

    member: Member
    partitions: Partitions
    generation: int = NO_GENERATION
    in_doubt: bool = False
    """The member may have lost these without knowing, and then would not rejoin to free them."""

    def is_plausible(self) -> bool:
        """Whether to take the member's word on topics that the leader cannot check."""
        return all(min(numbers, default=0) >= 0 for numbers in self.partitions.values())


Claimants: TypeAlias = list[tuple[Claim, Sequence[int]]]


class Ownership:
    """Judges the claims, and sets each member's `owned`.

    Per partition the highest generation wins, an uncontested claim counts however old it is, and
    equal generations cancel each other.
    """

    def __init__(self, claims: Sequence[Claim], counts: Mapping[str, int]) -> None:
        self.claims = claims
        self.taken: dict[str, set[int]] = {}
        """By topic, the partitions that anybody claims."""
        self.unknown: dict[str, dict[str, list[int]]] = defaultdict(dict)
        """By member id, the claims that it won on topics that the leader has no metadata for."""

        named: dict[str, list[int]] = defaultdict(list)
        for claim in claims:
            for topic, numbers in claim.partitions.items():
                named[topic] += numbers
        disputed: dict[str, dict[Claim, list[int]]] = {}
        for topic, numbers in named.items():
            taken = self.taken[topic] = set(numbers)
            count = counts.get(topic, _ANY_PARTITION)
            if len(taken) < len(numbers) or not taken or min(taken) < 0 or max(taken) >= count:
                disputed[topic] = _winners(self.claimants[topic], count)

        for claim in claims:
            member, claimed = claim.member, claim.partitions
            # Nearly every claim is in order. Copies of them all would keep the collector busy.
            if (
                member.topics.issuperset(claimed)
                and disputed.keys().isdisjoint(claimed.keys())
                and _ascending(claimed.values())
            ):
                member.owned = claimed
                continue
            member.owned = owned = {}
            for topic, numbers in claimed.items():
                if won := disputed[topic].get(claim) if topic in disputed else numbers:
                    if topic in member.topics:
                        owned[topic] = sorted(won)
                    elif topic not in counts:
                        self.unknown[member.id][topic] = sorted(won)

        for claim in claims:
            if claim.member.id in self.unknown and not claim.is_plausible():
                del self.unknown[claim.member.id]

    @cached_property
    def claimants(self) -> dict[str, Claimants]:
        """By topic, each claim with the partitions that it names."""
        claimants = defaultdict(list)
        for claim in self.claims:
            for topic, numbers in claim.partitions.items():
                claimants[topic].append((claim, numbers))
        return claimants


def _ascending(lists: Iterable[Sequence[int]]) -> bool:
    """Whether each list has some numbers, and has them in order."""
    return all(numbers and numbers == sorted(numbers) for numbers in lists if len(numbers) != 1)


def _winners(claimants: Claimants, count: int) -> dict[Claim, list[int]]:
    newest: dict[int, Claim] = {}
    tied = set()
    for claim, numbers in sorted(claimants, key=lambda entry: -entry[0].generation):
        for number in numbers:
            best = newest.setdefault(number, claim)
            if best is not claim and best.generation == claim.generation:
                tied.add(number)
    won: dict[Claim, list[int]] = defaultdict(list)
    for number, claim in newest.items():
        if 0 <= number < count and number not in tied:
            won[claim].append(number)
    return won
