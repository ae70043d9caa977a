"""Searches for a history after which a service's outcome is wrong."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from textwrap import fill
from typing import Any

from simulator.common.wording import plural
from simulator.errors import unknown
from simulator.testing.isolation import logging_disabled
from simulator.testing.plugins import CheckFailed
from simulator.testing.services import history as histories
from simulator.testing.services.history import KINDS, History, Kind
from simulator.testing.services.play import PlayedHistory, ServiceUnderTest, play, play_calmly
from simulator.testing.services.service import Service, inputs
from simulator.testing.services.shrink import shrink, size
from simulator.testing.services.story import ADVICE, Fault, calls, differences, likely_fault, story

# A failure that will not shrink may have a simpler form in a later history.
_FEW_RECORDS, _MOST_FAILURES_TO_SHRINK = 4, 4


@dataclass(frozen=True)
class ServiceReport:
    """The smallest history that was found to break a service. `str()` tells it."""

    fault: Fault
    """Its likely kind."""
    events: int
    records: Sequence[int]
    """The places, in the list that was given, of those that it sends."""
    story: Sequence[str]
    outcome: Any
    expected: Any
    problems: Sequence[str]
    """How the two outcomes differ, or the error."""
    replay: str
    """For `check_service(..., replay=...)`."""
    cases: int
    """How many histories were played until this one failed."""

    def __str__(self) -> str:
        size = f"{plural(self.events, 'event')} and {plural(len(self.records), 'record')}"
        lines = [
            f"{self.fault}: history {self.cases:,} of the search shrinks to {size}.",
            "",
            *(f"  {line}" for line in self.story),
            "",
            *(f"  {line}" for line in self.problems),
            "",
            fill(ADVICE[self.fault], 96),
            f"To play it again, add replay={self.replay!r}",
        ]
        return "\n".join(lines)


class ServiceCheckFailed(CheckFailed):
    report: ServiceReport  # type: ignore[assignment]

    def __str__(self) -> str:
        return str(self.report)


def check_service(
    service: Callable[[], Service],
    *,
    topics: Mapping[str, int],
    records: Iterable[Sequence[Any]],
    cases: int = 300,
    seed: int = 0,
    without: Kind | Collection[Kind] = (),
    assertion: Callable[[Any, Any], object] | None = None,
    replay: str | None = None,
) -> None:
    """Raise `CheckFailed` if some history gives another outcome than each record once, in order.

    Args:
        service: Makes the service, with fresh state. It is called for each history.
        topics: Each topic's number of partitions.
        records: `(topic, key, value)` or `(topic, key, value, headers)`, in the order of sending.
        cases: How many histories to play.
        seed: The same seed always plays the same histories.
        without: Events to leave out, of `join`, `leave`, `deploy`, `crash`, `stall` and `cut`.
        assertion: In place of `==`, a function of the outcome and the expected one, which raises
            `AssertionError` or returns False.
        replay: Play only this history, from a failure's last line.
    """
    __tracebackhide__ = True
    tested = ServiceUnderTest(service, topics, inputs(records, topics))
    if type(cases) is not int or cases < 1:
        raise ValueError(f"cases must be a whole number above 0, not {cases!r}")
    left_out = [without] if isinstance(without, str) else [*without]
    for kind in left_out:
        if kind not in KINDS:
            raise ValueError(f"without: {unknown('event', str(kind), KINDS)}")
    kinds, count = [kind for kind in KINDS if kind not in left_out], len(tested.records)
    judge, chance = _Judge(tested, assertion), Random(seed)
    if replay is not None:
        judge.raise_if_wrong(histories.parse(replay, count), 1)
        return
    # Hundreds of histories would bury the story under their warnings. A replay shows them.
    with logging_disabled():
        judge.require_a_calm_outcome()
        found: dict[History, int] = {}
        for case in range(1, cases + 1):
            if small := judge.shrunk(histories.draw(chance, count, kinds)):
                found[small] = case
                if len(small.records) <= _FEW_RECORDS or len(found) == _MOST_FAILURES_TO_SHRINK:
                    break
        if found:
            smallest = min(found, key=size)
            judge.raise_if_wrong(smallest, found[smallest])
            raise RuntimeError(
                f"the history {str(smallest)!r} failed once and then passed: the service depends"
                " on something besides the cluster, such as a real thread or the real time"
            )


class _Judge:
    def __init__(
        self, tested: ServiceUnderTest, assertion: Callable[[Any, Any], object] | None
    ) -> None:
        self._tested, self._assertion = tested, assertion
        self._expected = cache(self._calm_outcome)

    def require_a_calm_outcome(self) -> None:
        """An error in a calm run is the user's own to see, and no history is needed for it."""
        __tracebackhide__ = True
        everything = tuple(range(len(self._tested.records)))
        played = play_calmly(self._tested, everything)
        if played.error:
            raise played.error
        handled = {call.record for call in calls(played)}
        if not handled:
            raise ValueError("the service handled none of the records: what does it subscribe to?")
        if handled <= played.dead_letters.keys():
            raise ValueError(
                "every record became a dead letter in a calm run, so no history could fail"
            ) from played.dead_letters[min(handled)]
        again = self._expected(everything)
        if isinstance(again, _NoOutcome):
            raise ValueError(
                "a calm run has passed once and then failed. Make the state afresh for each service"
            ) from again.error
        if self._assertion is None and played.outcome != again:
            raise ValueError(
                "two calm runs have different outcomes, so none can be expected. Make the state"
                " afresh for each service, and leave times and random ids out of the outcome: "
                + "; ".join(differences(again, played.outcome))
            )

    def shrunk(self, history: History) -> History | None:
        """None if it does not fail."""
        if first := self._failure(history):
            return shrink(history, lambda each: self._failure(each) is first)
        return None

    def _failure(self, history: History) -> type[Exception] | None:
        """How it fails, so that shrinking does not slip from one failure to another."""
        if isinstance(self._expected(history.records), _NoOutcome):
            return None
        played = play(self._tested, history)
        if played.error:
            return type(played.error)
        return _WrongOutcome if self._problems(played, history) else None

    def raise_if_wrong(self, history: History, cases: int) -> None:
        __tracebackhide__ = True
        played = play(self._tested, history)
        if problems := self._problems(played, history):
            report = ServiceReport(
                likely_fault(played, self._expected),
                len(history.events),
                history.records,
                story(played, self._tested.records),
                played.outcome,
                self._expected(history.records),
                problems,
                str(history),
                cases,
            )
            raise ServiceCheckFailed(report) from played.error  # type: ignore[arg-type]

    def _calm_outcome(self, records: tuple[int, ...]) -> object:
        played = play_calmly(self._tested, records)
        return _NoOutcome(played.error) if played.error else played.outcome

    def _problems(self, played: PlayedHistory, history: History) -> list[str]:
        if played.error:
            return f"{type(played.error).__name__}: {played.error}".splitlines()
        outcome, expected = played.outcome, self._expected(history.records)
        if self._assertion is None:
            return differences(outcome, expected)
        try:
            if self._assertion(outcome, expected) is not False:
                return []
            said = "the assertion returned False"
        except AssertionError as error:
            said = f"the assertion failed: {error}".removesuffix(": ")
        return [*said.splitlines(), *differences(outcome, expected)]


class _WrongOutcome(Exception):
    pass


@dataclass
class _NoOutcome:
    """The service cannot take these records without the others, even in a calm run."""

    error: Exception
