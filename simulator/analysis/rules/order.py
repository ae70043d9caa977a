"""`order`: a key's records are first handled in the order in which their producer sent them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simulator.analysis.account import RecordAccount
from simulator.analysis.findings import Finding
from simulator.analysis.rules.history import PastEvents, after, name_key
from simulator.common.wording import plural
from simulator.trace import Event, Incident


class _Reordering(NamedTuple):
    why: str
    incident: Incident | None
    permitted: bool


def check(group: str, events: Sequence[Event], account: RecordAccount) -> Iterator[Finding]:
    if not account.overtaken:
        return
    history = PastEvents(events)
    counts: Counter[_Reordering] = Counter()
    examples: dict[_Reordering, tuple[int, int]] = {}
    for pair in zip(account.overtaken, account.overtakers, strict=True):
        cause = _cause(account, history, *pair)
        counts[cause] += 1
        examples.setdefault(cause, pair)
    sent, handled = account.sent, account.handled
    for cause, pair in examples.items():
        rows = [account.first_rows[record] for record in pair]
        partitions = [sent.partition_of(record) for record in pair]
        members = [handled.members[handled.member[row]] for row in rows]
        earlier, later = (
            f"{topic}[{number}] offset {handled.offset[row]}"
            for (topic, number), row in zip(partitions, rows, strict=True)
        )
        message = (
            f"{plural(counts[cause], 'record')} handled out of order{after(cause.incident)}: "
            f"{cause.why}. For {name_key(sent, pair[0])}, {members[1]} handled {later} before "
            f"{members[0]} handled {earlier}, which was sent first"
        )
        yield Finding(
            "order",
            handled.at_ms[rows[0]],
            group,
            message,
            partitions=tuple(sorted(set(partitions))),
            members=tuple(sorted(set(members))),
            records=counts[cause],
            hazard=cause.permitted,
        )


def _cause(account: RecordAccount, history: PastEvents, earlier: int, later: int) -> _Reordering:
    sent, handled = account.sent, account.handled
    source = sent.sources[sent.source[earlier]]
    if sent.partition[earlier] != sent.partition[later]:
        if growth := history.resized(source.topic, sent.at_ms[later]):
            return _Reordering("the new partition count sends keys elsewhere", growth, False)
        return _Reordering(
            f"{source.name} sends one key's records to several partitions", None, False
        )
    row, overtaking_row = account.first_rows[earlier], account.first_rows[later]
    at_ms, offset = handled.at_ms[row], handled.offset[row]
    member = handled.members[handled.member[row]]
    partition = sent.partition_of(earlier)
    if handled.offset[overtaking_row] < offset and not source.idempotent:
        why = f"{source.name} retried several batches at once without idempotence"
        return _Reordering(why, history.last("crash_broker", at_ms), True)
    if history.was_removed(member, at_ms):
        why = "a removed member finished its batch after its successor had moved on"
        return _Reordering(why, history.befell(member, at_ms), True)
    skip = history.skip_of(partition, offset)
    if skip and skip.cause == "offset reset":
        return _Reordering(
            "members differ in their offset_reset", history.befell(member, at_ms), True
        )
    return _Reordering("one partition was not handled from front to back", None, False)
