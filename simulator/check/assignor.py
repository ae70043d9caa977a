"""An assignor as the subject of a search: which flaws are its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any, get_args

from pydantic import ValidationError

from simulator.analysis.findings import Finding
from simulator.api import replay
from simulator.check import grades
from simulator.check.histories import History, Space, history
from simulator.check.like import OwnGroup
from simulator.check.shared_state import SharedState
from simulator.check.smaller import Size, size, smaller
from simulator.check.subject import Draw, Flaw, Grade, failure_kind
from simulator.errors import InputError, quote, unknown
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Factory, Interface, tried_out
from simulator.hosts.java.assignors import JavaClass
from simulator.hosts.java.build import ClassPath
from simulator.hosts.plugins import LOADING_S, PluginLike, guarded, load_plugin
from simulator.result import Result, assess
from simulator.scenario import Scenario, build_scenario, dump_scenario
from simulator.scenario.settings import Quality, Settings
from simulator.trace import AssignorFailed, Event, Held, Partitions, Removed, Stopped

_RULES_ON_RECORDS = ("order", "loss", "duplicate")
_OTHER_SEEDS = 4
_SPACES: dict[Interface, Space] = {
    "kafka-python": Space(),
    "aiokafka": Space(clients=["kafka-python"]),  # The default, so that a finding names no client.
    "java": Space(clients=["java"]),
    "broker": Space(clients=["java", "java", "librdkafka"], protocols=["consumer", "classic"]),
}


@dataclass
class AssignorSubject:
    source: PluginLike | None
    """None leaves the assignor to each history."""
    label: str
    require: Sequence[str] = ()
    space: Space | None = None
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    classpath: ClassPath = ()
    like: OwnGroup | None = None
    kind: str = "assignor"
    _factory: Factory | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for quality in self.require:
            if quality not in get_args(Quality):
                raise InputError(unknown("quality", quality, get_args(Quality)))
        self.vary = {**(self.space.vary if self.space else {}), **self.vary}
        for name, values in self.vary.items():
            if not isinstance(values, list | tuple | range) or not values:
                raise InputError(f"to vary {quote(name)}, list its values, not {quote(values)}")
            try:
                Settings(arguments={name: list(values)})
            except ValidationError:
                raise InputError(
                    f"the values of {quote(name)} must fit in a scenario file: "
                    "text, numbers, True, False, None, and lists or dictionaries of these"
                ) from None

    def sample_arguments(self) -> dict[str, Any]:
        """For building one object before there is any member."""
        own = self.like.shared_arguments() if self.like else {}
        return own | {name: values[0] for name, values in self.vary.items()}

    def load(self, calls: Calls) -> None:
        with calls.limited_to(LOADING_S):
            guarded(calls, self.label, self._load_once)

    def _load_once(self) -> None:
        if self._factory is not None or self.source is None:
            return
        first = self.sample_arguments()
        factory = load_plugin(self.source, "assignor", self.classpath, first)
        factory = factory.given({key: first[key] for key in first if factory.accepts(key)})
        if factory.interface == "broker" and self.vary:
            raise InputError(
                f"{self.label} runs in the broker, which has one set of properties for all "
                f"members: give them in brackets, as in {self.label}(name=value)"
            )
        for name, values in self.vary.items():
            for value in values:  # One that is refused would leave its histories unjudged.
                label = f"{self.label} with {name}={value!r}"
                tried_out(replace(factory.given({name: value}), label=label), "assignor")
        self._factory = factory
        self.shared_state  # noqa: B018 - It copies the state before any history has been played.

    @cached_property
    def shared_state(self) -> SharedState:
        factory = self._factory
        in_python = factory and not isinstance(factory.target, JavaClass)
        return SharedState(factory.build() if factory and in_python else None)

    @cached_property
    def histories_space(self) -> Space:
        if self.space:
            return replace(self.space, vary=self.vary, like=self.like)
        # Weights and loads unbalance the counts on purpose.
        varied = ("slot",) if self.require else ("slot", "weight", "load")
        taken = self._factory.parameters if self._factory else ()
        arguments = [name for name in varied if name in taken]
        return replace(self._plain_space, arguments=arguments, vary=self.vary)

    @property
    def _plain_space(self) -> Space:
        interface = self._factory.interface if self._factory else "kafka-python"
        return replace(_SPACES[interface], like=self.like)

    def case(self, draw: Draw) -> History:
        return self.with_requirements(history(draw, self.histories_space))

    def with_requirements(self, history: History) -> History:
        return history | {"expect": {"require": list(self.require)}} if self.require else history

    def play(
        self, scenario: Scenario, calls: Calls, time_limit: float, *, metrics: bool = True
    ) -> Result:
        state = self.shared_state
        try:
            played = replay(scenario, self._factory, time_limit=time_limit, calls=calls)
        finally:
            state.restore()
        return assess(played, optimum=False, metrics=metrics)

    def judge(self, case: History, calls: Calls, time_limit: float) -> list[Flaw]:
        try:
            scenario = build_scenario(case)
        except InputError:
            return []  # Shrinking has made nonsense of it.
        result = self.play(scenario, calls, time_limit, metrics=False)
        failure = next((e for e in result.trace.events if type(e) is AssignorFailed), None)
        refused = (
            failure and failure.call == "__init__" and isinstance(failure.exception, ValueError)
        )
        if refused and not self.like:
            return []  # A constructor may refuse a slot or a rack that we have made up.
        return [
            _flaw(violation, failure)._replace(
                at_ms=violation.at_ms,
                group=violation.group,
                hint=_hint(violation, result.trace.events),
            )
            for violation in result.violations
            if violation.rule not in _RULES_ON_RECORDS
        ]

    def grades(self, seed: int, calls: Calls, time_limit: float) -> Iterator[Grade]:
        def play(history: History) -> Result:
            return self.play(build_scenario(history), calls, time_limit)

        yield from grades.of_changes(play, self._plain_space, seed)
        if self._plain_space.protocols[0] == "classic":
            yield grades.member_order(play, self._plain_space, seed)
        if self._factory and isinstance(self._factory.target, JavaClass):
            calls.stopwatch = perf_counter  # The work is done in another process.
        else:
            yield grades.shared_state(self.shared_state)
        if not self.like:  # It would play groups of other sizes, with other topics.
            yield from grades.time_growth(play, calls)

    def smaller(self, case: History) -> Iterator[History]:
        return smaller(case, self.like)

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


def _hint(violation: Finding, events: Sequence[Event]) -> str:
    """Stale ownership can explain a gap only if a former owner has outlived its removal."""
    if violation.rule != "coverage":
        return ""
    unread = frozenset(violation.partitions)
    held: dict[str, Partitions] = {}
    removed = set[str]()
    for event in events:
        if event.at_ms > violation.at_ms:
            break
        if type(event) is Held:
            held[event.member] = event.partitions
        elif type(event) is Removed and not unread.isdisjoint(held.get(event.member, ())):
            removed.add(event.member)
        elif type(event) is Stopped:
            removed.discard(event.member)
    if not removed:
        return ""
    return (
        f"{min(removed)} owned some of them when it was removed from the group, and may still "
        "report them as owned. The assignor must not withhold them for that."
    )
