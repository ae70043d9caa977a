"""The end of a watch: from its tracker, and the group as last described, to its judgement."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from simulator import trace
from simulator.analysis.findings import Finding, clock_time
from simulator.audit import audit
from simulator.common.wording import seconds
from simulator.diagnosis.history import GroupHistory
from simulator.diagnosis.rules import Evidence, diagnose
from simulator.importers.cluster import NoSuchGroupError
from simulator.importers.snapshot import Snapshot
from simulator.watch.result import Watch
from simulator.watch.tracker import LiveTracker

_LASTING_HAZARDS = ("past-end", "expired", "retention", "self-assigned")
"""The audit's warnings that no deploy causes in passing, and that the trace does not show."""


class PollCounts(NamedTuple):
    """When a watch began, and how often it described the group and sampled its offsets."""

    started_at: float
    descriptions: int
    samples: int


def judge(
    tracker: LiveTracker, start: Snapshot, end: Snapshot | Exception, polling: PollCounts
) -> Watch:
    """`end` is the group at the end, or the reason why it could not be described."""
    name = tracker.recorder.group
    written, rates = tracker.finish()
    history, first = GroupHistory(written), start.groups[name]
    members = {key: member.seen for key, member in tracker.recorder.everyone.items()}
    last = start if isinstance(end, Exception) else end
    group = replace(last.groups[name], earlier=first.latest, rates=rates)
    final = audit(replace(last, groups={name: group})).groups[name]

    findings = diagnose(Evidence(name, group.protocol, history, members, tracker.patience_ms))
    if isinstance(end, Exception):
        findings.append(_lost(name, history.all(trace.Unseen)[-1].since_ms, end))
    else:
        lasting = [*final.violations, *(f for f in final.hazards if f.rule in _LASTING_HAZARDS)]
        findings += [replace(finding, at_ms=history.end_ms) for finding in lasting]

    first = replace(first, strategy=first.strategy or final.strategy)
    first.rates = rates and replace(rates, backlog=first.lag)
    description_ms = history.end_ms // max(1, polling.descriptions)
    sample_ms = history.end_ms // max(1, polling.samples)
    return Watch(
        name,
        findings,
        written,
        history,
        members,
        replace(start, groups={name: first}),
        polling.started_at,
        [*last.notes, *_limits(tracker, history, description_ms, sample_ms)],
        final,
        history.end_ms if last is end else 0,
        tracker.lag.points,
        description_ms,
        sample_ms,
    )


def _lost(group: str, since_ms: int, failure: Exception) -> Finding:
    if isinstance(failure, NoSuchGroupError):
        message = f"{group} was deleted or has expired, with its offsets. Nobody reads for it."
        return Finding("deleted", since_ms, group, message)
    message = f"the cluster stopped answering, so how {group} stands now is unknown: {failure}"
    return Finding("unreachable", since_ms, group, message, hazard=True)


def _limits(
    tracker: LiveTracker, history: GroupHistory, description_ms: int, sample_ms: int
) -> Iterator[str]:
    yield (
        f"looked at the members every {seconds(description_ms)} and at the offsets every "
        f"{seconds(sample_ms)}: times are that rough, and a member or a rebalance that came and "
        "went in between may have been missed"
    )
    if not history.all(trace.Committed):
        yield "saw no commit, so could not tell a timeout from a clean leave"
    for unseen in history.all(trace.Unseen):
        yield f"saw nothing from {clock_time(unseen.since_ms)} to {clock_time(unseen.at_ms)}"
    if tracker.full:
        yield "stopped early, with as many changes as it keeps in memory"
