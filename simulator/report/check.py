"""What `check` found, as lines of text."""

from collections.abc import Iterator

from simulator.check.report import Report
from simulator.report.terminal import Line, wrapped
from simulator.report.text import failure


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
