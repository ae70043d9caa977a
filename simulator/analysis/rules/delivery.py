"""`loss` and `duplicate`: each is a hazard where the chosen mode and `acks` allow it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from simulator.analysis.account import Missing, RecordAccount
from simulator.analysis.counted import Gap, Repeat
from simulator.analysis.findings import Finding, name_numbers, name_partitions
from simulator.analysis.rules.history import PastEvents, after, name_key
from simulator.common.wording import plural
from simulator.trace import Event, Incident, Partition, Sender, Sent, Truncated

_OFFSETS_KEPT = 10_000


class _Cause(NamedTuple):
    rule: str
    why: str
    incident: Incident | None
    permitted: bool


@dataclass
class _Case:
    """The records that one cause harmed. The first one's partition serves as the example."""

    at_ms: int
    record: int | None
    """None for a counted one."""
    partition: Partition
    count: int = 0
    offsets: set[int] = field(default_factory=set)
    partitions: set[Partition] = field(default_factory=set)
    members: set[str] = field(default_factory=set)


class _Cases(dict[_Cause, _Case]):
    def add(
        self,
        cause: _Cause,
        at_ms: int,
        record: int | None,
        partition: Partition,
        offsets: Sequence[int],
    ) -> _Case:
        if cause not in self:
            self[cause] = _Case(at_ms, record, partition)
        case = self[cause]
        case.count += len(offsets)
        case.partitions.add(partition)
        if partition == case.partition and len(case.offsets) < _OFFSETS_KEPT:
            case.offsets.update(offsets[:_OFFSETS_KEPT])
        return case


def check(group: str, events: Sequence[Event], account: RecordAccount) -> Iterator[Finding]:
    counted = account.counted
    if not (account.repeated_rows or account.missing or counted.repeats or counted.gaps):
        return
    history, cases = PastEvents(events), _Cases()
    _find_repeats(counted.repeats, history, cases)
    _find_duplicates(account, history, cases)
    for gap in counted.gaps:
        _find_gap(gap, history, cases, events[-1].at_ms)
    for missing in account.missing:
        _find_losses(account.sent, missing, history, cases, events[-1].at_ms)
    for cause, case in cases.items():
        harm = "never handled" if cause.rule == "loss" else "handled again"
        message = (
            f"{plural(case.count, 'record')} {harm}{after(cause.incident)}: {cause.why}. In "
            f"{name_partitions([case.partition])}, offsets {name_numbers(case.offsets)}, "
            f"starting with {name_key(account.sent, case.record)}"
        )
        yield Finding(
            cause.rule,
            case.at_ms,
            group,
            message,
            partitions=tuple(sorted(case.partitions)),
            members=tuple(sorted(case.members)),
            records=case.count,
            hazard=cause.permitted,
        )


def _find_repeats(repeats: Sequence[Repeat], history: PastEvents, cases: _Cases) -> None:
    for repeat in sorted(repeats, key=lambda each: each.again.finished_ms(each.offsets.start)):
        partition, offsets, first, again = repeat
        members = first.member, again.member
        first_ms, at_ms = (int(span.finished_ms(offsets.start)) for span in (first, again))
        cause = _reread(history, members, (history.era(first_ms), history.era(at_ms)))
        cases.add(cause, at_ms, None, partition, offsets).members.update(members)


def _find_duplicates(account: RecordAccount, history: PastEvents, cases: _Cases) -> None:
    sent, handled = account.sent, account.handled
    member, at_ms, offset = handled.member, handled.at_ms, handled.offset
    era, rewritten = history.era, cache(partial(_rewritten, history))
    reread = cache(partial(_reread, history))
    for row in account.repeated_rows:
        record = handled.record[row]
        first = account.first_rows[record]
        members = handled.members[member[first]], handled.members[member[row]]
        if offset[row] == offset[first]:
            cause = reread(members, (era(at_ms[first]), era(at_ms[row])))
        else:
            source = sent.sources[sent.source[record]]
            cause = rewritten(source.name, source.idempotent, era(at_ms[row]))
        case = cases.add(cause, at_ms[row], record, sent.partition_of(record), (offset[row],))
        case.members.update(members)


