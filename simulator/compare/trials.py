"""One strategy under one seed, of which only the figures are kept."""

from collections.abc import Sequence
from statistics import fmean

from simulator.compare.candidates import Candidate
from simulator.compare.result import Figures, Trial
from simulator.compare.stage import Stage
from simulator.hosts.calls import Calls
from simulator.result import Result
from simulator.trace import AssignorFailed, Diverged


def play(shared: tuple[Stage, Sequence[Candidate]], calls: Calls, job: tuple[int, int]) -> Trial:
    """A task for the sandbox. The job is a candidate's position and a seed."""
    (stage, candidates), (position, seed) = shared, job
    result = stage.play(candidates[position], seed, calls, delays=False)
    firsts = {finding.rule: finding for finding in reversed(result.violations)}
    halted = any(type(event) in (AssignorFailed, Diverged) for event in result.trace.events)
    violations = sorted(firsts.values(), key=lambda finding: finding.at_ms)
    overload = next((each.message for each in result.hazards if each.rule == "overload"), None)
    return Trial(seed, _figures(result), violations, halted, calls.fatal, overload)


def _figures(result: Result) -> Figures:
    groups = result.groups.values()
    spreads = {name: _spread(result, name) for name in result.groups}
    worst = max(spreads, key=spreads.__getitem__)
    return Figures(
        violations=len(result.violations),
        hazards=len(result.hazards),
        rebalances=sum(group.generations for group in groups),
        moves=sum(group.moves for group in groups),
        paused_partition_ms=sum(group.paused_partition_ms for group in groups),
        fewest=result.groups[worst].balance.fewest,
        most=result.groups[worst].balance.most,
        spread=spreads[worst],
        peak_lag=max(group.records.peak_lag for group in groups),
        duplicated=sum(group.records.duplicated for group in groups),
        overloaded=sum(hazard.rule == "overload" for hazard in result.hazards),
        lost=sum(group.records.lost for group in groups),
    )


def _spread(result: Result, group: str) -> float:
    final = result.groups[group].final
    weights = {m.name: m.settings.weight or 1 for m in result.scenario.everyone(group)}
    if not final:
        return 0
    usual = fmean(weights[name] for name in final)
    loads = [sum(map(len, held.values())) * usual / weights[name] for name, held in final.items()]
    return round(max(loads) - min(loads), 2)
