"""The page of `run`. Its sections can also set several runs side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from simulator.analysis.metrics import GroupMetrics
from simulator.report.html.page import Bars, Page, PageSection, Panel, TagTone, counted
from simulator.report.html.trace_chart import chart_of_trace, halt, padded
from simulator.report.text import verdict
from simulator.report.timeline import timeline_rows
from simulator.result import Result
from simulator.trace import Event, TargetComputed

_UNMEASURED = ("rebalances", "moves", "partition-seconds paused")


class Shown(NamedTuple):
    result: Result
    events: Mapping[str, Sequence[Event]]
    title: str | None
    tags: Sequence[tuple[str, TagTone]] = ()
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
        sections=sections_of([Shown(result, result.trace.by_group(), result.assignor)]),
    )


def sections_of(shown: Sequence[Shown]) -> list[PageSection]:
    scenario = shown[0].result.scenario
    end_ms = padded(max(run.result.trace.end_ms for run in shown))
    timelines = [list(timeline_rows(run.result.trace)) for run in shown]
    sections = []
    for group in scenario.groups:
        members = list(dict.fromkeys(member.name for member in scenario.everyone(group)))
        panels = [_panel(run, group, members, end_ms) for run in shown]
        for panel, rows in zip(panels, timelines, strict=True):
            known_ms = min((each.start for each in panel.chart.unknown), default=end_ms)
            panel.chart.steps = [
                (row.at_ms, row.text)
                for row in rows
                if row.group in (group, None) and row.at_ms <= known_ms
            ]
        # A run that stopped early has no end to show.
        whole = [pair for pair in zip(shown, panels, strict=True) if not pair[1].chart.unknown]
        metrics = [run.result.groups[group] for run, _ in whole]
        titles = [panel.title if len(panels) > 1 else "" for _, panel in whole]
        sections.append(
            PageSection(group, panels, [_load(members, titles, metrics)] if whole else [])
        )
    return sections


def _panel(run: Shown, group: str, members: list[str], end_ms: int) -> Panel:
    result, events = run.result, run.events[group]
    forbidden = result.scenario.expect.forbid
    violations = [f for f in result.violations if f.group == group]
    hazards = [f for f in result.hazards if f.group == group and f.rule not in forbidden]
    protocols = dict.fromkeys(event.assignor for event in events if type(event) is TargetComputed)
    metrics, stop = result.groups[group], halt(events)
    return Panel(
        title=run.title or ", then ".join(protocols) or group,
        chart=chart_of_trace(events, violations, hazards, members, end_ms),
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
