"""Paused partition-time, from what a group's members have told of themselves.

A partition that moves is paused while it has no owner. It is also paused while its next record
waits, before or after that, unless the new owner is busy with another record. Long waits of other
records are kept apart: they would show a client that stalls the partitions it keeps, but a busy
machine causes them too.
"""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

LONG_WAIT = 0.25


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self):
        return max(self.end - self.start, 0)

    def shared_with(self, others):
        return sum(
            Span(max(self.start, start), min(self.end, end)).seconds for start, end in others
        )


class Pause(NamedTuple):
    at: float
    partition: int
    seconds: float
    is_move: bool


def pauses(members, sent_at, handler_seconds):
    """Of a group with one topic. `sent_at[partition][offset]` is when each record was sent."""
    unowned = _unowned(members)
    found = [Pause(gap.start, p, gap.seconds, True) for p, gaps in unowned.items() for gap in gaps]
    calls, busy = defaultdict(dict), defaultdict(list)
    for member in members:
        for end, _, (_, partition, offset, _) in member.of_kind("handled"):
            busy[member].append(call := Span(end - handler_seconds, end))
            calls[partition].setdefault(offset, (call, member))
    for partition, handled in calls.items():
        gaps, before = unowned[partition], None
        for offset, (call, member) in sorted(handled.items()):
            if before is not None:
                wait = Span(max(before.end, sent_at[partition][offset]), call.start)
                moves = [gap for gap in gaps if before.end <= gap.end <= call.end]
                if moves or wait.seconds > LONG_WAIT:
                    owned = Span(max([wait.start, *(gap.end for gap in moves)]), wait.end)
                    own_calls = busy[member][max(bisect_left(busy[member], owned) - 1, 0) :]
                    idle = wait.seconds - wait.shared_with(gaps) - owned.shared_with(own_calls)
                    if moves or idle > LONG_WAIT:
                        found.append(Pause(call.start, partition, max(idle, 0), bool(moves)))
            before = call
    return sorted(found)


def _unowned(members):
    changes = [e for member in members for e in member.of_kind("assigned", "revoked", "lost")]
    released_at, gaps = {}, defaultdict(list)
    for at, kind, partitions in sorted(changes):
        for _, partition in partitions:
            if kind != "assigned":
                released_at[partition] = at
            elif partition in released_at:
                gaps[partition].append(Span(released_at.pop(partition), at))
    return gaps
