"""What a comparison finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from simulator.analysis.findings import Finding
from simulator.compare import stage
from simulator.compare.candidates import Candidate
from simulator.result import Result
from simulator.scenario import Scenario


class Figures(NamedTuple):
    """What a run cost. Counts add up over its groups; balance and lag are the worst group's."""

    violations: float
    hazards: float
    rebalances: float
    moves: float
    paused_partition_ms: float
    fewest: float
    most: float
    spread: float
    """`most` less `fewest`, with each member's count scaled by its weight."""
    peak_lag: float
    duplicated: float
    lost: float


@dataclass(frozen=True)
class Trial:
    """One strategy under one seed."""

    seed: int
    figures: Figures
    violations: Sequence[Finding]
    """The first of each rule."""
    halted: bool
    """An assignor failed or a group diverged, so that the figures cover only part of the run."""


@dataclass(frozen=True)
class Row:
    """One strategy under every seed."""

    candidate: Candidate = field(repr=False)
    trials: Sequence[Trial]

    @property
    def label(self) -> str:
        return self.candidate.label

    @property
    def failure(self) -> Trial | None:
        """The first trial that broke a rule."""
        return next((trial for trial in self.trials if trial.violations), None)

    @property
    def halted(self) -> bool:
        return any(trial.halted for trial in self.trials)

    @cached_property
    def figures(self) -> Figures:
        """Means over the seeds, except that violations and balance are the worst seed's."""
        each = [trial.figures for trial in self.trials]
        worst = max(each, key=lambda figures: figures.spread)
        return Figures(*map(fmean, zip(*each, strict=True)))._replace(
            violations=max(figures.violations for figures in each),
            fewest=worst.fewest,
            most=worst.most,
            spread=worst.spread,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "assignor": self.label,
            "current": self.candidate.current,
            "ok": not self.failure,
            "halted": self.halted,
            **self.figures._asdict(),
            "runs": [{"seed": trial.seed, **trial.figures._asdict()} for trial in self.trials],
        }


@dataclass(frozen=True)
class Comparison:
    scenario: Scenario = field(repr=False)
    """With the events of `what_if`."""
    what_if: Sequence[str]
    seeds: Sequence[int]
    rows: Sequence[Row]
    """The best first."""
    tied: Sequence[Row]
    """The others that no figure sets apart from the best."""
    reason: str
    configuration: str | None
    """Python that makes a consumer with the best strategy."""
    notes: Sequence[str]
    """What was simplified, and what to know before switching."""
    time_limit: float | None = field(repr=False)

    @property
    def best(self) -> Row | None:
        """None if every strategy breaks a rule."""
        return None if self.rows[0].failure else self.rows[0]

    @property
    def current(self) -> Row:
        return next(row for row in self.rows if row.candidate.current)

    @property
    def ok(self) -> bool:
        """Some strategy keeps the rules, and so does every one that was given."""
        return bool(self.best) and not any(row.failure for row in self.rows if row.candidate.given)

    def replay(self, row: Row) -> Result:
        """The whole run behind a row: the first that broke a rule, or else the first."""
        seed = (row.failure or row.trials[0]).seed
        assignor, switches_client = row.candidate.assignor, row.candidate.switches_client
        return stage.play(self.scenario, assignor, switches_client, seed, self.time_limit)

    def to_json(self) -> dict[str, Any]:
        """What `groupsim compare --json` prints, as plain data."""
        return {
            "ok": self.ok,
            "scenario": self.scenario.name,
            "what_if": list(self.what_if),
            "seeds": list(self.seeds),
            "best": self.best and self.best.label,
            "tied": [row.label for row in self.tied],
            "reason": self.reason,
            "configuration": self.configuration,
            "notes": list(self.notes),
            "violations": [
                {"assignor": row.label, "seed": row.failure.seed, **finding.to_json()}
                for row in self.rows
                if row.failure
                for finding in row.failure.violations
            ],
            "strategies": [row.to_json() for row in self.rows],
        }
