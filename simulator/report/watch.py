"""The end of a watch, for a terminal."""

from collections.abc import Iterator

from simulator.common.wording import plural, seconds
from simulator.report.diagnosis import finding_lines, note_lines, rebalances, time_of, verdict_line
from simulator.report.terminal import Line
from simulator.watch import Watch


def render(watch: Watch) -> Iterator[Line]:
    moves = f", {plural(watch.moves, 'move')}" if watch.history.rebalances else ""
    totals = f"{rebalances(watch)}{moves}, peak lag {watch.peak_lag:,}"
    yield Line()
    yield Line(f"In {seconds(watch.history.end_ms)}: {totals}", "strong")
    yield from note_lines(watch.notes)
    for finding in (*watch.violations, *watch.hazards):
        since = time_of(finding.at_ms, watch.started_at or 0)
        yield from finding_lines(finding, f"{finding.rule}, from {since}")
    yield Line()
    yield verdict_line(watch)
