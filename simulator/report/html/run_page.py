"""The pages of `run` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from simulator.analysis.findings import Finding, clock_time
from simulator.analysis.metrics import GroupMetrics
from simulator.compare import Comparison, Row
from simulator.report import comparison as table
from simulator.report.html.chart import Severity
from simulator.report.html.page import Bars, Page, Panel, Remark, Section, Tone
from simulator.report.html.trace_chart import chart_of_trace, padded
from simulator.report.text import verdict
from simulator.result import Result
from simulator.trace import Event, TargetComputed

_MOST_TIMELINES = 4


class _Shown(NamedTuple):
    result: Result
    events: Mapping[str, Sequence[Event]]
    title: str | None
    tags: Sequence[tuple[str, Tone]] = ()


def page_of_result(result: Result) -> Page:
    scenario = result.scenario
    return Page(
        command="run",
        title=scenario.name,
        subtitle=f"seed {result.seed}",
        verdict=verdict(result).text,
        tone="good" if result.ok else "bad",
        summary=scenario.description,
        sections=_sections([_Shown(result, result.trace.by_group(), result.assignor)]),
    )


def page_of_comparison(comparison: Comparison) -> Page:
    given = [row for row in comparison.rows if row.candidate.given]
    wanted = {row.label: row for row in (comparison.current, comparison.rows[0], *given)}
    if len(wanted) == 1:
        wanted |= {row.label: row for row in comparison.rows[1:2]}
    shown = []
    for row in list(wanted.values())[:_MOST_TIMELINES]:
        result = comparison.replay(row)
        tags = [*_tags(comparison, row), (f"seed {result.seed}", "plain")]
        shown.append(_Shown(result, result.trace.by_group(), row.label, tags))
    return Page(
        command="compare",
        title=comparison.scenario.name,
        subtitle=table.setting(comparison),
        verdict=table.verdict(comparison),
        tone="good" if comparison.best else "bad",
        summary=f"{comparison.scenario.description} {comparison.reason}".strip(),
        sections=_sections(shown),
        template="comparison.html",
        extras={"comparison": comparison, "table": table, "tags": _tags},
    )


def _tags(comparison: Comparison, row: Row) -> Iterator[tuple[str, Tone]]:
    if row is comparison.best:
        yield "best", "good"
    if any(row is each for each in comparison.tied):
        yield "ties", "plain"
    if row.candidate.current:
        yield "current", "plain"
    if row.failure:
        yield "breaks a rule", "bad"


def _sections(shown: Sequence[_Shown]) -> list[Section]:
    scenario = shown[0].result.scenario
    end_ms = padded(max(run.result.trace.end_ms for run in shown))
    sections = []
    for group in scenario.groups:
        members = list(dict.fromkeys(member.name for member in scenario.everyone(group)))
        panels = [_panel(run, group, members, end_ms) for run in shown]
        metrics = [run.result.groups[group] for run in shown]
        titles = [panel.title if len(panels) > 1 else "" for panel in panels]
        sections.append(Section(group, panels, [_load(members, titles, metrics)]))
    return sections


def _panel(run: _Shown, group: str, members: list[str], end_ms: int) -> Panel:
    result, events = run.result, run.events[group]
    forbidden = result.scenario.expect.forbid
    findings: list[tuple[Severity, Finding]] = [("violation", f) for f in result.violations]
    findings += [("hazard", f) for f in result.hazards if f.rule not in forbidden]
    findings = [(severity, f) for severity, f in findings if f.group == group]
    protocols = dict.fromkeys(event.assignor for event in events if type(event) is TargetComputed)
    metrics = result.groups[group]
    return Panel(
        title=run.title or ", then ".join(protocols) or group,
        chart=chart_of_trace(events, findings, members, end_ms),
        figures=list(_figures(metrics)),
        tags=run.tags,
        remarks=[Remark(kind, f.rule, clock_time(f.at_ms), f.message) for kind, f in findings],
        lag=metrics.records.lag,
    )


def _figures(metrics: GroupMetrics) -> Iterator[tuple[str, str]]:
    yield f"{metrics.generations:,}", "rebalances"
    yield f"{metrics.moves:,}", "moves"
    yield f"{metrics.paused_partition_ms / 1_000:,.0f}", "partition-seconds paused"
    if (records := metrics.records).lag:
        yield f"{records.peak_lag:,}", "peak lag"
        yield f"{records.duplicated:,}", "duplicates"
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
