"""The pages of `run` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from simulator.analysis.findings import Finding
from simulator.analysis.metrics import GroupMetrics
from simulator.common.wording import listing
from simulator.compare import Comparison, Row
from simulator.report import comparison as table
from simulator.report.html.chart import Severity
from simulator.report.html.page import Bars, Page, Panel, Section, Tone, counted
from simulator.report.html.trace_chart import chart_of_trace, halt, padded
from simulator.report.text import verdict
from simulator.result import Result
from simulator.trace import Event, TargetComputed

_MOST_TIMELINES = 4
_UNMEASURED = ("rebalances", "moves", "partition-seconds paused")


class _Shown(NamedTuple):
    result: Result
    events: Mapping[str, Sequence[Event]]
    title: str | None
    tags: Sequence[tuple[str, Tone]] = ()
    scope: str = ""


def page_of_result(result: Result) -> Page:
    scenario = result.scenario
    return Page(
        command="run",
        title=scenario.name,
        subtitle=f"seed {result.seed}",
        verdict=verdict(result).text,
        tone="good" if result.ok else "bad",
        summary=scenario.description,
        guesses=scenario.caveats(),
        sections=_sections([_Shown(result, result.trace.by_group(), result.assignor)]),
    )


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
        scope = f"seed {result.seed} alone:" * (len(row.trials) > 1)
        tags = list(_tags(comparison, row))
        shown.append(_Shown(result, result.trace.by_group(), row.label, tags, scope))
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
        headline = f"{labels} break{'s' * (len(failed) == 1)} {listing(rules)}"
    return Page(
        command="compare",
        title=comparison.scenario.name,
        subtitle=table.setting(comparison),
        verdict=headline,
        tone="good" if comparison.ok else "bad",
        guesses=comparison.guesses,
        summary=f"{comparison.scenario.description} {reason}".strip(),
        sections=_sections(shown),
        notes=comparison.notes,
        template="comparison.html",
        extras={
            "comparison": comparison,
            "table": table,
            "tags": _tags,
            "own_failures": own_failures,
        },
    )


def _tags(comparison: Comparison, row: Row) -> Iterator[tuple[str, Tone]]:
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


def _sections(shown: Sequence[_Shown]) -> list[Section]:
    scenario = shown[0].result.scenario
    end_ms = padded(max(run.result.trace.end_ms for run in shown))
    sections = []
    for group in scenario.groups:
        members = list(dict.fromkeys(member.name for member in scenario.everyone(group)))
        panels = [_panel(run, group, members, end_ms) for run in shown]
        # A run that stopped early has no end to show.
        whole = [pair for pair in zip(shown, panels, strict=True) if not pair[1].chart.unknown]
        metrics = [run.result.groups[group] for run, _ in whole]
        titles = [panel.title if len(panels) > 1 else "" for _, panel in whole]
        sections.append(Section(group, panels, [_load(members, titles, metrics)] if whole else []))
    return sections


def _panel(run: _Shown, group: str, members: list[str], end_ms: int) -> Panel:
    result, events = run.result, run.events[group]
    forbidden = result.scenario.expect.forbid
    findings: list[tuple[Severity, Finding]] = [("violation", f) for f in result.violations]
    findings += [("hazard", f) for f in result.hazards if f.rule not in forbidden]
    findings = [(severity, f) for severity, f in findings if f.group == group]
    protocols = dict.fromkeys(event.assignor for event in events if type(event) is TargetComputed)
    metrics, stop = result.groups[group], halt(events)
    return Panel(
        title=run.title or ", then ".join(protocols) or group,
        chart=chart_of_trace(events, findings, members, end_ms),
        figures=[("-", name) for name in _UNMEASURED] if stop else list(_figures(metrics)),
        tags=run.tags,
        lag=[point for point in metrics.records.lag if not stop or point[0] <= stop.at_ms],
        scope=run.scope,
    )


def _figures(metrics: GroupMetrics) -> Iterator[tuple[str, str]]:
    yield counted(metrics.generations, "rebalance")
    yield counted(metrics.moves, "move")
    yield f"{metrics.paused_partition_ms / 1_000:,.0f}", "partition-seconds paused"
    if (records := metrics.records).lag:
        yield f"{records.peak_lag:,}", "peak lag"
        yield counted(records.duplicated, "duplicate")
        if records.lost:
            yield f"{records.lost:,}", "lost"


def _load(members: list[str], titles: list[str], runs: list[GroupMetrics]) -> Bars:
    columns = {
        ("partitions at the end", title): {
            name: sum(map(len, held.values())) for name, held in run.final.items()
        }
        for title, run in zip(titles, runs, strict=True)
    }
    for title, run in zip(titles, runs, strict=True):
        if run.records.by_member:
            columns["records handled", title] = run.records.by_member
    rows = [
        (name, number, [column.get(name) for column in columns.values()])
        for number, name in enumerate(members)
    ]
    return Bars("Load per member", "member", list(columns), rows)
