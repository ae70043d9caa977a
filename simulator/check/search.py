"""Explore, shrink what was found, and grade.

Cases come in numbered batches, each fixed by the seed, and a finding is shrunk from the earliest
cases that show it. So a seed gives the same findings whatever the number of jobs.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from math import inf
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from simulator.check.report import Counterexample, Report
from simulator.check.sandbox import Died, Sandbox
from simulator.check.shrink import shrink
from simulator.check.subject import DEATH, HANG, Case, Flaw, Grade, Subject, examples
from simulator.hosts.watchdog import TimedCalls

T = TypeVar("T")
R = TypeVar("R")

TIME_LIMIT_S = 5.0
_BATCH = 100
_STARTS = 3
"""Shrinking can end in a rut, so each finding is shrunk from this many cases."""
_MOST_FINDINGS = 12
_SHRINKING_S = 120.0
_QUICK_LIMIT_S = 0.1
"""While a hang is shrunk, a call hangs after this long. The result must pass the real limit."""


@dataclass(frozen=True)
class Budget:
    """The search ends when any of these runs out."""

    seconds: float = inf
    cases: float = inf
    first: bool = False
    """Stop at the first finding."""


class _Hit(NamedTuple):
    position: tuple[int, int]
    case: Case
    flaw: Flaw


def search(
    subject: Subject,
    sandboxes: Sequence[Sandbox],
    seed: int,
    budget: Budget,
    *,
    time_limit: float = TIME_LIMIT_S,
    grade: bool = True,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Report:
    """Use each sandbox for one job, and close them all. `on_progress` gets the share done."""
    running = _Search(subject, seed, budget, time_limit, on_progress)
    try:
        _in_parallel(sandboxes, running.explore, sandboxes)
        seconds = monotonic() - running.started
        findings = _in_parallel(sandboxes, running.counterexample, running.distinct())
        grades = running.grades(sandboxes[0]) if grade else []
    finally:
        for sandbox in sandboxes:
            sandbox.close()
    return Report(
        subject.kind,
        subject.label,
        seed,
        running.tried,
        seconds,
        running.first_finding_s,
        findings,
        grades,
    )


def _in_parallel(
    sandboxes: Sequence[Sandbox], work: Callable[[Sandbox, T], R], items: Iterable[T]
) -> list[R]:
    if len(sandboxes) == 1:
        return [work(sandboxes[0], item) for item in items]
    free = list(sandboxes)

    def borrowing(item: T) -> R:
        sandbox = free.pop()
        try:
            return work(sandbox, item)
        finally:
            free.append(sandbox)

    threads = ThreadPoolExecutor(len(sandboxes))
    try:
        futures = [threads.submit(borrowing, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # Closing its sandbox ends a thread.


class _Search:
    def __init__(
        self,
        subject: Subject,
        seed: int,
        budget: Budget,
        time_limit: float,
        on_progress: Callable[[float], None],
    ) -> None:
        self.started = monotonic()
        self.tried = 0
        self.first_finding_s: float | None = None
        self._subject = subject
        self._seed = seed
        self._budget = budget
        self._time_limit = time_limit
        self._on_progress = on_progress
        self._batches = count()
        self._hits: dict[tuple[str, str], list[_Hit]] = {}
        self._fatal = False
        self._lock = threading.Lock()

    def explore(self, sandbox: Sandbox, _: object) -> None:
        budget = self._budget
        while (number := next(self._batches)) * _BATCH < budget.cases:
            seconds = budget.seconds - (monotonic() - self.started)
            # Every further hang would cost the time limit, and tell nothing new.
            if number and (seconds <= 0 or self._fatal or (budget.first and self._hits)):
                return
            size = int(min(_BATCH, budget.cases - number * _BATCH))
            name = f"{self._seed}/{number}"
            cases: list[Case] = []
            verdicts = sandbox.stream(
                _try_batch, self._time_limit, name, size, seconds, budget.first
            )
            index = 0
            try:
                cases = next(verdicts)
                for flaws in verdicts:
                    self._record((number, index), cases[index], flaws)
                    index += 1
            except Died as died:
                self._record((number, index), cases[index], [died.flaw])

    def _record(self, position: tuple[int, int], case: Case, flaws: Sequence[Flaw]) -> None:
        seconds = monotonic() - self.started
        with self._lock:
            self.tried += 1
            for flaw in {flaw[:2]: flaw for flaw in reversed(flaws)}.values():
                hits = self._hits.setdefault(flaw[:2], [])
                hits.append(_Hit(position, case, flaw))
                hits.sort(key=lambda hit: hit.position)
                del hits[_STARTS:]
                self._fatal |= flaw.kind in (HANG, DEATH)
                self.first_finding_s = self.first_finding_s or seconds
            self._on_progress(max(seconds / self._budget.seconds, self.tried / self._budget.cases))

    def distinct(self) -> list[list[_Hit]]:
        """The cases behind each finding, earliest first. A rule's plain kind yields to others."""
        told_better = {rule for rule, kind in self._hits if kind}
        kept = [
            hits for (rule, kind), hits in self._hits.items() if kind or rule not in told_better
        ]
        return sorted(kept, key=lambda hits: (hits[0].position, hits[0].flaw))[:_MOST_FINDINGS]

    def counterexample(self, sandbox: Sandbox, hits: Sequence[_Hit]) -> Counterexample:
        subject, wanted = self._subject, hits[0].flaw[:2]
        deadline = monotonic() + _SHRINKING_S

        def shows(case: Case, time_limit: float) -> Flaw | None:
            try:
                [flaws] = sandbox.stream(_try_case, time_limit, case)
            except Died as died:
                flaws = [died.flaw]
            return next((flaw for flaw in flaws if flaw[:2] == wanted), None)

        def descend(case: Case) -> Case:
            limit = min(_QUICK_LIMIT_S, self._time_limit) if wanted[1] == HANG else self._time_limit
            return shrink(subject, case, lambda case: bool(shows(case, limit)), deadline)

        starts = hits[:1] if wanted[1] in (HANG, DEATH) else hits
        for case in sorted((descend(hit.case) for hit in starts), key=subject.size):
            if flaw := shows(case, self._time_limit):
                return Counterexample.of(flaw, case, subject.show(case))
        _, case, flaw = hits[0]
        return Counterexample.of(flaw, case, subject.show(case))

    def grades(self, sandbox: Sandbox) -> list[Grade]:
        grades: list[Grade] = []
        if not self._fatal:
            with suppress(Died):  # The largest groups may be too much for it.
                for grade in sandbox.stream(_grade, self._time_limit, self._seed):
                    grades.append(grade)
        return grades


# What runs in a sandbox


def _try_batch(
    subject: Subject,
    calls: TimedCalls,
    time_limit: float,
    name: str,
    size: int,
    seconds: float,
    first: bool,
) -> Iterator[Any]:
    """The cases, so that a death can be traced to one, and then the flaws in each."""
    deadline = monotonic() + seconds
    cases = examples(subject.cases(), size, name)
    yield cases
    for case in cases:
        flaws = subject.judge(case, calls, time_limit)
        yield flaws
        if monotonic() > deadline or any(first or flaw.kind == HANG for flaw in flaws):
            return


def _try_case(
    subject: Subject, calls: TimedCalls, time_limit: float, case: Case
) -> Iterator[list[Flaw]]:
    yield subject.judge(case, calls, time_limit)


def _grade(subject: Subject, calls: TimedCalls, time_limit: float, seed: int) -> Iterator[Grade]:
    yield from subject.grades(seed, calls, time_limit)
