"""A watch, for a terminal: a line as each thing happens, and the judgement at the end."""

import time
from collections.abc import Iterator

from simulator.analysis.findings import clock_time
from simulator.common.wording import listing, plural, seconds
from simulator.report.terminal import Line, Tone, wrapped
from simulator.watch import Entry, Watch
from simulator.watch.history import Kind

_TONES: dict[Kind, Tone] = {
    "start": "strong",
    "timeout": "warning",
    "stalled": "warning",
    "unreachable": "warning",
    "rebalance": "faint",
    "lag": "faint",
}
_VERDICT_TONES: dict[str, Tone] = {"healthy": "good", "warning": "warning", "broken": "bad"}


def entry_line(entry: Entry, started_at: float) -> Line:
    """With the local time of day, to set beside the members' logs."""
    clock = time.strftime("%H:%M:%S", time.localtime(started_at + entry.at_ms / 1_000))
    return Line(f"{clock}  {entry.text}", _TONES.get(entry.kind, "plain"))


def verdict(watch: Watch) -> str:
    rules = dict.fromkeys(finding.rule for finding in (*watch.violations, *watch.hazards))
    return f"{watch.status}: {listing(rules)}" if rules else "healthy"


def render(watch: Watch) -> Iterator[Line]:
    history = watch.history
    rebalances = plural(len(history.rebalances), "rebalance")
    if history.rebalances:
        rebalances += f" that took {seconds(watch.rebalancing_ms)}, {plural(watch.moves, 'move')}"
    yield Line()
    yield Line(f"In {seconds(history.end_ms)}: {rebalances}, peak lag {watch.peak_lag:,}", "strong")
    for note in watch.notes:
        yield from (Line(line.text, "faint") for line in wrapped(f"note: {note}"))
    for finding in (*watch.violations, *watch.hazards):
        yield Line()
        title = f"{finding.rule}, from {clock_time(finding.at_ms)} into the watch"
        yield Line(title, "warning" if finding.hazard else "bad")
        yield from wrapped(finding.message, "  ")
    verb = "has a" if watch.status == "warning" else "is"
    yield Line()
    yield Line(f"{watch.final.name} {verb} {verdict(watch)}", _VERDICT_TONES[watch.status])
