"""The cooperative rule: a partition goes to nobody until its owner has revoked it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from assignors.group import Member, PartitionsByTopic, Plan
from assignors.protocol.ownership import Owner, ResolvedOwnership


def safe_part(
    plan: Plan,
    members: Sequence[Member],
    ownership: ResolvedOwnership,
    joined: Iterable[Sequence[str]] = (),
) -> tuple[Plan, set[str]]:
    """The part of `plan` that is safe now, and the members that must rejoin afterwards.

    Partition i of topics that are `joined` is a bundle, which waits whole if any part of it does.
    What need not change is shared with `plan`.
    """
    safe: Plan = {}
    withheld: dict[str, set[int]] = defaultdict(set)
    taken = ownership.taken
    for member in members:
        assigned = plan.get(member.id, {})
        if not all(assigned.values()):
            assigned = {topic: numbers for topic, numbers in assigned.items() if numbers}
        if taken and assigned != member.owned:
            assigned = _free_part(assigned, member.owned, taken, withheld)
        safe[member.id] = assigned
    if not withheld:
        return safe, set()

    joined = [topics for topics in joined if not withheld.keys().isdisjoint(topics)]
    if joined:
        safe = _copy(safe)
        _withhold_bundles(safe, withheld, joined)

    revoking = [owner for owner in ownership.owners if _names_any(owner, withheld)]
    if all(owner.possibly_lost for owner in revoking):
        # Nobody is sure to start the second rebalance, and without it these would stay unread.
        # Getting them again ends the doubt, so they can move if a rebalance does follow.
        safe = _copy(safe)
        for topic, numbers in withheld.items():
            _leave_with_owners(safe, topic, numbers, ownership.by_topic.get(topic, ()))
        for topics in joined:
            _complete_bundles(safe, plan, members, {topic: withheld[topic] for topic in topics})
    return safe, {owner.member.id for owner in revoking}


def _free_part(
    planned: dict[str, list[int]],
    owned: PartitionsByTopic,
    taken: Mapping[str, set[int]],
    withheld: dict[str, set[int]],
) -> dict[str, list[int]]:
    """Without what others own, which is added to `withheld`."""
    free = planned
    for topic, numbers in planned.items():
        if numbers == (own := owned.get(topic, ())) or topic not in taken:
            continue
        if owned_by_others := taken[topic].intersection(numbers).difference(own):
            withheld[topic] |= owned_by_others
            if free is planned:
                free = planned.copy()
            if left := [number for number in numbers if number not in owned_by_others]:
                free[topic] = left
            else:
                del free[topic]
    return free


def _copy(plan: Plan) -> Plan:
    return {member_id: assigned.copy() for member_id, assigned in plan.items()}


def _names_any(owner: Owner, partitions: Mapping[str, set[int]]) -> bool:
    for topic, numbers in owner.partitions.items():
        if topic in partitions and not partitions[topic].isdisjoint(numbers):
            return True
    return False


def _leave_with_owners(
    safe: Plan, topic: str, withheld: set[int], owners: Sequence[tuple[Owner, Sequence[int]]]
) -> None:
    for owner, reported in sorted(owners, key=lambda entry: -entry[0].generation):
        if topic in owner.member.topics and (kept := withheld.intersection(reported)):
            withheld -= kept
            assigned = safe[owner.member.id]
            assigned[topic] = sorted(kept.union(assigned.get(topic, ())))


def _withhold_bundles(
    safe: Plan, withheld: dict[str, set[int]], joined: Iterable[Sequence[str]]
) -> None:
    for topics in joined:
        waiting = set().union(*(withheld[topic] for topic in topics))
        withheld.update((topic, waiting.copy()) for topic in topics)
    for assigned in safe.values():
        for topic in assigned.keys() & withheld.keys():
            assigned[topic] = [
                number for number in assigned[topic] if number not in withheld[topic]
            ]
            if not assigned[topic]:
                del assigned[topic]


def _complete_bundles(
    safe: Plan, plan: Plan, members: Sequence[Member], unclaimed: dict[str, set[int]]
) -> None:
    """What nobody owns of a bundle goes to whoever was left with the rest, if it can read it."""
    keepers = {n: m for m in members for topic in unclaimed for n in safe[m.id].get(topic, ())}
    for member in members:
        for topic, numbers in unclaimed.items():
            for number in numbers.intersection(plan.get(member.id, {}).get(topic, ())):
                keeper = keepers.get(number, member)
                assigned = safe[keeper.id if topic in keeper.topics else member.id]
                assigned[topic] = sorted([*assigned.get(topic, ()), number])
