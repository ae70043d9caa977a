"""What logs tell, for a terminal: the worst group's timeline, and every group's findings."""

from collections.abc import Iterator

from simulator.common.wording import plural, seconds
from simulator.diagnosis import Diagnosis
from simulator.diagnosis.findings import Diagnosed
from simulator.explain import Explanation
from simulator.explain.result import Summary
from simulator.report.diagnosis import (
    STATUS_TONES,
    entry_line,
    finding_lines,
    has_date,
    note_lines,
    rebalances,
    time_of,
    verdict_line,
)
from simulator.report.terminal import Line

_FIRST_ENTRIES, _LAST_ENTRIES = 20, 30
_GROUPS_IN_DETAIL = 10
_CALM_GROUPS_LISTED = 10


def render(explanation: Explanation) -> Iterator[Line]:
    worst, groups = explanation.worst, explanation.groups
    several = len(groups) > 1
    if several:
        yield Line(f"{worst.group}, the worst of {len(groups):,} groups", "strong")
    yield from _timeline(worst)
    yield Line()
    total = rebalances(worst) if worst.history.rebalances else "no rebalance is logged"
    length = "" if worst.started_at is None else f"In {seconds(worst.history.end_ms)}: "
    yield Line(length + total, "strong")
    yield from note_lines(worst.notes)
    for group in groups[:_GROUPS_IN_DETAIL]:
        for finding in (*group.violations, *group.hazards):
            title = f"{group.group}: {finding.rule}" if several else finding.rule
            if group.started_at is not None:
                title += f", from {time_of(finding.at_ms, group.started_at)}"
            stated = isinstance(finding, Diagnosed) and finding.stated
            how = "stated in the logs" if stated else "inferred"
            yield from finding_lines(finding, f"{title} (the cause is {how})")
    yield Line()
    troubled = sum(bool(group.findings) for group in groups)
    yield from map(_verdict, groups[: troubled + _CALM_GROUPS_LISTED])
    if (more := len(groups) - troubled - _CALM_GROUPS_LISTED) > 0:
        yield Line(f"and {plural(more, 'more group')} with no problem in these logs", "good")
    if several:
        yield Line("--group gives the timeline and findings of any one of them", "faint")


def _verdict(group: Summary) -> Line:
    if group.findings:
        return verdict_line(group)
    text = f"{group.group} has no problem in these logs ({plural(group.rebalances, 'rebalance')})"
    return Line(text, STATUS_TONES[group.status])


def _timeline(diagnosis: Diagnosis) -> Iterator[Line]:
    entries, started_at, day = diagnosis.history.entries, diagnosis.started_at, None
    left_out = len(entries) - _FIRST_ENTRIES - _LAST_ENTRIES
    if left_out > 1:
        entries = entries[:_FIRST_ENTRIES] + entries[-_LAST_ENTRIES:]
    for number, entry in enumerate(entries):
        if left_out > 1 and number == _FIRST_ENTRIES:
            yield Line(f"... {left_out:,} more, which --html and --json have", "faint")
        if started_at and has_date(started_at):
            previous, day = day, time_of(entry.at_ms, started_at, "%Y-%m-%d")
            if day != previous:
                yield Line(day, "strong")
        yield entry_line(entry, started_at)
