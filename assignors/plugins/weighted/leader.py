"""One rebalance of a weighted group, as its leader works it out from the members' reports."""

import math
import zlib
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from operator import attrgetter

from assignors.group import Group, Member, PartitionsByTopic, Plan
from assignors.plugins.weighted.messages import LoadReply, read_report, write_reply
from assignors.plugins.weighted.sources import GivenLoads, LoadSource, Partition
from assignors.strategies.weighted import MAX_LOAD, weighted


class WeightedLeader:
    def __init__(self, group: Group, source: LoadSource) -> None:
        self._group = group
        self._reports = {member.id: read_report(member.data) for member in group.members}
        self._asked = any(report.asking for report in self._reports.values())
        self._loads: dict[Partition, float] = {}
        # The newest word on a partition is its owner's.
        for report in sorted(self._reports.values(), key=attrgetter("generation")):
            self._loads.update(report.loads)
        if isinstance(source, GivenLoads):
            everything = each({topic: range(count) for topic, count in group.partitions.items()})
            self._loads.update(source.figures(p for p in everything if p not in self._loads))

    def plan(self, tolerance: float) -> Plan:
        reports = self._reports.values()
        second_rebalance = all(r.hand_over and r.hand_over == self._digest for r in reports)
        # When traffic stops, the plan that suited it is the best guess for its return.
        fallen_silent = self._asked and not any(self._loads.values())
        if (second_rebalance or fallen_silent) and (plan := self._as_promised()):
            return plan
        weights = {member: report.weight for member, report in self._reports.items()}
        return weighted(self._group, self._loads, weights, tolerance)

    def replies(self, plan: Plan, given: Plan, *, unfinished: bool) -> dict[str, bytes]:
        """For a rebalance in which members are `given` part of the `plan`, or all of it."""
        reports, loads = self._reports, self._loads
        watched = any(report.watching for report in reports.values())
        if not (watched or unfinished):
            return {}
        planned = {member: each(assigned) for member, assigned in plan.items()} if watched else {}
        totals = {member: self._total(partitions) for member, partitions in planned.items()}
        peak = max((total / reports[m].weight for m, total in totals.items()), default=0.0)
        repaired = self._asked and any(plan[m.id] != m.owned for m in self._group.members)
        digest = self._digest if unfinished else 0
        replies = dict.fromkeys(reports, write_reply(LoadReply(hand_over=digest)))
        for member in self._group.members:
            report, assigned = reports[member.id], given[member.id]
            if not (report.watching or report.measuring) and assigned == plan[member.id]:
                continue
            gained = _beyond(assigned, member.owned) if report.measuring else ()
            expected = totals[member.id] if report.watching else 0.0
            if expected and any(p not in report.loads for p in planned[member.id]):
                expected = self._expected(member, planned[member.id])
            promised = _beyond(plan[member.id], assigned) if assigned != plan[member.id] else ()
            reply = LoadReply(
                expected,
                peak * report.weight,
                repaired,
                digest,
                {p: loads[p] for p in gained if p in loads},
                {p: loads.get(p, math.nan) for p in promised},
            )
            replies[member.id] = write_reply(reply)
        return replies

    def _expected(self, member: Member, planned: Iterable[Partition]) -> float:
        """Without what it has shown that it has no figure for, or it would never stop asking."""
        blind = set(each(member.owned)).difference(self._reports[member.id].loads)
        return self._total(p for p in planned if p not in blind)

    def _total(self, partitions: Iterable[Partition]) -> float:
        figures = [self._loads.get(partition, 0.0) for partition in partitions]
        return sum(figure for figure in figures if 0 <= figure <= MAX_LOAD)

    @cached_property
    def _digest(self) -> int:
        """Of all that a plan depends on besides loads and owned partitions. Never zero."""
        of_topics = cache(lambda topics: zlib.crc32(repr(sorted(topics)).encode()))
        members = [(m.id, of_topics(m.topics)) for m in self._group.members]
        return zlib.crc32(repr((members, [*self._group.partitions.items()])).encode()) or 1

    def _as_promised(self) -> Plan | None:
        """Members get what they were promised and keep the rest, if that is everything.

        So a second rebalance revokes nothing new, whatever has become of the loads since the first.
        A promise goes before ownership, since the owner may still have a record in hand.
        """
        members = self._group.members
        plan: Plan = {member.id: {} for member in members}
        left = {topic: set(range(count)) for topic, count in self._group.partitions.items()}
        for member in members:
            for topic, number in self._reports[member.id].promised:
                if topic in member.topics and number in left[topic]:
                    left[topic].remove(number)
                    plan[member.id].setdefault(topic, []).append(number)
        for member in members:
            assigned = plan[member.id]
            for topic, numbers in member.owned.items():
                if kept := left[topic].intersection(numbers):
                    left[topic] -= kept
                    assigned.setdefault(topic, []).extend(kept)
            for own in assigned.values():
                own.sort()
        return None if any(left.values()) else plan


def each(partitions: PartitionsByTopic) -> list[Partition]:
    return [(topic, number) for topic, numbers in partitions.items() for number in numbers]


def _beyond(more: PartitionsByTopic, fewer: PartitionsByTopic) -> Iterator[Partition]:
    for topic, numbers in more.items():
        if numbers != fewer.get(topic):
            for number in sorted(set(numbers).difference(fewer.get(topic, ()))):
                yield topic, number
