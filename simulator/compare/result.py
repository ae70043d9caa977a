"""What a comparison finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from simulator.analysis.findings import Finding
from simulator.compare.candidates import Candidate
from simulator.compare.stage import Stage
from simulator.hosts.calls import Calls, FatalCall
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
    overloaded: float = 0
    """Groups whose lag grows for as long as the producers send."""


@dataclass(frozen=True)
class Trial:
    """One strategy under one seed."""

    seed: int
    figures: Figures
    violations: Sequence[Finding]
    """The first of each rule."""
    halted: bool
    """An assignor failed or a group diverged, so that the figures cover only part of the run."""
    fatal: Mapping[int, FatalCall] = field(default_factory=dict, repr=False)
    """The calls that ended their process, which a replay must not make."""
    overload: str | None = None
    """The message of that hazard."""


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

    @property
    def overload(self) -> str | None:
        return next((trial.overload for trial in self.trials if trial.overload), None)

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


class Switch(NamedTuple):
    """A change of client that would pay."""

    assignor: str
    reason: str
    configuration: str | None


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns: a row of figures for each strategy, and the advice."""

    stage: Stage = field(repr=False)
    what_if: Sequence[str]
    seeds: Sequence[int]
    rows: Sequence[Row]
    """What the group's own client can run, the best first."""
    tied: Sequence[Row]
    """The others that no figure sets apart from the best."""
    reason: str
    configuration: str | None
    """The best strategy in the code or the properties of the group's client."""
    notes: Sequence[str]
    """What was simplified, and what to know before switching."""
    other_clients: Sequence[Row] = ()
    """Strategies that need a change of client, the best first. They are not among `rows`."""
    switch: Switch | None = None
    """Set if one of those is better than the best of `rows`."""
    guesses: Sequence[str] = ()
    """What the scenario only guesses, and so what the answer may be wrong about."""

    @property
    def scenario(self) -> Scenario:
        """With the events of `what_if`."""
        return self.stage.scenario

    @property
    def all_rows(self) -> Sequence[Row]:
        return [*self.rows, *self.other_clients]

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
        given = (row for row in self.all_rows if row.candidate.given)
        return bool(self.best) and not any(row.failure for row in given)

    def replay(self, row: Row) -> Result:
        """The whole run behind a row: the first that broke a rule, or else the first."""
        trial = row.failure or row.trials[0]
        return self.stage.play(row.candidate, trial.seed, Calls(trial.fatal))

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
                for row in self.all_rows
                if row.failure
                for finding in row.failure.violations
            ],
            "strategies": [row.to_json() for row in self.rows],
            "other_clients": [row.to_json() for row in self.other_clients],
            "switch": self.switch and self.switch._asdict(),
            "guesses": list(self.guesses),
        }
