"""Counting holders per partition, at the speed of set operations while nobody shares one."""

from collections import Counter
from collections.abc import Mapping

from simulator.trace import NOTHING, Partition, Partitions


class Tally:
    """Who has which partitions."""

    def __init__(self) -> None:
        self.by_member: dict[str, Partitions] = {}
        self.taken: set[Partition] = set()
        self._extra_holders: Counter[Partition] = Counter()

    def put(self, member: str, partitions: Partitions) -> Partitions:
        """Replace what a member has. Returns the partitions that it newly shares with another."""
        if self.by_member.get(member) is partitions:
            return NOTHING
        before = self.by_member.pop(member, NOTHING)
        if partitions:
            self.by_member[member] = partitions
        if before:
            released = before - partitions if partitions else before
            if self._extra_holders and (shared := self._extra_holders.keys() & released):
                self._extra_holders -= Counter(shared)
                released -= shared
            self.taken -= released
            if not partitions:
                return NOTHING
            partitions -= before
        clash = NOTHING
        if not self.taken.isdisjoint(partitions):
            clash = partitions & self.taken
            self._extra_holders.update(clash)
        self.taken |= partitions
        return clash

    def holders(self, partitions: Partitions) -> list[str]:
        return sorted(name for name, held in self.by_member.items() if held & partitions)


class Catalogue:
    """Every partition of some topics. It remembers its last answer, which is usually the next."""

    def __init__(self) -> None:
        self._counts: Mapping[str, int] = {}
        self._partitions = NOTHING

    def partitions(self, counts: Mapping[str, int]) -> Partitions:
        if counts != self._counts:
            self._counts = counts
            self._partitions = frozenset((t, n) for t in counts for n in range(counts[t]))
        return self._partitions