def _rewritten(history: PastEvents, producer: str, idempotent: bool, at_ms: int) -> _Cause:
    how = "although it is idempotent" if idempotent else "without idempotence"
    why = f"{producer} wrote a batch again, {how}"
    return _Cause("duplicate", why, history.last("crash_broker", at_ms), not idempotent)


def _reread(history: PastEvents, members: tuple[str, str], times_ms: tuple[int, int]) -> _Cause:
    modes = set(map(history.delivery, members, times_ms))
    permitted = "at-least-once" in modes or len(modes) > 1
    if "at-least-once" in modes:
        why = "at-least-once repeats what was handled but not yet committed"
    elif len(modes) > 1:
        why = "members that differ in their delivery mode keep neither promise"
    else:
        why = f"{min(modes)} promises that this never happens"
    incidents = [each for member in members if (each := history.befell(member, times_ms[1]))]
    # What befell one of the two explains more than what befell anybody.
    latest = max(incidents, key=lambda each: (each.member in members, each.at_ms), default=None)
    return _Cause("duplicate", why, latest, permitted)


def _find_gap(gap: Gap, history: PastEvents, cases: _Cases, end_ms: int) -> None:
    partition, offsets, deletion = gap
    if deletion:
        cases.add(_deleted(deletion, history), deletion.at_ms, None, partition, offsets)
        return
    edges = {offsets.start, offsets.stop}
    for skip in history.skips[partition]:
        edges.update(edge for edge in (skip.offsets.start, skip.offsets.stop) if edge in offsets)
    for start, stop in pairwise(sorted(edges)):
        _add_passed_over(partition, range(start, stop), None, history, cases, end_ms)


def _find_losses(
    sent: Sent, missing: Missing, history: PastEvents, cases: _Cases, end_ms: int
) -> None:
    partition, truncation = missing.partition, missing.truncation
    for offset, record in zip(missing.offsets, missing.records, strict=True):
        if truncation:
            cause = _vanished(truncation, sent.sources[sent.source[record]], history)
            cases.add(cause, truncation.at_ms, record, partition, (offset,))
        else:
            _add_passed_over(partition, (offset,), record, history, cases, end_ms)


def _add_passed_over(
    partition: Partition,
    offsets: Sequence[int],
    record: int | None,
    history: PastEvents,
    cases: _Cases,
    end_ms: int,
) -> None:
    """Records that are in the log, behind the group's commit, all for the same reason."""
    skip = history.skip_of(partition, offsets[0])
    rewound = (cut for cut in history.truncations[partition] if cut.cause == "unclean election")
    if skip and skip.cause == "offset reset":
        at_ms = skip.at_ms
        cause = _Cause("loss", "offset_reset is latest, and there was no commit", None, True)
    elif skip:
        at_ms = skip.at_ms
        mode = history.delivery(skip.member, at_ms - 1)
        why = f"{skip.member} had committed them before handling them, under {mode}"
        cause = _Cause("loss", why, history.befell(skip.member, at_ms), mode == "at-most-once")
    elif cut := next((cut for cut in rewound if cut.offset <= offsets[0]), None):
        at_ms = cut.at_ms
        why = "an unclean election reused offsets that the database had marked as processed"
        cause = _Cause("loss", why, history.last("crash_broker", at_ms), True)
    else:
        at_ms = end_ms
        cause = _Cause("loss", "the group's commit went past them", None, False)
    case = cases.add(cause, at_ms, record, partition, offsets)
    if skip:
        case.members.add(skip.member)


def _deleted(deletion: Truncated, history: PastEvents) -> _Cause:
    return _Cause("loss", "they were still unread", history.last("delete", deletion.at_ms), True)


def _vanished(truncation: Truncated, source: Sender, history: PastEvents) -> _Cause:
    if truncation.cause == "deletion":
        return _deleted(truncation, history)
    incident = history.last("crash_broker", truncation.at_ms)
    if truncation.cause == "unclean election":
        return _Cause("loss", "an unclean election chose a replica without them", incident, True)
    why = f"{source.name} took them for written with acks={source.acks}, but no follower had them"
    return _Cause("loss", why, incident, source.acks != "all")
