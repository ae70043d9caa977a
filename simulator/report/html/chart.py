"""What the page's script draws for one group: partitions down, time across.

A chart lists what each member held and when, not a span for each partition: a rolling restart of
a large group has millions of those.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, TypeAlias

from simulator.analysis.findings import Finding
from simulator.trace import Partition

Rows: TypeAlias = frozenset[int]
Severity: TypeAlias = Literal["violation", "hazard"]


class RowSet(NamedTuple):
    """A set of rows, as a change to an earlier one. Rows are written as `gaps`."""

    base: int
    gained: list[int]
    lost: list[int]


class Spell(NamedTuple):
    """A time in which a member holds the same rows, and either reads them or does not."""

    member: int
    start: int
    end: int
    row_set: int
    epoch: int | None = None
    pause: str | None = None


class Overlap(NamedTuple):
    """Rows that several members hold at once."""

    start: int
    end: int
    row_set: int


class Absence(NamedTuple):
    """Rows from `first` up to `last` whose partitions do not exist for a time."""

    start: int
    end: int
    first: int
    last: int


class RebalanceSpan(NamedTuple):
    start: int
    end: int
    text: str


class Unknown(NamedTuple):
    """A time that was not simulated, or not seen."""

    start: int
    end: int
    text: str


class Mark(NamedTuple):
    """An event of the scenario, or a finding with the rows that it concerns."""

    at: int
    kind: Severity | Literal["event"]
    title: str
    text: str = ""
    row_set: int = 0


@dataclass
class Chart:
    topics: list[tuple[str, int]]
    """Each topic, and how many rows it takes."""
    members: list[str]
    end: int
    phases: list[str] = field(default_factory=list)
    """Names for the steps 0, 1 and so on, if the axis is not time."""
    row_sets: list[RowSet] = field(default_factory=list)
    """RowSet 0 is empty, and is not listed."""
    spells: list[Spell] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)
    rebalances: list[RebalanceSpan] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    epoch: str = "generation"
    """What a spell's epoch is called at the start."""
    conversions: list[tuple[int, str]] = field(default_factory=list)
    """When the group changed its protocol, and what an epoch is called from then on."""
    steps: list[tuple[int, str]] = field(default_factory=list)
    """The lines of the terminal's timeline, each with its time."""
    pauses_known: bool = True
    moves: list[str] = field(default_factory=list)
    lags: dict[int, int] = field(default_factory=dict)
    """By row. Like `moves`, for an audit."""

    @property
    def findings(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind != "event"]


class Layout:
    """Gives partitions their rows, and sets of rows their place among a chart's row_sets."""

    def __init__(self, chart: Chart) -> None:
        self._row_sets = chart.row_sets
        sizes = dict(chart.topics)
        edges = pairwise(accumulate(sizes.values(), initial=0))
        self.spans = {topic: range(*edge) for topic, edge in zip(sizes, edges, strict=True)}
        self._rows = {
            (topic, number): row
            for topic, span in self.spans.items()
            for number, row in enumerate(span)
        }
        self._latest: dict[object, tuple[int, Rows]] = {}

    def rows(self, partitions: Iterable[Partition]) -> Rows:
        """Those that never exist have no row."""
        rows = self._rows
        return frozenset([rows[partition] for partition in partitions if partition in rows])

    def rows_by_topic(self, topics: Mapping[str, Iterable[int]]) -> Rows:
        return self.rows((topic, n) for topic, numbers in topics.items() for n in numbers)

    def row_set(self, rows: Rows, holder: object = None) -> int:
        """Store rows, as a change to the holder's last if that is shorter."""
        if not rows:
            return 0
        base, before = self._latest.get(holder, (0, frozenset()))
        if rows == before:
            return base
        if 2 * len(rows & before) <= len(before):
            base, before = 0, frozenset()
        self._row_sets.append(RowSet(base, gaps(rows - before), gaps(before - rows)))
        self._latest[holder] = len(self._row_sets), rows
        return len(self._row_sets)

    def marks(self, violations: Iterable[Finding], hazards: Iterable[Finding]) -> Iterator[Mark]:
        by_severity: dict[Severity, Iterable[Finding]] = {
            "violation": violations,
            "hazard": hazards,
        }
        for severity, findings in by_severity.items():
            for found in findings:
                row_set = self.row_set(self.rows(found.partitions))
                yield Mark(found.at_ms, severity, found.rule, found.message, row_set)


def gaps(rows: Rows) -> list[int]:
    """The distance of each row from the one before. Runs and strides then compress to nothing."""
    return [after - before for before, after in pairwise([0, *sorted(rows)])]
