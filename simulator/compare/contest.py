"""`simulator.compare`: a scenario in, every strategy's figures and the best out."""

from collections.abc import Callable, Iterable, Sequence

from simulator import limits
from simulator.api import TIME_LIMIT_S, PluginLike, ScenarioLike, scenario_of
from simulator.compare import advice, effort, ranking
from simulator.compare.candidates import candidates
from simulator.compare.result import Comparison, Row, Trial
from simulator.compare.trials import Job, player
from simulator.compare.what_if import ROLLING_RESTART, affordable, suppose
from simulator.errors import InputError

SEEDS = 3


def compare(
    scenario: ScenarioLike,
    assignors: PluginLike | Sequence[PluginLike] = (),
    *,
    what_if: str | Iterable[str] = (),
    only: bool = False,
    seed: int | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    time_limit: float | None = TIME_LIMIT_S,
) -> Comparison:
    """Play a scenario under many strategies, and rank them. Bad input raises `InputError`.

    Args:
        scenario: As for `run`.
        assignors: To compare beside the built-in ones, each as for `run`.
        what_if: `rolling-restart`, `scale=N` or `lose-rack=R`, played in turn after the scenario's
            events. A scenario in which no assignor would be called gets a rolling restart.
        only: Leave out the built-in strategies, except the scenario's own.
        seed: The first seed, in place of the scenario's.
        seeds: How many to play. By default three, or one if a run is long.
        jobs: Processes to use. By default one for each core, unless the work is small.
        time_limit: As for `run`.
    """
    contest = Contest(scenario, assignors, what_if=what_if, only=only, seed=seed, seeds=seeds)
    return contest.play(jobs=jobs, time_limit=time_limit)


class Contest:
    """`compare` in two steps, for a caller that shows progress through `runs`."""

    def __init__(
        self,
        scenario: ScenarioLike,
        assignors: PluginLike | Sequence[PluginLike],
        *,
        what_if: str | Iterable[str],
        only: bool,
        seed: int | None,
        seeds: int | None,
    ) -> None:
        if seeds is not None and seeds < 1:
            raise InputError(f"seeds must be at least 1, not {seeds}")
        limits.SEEDS.check(seeds or SEEDS)
        self._scenario = scenario_of(scenario)
        self._what_if = [what_if] if isinstance(what_if, str) else list(what_if)
        settled = all(group.assignment is not None for group in self._scenario.groups.values())
        if settled and not self._scenario.events and not self._what_if:
            self._what_if = [ROLLING_RESTART]
        self._shortcuts = []
        for place, asked in enumerate(self._what_if):
            self._what_if[place] = supposed = affordable(self._scenario, asked)
            self._scenario = suppose(self._scenario, supposed)
            if supposed != asked:
                self._shortcuts.append(
                    f"To save time, only part of the rolling restart was played ({supposed}), and "
                    f"the figures count only that. For all of it: --what-if {ROLLING_RESTART}=all"
                )
        if not any(self._scenario.everyone()):
            raise InputError("no group has a member: add some, as with the what-if scale=3")
        if (lot := effort.lot_size(self._scenario)) > 1:
            self._shortcuts.append(f"The backlog was played in lots of {lot} records.")
        if seeds is None and effort.steps(self._scenario) > effort.QUICK_STEPS:
            seeds = 1
            self._shortcuts.append(
                f"To save time, one seed was played. To allow for chance: --seeds {SEEDS}"
            )
        seeds = seeds or SEEDS
        given = assignors if isinstance(assignors, list | tuple) else [assignors]
        self._candidates = candidates(self._scenario, given, only=only)
        first = self._scenario.seed if seed is None else seed
        self._seeds = range(first, first + seeds)
        self.runs = len(self._candidates) * seeds

    def play(
        self,
        *,
        jobs: int | None,
        time_limit: float | None,
        advance: Callable[[int], None] = lambda runs: None,
    ) -> Comparison:
        trials: dict[str, list[Trial]] = {candidate.label: [] for candidate in self._candidates}
        with player(self._scenario, time_limit, self.runs, jobs) as play:
            # One seed first, so that an assignor that hangs is waited for only once.
            for seeds in (self._seeds[:1], self._seeds[1:]):
                able = [c for c in self._candidates if not any(t.halted for t in trials[c.label])]
                advance((len(self._candidates) - len(able)) * len(seeds))
                batch = [(candidate, seed) for seed in seeds for candidate in able]
                runs = [Job(each.assignor, each.switches_client, seed) for each, seed in batch]
                for position, trial in play(runs):
                    trials[batch[position][0].label].append(trial)
                    advance(1)
        rows = ranking.rank(
            [Row(c, sorted(trials[c.label], key=lambda t: t.seed)) for c in self._candidates]
        )
        best = None if rows[0].failure else rows[0].candidate
        advised = advice.notes(self._scenario, best, self._candidates[0]) if best else ()
        return Comparison(
            scenario=self._scenario,
            what_if=self._what_if,
            seeds=self._seeds,
            rows=rows,
            tied=ranking.tied(rows),
            reason=ranking.reason(rows),
            configuration=advice.configuration(self._scenario, best) if best else None,
            notes=[*self._shortcuts, *advised],
            time_limit=time_limit,
        )
