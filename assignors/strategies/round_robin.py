"""Round-robin assignment, as Java's `RoundRobinAssignor` deals it."""

from bisect import bisect_left

from assignors.group import Group, Plan


def round_robin(group: Group) -> Plan:
    """One cursor deals all topics in order of name, and skips members that do not subscribe."""
    assignments: list[dict[str, list[int]]] = [{} for _ in group.members]
    position = {member.id: index for index, member in enumerate(group.members)}
    subscribers: dict[str, list[int]] = {}
    for members, topics in group.by_subscribers():
        positions = [position[member.id] for member in members]
        subscribers |= dict.fromkeys(topics, positions)

    cursor = 0
    for topic, count in group.partitions.items():
        positions = subscribers[topic]
        step = len(positions)
        start = bisect_left(positions, cursor)
        turns = positions[start : start + count]
        turns += positions[: min(start, count - len(turns))]
        numbers = list(range(count))
        for first, turn in enumerate(turns):
            assignments[turn][topic] = numbers[first::step]
        cursor = turns[(count - 1) % step] + 1
    return dict(zip(position, assignments, strict=True))
