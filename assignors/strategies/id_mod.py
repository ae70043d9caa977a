"""Partition p goes to slot p mod n, alike for all topics with the same subscribers."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import inf

from assignors.group import Group, Member, Plan
from assignors.strategies.slots import SlotAssignment


def id_mod(group: Group, assigned: SlotAssignment) -> Plan:
    plan: Plan = {member.id: {} for member in group.members}
    for members, topics in group.by_subscribers():
        counts = {topic: group.partitions[topic] for topic in topics}
        by_member = _numbers_by_member(members, counts, assigned)
        by_member = dict(sorted(by_member.items(), key=lambda entry: entry[1][0]))
        for topic, count in counts.items():
            for member_id, numbers in by_member.items():
                if numbers[0] >= count:
                    break
                plan[member_id][topic] = numbers[: bisect_left(numbers, count)]
    return plan


def _numbers_by_member(
    members: Sequence[Member], counts: Mapping[str, int], assigned: SlotAssignment
) -> dict[str, list[int]]:
    """Each member's partition numbers in the largest topic, ascending. None is empty."""
    largest = max(counts.values())
    ranked = sorted(members, key=lambda member: assigned.slot_of.get(member.id, inf))
    if assigned.slots is None:
        slots, in_slot = len(ranked), dict(enumerate(ranked))
    else:
        slots = assigned.slots
        in_slot = {assigned.slot_of[m.id]: m for m in ranked if m.id in assigned.slot_of}
    by_member = {member.id: list(range(slot, largest, slots)) for slot, member in in_slot.items()}
    if len(in_slot) < slots:
        vacant = [number for number in range(largest) if number % slots not in in_slot]
        for member, extra in zip(ranked, _deal_vacant(vacant, ranked, counts), strict=True):
            by_member[member.id] = sorted(by_member.get(member.id, []) + extra)
    return {member_id: numbers for member_id, numbers in by_member.items() if numbers}


def _deal_vacant(
    vacant: list[int], members: Sequence[Member], counts: Mapping[str, int]
) -> list[list[int]]:
    """Deal out `vacant` evenly in every topic, and leave it with its owners where that allows."""
    owner = {
        number: rank
        for rank, member in enumerate(members)
        for topic in counts.keys() & member.owned.keys()
        for number in member.owned[topic]
    }
    extras: list[list[int]] = [[] for _ in members]
    done = 0
    for count in sorted(set(counts.values())):
        end = bisect_left(vacant, count)
        has: list[list[int]] = [[] for _ in members]
        spare: list[int] = []
        for number in vacant[done:end]:
            (has[owner[number]] if number in owner else spare).append(number)

        # The odd partitions go to those that got one in a smaller topic, then those that have one.
        even, odd = divmod(end, len(members))
        preferred = sorted(
            range(len(members)),
            key=lambda r: (len(extras[r]) <= even, len(extras[r]) + len(has[r]) <= even),
        )
        quotas = dict.fromkeys(range(len(members)), even) | dict.fromkeys(preferred[:odd], even + 1)
        for rank, quota in quotas.items():
            room = quota - len(extras[rank])
            extras[rank] += has[rank][:room]
            spare += has[rank][room:]
        spare.sort(reverse=True)
        for rank, quota in quotas.items():
            extras[rank] += [spare.pop() for _ in range(quota - len(extras[rank]))]
        done = end
    return extras
