"""The page of `watch` and `explain`: the same timeline as a run's, of what was seen."""

from simulator import trace
from simulator.common.wording import listing, seconds
from simulator.diagnosis import Diagnosis
from simulator.diagnosis.findings import Diagnosed
from simulator.diagnosis.history import GroupHistory
from simulator.report.diagnosis import has_date, judgement, time_of
from simulator.report.html.chart import Chart, RebalanceSpan, Unknown
from simulator.report.html.page import STATUS_TONES, Bars, Page, PageSection, Panel, counted
from simulator.report.html.trace_chart import chart_of_trace, padded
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
    verdict = judgement(diagnosis) if diagnosis.findings else "no problem in these logs"
    bars = _departures(history)
    if isinstance(diagnosis, Watch):
        figures.append((f"{diagnosis.peak_lag:,}", "peak lag"))
        panel.lag, bars, verdict = diagnosis.lag, _loads(diagnosis), judgement(diagnosis)
    subtitle = "logs without times"
    if diagnosis.started_at is not None:
        form = "%Y-%m-%d %H:%M:%S %Z" if has_date(diagnosis.started_at) else "%H:%M:%S"
        began = time_of(0, diagnosis.started_at, form)
        subtitle = f"{seconds(history.end_ms)} from {began}"
    return Page(
        command="watch" if isinstance(diagnosis, Watch) else "explain",
        title=name,
        subtitle=subtitle,
        verdict=verdict.capitalize(),
        tone=STATUS_TONES[diagnosis.status],
        sections=[PageSection(name, [panel], [bars], "records written and not yet committed")],
        notes=diagnosis.notes,
        template="diagnosis.html",
        extras={"quoting": [f for f in diagnosis.findings if isinstance(f, Diagnosed) and f.lines]},
    )


def _chart(diagnosis: Diagnosis) -> Chart:
    history = diagnosis.history
    events = [
        event
        for event in diagnosis.trace.events
        if type(event) is not trace.Incident or event.kind not in _DRAWN_AS_SPANS
    ]
    findings, end_ms = (diagnosis.violations, diagnosis.hazards), max(1, history.end_ms)
    if not isinstance(diagnosis, Watch):
        end_ms = padded(end_ms)  # Logs end with an event.
    chart = chart_of_trace(events, *findings, [*history.by_name], end_ms)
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


def _departures(history: GroupHistory) -> Bars:
    rows = []
    for number, (name, memberships) in enumerate(history.by_name.items()):
        removals = [each.removal for each in memberships if each.removal]
        rows.append((name, number, [len(removals), len(removals) - removals.count("leave")]))
    headings = [("departures", "in all"), ("departures", "by a timeout or fencing")]
    return Bars("Departures per member", "member", headings, rows)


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
