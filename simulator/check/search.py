"""Explore, shrink what was found, and grade.

Cases come in numbered batches, each fixed by the seed, and a finding is shrunk from the earliest
cases that show it. So a seed gives the same findings whatever the number of processes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import inf
from time import monotonic
from typing import NamedTuple

from simulator.check.report import Counterexample, Report
from simulator.check.shrink import shrink
from simulator.check.subject import HANG, Case, Flaw, Grade, Subject, examples
from simulator.errors import InputError
from simulator.hosts.calls import Calls, OutOfTime
from simulator.hosts.plugins import JAVA
from simulator.hosts.sandbox import Sandbox

TIME_LIMIT_S = 5.0
_BATCH = 100
_STARTS = 3
"""Shrinking can end in a rut, so each finding is shrunk from this many cases."""
_MOST_FINDINGS = 12
_LEAST_OVERTIME_S, _MOST_OVERTIME_S = 3.0, 120.0
_QUICK_LIMIT_S, _QUICK_JAVA_LIMIT_S = 0.1, 1.0
"""While a hang is shrunk, a call hangs after this long. The result must pass the real limit."""


@dataclass(frozen=True)
class Budget:
    """Exploring ends when any of these runs out."""

    seconds: float = inf
    cases: float = inf
    first: bool = False
    """Stop at the first finding."""

    def overtime(self, share: float) -> float:
        """Seconds for the work that follows, so that a slow plug-in cannot draw that out."""
        return min(max(self.seconds * share, _LEAST_OVERTIME_S), _MOST_OVERTIME_S)


class SearchProgress(NamedTuple):
    activity: str
    share: float
    """Of the budget for exploring."""
    cases: int
    findings: int


class _Hit(NamedTuple):
    position: tuple[int, int]
    case: Case
    flaw: Flaw


class _CaseBatch(NamedTuple):
    number: int
    size: int
    seed: int
    deadline: float
    first_deadline: float
    """For its first case."""
    stop_at_flaw: bool


class _Descent(NamedTuple):
    finding: int
    start: _Hit
    deadline: float


def search(
    subject: Subject,
    seed: int,
    budget: Budget,
    *,
    processes: int,
    time_limit: float = TIME_LIMIT_S,
    grade: bool = True,
    on_progress: Callable[[SearchProgress], None] = lambda progress: None,
) -> Report:
    """With no processes, the plug-in runs in this one."""
    with Sandbox((subject, time_limit), processes, quiet=True) as sandbox:
        running = _CaseSearch(subject, sandbox, seed, budget, time_limit, on_progress)
        running.explore()
        seconds = monotonic() - running.started
        findings = running.counterexamples()
        grades = running.grades() if grade else []
    outcome = running.tried, seconds, running.first_finding_s, findings, grades, running.notes
    return Report(subject.kind, subject.label, seed, *outcome)


class _CaseSearch:
    def __init__(
        self,
        subject: Subject,
        sandbox: Sandbox[tuple[Subject, float]],
        seed: int,
        budget: Budget,
        time_limit: float,
        on_progress: Callable[[SearchProgress], None],
    ) -> None:
        self.started = monotonic()
        self.tried = 0
        self.first_finding_s: float | None = None
        self.notes: list[str] = []
        self._subject = subject
        self._sandbox = sandbox
        self._seed = seed
        self._budget = budget
        self._time_limit = time_limit
        self._on_progress = on_progress
        self._hits: dict[tuple[str, str], list[_Hit]] = {}
        self._fatal = False

    def explore(self) -> None:
        for batch, (index, case, flaws) in self._sandbox.stream(_try_batch, self._batches()):
            self.tried += 1
            first_of_each = {flaw.finding: flaw for flaw in reversed(flaws)}
            for finding, flaw in first_of_each.items():
                hits = self._hits.setdefault(finding, [])
                hits.append(_Hit((batch.number, index), case, flaw))
                hits.sort(key=lambda hit: hit.position)
                del hits[_STARTS:]
                self._fatal |= flaw.is_fatal
                self.first_finding_s = self.first_finding_s or monotonic() - self.started
            self._tell("exploring")
        if not self.tried:
            raise InputError(
                f"{self._subject.label} is too slow to finish one case within the budget of "
                f"{self._budget.seconds:g}s: give it a larger one"
            )
        timed_out = monotonic() > self.started + self._budget.seconds
        if timed_out and not self._hits and self.tried < _BATCH:
            self.notes.append("So few cases say little. A larger budget gives more.")

    def _batches(self) -> Iterator[_CaseBatch]:
        budget = self._budget
        deadline = self.started + budget.seconds
        for number in count():
            size = int(min(_BATCH, budget.cases - number * _BATCH))
            # Every further hang would cost the time limit, and tell nothing new.
            enough = monotonic() > deadline or self._fatal or (budget.first and self._hits)
            if size <= 0 or (number and enough):
                return
            first_deadline = deadline + (0 if number else budget.overtime(1))
            yield _CaseBatch(number, size, self._seed, deadline, first_deadline, budget.first)

    def _tell(self, activity: str) -> None:
        budget, seconds = self._budget, monotonic() - self.started
        share = min(max(seconds / budget.seconds, self.tried / budget.cases), 1)
        self._on_progress(SearchProgress(activity, share, self.tried, len(self._hits)))

    def _deadline(self, share: float) -> float:
        """What exploring left of the budget, and then some overtime."""
        left = self.started + self._budget.seconds - monotonic()
        return monotonic() + min(max(left, 0) + self._budget.overtime(share), _MOST_OVERTIME_S)

    def _distinct(self) -> list[list[_Hit]]:
        """The cases behind each finding, earliest first. A rule's plain kind yields to others."""
        told_better = {rule for rule, kind in self._hits if kind}
        kept = [
            hits for (rule, kind), hits in self._hits.items() if kind or rule not in told_better
        ]
        if len(kept) > _MOST_FINDINGS:
            self.notes.append(f"Of {len(kept)} findings, the first {_MOST_FINDINGS} are shown.")
        return sorted(kept, key=lambda hits: (hits[0].position, hits[0].flaw))[:_MOST_FINDINGS]

    def counterexamples(self) -> list[Counterexample]:
        findings, deadline = self._distinct(), self._deadline(1)
        best = [hits[0] for hits in findings]
        # Every finding gets its first start before any gets a second.
        descents = [
            _Descent(finding, hits[start], deadline)
            for start in range(_STARTS)
            for finding, hits in enumerate(findings)
            if start < len(hits) and not hits[0].flaw.is_fatal
        ]
        for descent, hit in self._sandbox.stream(_descend, descents):
            best[descent.finding] = min(best[descent.finding], hit, key=self._size)
            self._tell("shrinking")
        for finding, hit in enumerate(best):
            if hit.flaw.is_fatal:
                best[finding] = self._shrunk_from_here(hit, deadline)
        if best and monotonic() > deadline:
            self.notes.append("Time ran out while shrinking, so a smaller case may exist.")
        return [Counterexample.of(flaw, case, self._subject.show(case)) for _, case, flaw in best]

    def _size(self, hit: _Hit) -> tuple[object, ...]:
        return self._subject.size(hit.case), hit.position

    def _shrunk_from_here(self, hit: _Hit, deadline: float) -> _Hit:
        """Each try may cost a process, so each is a job of its own."""
        quick = _QUICK_JAVA_LIMIT_S if self._subject.label.startswith(JAVA) else _QUICK_LIMIT_S
        limit = min(quick, self._time_limit) if hit.flaw.kind == HANG else self._time_limit

        def judge(case: Case, time_limit: float = limit) -> Sequence[Flaw]:
            self._tell("shrinking")
            return self._sandbox.call(_try_case, (case, time_limit))

        def judge_in_time(case: Case) -> Sequence[Flaw]:
            if monotonic() > deadline:
                raise OutOfTime
            return judge(case)

        *_, smallest = hit, *_smaller_hits(self._subject, hit, judge_in_time)
        if smallest is hit or limit == self._time_limit:
            return smallest
        flaw = _same_finding(hit, judge(smallest.case, self._time_limit))
        return smallest._replace(flaw=flaw) if flaw else hit

    def grades(self) -> list[Grade]:
        if self._fatal:
            return []
        grades = []
        self._tell("grading")
        for _, grade in self._sandbox.stream(_grade, [(self._seed, self._deadline(1 / 2))]):
            if grade is None:
                self.notes.append("Time ran out while grading. A larger budget gives more grades.")
            else:
                grades.append(grade)
        return grades


