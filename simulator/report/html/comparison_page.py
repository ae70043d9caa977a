"""The page of `compare`: its table, and the timelines of a few of its runs."""

from collections.abc import Iterator

from simulator.common.wording import listing
from simulator.compare import Comparison, Row
from simulator.report import comparison as table
from simulator.report.html.page import Page, TagTone
from simulator.report.html.run_page import Shown, sections_of

_MOST_TIMELINES = 4


def page_of_comparison(comparison: Comparison) -> Page:
    given = [row for row in comparison.all_rows if row.candidate.given]
    failed = [row for row in given if row.failure]
    # The current strategy and the best have their places, however many fail.
    first = failed[: _MOST_TIMELINES - 2]
    order = (*first, comparison.current, comparison.rows[0], *failed, *given)
    wanted = {row.label: row for row in order}
    if len(wanted) == 1:
        wanted |= {row.label: row for row in comparison.all_rows[1:2]}
    shown = []
    for row in list(wanted.values())[:_MOST_TIMELINES]:
        result = comparison.replay(row)
        scope = f"seed {result.seed} alone:" if len(row.trials) > 1 else ""
        tags = list(_tags(comparison, row))
        shown.append(Shown(result, result.trace.by_group(), row.label, tags, scope))
    headline = table.verdict(comparison)
    reason = f"{headline}. {comparison.reason}"
    breakers = [row.candidate for row in comparison.all_rows if row.failure]
    failures = zip(breakers, table.failures(comparison), strict=True)
    own_failures = [text for candidate, text in failures if candidate.given or candidate.current]
    if failed:
        rules = dict.fromkeys(
            f.rule for row in failed if row.failure for f in row.failure.violations
        )
        labels = listing([row.label for row in failed], 3)
        verb = "breaks" if len(failed) == 1 else "break"
        headline = f"{labels} {verb} {listing(rules)}"
    return Page(
        command="compare",
        title=comparison.scenario.name,
        subtitle=table.setting(comparison),
        verdict=headline,
        tone="good" if comparison.ok else "bad",
        guesses=comparison.guesses,
        summary=f"{comparison.scenario.description} {reason}".strip(),
        sections=sections_of(shown),
        notes=comparison.notes,
        template="comparison.html",
        extras={
            "comparison": comparison,
            "table": table,
            "tags": _tags,
            "own_failures": own_failures,
        },
    )


def _tags(comparison: Comparison, row: Row) -> Iterator[tuple[str, TagTone]]:
    if row is comparison.best:
        yield "best", "good"
    if any(row is each for each in comparison.tied):
        yield "ties", "plain"
    if row.candidate.current:
        yield "current", "plain"
    if any(row is each for each in comparison.other_clients):
        yield "change of client", "warning"
    if row.failure:
        yield "breaks a rule", "bad"
