"""A comparison's table and headings, as the terminal and the page both show them."""

from collections.abc import Iterator

from simulator.analysis.findings import clock_time
from simulator.common.wording import listing, plural
from simulator.compare import Comparison, Row
from simulator.compare.ranking import show
from simulator.report.terminal import Line, wrapped

_ALWAYS = {
    "violations": "violations",
    "rebalances": "rebalances",
    "moves": "moves",
    "paused_partition_ms": "paused",
    "spread": "balance",
    "peak_lag": "peak lag",
    "duplicated": "duplicates",
}
KEY = (
    "paused: partition-seconds unread. balance: partitions a member at the end. "
    "Violations and balance are the worst seed's; the rest are means."
)


def columns(comparison: Comparison) -> dict[str, str]:
    """Figure -> heading."""
    any_lost = any(row.figures.lost for row in comparison.all_rows if not row.halted)
    return _ALWAYS | ({"lost": "lost"} if any_lost else {})


def cell(row: Row, figure: str) -> str:
    """The figures of a run that ended early would flatter it, and are left out."""
    return "-" if row.halted and figure != "violations" else show(figure, row.figures)


def setting(comparison: Comparison) -> str:
    first, last = comparison.seeds[0], comparison.seeds[-1]
    seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
    return f"what if {', then '.join(comparison.what_if)}, {seeds}" if comparison.what_if else seeds


def verdict(comparison: Comparison) -> str:
    if not (best := comparison.best):
        return "No strategy keeps the rules"
    in_use = ", which is in use" if best.candidate.current else ""
    tie = f" (in a tie with {plural(len(comparison.tied), 'other')})" if comparison.tied else ""
    return f"Best: {best.label}{in_use}{tie}"


def failures(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """For each strategy that breaks a rule: a heading, and the first violation."""
    for row in comparison.all_rows:
        if trial := row.failure:
            first = trial.violations[0]
            rules = listing([finding.rule for finding in trial.violations])
            when = f"seed {trial.seed}, from {clock_time(first.at_ms)}"
            yield f"{row.label} breaks {rules} ({when})", first.message


def render(comparison: Comparison) -> Iterator[Line]:
    """Users' text is not escaped here: do that for the place where it is shown."""
    yield Line(f"{comparison.scenario.name}, {setting(comparison)}", "strong")
    yield from wrapped(comparison.scenario.description)
    yield Line()
    yield from _table(comparison)
    yield from (Line(line.text, "faint") for line in wrapped(KEY))
    for heading, message in failures(comparison):
        yield Line()
        yield Line(heading, "warning")
        yield from wrapped(message, "  ")
    yield Line()
    yield Line(verdict(comparison), "good" if comparison.best else "bad")
    yield from wrapped(comparison.reason, "  ")
    for guess in comparison.guesses:
        yield from (Line(line.text, "warning") for line in wrapped(guess, "  "))
    yield from _code(comparison.configuration)
    for note in comparison.notes:
        yield Line()
        yield from wrapped(note)
    if switch := comparison.switch:
        yield Line()
        yield Line(f"With a change of client: {switch.assignor}", "strong")
        yield from wrapped(switch.reason, "  ")
        yield from _code(switch.configuration)


def _code(text: str | None) -> Iterator[Line]:
    if text:
        yield from map(Line, ["", *text.split("\n")])


def _table(comparison: Comparison) -> Iterator[Line]:
    figures = columns(comparison)
    grid = [["strategy", *figures.values()]]
    for row in comparison.all_rows:
        label = f"{row.label} (current)" if row.candidate.current else row.label
        grid.append([label, *(cell(row, figure) for figure in figures)])
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    for row_or_heading, (label, *cells) in zip([None, *comparison.all_rows], grid, strict=True):
        if comparison.other_clients and row_or_heading is comparison.other_clients[0]:
            yield Line("with a change of client", "strong")
        text = "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])
        if row_or_heading is None:
            yield Line(text, "strong")
        else:
            yield Line(text, "good" if row_or_heading is comparison.best else "plain")
