"""The broker's `uniform`, by Kafka 4.4's method, weaknesses included. It reads no racks.

Where Kafka's follows Java's hash order of member ids, topic ids and partition numbers, this goes
by member id, topic name and number.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from simulator.engine.interfaces import Amendments, GroupSpec
from simulator.hosts.broker_assignors.uniform_mixed import assign_mixed
from simulator.trace import NOTHING, Partition, Partitions


class UniformAssignor:
    name = "uniform"

    def __init__(self) -> None:
        self._latest: _Shares | None = None

    def assign(self, group: GroupSpec) -> Mapping[str, Partitions]:
        if self._latest and self._latest.catch_up(group):
            return self._latest.even_out()
        subscriptions = [spec.topics for spec in group.members.values()]
        topics = subscriptions[0] if subscriptions else ()
        if subscriptions.count(topics) < len(subscriptions):
            self._latest = None
            return assign_mixed(group, sorted(group.members))
        self._latest = shares = _Shares(group, topics)
        shares.even_out()
        return dict(sorted(shares.targets.items()))


class _Shares:
    """The targets of members that subscribe alike. A change costs only as much as it moves."""

    def __init__(self, group: GroupSpec, topics: Collection[str]) -> None:
        self.targets: dict[str, Partitions] = {}
        self._topics = topics
        self._counts = counts = group.metadata.snapshot.counts(topics)
        self._by_size: dict[int, list[str]] = {}  # Member ids, in order.
        everything = frozenset((t, n) for t in counts for n in range(counts[t]))
        for member_id in sorted(group.members):
            self._add(member_id, everything.intersection(group.members[member_id].target))
        self._total = len(everything)
        self._free = everything.difference(*self.targets.values())
        self._overlap = sum(map(len, self.targets.values())) + len(self._free) > self._total

    def catch_up(self, group: GroupSpec) -> bool:
        """Follow members that came, went or took another's place. False after anything else."""
        counts = group.metadata.snapshot.counts(self._topics)
        if group.changed is None or self._overlap or counts != self._counts:
            return False
        released = {self._remove(key) for key in group.changed if key in self.targets}
        for member_id in group.changed:
            if spec := group.members.get(member_id):
                target = frozenset(spec.target)
                if spec.topics != self._topics or (target and target not in released):
                    return False
                released.discard(target)
                self._add(member_id, target)
        self._free = NOTHING.union(*released)
        return True

    def even_out(self) -> Amendments:
        """Each member keeps up to its quota. Then those that are short of it are filled in turn."""
        amended, short = Amendments(), []
        unassigned: list[Partition] = sorted(self._free)
        for member_id, quota in sorted(self._quotas().items()):
            lacking = quota - len(self.targets[member_id])
            if lacking < 0:
                ordered = sorted(self.targets[member_id])
                amended[member_id] = frozenset(ordered[:quota])
                unassigned += ordered[quota:]
            else:
                short.append((member_id, lacking))
        start = 0
        for member_id, lacking in short:
            amended[member_id] = self.targets[member_id].union(unassigned[start : start + lacking])
            start += lacking
        for member_id, target in amended.items():
            self._remove(member_id)
            self._add(member_id, target)
        return amended

    def _quotas(self) -> dict[str, int]:
        """Of the members that have more or less than theirs."""
        quota, extras = divmod(self._total, len(self.targets) or 1)
        over = [them for size, them in self._by_size.items() if size > quota]
        others = [them for size, them in self._by_size.items() if size <= quota]
        quotas = {
            member_id: quota + 1 if size > quota else quota
            for size, them in self._by_size.items()
            if size not in (quota, quota + 1)
            for member_id in them
        }
        # One more goes to the first members that have it already, and then to the last of the rest.
        if (spare := extras - sum(map(len, over))) > 0:
            quotas |= dict.fromkeys(_last(spare, others), quota + 1)
        elif spare:
            quotas |= dict.fromkeys(_last(-spare, over), quota)
        return quotas

    def _add(self, member_id: str, target: Partitions) -> None:
        self.targets[member_id] = target
        insort(self._by_size.setdefault(len(target), []), member_id)

    def _remove(self, member_id: str) -> Partitions:
        target = self.targets.pop(member_id)
        alike = self._by_size[len(target)]
        del alike[bisect_left(alike, member_id)]
        if not alike:
            del self._by_size[len(target)]
        return target


def _last(count: int, ordered: Iterable[list[str]]) -> list[str]:
    return sorted(chain.from_iterable(each[-count:] for each in ordered))[-count:]
