"""A real group's timeline and findings, for a terminal."""

import time
from collections.abc import Iterable, Iterator

from simulator.analysis.findings import Finding
from simulator.common.wording import listing, plural, seconds
from simulator.diagnosis import Diagnosis, Entry
from simulator.diagnosis.findings import Diagnosed
from simulator.diagnosis.history import EntryKind
from simulator.diagnosis.result import GroupVerdict
from simulator.report.terminal import Line, Tone, wrapped

STATUS_TONES: dict[str, Tone] = {"healthy": "good", "warning": "warning", "broken": "bad"}
_TONES: dict[EntryKind, Tone] = {
    "start": "strong",
    "timeout": "warning",
    "stalled": "warning",
    "unreachable": "warning",
    "rebalance": "faint",
    "lag": "faint",
}


def time_of(at_ms: int, started_at: float, form: str = "%H:%M:%S") -> str:
    """In local time, to set beside the members' logs."""
    return time.strftime(form, time.localtime((round(1_000 * started_at) + at_ms) // 1_000))


def has_date(started_at: float) -> bool:
    """Logs that give only the time of day are placed in 1970."""
    return time.localtime(started_at).tm_year > 1970


def entry_line(entry: Entry, started_at: float | None) -> Line:
    clock = "" if started_at is None else f"{time_of(entry.at_ms, started_at)}  "
    return Line(clock + entry.text, _TONES.get(entry.kind, "plain"))


def judgement(verdict: GroupVerdict) -> str:
    rules = dict.fromkeys(finding.rule for finding in (*verdict.violations, *verdict.hazards))
    return f"{verdict.status}: {listing(rules)}" if rules else "healthy"


def verdict_line(verdict: GroupVerdict) -> Line:
    verb = "has a" if verdict.status == "warning" else "is"
    return Line(f"{verdict.group} {verb} {judgement(verdict)}", STATUS_TONES[verdict.status])


def rebalances(diagnosis: Diagnosis) -> str:
    count = plural(len(diagnosis.history.rebalances), "rebalance")
    length_ms = diagnosis.rebalancing_ms
    return f"{count} that took {seconds(length_ms)}" if length_ms else count


def note_lines(notes: Iterable[str]) -> Iterator[Line]:
    for note in notes:
        yield from (Line(line.text, "faint") for line in wrapped(f"note: {note}"))


def finding_lines(finding: Finding, title: str) -> Iterator[Line]:
    yield Line()
    yield Line(title, "warning" if finding.hazard else "bad")
    yield from wrapped(finding.message, "  ")
    if isinstance(finding, Diagnosed):
        yield from (Line(f"  > {each.file}: {each.line}", "faint") for each in finding.lines)
