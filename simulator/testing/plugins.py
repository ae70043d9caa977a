"""`groupsim check` for a test suite: assignors and partitioners."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any

from simulator.api import ScenarioLike, scenario_of
from simulator.check.assignor import AssignorSubject
from simulator.check.histories import Space
from simulator.check.like import OwnGroup
from simulator.check.machine import GroupMachine, machine_for
from simulator.check.partitioner import PartitionerSubject
from simulator.check.report import Report
from simulator.check.search import TIME_LIMIT_S, Budget, search
from simulator.check.subject import Subject
from simulator.hosts.calls import Calls
from simulator.hosts.factory import factory_of
from simulator.hosts.java.build import ClassPathLike, class_path
from simulator.hosts.plugins import PluginLike
from simulator.report.check import render
from simulator.scenario.settings import Quality


class CheckFailed(AssertionError):
    """A rule was broken. The message is the whole report."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        heading = f"{self.report.label}, seed {self.report.seed}"
        return "\n".join([heading, *(line.text for line in render(self.report))])


def check_assignor(
    factory: PluginLike,
    *,
    require: Quality | Sequence[Quality] = (),
    seed: int = 0,
    cases: int = 1_000,
    seconds: float = inf,
    first: bool = False,
    grade: bool = False,
    like: ScenarioLike | None = None,
    space: Space | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    classpath: ClassPathLike = None,
    time_limit: float = TIME_LIMIT_S,
) -> Report:
    """Search for a history that breaks an assignor, and raise `CheckFailed` if there is one.

    Args:
        factory: A class, a function that builds an assignor, an object to copy, or a name.
        require: Qualities whose absence is a failure too.
        seed: The same seed and `cases` always try the same histories.
        cases: How many histories to draw. Repeats are played once.
        seconds: Stop exploring after this long, even if cases remain.
        first: Stop exploring at the first finding.
        grade: Also fill in the report's `grades`.
        like: A scenario, as for `run`. Histories keep its group's topics, racks and subscriptions.
        space: What histories may contain.
        vary: Constructor arguments, or Java properties, and the values that members draw from.
        classpath: Jars and folders, for a name such as `java:com.acme.Mine`.
        time_limit: Seconds after which one call into the assignor counts as hanging.
    """
    __tracebackhide__ = True
    subject = _assignor(factory, require, like, space, vary, classpath)
    return _check(subject, seed, Budget(seconds, cases, first), time_limit, grade)


def check_partitioner(
    factory: PluginLike,
    *,
    records: Iterable[tuple[object, object]] = (),
    seed: int = 0,
    cases: int = 500,
    time_limit: float = TIME_LIMIT_S,
) -> Report:
    """The same for a partitioner, on `records` of key and value if given. It grades the skew."""
    __tracebackhide__ = True
    subject = PartitionerSubject(factory, _label(factory), list(records))
    return _check(subject, seed, Budget(cases=cases), time_limit, grade=True)


def group_machine(
    factory: PluginLike | None,
    *,
    require: Quality | Sequence[Quality] = (),
    like: ScenarioLike | None = None,
    space: Space | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    classpath: ClassPathLike = None,
) -> type[GroupMachine]:
    """A state machine for this assignor or, given None, for those that `space` lists."""
    return machine_for(_assignor(factory, require, like, space, vary, classpath))


def _assignor(
    plugin: PluginLike | None,
    require: Quality | Sequence[Quality],
    like: ScenarioLike | None,
    space: Space | None,
    vary: Mapping[str, Sequence[Any]] | None,
    classpath: ClassPathLike,
) -> AssignorSubject:
    qualities = [require] if isinstance(require, str) else require
    own = None if like is None else OwnGroup.of(scenario_of(like))
    subject = AssignorSubject(
        plugin, _label(plugin), qualities, space, vary or {}, class_path(classpath), own
    )
    subject.load(Calls())
    return subject


def _label(plugin: PluginLike) -> str:
    return plugin.strip() if isinstance(plugin, str) else factory_of(plugin).label


def _check(subject: Subject, seed: int, budget: Budget, time_limit: float, grade: bool) -> Report:
    __tracebackhide__ = True
    report = search(subject, seed, budget, processes=0, time_limit=time_limit, grade=grade)
    if not report.ok:
        raise CheckFailed(report)
    return report
