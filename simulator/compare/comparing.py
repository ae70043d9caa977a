"""`simulator.compare`: a scenario in, every strategy's figures and the best out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from simulator import limits
from simulator.api import TIME_LIMIT_S, ScenarioLike, scenario_of
from simulator.common.wording import listing
from simulator.compare import advice, effort, ranking, trials
from simulator.compare.candidates import candidates, describe_given
from simulator.compare.configuration import configuration
from simulator.compare.result import Comparison, Row, Switch, Trial
from simulator.compare.stage import Stage
from simulator.compare.what_if import (
    ROLLING_RESTART,
    affordable,
    new_protocol,
    only_adds_traffic,
    suppose,
)
from simulator.errors import InputError
from simulator.hosts.calls import Calls
from simulator.hosts.java.build import ClassPathLike, class_path
from simulator.hosts.plugins import PluginLike, try_arguments
from simulator.hosts.sandbox import CAN_FORK, Sandbox, cores, sandboxed
from simulator.scenario.changes import with_settings
from simulator.scenario.settings import Settings

SEEDS = 3


def compare(
    scenario: ScenarioLike,
    assignors: PluginLike | Sequence[PluginLike] = (),
    *,
    what_if: str | Iterable[str] = (),
    pace: Mapping[str, str] | None = None,
    only: bool = False,
    seed: int | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    classpath: ClassPathLike = None,
    time_limit: float | None = TIME_LIMIT_S,
) -> Comparison:
    """Play a scenario under many strategies, and rank them. Bad input raises `InputError`.

    Args:
        scenario: As for `run`.
        assignors: To compare beside the built-in ones, each as for `run`.
        what_if: `rolling-restart`, `scale=N`, `lose-rack=R` or `protocol=consumer`, played in turn
            after the scenario's events, and `traffic=N`. A scenario in which no assignor would be
            called gets a rolling restart.
        pace: Of the rolling restarts among those, as in `{"down": "2s", "every": "10s"}`.
        only: Leave out the built-in strategies, except the scenario's own.
        seed: The first seed, in place of the scenario's.
        seeds: How many to play. By default three, or one if a run is long.
        jobs: Processes to use. By default one for each core. With 1, and on Windows, plug-ins run
            in the caller's own process.
        classpath: As for `run`.
        time_limit: As for `run`.
    """
    planned = PlannedComparison(
        scenario,
        assignors,
        what_if=what_if,
        pace=pace,
        only=only,
        seed=seed,
        seeds=seeds,
        jobs=0 if jobs == 1 or not CAN_FORK else jobs,
        classpath=classpath,
    )
    return planned.play(time_limit=time_limit)


class PlannedComparison:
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
        jobs: int | None,
        pace: Mapping[str, str] | None = None,
        classpath: ClassPathLike = None,
    ) -> None:
        """With 0 `jobs`, plug-ins run in this process."""
        if seeds is not None and seeds < 1:
            raise InputError(f"seeds must be at least 1, not {seeds}")
        limits.SEEDS.check(seeds or SEEDS)
        self._scenario = scenario_of(scenario)
        try_arguments(self._scenario)
        self._what_if = [what_if] if isinstance(what_if, str) else list(what_if)
        settled = all(group.assignment is not None for group in self._scenario.groups.values())
        if settled and not self._scenario.events and only_adds_traffic(self._what_if):
            self._what_if.append(ROLLING_RESTART)
        self._shortcuts: list[str] = []
        self._add_what_ifs(pace or {})
        if not any(self._scenario.everyone()):
            raise InputError("no group has a member: add some, as with the what-if scale=3")
        if seeds is None and effort.steps(self._scenario) > effort.QUICK_STEPS:
            seeds = 1
            self._shortcuts.append(
                f"To save time, one seed was played. To allow for chance: --seeds {SEEDS}"
            )
        seeds = seeds or SEEDS
        if moving_to := new_protocol(self._what_if):
            # A move in which members die has failed, however good its figures are.
            expect = self._scenario.expect
            expect = expect.model_copy(update={"forbid": (*expect.forbid, "refused")})
            self._scenario = replace(self._scenario, expect=expect)
        self._given = list(assignors) if isinstance(assignors, list | tuple) else [assignors]
        self._classpath = class_path(classpath)
        loading = partial(describe_given, self._given, self._scenario, self._classpath)
        described = sandboxed(loading) if self._given and jobs != 0 else loading(Calls())
        if self._classpath or any(each.interface in ("java", "broker") for each in described):
            self._scenario = with_settings(self._scenario, _java_unless_said)
        given = zip(self._given, described, strict=True)
        self._candidates = candidates(self._scenario, given, only=only, moving_to=moving_to)
        self._leave_out_slow_candidates()
        first = self._scenario.seed if seed is None else seed
        self._seeds = range(first, first + seeds)
        self.runs = len(self._candidates) * seeds
        self._processes = min(cores() if jobs is None else jobs, self.runs)

    def _add_what_ifs(self, pace: Mapping[str, str]) -> None:
        for place, asked in enumerate(self._what_if):
            self._what_if[place] = supposed = affordable(self._scenario, asked)
            self._scenario = suppose(self._scenario, supposed, pace)
            if supposed != asked:
                self._shortcuts.append(
                    f"To save time, only part of the rolling restart was played ({supposed}), and "
                    f"the figures count only that. For all of it: --what-if {ROLLING_RESTART}=all"
                )

    def _leave_out_slow_candidates(self) -> None:
        slow = effort.too_slow(self._scenario)
        left_out = [c for c in self._candidates if c.label in slow and not (c.current or c.given)]
        if left_out:
            self._candidates = [each for each in self._candidates if each not in left_out]
            self._shortcuts.append(
                f"To save time, {listing(each.label for each in left_out)} did not play. "
                f"To include one: --assignor {left_out[0].label}"
            )

    def play(
        self, *, time_limit: float | None, advance: Callable[[int], None] = lambda runs: None
    ) -> Comparison:
        stage = Stage(self._scenario, self._classpath, time_limit)
        played = self._rows(stage, advance)
        rows = ranking.rank([row for row in played if not row.candidate.switches_client])
        others = ranking.rank([row for row in played if row.candidate.switches_client])
        best = None if rows[0].failure else rows[0].candidate
        notes = [
            *self._shortcuts,
            *advice.on_the_model(stage.scenario, has_jars=bool(stage.classpath)),
        ]
        notes += advice.on_overload(rows)
        if best:
            notes += advice.on_changing(stage.scenario, best, self._candidates[0])
        if best is self._candidates[0] and new_protocol(self._what_if):
            notes += advice.on_moving_anyway(stage.scenario, rows)
        return Comparison(
            stage=stage,
            what_if=self._what_if,
            seeds=self._seeds,
            rows=rows,
            tied=ranking.tied(rows),
            reason=ranking.reason(rows),
            configuration=configuration(stage.scenario, best) if best else None,
            notes=notes,
            other_clients=others,
            switch=self._switch(rows[0], others[0]) if others else None,
            guesses=stage.scenario.caveats(),
        )

    def _rows(self, stage: Stage, advance: Callable[[int], None]) -> list[Row]:
        done: list[list[Trial]] = [[] for _ in self._candidates]
        with Sandbox((stage, self._candidates), self._processes) as sandbox:
            # One seed first, so that an assignor that hangs is waited for only once.
            for seeds in (self._seeds[:1], self._seeds[1:]):
                able = [n for n, each in enumerate(done) if not any(t.halted for t in each)]
                advance((len(done) - len(able)) * len(seeds))
                # The last are kafka-python's, which are the slowest and so must not start last.
                jobs = [(position, seed) for position in reversed(able) for seed in seeds]
                for (position, _), trial in sandbox.map(trials.play, jobs):
                    done[position].append(trial)
                    advance(1)
        return [
            Row(candidate, sorted(each, key=lambda trial: trial.seed))
            for candidate, each in zip(self._candidates, done, strict=True)
        ]

    def _switch(self, own: Row, other: Row) -> Switch | None:
        if other.failure or ranking.rank([own, other])[0] is own:
            return None
        reason = "It keeps every rule." if own.failure else ranking.contrast(other, own)
        return Switch(other.label, reason, configuration(self._scenario, other.candidate))


def _java_unless_said(settings: Settings) -> dict[str, str]:
    """Who brings Java's classes to a scenario that names no client has a Java group."""
    return {} if "client" in settings.model_fields_set else {"client": "java"}
