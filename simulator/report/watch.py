"""The end of a watch, for a terminal."""

from collections.abc import Iterator

from simulator.common.wording import plural, seconds
from simulator.report import overview
from simulator.report.audit import waiting_time
from simulator.report.diagnosis import finding_lines, note_lines, rebalances, time_of, verdict_line
from simulator.report.terminal import Line, wrapped
from simulator.watch import ClusterWatch, Watch


def render(watch: Watch) -> Iterator[Line]:
    yield Line()
    yield Line(_totals(watch), "strong")
    yield from _wait(watch)
    yield from note_lines(watch.notes)
    yield from _findings(watch)
    yield Line()
    yield verdict_line(watch)


def render_all(cluster: ClusterWatch) -> Iterator[Line]:
    watches = list(cluster.watches.values())
    headings = ["group", "status", "rebalances", "lag", "oldest", "catch-up", "findings"]
    yield Line()
    yield from overview.table(headings, [(_cells(watch), watch.status) for watch in watches])
    yield from overview.legend(watch.final for watch in watches)
    # The first note says how often the group was polled, which is the same for all.
    yield from note_lines([*cluster.notes, *watches[0].notes[:1]])
    for watch in [each for each in watches if each.findings][: overview.DETAILED]:
        yield Line()
        yield verdict_line(watch)
        yield Line(_totals(watch))
        yield from _wait(watch)
        yield from note_lines(watch.notes[1:])
        yield from _findings(watch)
    yield from overview.totals([watch.status for watch in watches], cluster.skipped)


def _totals(watch: Watch) -> str:
    moves = f", {plural(watch.moves, 'move')}" if watch.history.rebalances else ""
    length = seconds(watch.history.end_ms)
    return f"In {length}: {rebalances(watch)}{moves}, peak lag {watch.peak_lag:,}"


def _wait(watch: Watch) -> Iterator[Line]:
    if watch.final_ms == watch.history.end_ms:
        yield from wrapped(waiting_time(watch.final))


def _findings(watch: Watch) -> Iterator[Line]:
    for finding in (*watch.violations, *watch.hazards):
        since = time_of(finding.at_ms, watch.started_at or 0)
        yield from finding_lines(finding, f"{finding.rule}, from {since}")


def _cells(watch: Watch) -> list[str]:
    known = watch.final_ms == watch.history.end_ms
    return [
        watch.group,
        watch.status,
        f"{len(watch.history.rebalances):,}",
        *(overview.lag_cells(watch.final) if known else ["-"] * 3),
        ", ".join(dict.fromkeys(each.rule for each in (*watch.violations, *watch.hazards))),
    ]
