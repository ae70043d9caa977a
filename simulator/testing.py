"""`groupsim check` for a test suite, and the hypothesis strategies and state machine behind it."""

from collections.abc import Iterable, Sequence
from math import inf

from simulator.api import PluginLike
from simulator.check.assignor import AssignorSubject
from simulator.check.histories import Space, histories
from simulator.check.machine import GroupMachine, machine_for
from simulator.check.partitioner import PartitionerSubject
from simulator.check.report import Counterexample, Report
from simulator.check.sandbox import ThisProcess
from simulator.check.search import TIME_LIMIT_S, Budget, search
from simulator.check.subject import Subject
from simulator.hosts import plugins
from simulator.scenario.settings import Quality

__all__ = [
    "CheckFailed",
    "Counterexample",
    "GroupMachine",
    "Report",
    "Space",
    "check_assignor",
    "check_partitioner",
    "group_machine",
    "histories",
]


class CheckFailed(AssertionError):
    """A rule was broken. The message is the whole report."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def check_assignor(
    factory: PluginLike,
    *,
    require: Quality | Sequence[Quality] = (),
    seed: int = 0,
    cases: int = 1_000,
    seconds: float = inf,
    first: bool = False,
    grade: bool = False,
    space: Space | None = None,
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
        space: What histories may contain.
        time_limit: Seconds after which one call into the assignor counts as hanging.
    """
    __tracebackhide__ = True
    subject = AssignorSubject(_factory(factory, "assignor"), _listed(require), space)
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
    subject = PartitionerSubject(_factory(factory, "partitioner"), list(records))
    return _check(subject, seed, Budget(cases=cases), time_limit, grade=True)


def group_machine(
    factory: PluginLike | None,
    *,
    require: Quality | Sequence[Quality] = (),
    space: Space | None = None,
) -> type[GroupMachine]:
    """A state machine for this assignor or, given None, for those that `space` lists."""
    built = None if factory is None else _factory(factory, "assignor")
    return machine_for(AssignorSubject(built, _listed(require), space))


def _factory(plugin: PluginLike, kind: plugins.Kind) -> plugins.Factory:
    if isinstance(plugin, str):
        return (plugins.load_assignor if kind == "assignor" else plugins.load_partitioner)(plugin)
    factory = plugins.factory_of(plugin)
    plugins.try_out(factory, kind)
    return factory


def _listed(require: Quality | Sequence[Quality]) -> Sequence[Quality]:
    return [require] if isinstance(require, str) else require


def _check(subject: Subject, seed: int, budget: Budget, time_limit: float, grade: bool) -> Report:
    __tracebackhide__ = True
    sandboxes = [ThisProcess(subject)]
    report = search(subject, sandboxes, seed, budget, time_limit=time_limit, grade=grade)
    if not report.ok:
        raise CheckFailed(report)
    return report
