"""Tells what a history did to a service, and what kind of fault that points to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

from simulator import trace
from simulator.analysis.findings import name_partitions
from simulator.common.wording import listing
from simulator.errors import quote
from simulator.testing.services.play import PlayedHistory
from simulator.testing.services.service import Input

Fault: TypeAlias = Literal["handled twice", "out of order", "lost", "stale state", "error"]

ADVICE: dict[Fault, str] = {
    "handled twice": "A record can be handled again after a crash or a lost partition. Make the"
    " handler idempotent, or use delivery='effectively-once' or 'exactly-once'.",
    "out of order": "Records that touch the same state were applied in another order than they"
    " were sent. They need one key and one order_by, and a write that refuses an older record.",
    "lost": "A record was committed, and its work was never done. Finish the work before the"
    " handler returns, commit afterwards, and give each message an id of its own.",
    "stale state": "A process used what it remembered from before another one had the partition."
    " Drop that when the partition is revoked or lost.",
    "error": "A process raised an error, or the group never came to rest.",
}
_MOST_DIFFERENCES = 6
_MOST_LINES = 40
_FEW_RECORDS = 5


class HandledRecord(NamedTuple):
    at_ms: int
    group: str
    member: str
    record: int
    """Its place in the user's list."""


def calls(played: PlayedHistory) -> list[HandledRecord]:
    found = [
        HandledRecord(at_ms, group, rows.members[member], played.indexes[number])
        for group, rows in played.trace.handled.items()
        for at_ms, member, number in zip(rows.at_ms, rows.member, rows.record, strict=True)
        if number in played.indexes
    ]
    return sorted(found, key=lambda call: call.at_ms)


def likely_fault(played: PlayedHistory, calm_outcome: Callable[[tuple[int, ...]], object]) -> Fault:
    """The history is small, so nearly all that is odd in it is needed for the failure."""
    if played.error:
        return "error"
    if played.passed_over:
        return "lost"
    if not played.happenings:
        return "out of order"
    by_group: dict[str, list[int]] = {}
    for call in calls(played):
        by_group.setdefault(call.group, []).append(call.record)
    orders = by_group.values()
    if any(order[-1] != max(order) for order in orders):
        return "out of order"
    if _comes_back(played.trace):
        return "stale state"
    sent = [*played.indexes.values()]
    counts = range(len(sent)) if len(sent) <= _FEW_RECORDS else [len(sent) - 1]
    if any(
        calm_outcome(fewer) == played.outcome for n in counts for fewer in combinations(sent, n)
    ):
        return "lost"
    if any(len(order) > len(set(order)) for order in orders):
        return "handled twice"
    return "out of order" if any(order != sorted(order) for order in orders) else "lost"


def _comes_back(written: trace.Trace) -> bool:
    """Whether a partition's records went from one process to another, and back."""
    for rows in written.handled.values():
        turns: dict[tuple[int, int], list[int]] = {}
        for member, number in zip(rows.member, rows.record, strict=True):
            partition = written.sent.source[number], written.sent.partition[number]
            members = turns.setdefault(partition, [])
            if member in members and members[-1] != member:
                return True
            members.append(member)
    return False


def story(played: PlayedHistory, records: Sequence[Input]) -> list[str]:
    written, told = played.trace, []
    touched = set()
    for number, index in played.indexes.items():
        topic, key, value, _ = records[index]
        touched.add(partition := (topic, written.sent.partition[number]))
        where = name_partitions([partition])
        text = f"record {index} is sent to {where}: key {quote(key)}, value {quote(value)}"
        told.append((written.sent.at_ms[number], -1.0, text))
    seen = set()
    for position, call in enumerate(calls(played)):
        text = f"{call.member} handles record {call.record}"
        if call.record in played.passed_over:
            text = f"{call.member} passes over record {call.record}, as its message id is known"
        elif (call.group, call.record) in seen:
            text += " again"
        seen.add((call.group, call.record))
        told.append((call.at_ms, position + 0.5, text))
    told += played.happenings
    last_ms = max((at_ms for at_ms, _, _ in told), default=0)
    moves = _moves(written, touched)
    told += [(at_ms, -2.0, text) for at_ms, text in moves if played.began_ms < at_ms <= last_ms]
    names = sorted(
        {
            e.member
            for e in written.events
            if isinstance(e, trace.Started) and e.at_ms < played.began_ms
        }
    )
    lines = [f"{listing(names)} {'is' if len(names) == 1 else 'are'} running"] if names else []
    lines += [
        f"{(at_ms - played.began_ms) / 1_000:7.3f} s  {text}"
        for at_ms, _, text in sorted(told, key=lambda each: each[:2])
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more"]
    return lines


def _moves(written: trace.Trace, touched: set[trace.Partition]) -> Iterator[tuple[int, str]]:
    held: dict[tuple[str, str], trace.Partitions] = {}
    for event in written.events:
        if isinstance(event, trace.Held):
            before = held.get((event.group, event.member), trace.NOTHING)
            held[event.group, event.member] = event.partitions
            if gained := (event.partitions - before) & touched:
                yield event.at_ms, f"{event.member} is given {name_partitions(gained)}"


def differences(outcome: object, expected: object) -> list[str]:
    found = [*_differences("outcome", outcome, expected)]
    if len(found) > _MOST_DIFFERENCES:
        found[_MOST_DIFFERENCES:] = [f"and {len(found) - _MOST_DIFFERENCES:,} more differences"]
    return found


def _differences(path: str, outcome: object, expected: object) -> Iterator[str]:
    if outcome == expected:
        return
    if isinstance(outcome, Mapping) and isinstance(expected, Mapping):
        for key in {**expected, **outcome}:
            inner = f"{path}[{quote(key)}]"
            if key not in outcome:
                yield f"{inner} is missing, and should be {quote(expected[key])}"
            elif key not in expected:
                yield f"{inner} is {quote(outcome[key])}, and should not be there"
            else:
                yield from _differences(inner, outcome[key], expected[key])
    else:
        yield f"{path} is {quote(outcome)}, and should be {quote(expected)}"
