"""What the search needs to know of the thing that it checks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple, Protocol, TypeAlias

from simulator.hosts.calls import Calls, Overdue, ProcessEnded

Draw: TypeAlias = Callable[[int], int]
"""Draws a number from 0 to just below the one given. 0 stands for the plainest choice."""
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
    hint: str = ""

    @property
    def finding(self) -> tuple[str, str]:
        return self.rule, self.kind

    @property
    def is_fatal(self) -> bool:
        """Playing the case again costs the time limit, or a process."""
        return self.kind in (HANG, DEATH)


def failure_kind(error: BaseException | None, where: str | None) -> str:
    """Errors of one type from one line are one fault. A hang is, wherever it was interrupted."""
    if isinstance(error, ProcessEnded):
        return DEATH
    return HANG if isinstance(error, Overdue) else f"{type(error).__name__} at {where}"


class Grade(NamedTuple):
    name: str
    good: bool
    text: str
    figures: dict[str, float]


class Subject(Protocol):
    """A plug-in under test. `load`, `case`, `judge` and `grades` run inside the sandbox."""

    kind: str
    """`assignor` or `partitioner`."""
    label: str

    def load(self, calls: Calls) -> None:
        """Comes first in every job."""

    def case(self, draw: Draw) -> Case: ...

    def judge(self, case: Case, calls: Calls, time_limit: float) -> list[Flaw]: ...

    def grades(self, seed: int, calls: Calls, time_limit: float) -> Iterable[Grade]: ...

    def smaller(self, case: Case) -> Iterator[Case]:
        """Simpler cases to try in its place."""

    def variants(self, case: Case) -> Sequence[Case]:
        """The case itself, then the same with other luck."""

    def size(self, case: Case) -> tuple[Any, ...]: ...

    def show(self, case: Case) -> str: ...


def examples(case: Callable[[Draw], Case], count: int, name: str) -> Iterator[Case]:
    """`count` draws without their repeats, the same for the same `name`."""
    random, seen = Random(name).random, set()
    for _ in range(count):
        drawn = case(lambda options: int(random() * options))
        if (text := repr(drawn)) not in seen:
            seen.add(text)
            yield drawn
