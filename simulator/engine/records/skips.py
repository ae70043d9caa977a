"""A stretch that a member is fast-forwarding through, and what it has done by a given time."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from simulator.engine.records.cursor import Cursor, Run
from simulator.engine.records.fast_forward import Capacity, Stretch


class Skip(NamedTuple):
    """Nothing of it is written down until it ends or is interrupted."""

    stretch: Stretch
    start_ms: float
    cursors: list[Cursor]
    commits: bool
    capacity: Capacity
    latency_ms: float
    """From a record's arrival until a member that keeps up has handled it."""

    def last_commit_ms(self, elapsed_ms: float, due_ms: int, period_ms: float) -> float:
        """When in the stretch the latest commit was made, or zero. Period 0: after every batch."""
        if not self.commits:
            return 0.0
        if not period_ms:
            return elapsed_ms
        first_ms = max(due_ms - self.start_ms, 1e-3)
        if batch_ms := self.stretch.batch_ms:  # It commits only between batches.
            first_ms, period_ms = (ceil(ms / batch_ms) * batch_ms for ms in (first_ms, period_ms))
        periods = (elapsed_ms - first_ms + 1e-3) // period_ms
        return min(first_ms + periods * period_ms, elapsed_ms) if periods >= 0 else 0.0

    def handled(self, since_ms: float, until_ms: float) -> Iterator[tuple[Run, float, float]]:
        """Each partition's records from its position on, when work on them began, and its step."""
        cursors, latency_ms = self.cursors, self.latency_ms
        fetched_ms = until_ms - latency_ms
        wants = [max(each.log.flow.written_by(fetched_ms) - each.position, 0) for each in cursors]
        served = self.capacity.share_out(wants, until_ms - since_ms)
        for cursor, want, size in zip(cursors, wants, served, strict=True):
            if not size:
                continue
            log, offset = cursor.log, cursor.position
            start_ms, step_ms = since_ms, (until_ms - since_ms) / size
            if size == want and offset >= log.flow.written_by(since_ms - latency_ms):
                step_ms = 1 / log.flow.per_ms  # Each was handled as it came.
                start_ms = log.flow.sent_ms(offset) + latency_ms - step_ms
            yield Run(cursor, offset, size, None, log.deletions), start_ms, step_ms