def _same_finding(hit: _Hit, flaws: Sequence[Flaw]) -> Flaw | None:
    return next((flaw for flaw in flaws if flaw.finding == hit.flaw.finding), None)


def _smaller_hits(
    subject: Subject, hit: _Hit, judge: Callable[[Case], Sequence[Flaw]]
) -> Iterator[_Hit]:
    shown: list[Flaw] = []

    def fails(case: Case) -> bool:
        if flaw := _same_finding(hit, judge(case)):
            shown.append(flaw)
        return bool(flaw)

    with suppress(OutOfTime):
        for case in shrink(subject, hit.case, fails):
            yield _Hit(hit.position, case, shown[-1])


# What runs in the sandbox


def _try_batch(
    checked: tuple[Subject, float], calls: Calls, batch: _CaseBatch
) -> Iterator[tuple[int, Case, list[Flaw]]]:
    subject, time_limit = checked
    subject.load(calls)
    calls.deadline = batch.first_deadline
    cases = examples(subject.case, batch.size, f"{batch.seed}/{batch.number}")
    with suppress(OutOfTime):
        for index, case in enumerate(cases):
            flaws = subject.judge(case, calls, time_limit)
            yield index, case if flaws else {}, flaws
            if any(batch.stop_at_flaw or flaw.is_fatal for flaw in flaws):
                return
            calls.deadline = batch.deadline


def _descend(checked: tuple[Subject, float], calls: Calls, descent: _Descent) -> Iterator[_Hit]:
    subject, time_limit = checked
    subject.load(calls)
    calls.deadline = descent.deadline
    judge = partial(subject.judge, calls=calls, time_limit=time_limit)
    yield descent.start
    yield from _smaller_hits(subject, descent.start, judge)


def _try_case(checked: tuple[Subject, float], calls: Calls, job: tuple[Case, float]) -> list[Flaw]:
    (subject, _), (case, time_limit) = checked, job
    subject.load(calls)
    return subject.judge(case, calls, time_limit)


def _grade(
    checked: tuple[Subject, float], calls: Calls, job: tuple[int, float]
) -> Iterator[Grade | None]:
    """None stands for the grades that there was no time for."""
    subject, time_limit = checked
    subject.load(calls)
    seed, calls.deadline = job
    try:
        yield from subject.grades(seed, calls, time_limit)
    except OutOfTime:
        yield None
