"""Which strategy is best, and why. docs/guides/compare.md states the same order."""

from collections.abc import Sequence
from math import inf, sqrt
from statistics import variance
from typing import NamedTuple

from simulator.common.wording import listing
from simulator.compare.result import Figures, Row


class Criterion(NamedTuple):
    figure: str
    better: str
    noun: str
    share: float = 0
    floor: float = 0
    noisy: bool = False
    """Luck in timing sways it."""

    def of(self, row: Row) -> float:
        value: float = getattr(row.figures, self.figure)
        return value

    def ties(self, row: Row, leader: Row) -> bool:
        """Whether it is within `share` or `floor` of the leader, or two standard errors."""
        lowest = self.of(leader)
        noise = 2 * sqrt(self._doubt(row) + self._doubt(leader)) if self.noisy else 0
        return self.of(row) <= lowest + max(lowest * self.share, self.floor, noise)

    def _doubt(self, row: Row) -> float:
        """The variance of the row's mean, which more seeds bring down."""
        each: list[float] = [getattr(trial.figures, self.figure) for trial in row.trials]
        return variance(each) / len(each) if len(each) > 1 else 0


# Lag comes before balance: where records flow, it shows what an even count of partitions hides.
CRITERIA = (
    Criterion("lost", "fewer", "lost records", 0.25, noisy=True),
    Criterion("overloaded", "fewer", "overloaded groups"),
    Criterion("peak_lag", "a lower", "peak lag", 0.25, 100, noisy=True),
    Criterion("spread", "a more even", "load", floor=0.5),
    Criterion("paused_partition_ms", "less", "paused time", 0.25, 1_000, noisy=True),
    Criterion("moves", "fewer", "moves", 0.1, 1),
    Criterion("duplicated", "fewer", "duplicates", 0.25, 10, noisy=True),
    Criterion("rebalances", "fewer", "rebalances", 0.1, 1),
)


def rank(rows: Sequence[Row]) -> list[Row]:
    """The best first, and last those that break a rule. Equals keep their order."""
    waiting = [row for row in rows if not row.failure]
    ranked = []
    while waiting:
        ranked.append(_narrow(waiting)[0][0])
        waiting = [row for row in waiting if row is not ranked[-1]]
    return ranked + sorted((row for row in rows if row.failure), key=lambda row: row.halted)


def _narrow(rows: Sequence[Row]) -> tuple[Sequence[Row], list[tuple[Criterion, Row]]]:
    """Those that tie for first place, and the criterion at which each of the others fell."""
    fallen = []
    for criterion in CRITERIA:
        leader = min(rows, key=criterion.of)
        # An erratic row must not outlast one that is steadier and lower.
        bar = min((criterion.of(r) for r in rows if not criterion.ties(r, leader)), default=inf)
        fallen += [(criterion, row) for row in rows if criterion.of(row) >= bar]
        rows = [row for row in rows if criterion.of(row) < bar]
    return rows, fallen


def tied(ranked: Sequence[Row]) -> Sequence[Row]:
    """Those that came after the best only by order of preference."""
    sound = [row for row in ranked if not row.failure]
    return [row for row in _narrow(sound)[0] if row is not ranked[0]] if sound else []


def reason(ranked: Sequence[Row]) -> str:
    """What the best gains over the current strategy or, if that is the best, over the next."""
    best = ranked[0]
    if best.failure:
        return "Every strategy breaks a rule, so look for the cause in the scenario."
    _, fallen = _narrow([row for row in ranked if not row.failure])
    current = next(row for row in ranked if row.candidate.current)
    sentences = []
    if current.failure:
        rules = listing([finding.rule for finding in current.failure.violations])
        sentences.append(f"It keeps every rule, while {current.label} fails on {rules}.")
    else:
        sentences.append("It keeps every rule.")
    if fallen:
        decider, rival = _rival(fallen, current)
        sentences.append(contrast(best, rival, decider))
    if others := [row.label for row in tied(ranked)]:
        sentences.append(f"It ties with {listing(others)}.")
    return " ".join(sentences)


def _rival(fallen: Sequence[tuple[Criterion, Row]], current: Row) -> tuple[Criterion, Row]:
    """The current strategy if it fell, or else the first of those that fell last."""
    for criterion, row in fallen:
        if row is current:
            return criterion, row
    last, _ = fallen[-1]
    return next((criterion, row) for criterion, row in fallen if criterion is last)


def contrast(best: Row, rival: Row, decider: Criterion | None = None) -> str:
    gains = [c for c in CRITERIA if c is decider or not c.ties(rival, best)]
    costs = [c for c in CRITERIA if not c.ties(best, rival)]
    merits = [f"{c.better} {c.noun} {_against(c, best, rival)}" for c in gains]
    faults = [f"{c.noun} {_against(c, best, rival)}" for c in costs]
    text = f"Compared with {rival.label}, it has {listing(merits, len(merits))}."
    return text + (f" It is worse in {listing(faults, len(faults))}." if faults else "")


def _against(criterion: Criterion, best: Row, rival: Row) -> str:
    ours, theirs = (show(criterion.figure, row.figures) for row in (best, rival))
    units = {"spread": " partitions a member", "paused_partition_ms": " partition-seconds"}
    return f"({ours} against {theirs}{units.get(criterion.figure, '')})"


def show(figure: str, figures: Figures) -> str:
    """One figure as it stands in the table."""
    if figure == "spread":
        counts = dict.fromkeys((figures.fewest, figures.most))
        return "-".join(f"{count:,.0f}" for count in counts)
    value = getattr(figures, figure) / (1_000 if figure.endswith("_ms") else 1)
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1):g}"
