"""The page of `audit`."""

import heapq
from collections.abc import Iterator
from itertools import islice
from math import inf

from simulator.audit import Audit, GroupAudit
from simulator.audit.wording import name_age, name_skipped
from simulator.common.wording import listing
from simulator.report.audit import REBALANCING, awaited, protocol_facts
from simulator.report.html.audit_chart import chart_of_audit
from simulator.report.html.page import (
    STATUS_TONES,
    Bars,
    Page,
    PageSection,
    Panel,
    TagTone,
    counted,
    verdict_on_groups,
)

_LAGGARDS = 10
_AWAITED = 3


def page_of_audit(audit: Audit) -> Page:
    worst = audit.worst
    skipped = [f"not judged ({name_skipped(audit.skipped)})"] if audit.skipped else []
    summary = ""
    if worst.state == "rebalancing":
        summary = ". ".join([*islice(awaited(worst), _AWAITED), REBALANCING])
    return Page(
        command="audit",
        title=listing(list(audit.groups)),
        subtitle="",
        verdict=_verdict(audit),
        tone=STATUS_TONES[worst.status],
        summary=summary,
        sections=[
            PageSection(name, [_panel(group)], list(_bars(group)), status=group.status)
            for name, group in audit.groups.items()
        ],
        notes=[*audit.notes, *skipped],
        opens_at=worst.name,
    )


def _verdict(audit: Audit) -> str:
    status = audit.status
    groups = [group for group in audit.groups.values() if group.status == status]
    worst = {group.name: group.violations or group.hazards for group in groups}
    if len(audit.groups) > 1:
        return verdict_on_groups(status, worst)
    rules = listing(dict.fromkeys(finding.rule for finding in worst[audit.worst.name]))
    return f"{status.capitalize()}: {rules}".removesuffix(": ")


def _panel(group: GroupAudit) -> Panel:
    figures = [counted(len(group.members), "member")]
    if group.topics:
        figures += (
            counted(len(group.topics), "topic"),
            counted(sum(group.topics.values()), "partition"),
        )
    if group.total_lag is not None:
        figures.append((f"{group.total_lag:,}", "lag"))
    if group.oldest:
        figures.append((name_age(group.oldest.age_s), "behind"))
    if group.catch_up_s == inf:
        figures.append(("not", "catching up"))
    elif group.catch_up_s is not None:
        figures.append((name_age(group.catch_up_s), "to catch up"))
    if group.uncommitted:
        figures.append((f"{group.uncommitted:,}", "records where nothing is committed"))
    tags: list[tuple[str, TagTone]] = [(group.status, STATUS_TONES[group.status])]
    tags += [(fact, "plain") for fact in protocol_facts(group)]
    return Panel(group.strategy or group.name, chart_of_audit(group), figures, tags)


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
