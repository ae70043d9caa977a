"""Counting holders per partition, at the speed of set operations while nobody shares one."""

from collections.abc import Mapping

from simulator.trace import NOTHING, Partition, Partitions


class Tally:
    """Who has which partitions."""

    def __init__(self) -> None:
        self.by_member: dict[str, Partitions] = {}
        self.taken: set[Partition] = set()
        self._extra_holders: dict[Partition, int] = {}

    @property
    def any_shared(self) -> bool:
        return bool(self._extra_holders)

    def put(self, member: str, partitions: Partitions) -> Partitions:
        """Replace what a member has. Returns the partitions that it newly shares with another."""
        before = self.by_member.pop(member, NOTHING)
        if partitions:
            self.by_member[member] = partitions
        released, gained = before - partitions, partitions - before
        still_held = self._extra_holders.keys() & released if self.any_shared else NOTHING
        self.taken -= released - still_held
        clash = gained & self.taken
        self.taken |= gained
        for partition in still_held:
            if left := self._extra_holders.pop(partition) - 1:
                self._extra_holders[partition] = left
        for partition in clash:
            self._extra_holders[partition] = self._extra_holders.get(partition, 0) + 1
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
