"""What the search needs to know of the thing that it checks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.strategies import SearchStrategy

from simulator.hosts.calls import Calls, Overdue
from simulator.hosts.watchdog import TimedCalls

Case: TypeAlias = dict[str, Any]
"""Plain data: a history for an assignor, a topic and records for a partitioner."""

HANG = "hang"
DEATH = "death"


class Flaw(NamedTuple):
    """A rule broken in one case. Flaws of the same rule and kind are the same finding."""

    rule: str
    kind: str
    message: str
    where: str | None = None
    at_ms: int | None = None
    group: str | None = None


def failure_kind(error: BaseException | None, where: str | None) -> str:
    """Errors of one type from one line are one fault. A hang is, wherever it was interrupted."""
    return HANG if isinstance(error, Overdue) else f"{type(error).__name__} at {where}"


class Grade(NamedTuple):
    name: str
    good: bool
    text: str
    figures: dict[str, float]


class Subject(Protocol):
    """A plug-in under test. Only `judge` and `grades` run its code, inside a sandbox."""

    kind: str
    """`assignor` or `partitioner`."""
    label: str

    def cases(self) -> SearchStrategy[Case]: ...

    def judge(self, case: Case, calls: Calls, time_limit: float) -> list[Flaw]: ...

    def grades(self, seed: int, calls: TimedCalls, time_limit: float) -> Iterable[Grade]: ...

    def smaller(self, case: Case) -> Iterator[Case]:
        """Simpler cases to try in its place."""

    def variants(self, case: Case) -> Sequence[Case]:
        """The case itself, then the same with other luck."""

    def size(self, case: Case) -> tuple[Any, ...]: ...

    def show(self, case: Case) -> str: ...


def examples(strategy: SearchStrategy[Case], count: int, name: str) -> list[Case]:
    """Up to `count` different draws, the same for the same `name`."""
    drawn: dict[str, Case] = {}

    @seed(name)
    @settings(
        max_examples=count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(case: Case) -> None:
        drawn[repr(case)] = case

    collect()
    return list(drawn.values())
