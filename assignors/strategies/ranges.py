"""Range assignment, with the rack rules of Java's `RangeAssignor`."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import islice

from assignors.group import Group, Member, Plan

Racks = Sequence[frozenset[str]]


def ranges(group: Group) -> Plan:
    """Per topic, subscribers take consecutive runs; the first few take one partition more."""
    plan: Plan = {member.id: {} for member in group.members}
    by_subscribers = group.by_subscribers()
    racks: dict[str, Racks] = {}
    racks_matter: set[str] = set()
    for members, topics in by_subscribers:
        if member_racks := {member.rack for member in members if member.rack}:
            racks |= {topic: found for topic in topics if (found := group.racks(topic))}
            racks_matter |= {t for t in topics if _racks_matter(racks.get(t, ()), member_racks)}

    for members, topics in by_subscribers:
        assignments = [plan[member.id] for member in members]
        by_count = defaultdict(list)
        for topic in topics:
            by_count[group.partitions[topic]].append(topic)
        for count, alike in by_count.items():
            # As in Java, one topic for which racks matter turns them on for all aligned topics.
            if len(alike) > 1 and racks_matter and alike[0] in racks:
                columns = zip(*(racks[topic] for topic in alike), strict=True)
                runs = _aligned_by_rack(members, [a.intersection(*rest) for a, *rest in columns])
            elif alike[0] in racks_matter:
                runs = _by_rack(members, racks[alike[0]])
            else:
                runs = _runs(count, len(members))
            first, *others = alike
            for assigned, run in zip(assignments, runs, strict=False):
                if run:
                    assigned[first] = run
                    for topic in others:
                        assigned[topic] = run.copy()
    return plan


def _racks_matter(racks: Racks, member_racks: set[str]) -> bool:
    distinct = set(racks)
    return len(distinct) > 1 and not all(map(member_racks.isdisjoint, distinct))


def _runs(count: int, members: int) -> list[list[int]]:
    size, extras = divmod(count, members)
    split = extras * (size + 1)
    runs = [[*range(start, start + size + 1)] for start in range(0, split, size + 1)]
    return runs + [[*range(start, start + size)] for start in range(split, count, size or 1)]


class _Quotas:
    """Even quotas of one topic, where the odd partitions go to whoever takes them first."""

    def __init__(self, count: int, members: int) -> None:
        self._size, self._extras = divmod(count, members)
        self._assignments: list[list[int]] = [[] for _ in range(members)]
        self.free = [True] * count

    def room(self, member: int) -> int:
        return max(0, self._size + (self._extras > 0) - len(self._assignments[member]))

    def fill(self, member: int, candidates: Iterable[int]) -> None:
        """Give `member` free partitions from `candidates` until either runs out."""
        assigned = self._assignments[member]
        for number in islice(filter(self.free.__getitem__, candidates), self.room(member)):
            self.free[number] = False
            assigned.append(number)
            self._extras -= len(assigned) > self._size

    def with_leftovers(self) -> list[list[int]]:
        everything = iter(range(len(self.free)))
        for member in range(len(self._assignments)):
            self.fill(member, everything)
        return [sorted(assigned) for assigned in self._assignments]


def _by_rack(members: Sequence[Member], racks: Racks) -> list[list[int]]:
    """Members in turn take the lowest partitions in their rack; one without a rack takes any."""
    quotas = _Quotas(len(racks), len(members))
    in_rack: dict[str | None, list[int]] = defaultdict(list, {None: list(range(len(racks)))})
    for number, partition_racks in enumerate(racks):
        for rack in partition_racks:
            in_rack[rack].append(number)
    untried = {rack: iter(numbers) for rack, numbers in in_rack.items()}
    for position, member in enumerate(members):
        quotas.fill(position, untried.get(member.rack, ()))
    return quotas.with_leftovers()


def _aligned_by_rack(members: Sequence[Member], racks: Racks) -> list[list[int]]:
    """Partitions in turn go to the first member that has room and is in their rack."""
    quotas = _Quotas(len(racks), len(members))
    queues: dict[str | None, deque[int]] = defaultdict(deque)
    for position, member in enumerate(members):
        queues[member.rack].append(position)
    for number, partition_racks in enumerate(racks):
        takers = []
        for rack in (None, *partition_racks):
            queue = queues[rack]
            while queue and not quotas.room(queue[0]):
                queue.popleft()
            if queue:
                takers.append(queue[0])
        if takers:
            quotas.fill(min(takers), [number])
    return quotas.with_leftovers()
