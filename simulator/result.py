"""The outcome of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simulator.analysis import settling
from simulator.analysis.account import RecordAccount
from simulator.analysis.changes import changes
from simulator.analysis.findings import Finding
from simulator.analysis.metrics import GroupMetrics, measure
from simulator.analysis.rules import judge, qualities
from simulator.common.plain import plain
from simulator.common.wording import listing
from simulator.scenario.resolved import Scenario
from simulator.trace import Trace


@dataclass(frozen=True)
class Result:
    """What `run` returns. `ok` says that no rule is broken."""

    scenario: Scenario = field(repr=False)
    seed: int
    assignor: str | None
    """What stood in for the scenario's own assignors, if anything."""
    violations: Sequence[Finding]
    """Broken rules, and hazards that the scenario forbids, in order of time."""
    hazards: Sequence[Finding]
    groups: Mapping[str, GroupMetrics]
    trace: Trace = field(repr=False)
    notes: Sequence[str] = ()
    """What was not judged, or not played in full."""

    @property
    def ok(self) -> bool:
        return not self.violations

    def to_json(self) -> dict[str, Any]:
        """What `groupsim run --json` prints, as plain data."""
        return {
            "ok": self.ok,
            "scenario": self.scenario.name,
            "seed": self.seed,
            "assignor": self.assignor,
            "end_ms": self.trace.end_ms,
            "violations": [finding.to_json() for finding in self.violations],
            "guesses": self.scenario.caveats(),
            "hazards": [finding.to_json() for finding in self.hazards],
            "notes": list(self.notes),
            "producers": self.trace.sent.totals(),
            "groups": {name: plain(metrics) for name, metrics in self.groups.items()},
        }


class Played(NamedTuple):
    """A run that has yet to be judged."""

    scenario: Scenario
    trace: Trace
    seed: int
    assignor: str | None
    twin: qualities.Twin | None = None


def assess(played: Played, *, optimum: bool, metrics: bool = True, delays: bool = True) -> Result:
    """Judge and measure a trace. Without `metrics`, the result has no `groups`.

    `delays` are the quantiles of the records' delay, which take a third of a run with traffic.
    """
    scenario, trace, seed, assignor, twin = played
    findings: list[Finding] = []
    groups, notes = {}, list(trace.notes)
    for name, recorded in trace.by_group().items():
        events = settling.marked(recorded, trace.end_ms)
        account = RecordAccount(trace, name, events)
        required = scenario.expect.require
        found = list(changes(events)) if optimum or required else []
        if not found and (unjudged := [f"`{q}`" for q in required if q != "order-independent"]):
            verb = "was" if len(unjudged) == 1 else "were"
            notes.append(
                f"In {name}, {listing(unjudged)} {verb} not judged: no rebalance ended with every "
                "partition assigned."
            )
        findings += judge(name, events, account)
        findings += qualities.check(name, events, found, required, twin)
        if metrics:
            part = 1 / len(scenario.groups) if optimum else 0
            groups[name] = measure(
                events, found, account, trace.end_ms, optimum=part, delays=delays
            )
    findings.sort(key=lambda finding: finding.at_ms)
    forbidden = scenario.expect.forbid
    violations = [each for each in findings if not each.hazard or each.rule in forbidden]
    hazards = [each for each in findings if each.hazard]
    return Result(scenario, seed, assignor, violations, hazards, groups, trace, notes)
