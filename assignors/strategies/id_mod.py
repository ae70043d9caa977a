"""Partition p goes to slot p mod n, alike for all topics with the same subscribers."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import inf

from assignors.group import Group, Member, Plan
from assignors.strategies.seating import Seating


def id_mod(group: Group, seating: Seating) -> Plan:
    plan: Plan = {member.id: {} for member in group.members}
    for members, topics in group.audiences():
        counts = {topic: group.partitions[topic] for topic in topics}
        shares = _shares(members, counts, seating)
        shares = dict(sorted(shares.items(), key=lambda entry: entry[1][0]))
        for topic, count in counts.items():
            for member_id, numbers in shares.items():
                if numbers[0] >= count:
                    break
                plan[member_id][topic] = numbers[: bisect_left(numbers, count)]
    return plan


def _shares(
    members: Sequence[Member], counts: Mapping[str, int], seating: Seating
) -> dict[str, list[int]]:
    """Each member's partition numbers in the largest topic, ascending. None is empty."""
    largest = max(counts.values())
    ranked = sorted(members, key=lambda member: seating.seats.get(member.id, inf))
    if seating.slots is None:
        slots, holders = len(ranked), dict(enumerate(ranked))
    else:
        slots = seating.slots
        holders = {seating.seats[m.id]: m for m in ranked if m.id in seating.seats}
    shares = {member.id: list(range(slot, largest, slots)) for slot, member in holders.items()}
    if len(holders) < slots:
        vacant = [number for number in range(largest) if number % slots not in holders]
        for member, borrowed in zip(ranked, _lend(vacant, ranked, counts), strict=True):
            shares[member.id] = sorted(shares.get(member.id, []) + borrowed)
    return {member_id: numbers for member_id, numbers in shares.items() if numbers}


def _lend(
    vacant: list[int], members: Sequence[Member], counts: Mapping[str, int]
) -> list[list[int]]:
    """Share out `vacant`, evenly in every topic, leaving loans where they are if that allows."""
    borrower = {
        number: rank
        for rank, member in enumerate(members)
        for topic in counts.keys() & member.owned.keys()
        for number in member.owned[topic]
    }
    loans: list[list[int]] = [[] for _ in members]
    done = 0
    for count in sorted(set(counts.values())):
        end = bisect_left(vacant, count)
        has: list[list[int]] = [[] for _ in members]
        spare: list[int] = []
        for number in vacant[done:end]:
            (has[borrower[number]] if number in borrower else spare).append(number)

        # The odd partitions go to those that got one in a smaller topic, then those that have one.
        even, odd = divmod(end, len(members))
        lucky = sorted(
            range(len(members)),
            key=lambda r: (len(loans[r]) <= even, len(loans[r]) + len(has[r]) <= even),
        )
        quotas = dict.fromkeys(range(len(members)), even) | dict.fromkeys(lucky[:odd], even + 1)
        for rank, quota in quotas.items():
            room = quota - len(loans[rank])
            loans[rank] += has[rank][:room]
            spare += has[rank][room:]
        spare.sort(reverse=True)
        for rank, quota in quotas.items():
            loans[rank] += [spare.pop() for _ in range(quota - len(loans[rank]))]
        done = end
    return loans
