"""The page of `watch`: the same timeline as a run's, of what was seen."""

import time

from simulator import trace
from simulator.common.wording import listing, seconds
from simulator.report.html.chart import RebalanceSpan, Unknown
from simulator.report.html.page import STATUS_TONES, Bars, GroupSection, Page, Panel, counted
from simulator.report.html.trace_chart import chart_of_trace
from simulator.report.watch import verdict
from simulator.watch import Watch

_DRAWN_OTHERWISE = ("start", "rebalance", "stable")


def page_of_watch(watch: Watch) -> Page:
    history, final = watch.history, watch.final
    members = list(dict.fromkeys(stay.name for stay in history.stays))
    end_ms = max(1, history.end_ms)
    chart = chart_of_trace(_events(watch), watch.violations, watch.hazards, members, end_ms)
    chart.rebalances += [
        RebalanceSpan(
            each.start_ms,
            each.end_ms or history.end_ms,
            listing(each.causes) or "no cause was seen",
        )
        for each in history.rebalances
    ]
    chart.unknown += [Unknown(*span, "the cluster did not answer") for span in history.unseen]
    chart.epoch = "member epoch" if final.protocol == "consumer" else "generation"
    chart.pauses_known = False
    panel = Panel(
        title=final.strategy or final.name,
        chart=chart,
        figures=[
            counted(len(history.rebalances), "rebalance"),
            (seconds(watch.rebalancing_ms), "rebalancing"),
            counted(watch.moves, "move"),
            (f"{watch.peak_lag:,}", "peak lag"),
        ],
        lag=history.lag.points,
    )
    names = {stay.member.id: stay.name for stay in history.stays}
    loads = {names.get(member.id): member for member in final.members.values()}
    rows = [
        (name, number, [loads[name].partitions, loads[name].lag])
        for number, name in enumerate(members)
        if name in loads
    ]
    load = Bars("Load per member at the end", "member", [("partitions", ""), ("lag", "")], rows)
    began = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(watch.started_at))
    return Page(
        command="watch",
        title=final.name,
        subtitle=f"{seconds(history.end_ms)} from {began}",
        verdict=verdict(watch).capitalize(),
        tone=STATUS_TONES[watch.status],
        sections=[
            GroupSection(final.name, [panel], [load], "records written and not yet committed")
        ],
        notes=watch.notes,
    )


def _events(watch: Watch) -> list[trace.Event]:
    history, group = watch.history, watch.final.name
    topics = tuple(dict.fromkeys(growth.topic for growth in history.growths))
    events: list[trace.Event] = [trace.Subscribed(0, group, "", topics)]
    events += [trace.TopicChanged(g.at_ms, None, g.topic, g.partitions) for g in history.growths]
    for at_ms, stay, owned, epoch in history.ownerships:
        partitions = frozenset((topic, n) for topic, numbers in owned.items() for n in numbers)
        known = -1 if epoch is None else epoch
        events.append(trace.Held(at_ms, group, stay.name, "", known, partitions, "assigned"))
    events += [
        trace.Incident(entry.at_ms, group, entry.member, entry.kind, entry.text)
        for entry in history.entries
        if entry.kind not in _DRAWN_OTHERWISE
    ]
    return sorted(events, key=lambda event: event.at_ms)
