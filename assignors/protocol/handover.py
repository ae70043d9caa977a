"""The cooperative rule: a partition goes to nobody until its holder has let go of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from assignors.group import Member, Plan
from assignors.protocol.claims import Claim, Ownership


def hand_over(
    plan: Plan,
    members: Sequence[Member],
    ownership: Ownership,
    joined: Iterable[Sequence[str]] = (),
) -> tuple[Plan, set[str]]:
    """The part of `plan` that is safe in this round, and the members that must rejoin after it.

    Partition i of topics that are `joined` is a bundle, which waits whole if any part of it does.
    """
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

    joined = [topics for topics in joined if not withheld.keys().isdisjoint(topics)]
    if joined:
        _withhold_bundles(safe, withheld, joined)

    yielding = [claim for claim in ownership.claims if withheld and _names_any(claim, withheld)]
    if all(claim.in_doubt for claim in yielding):
        # Nobody is sure to start the second round, and without it these would stay unread.
        # Getting them again ends the doubt, so they can move if a round does follow.
        for topic, numbers in withheld.items():
            _leave_with_claimants(safe, topic, numbers, ownership.claimants.get(topic, ()))
        for topics in joined:
            _complete_bundles(safe, plan, members, {topic: withheld[topic] for topic in topics})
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


def _withhold_bundles(
    safe: Plan, withheld: dict[str, set[int]], joined: Iterable[Sequence[str]]
) -> None:
    for topics in joined:
        waiting = set().union(*(withheld[topic] for topic in topics))
        withheld.update((topic, waiting.copy()) for topic in topics)
    for share in safe.values():
        for topic in share.keys() & withheld.keys():
            share[topic] = [number for number in share[topic] if number not in withheld[topic]]
            if not share[topic]:
                del share[topic]


def _complete_bundles(
    safe: Plan, plan: Plan, members: Sequence[Member], unclaimed: dict[str, set[int]]
) -> None:
    """What nobody claims of a bundle goes to whoever was left with the rest, if it can read it."""
    keepers = {n: m for m in members for topic in unclaimed for n in safe[m.id].get(topic, ())}
    for member in members:
        for topic, numbers in unclaimed.items():
            for number in numbers.intersection(plan.get(member.id, {}).get(topic, ())):
                keeper = keepers.get(number, member)
                share = safe[keeper.id if topic in keeper.topics else member.id]
                share[topic] = sorted([*share.get(topic, ()), number])
