"""Round-robin assignment, as Java's `RoundRobinAssignor` deals it."""

from bisect import bisect_left

from assignors.group import Group, Plan


def round_robin(group: Group) -> Plan:
    """One cursor deals all topics in order of name, and skips members that do not subscribe."""
    shares: list[dict[str, list[int]]] = [{} for _ in group.members]
    position = {member.id: index for index, member in enumerate(group.members)}
    subscribers: dict[str, list[int]] = {}
    for members, topics in group.audiences():
        seats = [position[member.id] for member in members]
        subscribers |= dict.fromkeys(topics, seats)

    cursor = 0
    for topic, count in group.partitions.items():
        seats = subscribers[topic]
        step = len(seats)
        start = bisect_left(seats, cursor)
        turns = seats[start : start + count]
        turns += seats[: min(start, count - len(turns))]
        numbers = list(range(count))
        for first, seat in enumerate(turns):
            shares[seat][topic] = numbers[first::step]
        cursor = turns[(count - 1) % step] + 1
    return dict(zip(position, shares, strict=True))
