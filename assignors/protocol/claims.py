"""Who owns what, decided from the members' claims."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
        self.claimants: dict[str, Claimants] = defaultdict(list)
        """By topic, each claim with the partitions that it names."""
        self.taken: dict[str, set[int]] = {}
        """By topic, the partitions that anybody claims."""
        self.unknown: dict[str, dict[str, list[int]]] = defaultdict(dict)
        """By member id, the claims that it won on topics that the leader has no metadata for."""

        owned: dict[str, dict[str, list[int]]] = {}
        for claim in claims:
            claim.member.owned = owned[claim.member.id] = {}
            for topic, numbers in claim.partitions.items():
                if numbers:
                    self.claimants[topic].append((claim, numbers))

        for topic, claimants in self.claimants.items():
            named = [number for _, numbers in claimants for number in numbers]
            taken = self.taken[topic] = set(named)
            count = counts.get(topic, _ANY_PARTITION)
            clean = len(taken) == len(named) and min(taken) >= 0 and max(taken) < count
            for claim, numbers in claimants if clean else _winners(claimants, count):
                if topic in claim.member.topics:
                    owned[claim.member.id][topic] = sorted(numbers)
                elif topic not in counts:
                    self.unknown[claim.member.id][topic] = sorted(numbers)

        for claim in claims:
            if claim.member.id in self.unknown and not claim.is_plausible():
                del self.unknown[claim.member.id]


def _winners(claimants: Claimants, count: int) -> Claimants:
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
    return list(won.items())
