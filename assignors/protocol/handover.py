"""The cooperative rule: a partition goes to nobody until its holder has let go of it."""

from collections import defaultdict
from collections.abc import Sequence

from assignors.group import Member, Plan
from assignors.protocol.claims import Claim, Ownership


def hand_over(plan: Plan, members: Sequence[Member], ownership: Ownership) -> tuple[Plan, set[str]]:
    """The part of `plan` that is safe in this round, and the members that must rejoin after it."""
    safe: Plan = {}
    withheld: dict[str, set[int]] = defaultdict(set)
    for member in members:
        share = safe[member.id] = {}
        for topic, planned in plan.get(member.id, {}).items():
            owned = member.owned.get(topic, ())
            if planned != owned and topic in ownership.taken:
                held_by_others = ownership.taken[topic].intersection(planned).difference(owned)
                if held_by_others:
                    withheld[topic] |= held_by_others
                    planned = [number for number in planned if number not in held_by_others]
            if planned:
                share[topic] = planned

    yielding = {
        claim
        for topic, numbers in withheld.items()
        for claim, claimed in ownership.claimants[topic]
        if not numbers.isdisjoint(claimed)
    }
    if all(claim.in_doubt for claim in yielding):
        # Nobody is sure to start the second round, and without it these would stay unread.
        for topic, numbers in withheld.items():
            _leave_with_claimants(safe, topic, numbers, ownership.claimants[topic])
        return safe, set()
    return safe, {claim.member.id for claim in yielding}


def _leave_with_claimants(
    safe: Plan, topic: str, withheld: set[int], claimants: Sequence[tuple[Claim, Sequence[int]]]
) -> None:
    for claim, claimed in sorted(claimants, key=lambda entry: -entry[0].generation):
        if topic in claim.member.topics and (kept := withheld.intersection(claimed)):
            withheld -= kept
            share = safe[claim.member.id]
            share[topic] = sorted(kept.union(share.get(topic, ())))
