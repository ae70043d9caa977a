"""What `check` found, as lines of text."""

import sys
from collections.abc import Callable, Iterator
from time import monotonic

from simulator.check.report import Report
from simulator.check.search import Progress
from simulator.common.wording import plural
from simulator.report.terminal import Line, note, wrapped
from simulator.report.text import failure

_FIRST_NEWS_S, _LONGEST_SILENCE_S = 4.0, 60.0


class ProgressShown:
    """Moves a terminal's bar. A log has none, so it gets a line now and then."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self._share = 0.0
        self._started = monotonic()
        self._due_s = _FIRST_NEWS_S

    def __call__(self, progress: Progress) -> None:
        self._advance(progress.share - self._share)
        self._share = progress.share
        seconds = monotonic() - self._started
        if seconds >= self._due_s and not sys.stderr.isatty():
            self._due_s = seconds + min(seconds, _LONGEST_SILENCE_S)
            found = plural(progress.findings, "finding")
            note(f"{progress.stage}: {progress.cases:,} tried and {found} after {seconds:.0f} s")


def render(report: Report) -> Iterator[Line]:
    """Users' text is not escaped here."""
    one, many = ("history", "histories") if report.kind == "assignor" else ("case", "cases")
    noun = one if report.cases == 1 else many
    yield Line(f"explored {report.cases:,} {noun} in {report.seconds:.1f} s")
    for found in report.violations:
        yield Line()
        yield Line(f"violation: {found.rule}", "bad")
        yield from wrapped(found.message, "  ")
        if found.where:
            yield Line(f"  at {found.where}", "strong")
        yield from wrapped(found.explanation, "  ")
        yield Line()
        yield from (Line(f"    {line}") for line in found.text.splitlines())
    if report.grades:
        yield Line()
        yield Line("grades", "strong")
    for grade in report.grades:
        yield Line(f"  {grade.name:13} {grade.text}", "plain" if grade.good else "warning")
    for remark in report.notes:
        yield Line()
        yield from wrapped(remark)
    yield Line()
    if report.ok:
        yield Line("PASS: no rule was broken", "good")
    else:
        yield failure([found.rule for found in report.violations])
