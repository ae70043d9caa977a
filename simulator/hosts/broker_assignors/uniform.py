"""The broker's `uniform`, by Kafka 4.4's method, weaknesses included. It reads no racks.

Where Kafka's follows Java's hash order of member ids, topic ids and partition numbers, this goes
by member id, topic name and number.
"""

from collections.abc import Mapping
from operator import attrgetter

from simulator.engine.interfaces import GroupSpec
from simulator.hosts.broker_assignors.uniform_mixed import assign_mixed
from simulator.trace import NOTHING, Partition, Partitions

_topics, _target = attrgetter("topics"), attrgetter("target")


class UniformAssignor:
    name = "uniform"

    def __init__(self) -> None:
        self._counts: Mapping[str, int] = {}
        self._everything = NOTHING
        self._latest: set[Partitions] = set()  # The parts of the last result, which cover it all.

    def assign(self, group: GroupSpec) -> dict[str, Partitions]:
        member_ids = sorted(group.members)
        specs = [*map(group.members.__getitem__, member_ids)]
        subscriptions = [*map(_topics, specs)]
        if specs and subscriptions.count(subscriptions[0]) < len(specs):
            return assign_mixed(group, member_ids)
        counts = group.metadata.snapshot.counts(subscriptions[0] if specs else ())
        if counts != self._counts:
            self._counts = counts
            self._everything = frozenset((t, n) for t in counts for n in range(counts[t]))
            self._latest = {self._everything}
        targets = [*map(frozenset, map(_target, specs))]
        if (present := set(targets)) - self._latest <= {NOTHING}:
            free = NOTHING.union(*(self._latest - present))  # Far quicker in a large group.
        else:
            targets = [target & self._everything for target in targets]
            free = self._everything.difference(*targets)
        _assign_equal(targets, sorted(free), len(self._everything))
        self._latest = set(targets) if targets else self._latest
        return dict(zip(member_ids, targets, strict=True))


def _assign_equal(targets: list[Partitions], unassigned: list[Partition], total: int) -> None:
    """Each member keeps up to its quota. Then those that are short of theirs are filled in turn."""
    quota, extras = divmod(total, len(targets) or 1)
    short = []
    for index, size in enumerate(map(len, targets)):
        if size == quota and len(targets) - index > extras:
            continue
        own_quota = quota
        # One more goes to a member that has it already, or when no later member could take it.
        if extras and (size > quota or len(targets) - index <= extras):
            own_quota, extras = quota + 1, extras - 1
        if size > own_quota:
            ordered = sorted(targets[index])
            targets[index] = frozenset(ordered[:own_quota])
            unassigned += ordered[own_quota:]
        elif size < own_quota:
            short.append((index, own_quota - size))
    start = 0
    for index, lacking in short:
        targets[index] = targets[index].union(unassigned[start : start + lacking])
        start += lacking
