"""The cooperative rule: a partition goes to nobody until its holder has let go of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from assignors.group import Member, Plan
from assignors.protocol.claims import Claim, Ownership


def hand_over(plan: Plan, members: Sequence[Member], ownership: Ownership) -> tuple[Plan, set[str]]:
    """The part of `plan` that is safe in this round, and the members that must rejoin after it."""
    safe: Plan = {}
    withheld: dict[str, set[int]] = defaultdict(set)
    taken = ownership.taken
    for member in members:
        share = safe[member.id] = dict(plan.get(member.id, {}))
        owned = member.owned.get
        for topic in [t for t, planned in share.items() if planned != owned(t)]:
            if topic in taken and not taken[topic].isdisjoint(planned := share[topic]):
                held_by_others = taken[topic].intersection(planned).difference(owned(topic, ()))
                if held_by_others:
                    withheld[topic] |= held_by_others
                    share[topic] = [number for number in planned if number not in held_by_others]
            if not share[topic]:
                del share[topic]

    yielding = [claim for claim in ownership.claims if withheld and _names_any(claim, withheld)]
    if all(claim.in_doubt for claim in yielding):
        # Nobody is sure to start the second round, and without it these would stay unread.
        for topic, numbers in withheld.items():
            _leave_with_claimants(safe, topic, numbers, ownership.claimants[topic])
        return safe, set()
    return safe, {claim.member.id for claim in yielding}


def _names_any(claim: Claim, partitions: Mapping[str, set[int]]) -> bool:
    return any(
        topic in partitions and not partitions[topic].isdisjoint(numbers)
        for topic, numbers in claim.partitions.items()
    )


def _leave_with_claimants(
    safe: Plan, topic: str, withheld: set[int], claimants: Sequence[tuple[Claim, Sequence[int]]]
) -> None:
    for claim, claimed in sorted(claimants, key=lambda entry: -entry[0].generation):
        if topic in claim.member.topics and (kept := withheld.intersection(claimed)):
            withheld -= kept
            share = safe[claim.member.id]
            share[topic] = sorted(kept.union(share.get(topic, ())))
