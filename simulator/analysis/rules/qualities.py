"""What a correct assignor may lack, and a scenario may `require`. Every change is judged."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from simulator import limits
from simulator.analysis.changes import SettledChange
from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.optimum import Score
from simulator.common.wording import listing, plural
from simulator.errors import InputError
from simulator.trace import Event, TargetComputed, Trace


class Twin(NamedTuple):
    """The same run again, except that each leader is given the members in order of id."""

    trace: Trace
    replaced: Mapping[tuple[str, int], Sequence[str]]
    """The first run's order of member ids, by group and generation."""


def check(
    group: str,
    events: Sequence[Event],
    changes: Sequence[SettledChange],
    required: Collection[str],
    twin: Twin | None,
) -> Iterator[Finding]:
    tests = {"balanced": unbalanced, "sticky": unsticky, "copartitioned": split}
    if wanted := [test for quality, test in tests.items() if quality in required]:
        yield from filter(None, (test(change) for change in changes for test in wanted))
    if twin and (finding := _order_dependence(group, events, twin)):
        yield finding


def best(change: SettledChange) -> Score:
    """The optimum. A change that is too large to solve is refused, and never just let through."""
    limit = limits.OPTIMUM_ARCS
    if (found := change.best(limit.most)) is None:
        raise InputError(
            f"{change.target.title} of {change.target.group} is over the limit of {limit.most:,} "
            f"{limit.what}: require `balanced` or `sticky` of a smaller group"
        )
    return found


def _finding(change: SettledChange, rule: str, message: str) -> Finding:
    target = change.target
    return Finding(rule, target.at_ms, target.group, f"{target.title} {message}", target.epoch)


def unbalanced(change: SettledChange) -> Finding | None:
    parts = sorted(change.target.assignments, key=lambda part: (-len(part.partitions), part.member))
    if not parts or len(parts[0].partitions) - len(parts[-1].partitions) <= 1:
        return None
    if change.actual.squares <= best(change).squares:
        return None
    listed = listing(f"{part.member} {len(part.partitions)}" for part in parts)
    return _finding(change, "balanced", f"could be more even: its partition counts are {listed}")


def unsticky(change: SettledChange) -> Finding | None:
    moves = change.actual.moves
    if not moves or moves <= (fewest := best(change).moves):
        return None
    taken = plural(moves, "partition")
    return _finding(
        change, "sticky", f"takes {taken} from live owners, where the best balance needs {fewest:,}"
    )


def split(change: SettledChange) -> Finding | None:
    """Topics of one size with the same subscribers must share the owner of each number."""
    alike: defaultdict[tuple[int, frozenset[str]], list[str]] = defaultdict(list)
    for topic, count in sorted(change.problem.partitions.items()):
        readers = frozenset(
            part.member for part in change.target.assignments if topic in part.topics
        )
        alike[count, readers].append(topic)
    for (count, _), topics in alike.items():
        for number in range(count):
            partitions = [(topic, number) for topic in topics]
            if len(set(map(change.owners.get, partitions))) > 1:
                return _finding(
                    change,
                    "copartitioned",
                    f"splits {name_partitions(partitions)} between members, though the topics "
                    "have the same size and the same subscribers",
                )
    return None


def _order_dependence(group: str, events: Sequence[Event], twin: Twin) -> Finding | None:
    """The first target that differs. The finding's `members` are those whom the order starves."""
    targets = [event for event in events if type(event) is TargetComputed]
    others = [event for event in twin.trace.by_group()[group] if type(event) is TargetComputed]
    for target, other in zip(targets, others, strict=False):
        ours = {part.member_id: part for part in target.assignments}
        theirs = {part.member_id: part for part in other.assignments}
        if ours.keys() != theirs.keys():
            break
        if ours == theirs:
            continue
        idle = {member for member in ours if not ours[member].partitions}
        idle_too = {member for member in theirs if not theirs[member].partitions}
        starved = sorted(idle - idle_too) if len(idle) > len(idle_too) else []
        example = min(starved or (member for member in ours if ours[member] != theirs[member]))
        first = name_partitions(ours[example].partitions) or "nothing"
        second = name_partitions(theirs[example].partitions) or "nothing"
        order = listing(ours[member].member for member in twin.replaced[group, target.epoch])
        message = (
            f"{target.title} gives {ours[example].member} {first} when the members "
            f"are listed as {order}, but {second} when they are listed in order of id"
        )
        names = tuple(ours[member].member for member in starved)
        return Finding(
            "order-independent", target.at_ms, target.group, message, target.epoch, members=names
        )
    return None
