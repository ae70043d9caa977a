"""A whole cluster, for a terminal: a line for each group, and details for those in trouble."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf

from simulator.audit import Audit, GroupAudit
from simulator.audit.result import BEST_FIRST, Health
from simulator.audit.wording import name_skipped
from simulator.common.wording import plural, rough_duration
from simulator.report.audit import print_group
from simulator.report.terminal import Line, Tone, console, print_lines, safe

DETAILED = 20
_TONES: dict[Health, Tone] = {
    "healthy": "plain",
    "warning": "warning",
    "rebalancing": "strong",
    "broken": "bad",
}
_WIDEST_NAME = 60


def print_overview(audit: Audit) -> None:
    """In the order of `audit.groups`."""
    groups = audit.groups.values()
    headings = ["group", "status", "members", "lag", "oldest", "catch-up", "findings"]
    rows = [(_cells(group), group.status) for group in groups]
    print_lines([*table(headings, rows), *legend(groups)])
    troubled = [group for group in groups if group.status != "healthy"]
    terminal = console()
    for group in troubled[:DETAILED]:
        terminal.print()
        print_group(group, terminal)
    print_lines(totals([group.status for group in groups], audit.skipped))


def table(headings: list[str], rows: Sequence[tuple[list[str], Health]]) -> Iterator[Line]:
    """A name and a status, then numbers, and free text last. rich is too slow for thousands."""
    all_cells = [headings, *([safe(cell) for cell in cells] for cells, _ in rows)]
    widths = [min(_WIDEST_NAME, max(map(len, column))) for column in zip(*all_cells, strict=True)]
    tones: list[Tone] = ["strong", *(_TONES[status] for _, status in rows)]
    for (name, status, *numbers, text), tone in zip(all_cells, tones, strict=True):
        cells = [name.ljust(widths[0]), status.ljust(widths[1])]
        cells += map(str.rjust, numbers, widths[2:])
        yield Line("  ".join([*cells, text]).rstrip(), tone)


def legend(groups: Iterable[GroupAudit]) -> Iterator[Line]:
    if any(group.oldest or group.catch_up_s for group in groups):
        text = "oldest: the age of the oldest unread record. Like catch-up, it is an estimate."
        yield Line(text, "faint")


def totals(statuses: Iterable[Health], skipped: Mapping[str, str]) -> Iterator[Line]:
    counts = Counter(statuses)
    yield Line()
    if (rest := counts.total() - counts["healthy"] - DETAILED) > 0:
        yield Line(f"{rest:,} more are in trouble: --group shows any, and --json has all.", "faint")
    each = (f"{counts[status]:,} {status}" for status in reversed(BEST_FIRST) if counts[status])
    yield Line(f"{plural(counts.total(), 'group')}: {', '.join(each)}", "strong")
    if skipped:
        yield Line(f"{len(skipped):,} not judged ({name_skipped(skipped)}); --json names them")


def lag_cells(group: GroupAudit) -> list[str]:
    return [
        "-" if group.total_lag is None else f"{group.total_lag:,}",
        _time(group.oldest.age_s if group.oldest else None),
        _time(group.catch_up_s),
    ]


def _cells(group: GroupAudit) -> list[str]:
    rules = dict.fromkeys(finding.rule for finding in (*group.violations, *group.hazards))
    return [
        group.name,
        group.status,
        f"{len(group.members):,}",
        *lag_cells(group),
        ", ".join(rules),
    ]


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds == inf:
        return "never"
    return f"~{rough_duration(seconds)}" if seconds >= 1 else "<1s"
