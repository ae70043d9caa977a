"""A trace as a short story: one line for each thing that an operator would want to know."""

from collections.abc import Iterator
from typing import NamedTuple

from simulator import trace
from simulator.analysis.findings import name_partitions
from simulator.common.wording import listing, plural
from simulator.report.terminal import Tone

_MEMBERS_SHOWN = 6


class TimelineRow(NamedTuple):
    at_ms: int
    group: str | None
    text: str
    tone: Tone = "plain"
    details: tuple[str, ...] = ()


def timeline_rows(written: trace.Trace) -> Iterator[TimelineRow]:
    targets: dict[str, dict[str, trace.MemberTarget]] = {group: {} for group in written.handled}
    converted: set[str] = set()
    starting: dict[str, list[str]] = {}
    for event in written.events:
        if type(event) is trace.Started and not event.at_ms:
            starting.setdefault(event.group, []).append(event.member)
    for group, members in starting.items():
        verb = "starts" if len(members) == 1 else "start"
        yield TimelineRow(0, group, f"{listing(members)} {verb}", "strong")

    for event in written.events:
        at_ms = event.at_ms
        match event:
            case trace.Held() | trace.AssignmentSent() | trace.Paused() | trace.Resumed():
                pass
            case trace.Incident() if at_ms or event.kind != "join":
                yield TimelineRow(at_ms, event.group, event.text, "strong")
            case trace.RebalanceStarted():
                yield TimelineRow(at_ms, event.group, f"rebalance: {event.reason}", "faint")
            case trace.GroupConverted():
                converted.add(event.group)
                yield TimelineRow(at_ms, event.group, conversion(event))
            case trace.MemberReconciled() if event.epoch < 0:
                yield TimelineRow(
                    at_ms, event.group, f"the partitions of {event.member} wait for it"
                )
            case trace.TargetComputed():
                changed = _follow(event, targets[event.group])
                if event.known is not None or event.group not in converted:
                    yield _target(event, changed)
            case trace.Removed(cause="join timeout" | "sync timeout" | "rebalance timeout"):
                yield TimelineRow(
                    at_ms, event.group, f"{event.member} is removed from the group: {event.cause}"
                )
            case trace.Inherited():
                text = f"{event.member} takes its partitions back, with no rebalance"
                yield TimelineRow(at_ms, event.group, text)
            case trace.Refused():
                yield TimelineRow(at_ms, event.group, f"{event.member} is told {event.error}")
            case trace.Truncated():
                text = f"{name_partitions([event.partition])} loses "
                text += f"{plural(len(event.records) + event.counted, 'record')}: {event.cause}"
                yield TimelineRow(at_ms, None, text)


def conversion(event: trace.GroupConverted) -> str:
    return f"the group turns to the {event.protocol} protocol"


def _follow(
    target: trace.TargetComputed, parts: dict[str, trace.MemberTarget]
) -> list[trace.MemberTarget]:
    """Bring `parts`, by member id, up to date. Returns those that give a member something else."""
    replaced = [*parts] if target.changes is None else target.changes
    before = {old.member: old.partitions for key in replaced if (old := parts.pop(key, None))}
    parts.update((part.member_id, part) for part in target.new_parts)
    return sorted(part for part in target.new_parts if part.partitions != before.get(part.member))


def _target(target: trace.TargetComputed, changed: list[trace.MemberTarget]) -> TimelineRow:
    where = f"led by {target.leader}" if target.leader else "on the broker"
    title = f"{target.title}: {target.assignor}, {where}"
    if target.known is None:
        title = f"{target.title}: the starting assignment"
    if not changed:
        return TimelineRow(target.at_ms, target.group, f"{title}; nothing changes")
    if len(target.assignments) <= _MEMBERS_SHOWN:
        changed = sorted(target.assignments)
    # A line that counts one more member might as well show it.
    shown = changed if len(changed) <= _MEMBERS_SHOWN + 1 else changed[:_MEMBERS_SHOWN]
    width = max(len(part.member) for part in shown)
    details = [f"{s.member:{width}}  {name_partitions(s.partitions) or 'nothing'}" for s in shown]
    if len(changed) > len(shown):
        details.append(f"and {len(changed) - len(shown):,} more members")
    return TimelineRow(target.at_ms, target.group, title, "plain", tuple(details))
