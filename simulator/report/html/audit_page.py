"""The page of `audit`."""

import heapq
from collections.abc import Iterator

from simulator.audit import Audit, GroupAudit
from simulator.common.wording import listing
from simulator.report.html.audit_chart import chart_of_audit
from simulator.report.html.page import Bars, Page, Panel, Remark, Section, Tone

_LAGGARDS = 10
_TONES: dict[str, Tone] = {
    "healthy": "good",
    "warning": "warning",
    "rebalancing": "plain",
    "broken": "bad",
}
_REBALANCING = "Owners are changing, so nothing is judged. Audit again in a minute."


def page_of_audit(audit: Audit) -> Page:
    rules = dict.fromkeys(finding.rule for finding in audit.violations or audit.hazards)
    return Page(
        command="audit",
        title=listing(list(audit.groups)),
        subtitle="",
        verdict=f"{audit.status.capitalize()}: {listing(list(rules))}".removesuffix(": "),
        tone=_TONES[audit.status],
        summary=_REBALANCING if audit.status == "rebalancing" else "",
        sections=[
            Section(name, [_panel(group)], list(_bars(group)))
            for name, group in audit.groups.items()
        ],
        notes=audit.notes,
    )


def _panel(group: GroupAudit) -> Panel:
    figures = {
        "members": len(group.members),
        "topics": len(group.topics),
        "partitions": sum(group.topics.values()),
        "lag": group.total_lag,
    }
    remarks = [Remark("violation", f.rule, "", f.message) for f in group.violations]
    remarks += [Remark("hazard", f.rule, "", f.message) for f in group.hazards]
    return Panel(
        title=group.strategy or group.name,
        chart=chart_of_audit(group),
        figures=[(f"{value:,}", name) for name, value in figures.items() if value is not None],
        tags=[(group.status, _TONES[group.status])],
        remarks=remarks,
    )


def _bars(group: GroupAudit) -> Iterator[Bars]:
    lags = ((lag, topic, n) for topic, each in group.lag.items() for n, lag in each.items() if lag)
    if worst := heapq.nlargest(_LAGGARDS, lags):
        rows = [(f"{topic}[{n}]", _owner(group, topic, n), [lag]) for lag, topic, n in worst]
        yield Bars("Most lag", "partition", [("records behind", "")], rows)
    yield Bars(
        "Load per member",
        "member",
        [("partitions", "now"), ("partitions", "at best"), ("lag", "")],
        [
            (name, number, [member.partitions, member.best, member.lag])
            for number, (name, member) in enumerate(group.members.items())
        ],
    )


def _owner(group: GroupAudit, topic: str, partition: int) -> int | None:
    members = enumerate(group.members.values())
    return next((n for n, member in members if partition in member.owns.get(topic, ())), None)
