"""Tells what a history did to a service, and what kind of fault that points to."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, groupby
from typing import Literal, NamedTuple, TypeAlias

from simulator import trace
from simulator.analysis.findings import name_partitions
from simulator.common.wording import listing
from simulator.errors import quote
from simulator.testing.services.play import PlayedHistory, StoryLine
from simulator.testing.services.service import Input

Fault: TypeAlias = Literal["handled twice", "out of order", "lost", "stale state", "error"]

ADVICE: dict[Fault, str] = {
    "handled twice": "A record can be handled again after a crash or a lost partition. Make the"
    " handler idempotent, or use delivery='effectively-once' or 'exactly-once'. Those undo only"
    " what goes through `connection` or `out`, so keep no other state.",
    "out of order": "Records that touch the same state were applied in another order than they"
    " were sent. They need one key and one order_by, and a write that refuses an older record.",
    "lost": "A record was committed, and its work was never done. Finish the work before the"
    " handler returns, commit afterwards, and give each message an id of its own.",
    "stale state": "A process used what it remembered from before another one had the partition."
    " Drop that when the partition is revoked or lost.",
    "error": "A process raised an error, or the group never finished its work.",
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
    partition: tuple[int, int]
    """The trace's number for its topic's sender, and the partition's."""


def calls(played: PlayedHistory) -> list[HandledRecord]:
    found, sent = [], played.trace.sent
    for group, rows in played.trace.handled.items():
        for at_ms, member, number in zip(rows.at_ms, rows.member, rows.record, strict=True):
            if (index := played.indexes.get(number)) is not None:
                partition = sent.source[number], sent.partition[number]
                found.append(HandledRecord(at_ms, group, rows.members[member], index, partition))
    return sorted(found, key=lambda call: call.at_ms)


def likely_fault(played: PlayedHistory, calm_outcome: Callable[[tuple[int, ...]], object]) -> Fault:
    """The history is small, so nearly all that is odd in it is needed for the failure."""
    if played.error:
        return "error"
    if played.passed_over:
        return "lost"
    if not played.story:
        return "out of order"
    by_group: dict[str, list[int]] = {}
    by_partition: dict[tuple[str, int, int], list[HandledRecord]] = {}
    for call in calls(played):
        by_group.setdefault(call.group, []).append(call.record)
        by_partition.setdefault((call.group, *call.partition), []).append(call)
    orders = by_group.values()
    if any(each[-1].record < max(call.record for call in each) for each in by_partition.values()):
        return "out of order"
    if any(map(_comes_back, by_partition.values())):
        return "stale state"
    if any(calm_outcome(fewer) == played.outcome for fewer in _subsets(played.indexes.values())):
        return "lost"
    if any(len(order) > len(set(order)) for order in orders):
        return "handled twice"
    return "out of order" if any(order != sorted(order) for order in orders) else "lost"


def _subsets(records: Collection[int]) -> Iterator[tuple[int, ...]]:
    """With some left out. Of many records, only one is."""
    fewest = 0 if len(records) <= _FEW_RECORDS else len(records) - 1
    for count in range(fewest, len(records)):
        yield from combinations(records, count)


def _comes_back(of_a_partition: Sequence[HandledRecord]) -> bool:
    """Whether its records went from one process to another, and back."""
    owners = [member for member, _ in groupby(call.member for call in of_a_partition)]
    return len(owners) > len(set(owners))


def story(played: PlayedHistory, records: Sequence[Input]) -> list[str]:
    # Of the lines of one millisecond and position, the one that is listed first here stays first.
    told = [*_sends(played, records), *played.story, *_calls(played)]
    last_ms = max((each.at_ms for each in told), default=0)
    moves = [each for each in _moves(played, records) if played.began_ms < each.at_ms <= last_ms]
    lines = [
        f"{(each.at_ms - played.began_ms) / 1_000:7.3f} s  {each.text}"
        for each in sorted(moves + told, key=lambda each: (each.at_ms, each.position))
    ]
    starts = (each for each in played.trace.events if isinstance(each, trace.Started))
    if names := sorted({each.member for each in starts if each.at_ms < played.began_ms}):
        lines.insert(0, f"{listing(names)} {'is' if len(names) == 1 else 'are'} running")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES:,} more"]
    return lines


def _sends(played: PlayedHistory, records: Sequence[Input]) -> Iterator[StoryLine]:
    sent = played.trace.sent
    for number, index in played.indexes.items():
        topic, key, value, _ = records[index]
        where = name_partitions([(topic, sent.partition[number])])
        text = f"record {index} is sent to {where}: key {quote(key)}, value {quote(value)}"
        yield StoryLine(sent.at_ms[number], 0, text)


def _calls(played: PlayedHistory) -> Iterator[StoryLine]:
    seen = set()
    for position, call in enumerate(calls(played)):
        text = f"{call.member} handles record {call.record}"
        if call.record in played.passed_over:
            text = f"{call.member} passes over record {call.record}, as its message id is known"
        elif (call.group, call.record) in seen:
            text += " again"
        seen.add((call.group, call.record))
        yield StoryLine(call.at_ms, position, text)


def _moves(played: PlayedHistory, records: Sequence[Input]) -> Iterator[StoryLine]:
    """Of the partitions that were sent records."""
    partitions = played.trace.sent.partition
    used = {(records[index].topic, partitions[number]) for number, index in played.indexes.items()}
    held: dict[tuple[str, str], trace.Partitions] = {}
    for event in played.trace.events:
        if isinstance(event, trace.Held):
            before = held.get((event.group, event.member), trace.NOTHING)
            held[event.group, event.member] = event.partitions
            if gained := (event.partitions - before) & used:
                text = f"{event.member} is given {name_partitions(gained)}"
                yield StoryLine(event.at_ms, 0, text)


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
