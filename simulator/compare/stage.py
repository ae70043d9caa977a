"""The scenario as each run plays it: with the candidate's client, and a large backlog in lots.

A lot is one simulated record that stands for many. Members handle lots so much more slowly, and
take so many fewer in a batch, so every batch begins and ends when it would have.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from simulator.analysis.findings import Finding
from simulator.analysis.metrics import RecordMetrics
from simulator.api import run
from simulator.compare.candidates import Candidate
from simulator.compare.effort import lot_size
from simulator.hosts.calls import Calls
from simulator.hosts.java.build import ClassPath
from simulator.result import Result
from simulator.scenario import Scenario
from simulator.scenario.changes import with_settings


class Stage(NamedTuple):
    """What all the runs of a comparison share."""

    scenario: Scenario
    classpath: ClassPath
    time_limit: float | None

    def play(self, candidate: Candidate, seed: int, calls: Calls) -> Result:
        scenario = with_settings(self.scenario, lambda _: candidate.settings)
        lot = lot_size(scenario)
        result = run(
            scenario if lot == 1 else _in_lots(scenario, lot),
            candidate.assignor,
            seed,
            classpath=self.classpath,
            optimum=False,
            time_limit=self.time_limit,
            calls=calls,
        )
        return result if lot == 1 else _in_records(result, lot)


def _in_lots(scenario: Scenario, lot: int) -> Scenario:
    def lots(lags: Sequence[int]) -> list[int]:
        """Rounded so that the remainders add up."""
        totals = accumulate(lags, initial=lot // 2)
        return [after // lot - before // lot for before, after in pairwise(totals)]

    groups = {
        name: replace(group, lag={topic: lots(lags) for topic, lags in group.lag.items()})
        for name, group in scenario.groups.items()
    }
    return with_settings(
        replace(scenario, groups=groups),
        lambda settings: {"rate": settings.rate / lot, "batch_size": settings.batch_size // lot},
    )


def _in_records(result: Result, lot: int) -> Result:
    def told(finding: Finding) -> Finding:
        if not finding.records:
            return finding
        message = f"counted in lots of {lot}, {finding.message}"
        return replace(finding, message=message, records=finding.records * lot)

    return replace(
        result,
        violations=[*map(told, result.violations)],
        hazards=[*map(told, result.hazards)],
        groups={n: replace(g, records=_times(g.records, lot)) for n, g in result.groups.items()},
    )


def _times(metrics: RecordMetrics, lot: int) -> RecordMetrics:
    counts = ("processed", "lost", "duplicated", "reordered", "unread", "peak_lag")
    return replace(
        metrics,
        **{name: getattr(metrics, name) * lot for name in counts},
        lag=[(at_ms, behind * lot) for at_ms, behind in metrics.lag],
        by_member={name: count * lot for name, count in metrics.by_member.items()},
        by_partition={
            topic: {number: count * lot for number, count in loads.items()}
            for topic, loads in metrics.by_partition.items()
        },
    )
