"""The page of `watch` and `explain`: the same timeline as a run's, of what was seen."""

from dataclasses import replace

from simulator import trace
from simulator.analysis.findings import Finding
from simulator.common.wording import listing, seconds
from simulator.diagnosis import Diagnosis
from simulator.diagnosis.findings import Diagnosed
from simulator.report.diagnosis import judgement, time_of
from simulator.report.html.chart import Chart, RebalanceSpan, Unknown
from simulator.report.html.page import STATUS_TONES, Bars, Page, PageSection, Panel, counted
from simulator.report.html.trace_chart import chart_of_trace
from simulator.watch import Watch

_DRAWN_AS_SPANS = ("start", "rebalance", "stable")


def page_of_diagnosis(diagnosis: Diagnosis) -> Page:
    name, history = diagnosis.group, diagnosis.history
    figures = [
        counted(len(history.rebalances), "rebalance"),
        (seconds(diagnosis.rebalancing_ms), "rebalancing"),
    ]
    if history.all(trace.Held):
        figures.append(counted(diagnosis.moves, "move"))
    panel = Panel(diagnosis.start.groups[name].strategy or name, _chart(diagnosis), figures)
    loads = []
    if isinstance(diagnosis, Watch):
        figures.append((f"{diagnosis.peak_lag:,}", "peak lag"))
        panel.lag, loads = diagnosis.lag, [_loads(diagnosis)]
    subtitle = "logs without times"
    if diagnosis.started_at is not None:
        began = time_of(0, diagnosis.started_at, "%Y-%m-%d %H:%M:%S %Z")
        subtitle = f"{seconds(history.end_ms)} from {began}"
    return Page(
        command="watch" if isinstance(diagnosis, Watch) else "explain",
        title=name,
        subtitle=subtitle,
        verdict=judgement(diagnosis).capitalize(),
        tone=STATUS_TONES[diagnosis.status],
        sections=[PageSection(name, [panel], loads, "records written and not yet committed")],
        notes=diagnosis.notes,
    )


def _chart(diagnosis: Diagnosis) -> Chart:
    history = diagnosis.history
    events = [
        event
        for event in diagnosis.trace.events
        if type(event) is not trace.Incident or event.kind not in _DRAWN_AS_SPANS
    ]
    violations = [*map(_with_lines, diagnosis.violations)]
    hazards = [*map(_with_lines, diagnosis.hazards)]
    chart = chart_of_trace(events, violations, hazards, [*history.by_name], max(1, history.end_ms))
    chart.rebalances = [
        RebalanceSpan(
            each.start_ms,
            history.end_ms if each.end_ms is None else each.end_ms,
            listing(each.causes) or "no cause was seen",
        )
        for each in history.rebalances
    ]
    for unseen in history.all(trace.Unseen):
        chart.unknown.append(Unknown(unseen.since_ms, unseen.at_ms, "the cluster did not answer"))
    if diagnosis.start.groups[diagnosis.group].protocol == "consumer":
        chart.epoch = "member epoch"
    chart.pauses_known = False
    return chart


def _with_lines(finding: Finding) -> Finding:
    if not (isinstance(finding, Diagnosed) and finding.lines):
        return finding
    lines = "".join(f"\n{each.file}: {each.line}" for each in finding.lines)
    how = "stated" if finding.stated else "inferred"
    return replace(finding, message=f"{finding.message} The cause is {how}, in:{lines}")


def _loads(watch: Watch) -> Bars:
    names = {each.member_id: each.name for each in watch.history.memberships}
    loads = {names.get(member.id): member for member in watch.final.members.values()}
    rows = [
        (name, number, [loads[name].partitions, loads[name].lag])
        for number, name in enumerate(watch.history.by_name)
        if name in loads
    ]
    when = "end" if watch.final_ms == watch.history.end_ms else "start"
    return Bars(f"Load per member at the {when}", "member", [("partitions", ""), ("lag", "")], rows)
