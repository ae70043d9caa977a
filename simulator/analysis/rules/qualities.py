"""What a correct assignor may lack, and a scenario may `require`.

Balance and moves are judged only where the assignor had a free hand: see `calm_changes`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.optimum import Problem, Score, optimum, score
from simulator.common.wording import listing, plural
from simulator.trace import (
    Assigned,
    Event,
    GenerationFormed,
    Incident,
    Inherited,
    Partition,
    Refused,
    Settled,
    Share,
    TopicChanged,
    Trace,
)


class Twin(NamedTuple):
    """The same run again, except that each leader is given the members in order of id."""

    trace: Trace
    replaced: Mapping[tuple[str, int], Sequence[str]]
    """The first run's order of member ids, by group and generation."""


def check(
    group: str, events: Sequence[Event], required: Collection[str], twin: Twin | None
) -> Iterator[Finding]:
    tests = {"balanced": unbalanced, "sticky": unsticky, "copartitioned": split}
    if wanted := [test for quality, test in tests.items() if quality in required]:
        yield from filter(None, (test(each) for each in calm_changes(events) for test in wanted))
    if twin and (finding := _order_dependence(group, events, twin)):
        yield finding


class Change:
    """The rounds that took a settled group to its next settled state."""

    def __init__(self, before: Sequence[Share], plans: Sequence[Assigned], racks: bool) -> None:
        self.plan = plans[-1]
        self.rounds = len(plans)
        self.owners = _owners(self.plan.shares)
        # Reading from the right rack is worth a move, so with racks no move counts as needless.
        self.problem = Problem(
            self.plan.known or {},
            {share.member_id: share.topics for share in self.plan.shares},
            {} if racks else _owners(before),
        )

    @cached_property
    def actual(self) -> Score:
        return score(self.problem, self.owners)

    @cached_property
    def best(self) -> Score:
        """The optimum. A group too large to solve is given the benefit of the doubt."""
        return optimum(self.problem) or self.actual

    def finding(self, rule: str, message: str) -> Finding:
        plan = self.plan
        message = f"generation {plan.generation} {message}"
        return Finding(rule, plan.at_ms, plan.group, message, plan.generation)


def _owners(shares: Sequence[Share]) -> dict[Partition, str]:
    return {partition: share.member_id for share in shares for partition in share.partitions}


def calm_changes(events: Sequence[Event]) -> Iterator[Change]:
    """Changes with one cause, every member present, and a leader that knew every topic."""
    counts: dict[str, int] = {}
    before: Sequence[Share] = ()
    plans: list[Assigned] = []
    upsets, racks = 0, False
    for event in events:
        if type(event) is TopicChanged:
            counts[event.topic] = event.partitions
            racks = racks or any(event.racks)
        elif type(event) is Assigned:
            plans.append(event)
        elif type(event) is Incident:
            upsets += 1
        elif type(event) in (Refused, Inherited) or (
            type(event) is GenerationFormed and event.absent
        ):
            upsets += 2
        elif type(event) is Settled and plans:
            if upsets <= 1 and _same_problem(plans, counts):
                yield Change(before, plans, racks)
            before, plans, upsets = plans[-1].shares, [], 0


def _same_problem(plans: Sequence[Assigned], counts: Mapping[str, int]) -> bool:
    rosters = {frozenset((s.member_id, s.topics) for s in plan.shares) for plan in plans}
    wanted = {t: counts[t] for share in plans[-1].shares for t in share.topics if counts.get(t)}
    return len(rosters) == 1 and all(plan.known == wanted for plan in plans)


def unbalanced(change: Change) -> Finding | None:
    if change.actual.squares <= change.best.squares:
        return None
    shares = sorted(change.plan.shares, key=lambda share: (-len(share.partitions), share.member))
    counts = listing(f"{share.member} {len(share.partitions)}" for share in shares)
    return change.finding("balanced", f"could be more even: its partition counts are {counts}")


def unsticky(change: Change) -> Finding | None:
    if change.actual.moves <= change.best.moves:
        return None
    return change.finding(
        "sticky",
        f"takes {plural(change.actual.moves, 'partition')} from live owners, where the best "
        f"balance needs {change.best.moves}",
    )


def split(change: Change) -> Finding | None:
    """Topics of one size with the same subscribers must share the owner of each number."""
    alike: defaultdict[tuple[int, frozenset[str]], list[str]] = defaultdict(list)
    for topic, count in sorted(change.problem.partitions.items()):
        readers = frozenset(share.member for share in change.plan.shares if topic in share.topics)
        alike[count, readers].append(topic)
    for (count, _), topics in alike.items():
        for number in range(count):
            partitions = [(topic, number) for topic in topics]
            if len(set(map(change.owners.get, partitions))) > 1:
                return change.finding(
                    "copartitioned",
                    f"splits {name_partitions(partitions)} between members, though the topics "
                    "have the same size and the same subscribers",
                )
    return None


def _order_dependence(group: str, events: Sequence[Event], twin: Twin) -> Finding | None:
    """The first plan that differs. The finding's `members` are those whom the order starves."""
    reordered = twin.trace.by_group()[group]
    plans = ([event for event in run if type(event) is Assigned] for run in (events, reordered))
    for plan, other in zip(*plans, strict=False):
        ours, theirs = ({share.member_id: share for share in each.shares} for each in (plan, other))
        if ours.keys() != theirs.keys():
            break
        if ours == theirs:
            continue
        idle, idle_too = ({m for m in run if not run[m].partitions} for run in (ours, theirs))
        starved = sorted(idle - idle_too) if len(idle) > len(idle_too) else []
        example = min(starved or (member for member in ours if ours[member] != theirs[member]))
        first, second = (
            name_partitions(run[example].partitions) or "nothing" for run in (ours, theirs)
        )
        order = listing(ours[member].member for member in twin.replaced[group, plan.generation])
        message = (
            f"generation {plan.generation} gives {ours[example].member} {first} when the members "
            f"are listed as {order}, but {second} when they are listed in order of id"
        )
        names = tuple(ours[member].member for member in starved)
        return Finding(
            "order-independent", plan.at_ms, plan.group, message, plan.generation, members=names
        )
    return None
