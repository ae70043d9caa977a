"""An assignor as the subject of a search: which flaws are its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from hypothesis.strategies import SearchStrategy

from simulator.analysis.findings import Finding
from simulator.api import run
from simulator.check import grades
from simulator.check.histories import History, Space, histories
from simulator.check.shared_state import SharedState
from simulator.check.smaller import Size, size, smaller
from simulator.check.subject import Flaw, Grade, failure_kind
from simulator.errors import InputError, unknown
from simulator.hosts.calls import Calls
from simulator.hosts.plugins import Factory, load_assignor
from simulator.hosts.watchdog import TimedCalls
from simulator.result import Result
from simulator.scenario import Scenario, build_scenario, dump_scenario
from simulator.scenario.settings import Quality
from simulator.trace import AssignorFailed

_RULES_ON_RECORDS = ("order", "loss", "duplicate")
_OTHER_SEEDS = 4


@dataclass
class AssignorSubject:
    source: str | Factory | None
    """A name as on the command line, which another process can load, or else a factory.
    None leaves it to each history."""
    require: Sequence[str] = ()
    space: Space | None = None
    kind: str = "assignor"
    label: str = field(init=False)

    def __post_init__(self) -> None:
        self.label = self.source.label if isinstance(self.source, Factory) else self.source or ""
        for quality in self.require:
            if quality not in get_args(Quality):
                raise InputError(unknown("quality", quality, get_args(Quality)))

    @cached_property
    def factory(self) -> Factory | None:
        return load_assignor(self.source) if isinstance(self.source, str) else self.source

    @cached_property
    def shared_state(self) -> SharedState:
        return SharedState(type(self.factory.build()) if self.factory else object)

    def histories_space(self) -> Space:
        # Weights and loads unbalance the counts on purpose.
        varied = ("slot",) if self.require else ("slot", "weight", "load")
        taken = self.factory.parameters if self.factory else ()
        return self.space or Space([name for name in varied if name in taken])

    def cases(self) -> SearchStrategy[History]:
        return histories(self.histories_space()).map(self.with_requirements)

    def with_requirements(self, history: History) -> History:
        return history | {"expect": {"require": list(self.require)}} if self.require else history

    def play(self, scenario: Scenario, calls: Calls, time_limit: float) -> Result:
        state = self.shared_state
        try:
            return run(scenario, self.factory, optimum=False, time_limit=time_limit, calls=calls)
        finally:
            state.restore()

    def judge(self, case: History, calls: Calls, time_limit: float) -> list[Flaw]:
        try:
            scenario = build_scenario(case)
        except InputError:
            return []  # Shrinking has made nonsense of it.
        result = self.play(scenario, calls, time_limit)
        failure = next((e for e in result.trace.events if type(e) is AssignorFailed), None)
        if failure and failure.call == "__init__" and isinstance(failure.exception, ValueError):
            return []  # A constructor may refuse the slot or the rack that it is offered.
        return [
            _flaw(violation, failure)._replace(at_ms=violation.at_ms, group=violation.group)
            for violation in result.violations
            if violation.rule not in _RULES_ON_RECORDS
        ]

    def grades(self, seed: int, calls: TimedCalls, time_limit: float) -> Iterator[Grade]:
        def play(history: History) -> Result:
            return self.play(build_scenario(history), calls, time_limit)

        yield from grades.of_changes(play, seed)
        yield grades.member_order(play, seed)
        yield grades.shared_state(self.shared_state)
        yield from grades.time_growth(play, calls)

    def smaller(self, case: History) -> Iterator[History]:
        return smaller(case)

    def variants(self, case: History) -> list[History]:
        """The seed decides who leads and how members are listed, and any edit changes both."""
        return [case, *(case | {"seed": n} for n in range(_OTHER_SEEDS) if n != case["seed"])]

    def size(self, case: History) -> Size:
        return size(case)

    def show(self, case: History) -> str:
        return dump_scenario({key: value for key, value in case.items() if value != []})


def _flaw(violation: Finding, failure: AssignorFailed | None) -> Flaw:
    if violation.rule == "assignor-error" and failure:
        kind = failure_kind(failure.exception, failure.where)
        message = violation.message.removesuffix(f" ({failure.where})")
        return Flaw(violation.rule, kind, message, failure.where)
    starves = violation.rule == "order-independent" and violation.members
    return Flaw(violation.rule, "starves" if starves else "", violation.message)
