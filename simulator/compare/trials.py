"""Plays runs, on every core if that pays, and keeps only their figures."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pickle import PicklingError
from statistics import fmean
from typing import NamedTuple, TypeAlias

from simulator.api import PluginLike
from simulator.compare import effort, stage
from simulator.compare.result import Figures, Trial
from simulator.errors import InputError
from simulator.result import Result
from simulator.scenario import Scenario
from simulator.trace import AssignorFailed, Diverged


class Job(NamedTuple):
    """As much of a candidate as another process needs, and a seed."""

    assignor: PluginLike | None
    switches_client: bool
    seed: int


Player: TypeAlias = Callable[[Sequence[Job]], Iterator[tuple[int, Trial]]]
"""Yields each job's position and outcome, as it finishes."""

# Steps of simulation that take about as long as starting the worker processes.
_WORTH_PROCESSES = 50_000


@contextmanager
def player(
    scenario: Scenario, time_limit: float | None, runs: int, jobs: int | None
) -> Iterator[Player]:
    play = partial(_play, scenario, time_limit)
    if jobs == 1 or (jobs is None and runs * effort.steps(scenario) < _WORTH_PROCESSES):
        yield lambda batch: enumerate(map(play, batch))
        return

    import loky

    # Ctrl-C is this process's to answer.
    pool = loky.ProcessPoolExecutor(
        min(jobs or loky.cpu_count(), runs),
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )

    def spread(batch: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        positions = {pool.submit(_aside, play, job): n for n, job in enumerate(batch)}
        for future in as_completed(positions):
            position = positions[future]
            try:
                yield position, future.result()
            except PicklingError:  # An object of the caller's that cannot leave this process.
                yield position, play(batch[position])
            except BrokenExecutor:
                raise InputError(
                    "a worker process died: it ran out of memory, or an assignor ended it; "
                    "try --jobs 1"
                ) from None

    try:
        yield spread
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _aside(play: Callable[[Job], Trial], job: Job) -> Trial:
    """In a worker, what a plug-in prints must not end up inside the report."""
    with redirect_stdout(sys.stderr):
        return play(job)


def _play(scenario: Scenario, time_limit: float | None, job: Job) -> Trial:
    result = stage.play(scenario, *job, time_limit)
    firsts = {finding.rule: finding for finding in reversed(result.violations)}
    halted = any(type(event) in (AssignorFailed, Diverged) for event in result.trace.events)
    violations = sorted(firsts.values(), key=lambda finding: finding.at_ms)
    return Trial(job.seed, _figures(result), violations, halted)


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
