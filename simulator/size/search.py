"""The fewest members that keep up. More members can do worse, so counts are tried in turn."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from math import ceil
from typing import get_args

from simulator import limits
from simulator.api import TIME_LIMIT_S, ScenarioLike, scenario_of
from simulator.common.wording import plural
from simulator.compare.what_if import check_traffic
from simulator.errors import InputError, quote
from simulator.hosts.java.build import ClassPathLike, class_path
from simulator.hosts.plugins import PluginLike, try_arguments
from simulator.hosts.sandbox import Sandbox, cores
from simulator.scenario.changes import with_settings
from simulator.scenario.settings import OrderBy
from simulator.size import hot_partitions, trials
from simulator.size.result import GroupSize, Sizing
from simulator.size.traffic import expected_traffic
from simulator.size.trials import Job, Setup, Situation, TrialOutcome

_IN_TURN = 2_000
"""Counts are tried one by one until they add up to this. Then the steps double, and are halved."""
_LEAST_IN_TURN = 4


def size(
    scenario: ScenarioLike,
    assignor: PluginLike | None = None,
    *,
    traffic: float = 1,
    concurrency: int | None = None,
    order_by: OrderBy | None = None,
    pace: Mapping[str, str] | None = None,
    classpath: ClassPathLike = None,
    time_limit: float | None = TIME_LIMIT_S,
    jobs: int | None = None,
) -> Sizing:
    """For each group as the scenario starts it. Bad input raises `InputError`."""
    scenario = scenario_of(scenario)
    try_arguments(scenario)
    check_traffic(scenario, traffic)
    if order_by not in (None, *get_args(OrderBy)):
        raise InputError(f"order_by is `partition` or `key`, not {quote(order_by)}")
    with Sandbox(scenario) as sandbox:
        expected = sandbox.call(expected_traffic, None)
    expected = {topic: each.times(traffic) for topic, each in expected.items()}
    given = {"concurrency": concurrency, "order_by": order_by}
    settings = {key: value for key, value in given.items() if value}
    scenario = with_settings(scenario, lambda _: settings)
    setup = Setup(
        scenario, expected, assignor, settings, pace or {}, class_path(classpath), time_limit
    )
    processes = jobs or cores()
    with Sandbox(setup, processes) as runs:
        groups = {
            name: _SizeSearch(setup, name, runs, processes).answer() for name in scenario.groups
        }
    return Sizing(scenario.name, traffic, groups, scenario.caveats())


class _BrokenRule(Exception):
    pass


class _SizeSearch:
    def __init__(self, setup: Setup, group: str, sandbox: Sandbox[Setup], processes: int) -> None:
        self._setup = setup
        self._group = group
        self._sandbox = sandbox
        self._processes = processes
        self._members = list(setup.scenario.groups[group].members.values())
        if not self._members:
            raise InputError(f"{quote(group)} starts with no member: add one for size to copy")
        self._traffic = setup.traffic_of(group)
        self._total = sum(sum(each.rates) for each in self._traffic.values())
        self._partitions = sum(setup.scenario.partition_counts(group).values())
        self._most = min(self._partitions, limits.MEMBERS.most // 2)
        self._outcomes: dict[Job, TrialOutcome] = {}
        self._skipped = False

    def answer(self) -> GroupSize:
        blank = GroupSize(len(self._members), round(self._total, 6))
        if not self._total:
            return replace(blank, reason="no producer writes to its topics")
        if reason := hot_partitions.explain(self._traffic, [m.settings for m in self._members]):
            return replace(blank, reason=reason)
        try:
            found = self._counts(blank)
        except _BrokenRule as broken:
            return replace(blank, reason=str(broken), broken=True)
        return replace(found, notes=list(self._assumptions()))

    def _counts(self, blank: GroupSize) -> GroupSize:
        fastest = max(m.settings.rate * m.settings.concurrency for m in self._members)
        least = max(ceil(self._total / fastest - hot_partitions.ROUNDING), 1)
        members = self._fewest("steady", min(least, self._most), self._most)
        if members is None:
            return replace(blank, reason=self._why_none())
        # Members beyond the partitions stand by, which may be just what a loss needs.
        return replace(
            blank,
            members=members,
            busiest=round(self._outcome(members, "steady").busy, 3),
            through_deploy=self._fewest("deploy", members, self._most + 1),
            with_one_lost=self._fewest("one lost", members + 1, self._most + 1),
        )

    def _why_none(self) -> str:
        count = max(job.members for job in self._outcomes)
        outcome = self._outcome(count, "steady")
        limit = f"the group has {plural(self._partitions, 'partition')}"
        if outcome.idle:
            limit = f"the assignor leaves {outcome.idle:,} of them idle"
        return (
            f"with {plural(count, 'member')}, {outcome.problem}. More are useless, as {limit}. "
            "`groupsim compare` shows whether another assignor spreads the load better"
        )

    def _assumptions(self) -> Iterator[str]:
        scenario = self._setup.scenario
        if self._skipped:
            yield "Not every count was tried, so a lower one may happen to keep up."
        kinds = {
            (m.topics, m.settings.rate, m.settings.concurrency, m.settings.order_by)
            for m in self._members
        }
        if len(kinds) > 1:
            last = self._members[-1].name
            yield f"Its members differ. The last ones leave first, and new ones are like {last}."
        if scenario.events or any(map(any, scenario.groups[self._group].lag.values())):
            yield "The scenario's own events and its starting lag were left out."

    # Choosing counts

    def _fewest(self, situation: Situation, least: int, most: int) -> int | None:
        failed = least - 1
        counts = _rising(least, most)
        while batch := list(islice(counts, self._processes)):
            self._play(batch, situation)
            for count in batch:
                outcome = self._outcome(count, situation)
                if not outcome.problem:
                    return self._halving(failed, count, situation)
                if outcome.idle and count >= len(self._members):
                    return None
                if count > failed + 1:
                    self._skipped = True
                failed = count
        return None

    def _halving(self, failed: int, passed: int, situation: Situation) -> int:
        while passed - failed > 1:
            self._skipped = True
            middle = (failed + passed) // 2
            if self._outcome(middle, situation).problem:
                failed = middle
            else:
                passed = middle
        return passed

    def _outcome(self, count: int, situation: Situation) -> TrialOutcome:
        [job] = self._play([count], situation)
        if (outcome := self._outcomes[job]).broken:
            raise _BrokenRule(f"with {plural(count, 'member')}, it breaks {outcome.problem}")
        return outcome

    def _play(self, counts: list[int], situation: Situation) -> list[Job]:
        jobs = [Job(self._group, count, "steady") for count in counts]
        self._play_new(jobs)
        if situation != "steady":
            for index, job in enumerate(jobs):
                steady = self._outcomes[job]
                # A count that is overloaded as it stands is no better in a deploy or a crash.
                if not steady.problem:
                    jobs[index] = job._replace(situation=situation, busiest=steady.busiest)
            self._play_new(jobs)
        return jobs

    def _play_new(self, jobs: list[Job]) -> None:
        self._outcomes.update(self._sandbox.map(trials.play, set(jobs) - self._outcomes.keys()))


def _rising(least: int, most: int) -> Iterator[int]:
    count, step, spent = least, 1, 0
    while count < most:
        yield count
        spent += count
        if spent > _IN_TURN and count - least >= _LEAST_IN_TURN - 1:
            step *= 2
        count += step
    if least <= most:
        yield most
