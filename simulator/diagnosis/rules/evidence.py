"""What every rule is given, and the words that they share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from statistics import median
from typing import TypeVar

from simulator import trace
from simulator.common.wording import seconds
from simulator.diagnosis.findings import Diagnosed, sample_lines
from simulator.diagnosis.history import GroupHistory, SeenRebalance
from simulator.importers.snapshot import PartitionsByTopic, Protocol, SeenMember

T = TypeVar("T")

OFTEN = 3
HOUR_MS = 3_600_000


def grouped(key: Callable[[T], str | None], items: Iterable[T]) -> dict[str | None, list[T]]:
    groups: dict[str | None, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def recurs(times_ms: Iterable[int | None], count: int = OFTEN) -> bool:
    """What happens this often within an hour will go on happening."""
    ordered = sorted(at_ms or 0 for at_ms in times_ms)
    return any(b - a <= HOUR_MS for a, b in zip(ordered, ordered[count - 1 :], strict=False))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


class Evidence:
    """A member may hold up a rebalance for a third of `patience_ms`, and a group for all of it."""

    def __init__(
        self,
        group: str,
        protocol: Protocol,
        history: GroupHistory,
        members: Mapping[str, SeenMember],
        patience_ms: float,
    ) -> None:
        """`patience_ms` is infinite for logs without times."""
        self.group, self.protocol, self.history = group, protocol, history
        self.members, self.patience_ms = members, patience_ms
        self._logged = grouped(lambda line: line.member, history.all(trace.Logged))
        self.sees_commits = bool(history.all(trace.Committed))

    def finding(
        self,
        rule: str,
        at_ms: int | None,
        members: Sequence[str],
        message: str,
        lines: Iterable[trace.Logged] = (),
        *,
        broken: bool = False,
        stated: bool = False,
        partitions: PartitionsByTopic | None = None,
    ) -> Diagnosed:
        pairs = tuple((topic, n) for topic, numbers in (partitions or {}).items() for n in numbers)
        return Diagnosed(
            rule,
            at_ms or 0,
            self.group,
            message,
            partitions=pairs,
            members=tuple(members),
            hazard=not broken,
            stated=stated,
            lines=sample_lines(lines),
        )

    def lines(self, names: Iterable[str | None], *subjects: str) -> list[trace.Logged]:
        lines = (line for name in names for line in self._logged.get(name, ()))
        return [line for line in lines if line.subject in subjects]

    def lines_of(self, rebalances: Sequence[SeenRebalance]) -> list[trace.Logged]:
        """Those that start and end the first two, and the last."""
        shown = [*rebalances[:2], rebalances[-1]]
        spans = [(each.start_ms, each.end_ms or self.history.end_ms) for each in shown]
        lines = self.lines(self._logged, "rebalance", "stable")
        return [line for line in lines if any(a <= line.at_ms <= b for a, b in spans)]

    def about(self, words: str, lengths_ms: Iterable[int]) -> str:
        """Such as ` after about 5.0s`. Nothing for logs without times."""
        return f"{words} {seconds(round(median(lengths_ms)))}" if self.patience_ms < inf else ""

    def smaller_batches(self, member_id: str) -> str:
        """Nothing shows a member's settings: its batches may be of one record already."""
        if self.members[member_id].client == "librdkafka":
            return "Handle less between two calls of poll()"
        return "Handle less between two calls of poll() (see max.poll.records)"
