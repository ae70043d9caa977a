"""How much a member's handlers can do, and how many of them one partition can keep busy."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from assignors.delivery.commit_metadata import MAX_UNFINISHED
from simulator import trace
from simulator.engine.records.cursor import LogCursor
from simulator.scenario.settings import Settings

_KEYS_COUNTED = 10 * MAX_UNFINISHED
"""In a shorter sample, the most frequent of many even keys would pass for a hot one."""
_RECOUNTS = 10
"""The keys are counted anew when a tenth of the sample has been taken."""


def handlers_per_partition(settings: Settings) -> int:
    """`GroupConsumer` begins no more records of a partition than a commit can list."""
    return min(settings.concurrency, MAX_UNFINISHED) if settings.order_by == "key" else 1


class Capacity(NamedTuple):
    step_ms: float
    """What one record takes."""
    concurrency: int
    batch_size: int
    timed_batches: bool
    """A batch is a length of time, and has `batch_size` records only if every handler is busy."""
    handlers_per_partition: int

    def batch_records(self, handlers: float) -> float:
        """The size of a full batch while so many handlers have work."""
        if self.timed_batches:
            return max(self.batch_size * handlers / self.concurrency, 1)
        return self.batch_size

    def counted_handlers(self, flow: trace.Flow) -> float:
        """How many can work at once on a partition's counted records."""
        return trace.usable_handlers(self.handlers_per_partition, flow.hot_key_share)

    def handlers(self, cursor: LogCursor, sent: trace.Sent) -> float:
        """How many can work at once on the records that wait at the cursor."""
        log, position = cursor.log, cursor.position
        waiting = log.high_watermark - position
        if self.handlers_per_partition == 1 or position < log.first_listed:
            return min(self.counted_handlers(log.flow), waiting)
        if position not in cursor.keys_counted_for:
            start, count = position - log.first_listed, min(waiting, _KEYS_COUNTED)
            keys = Counter(map(sent.ordering_key, log.records[start : start + count]))
            cursor.hot_key_share = max(keys.values()) / count
            cursor.keys_counted_for = range(position, position + count // _RECOUNTS)
        return min(
            trace.usable_handlers(self.handlers_per_partition, cursor.hot_key_share), waiting
        )

    def share_out(
        self, wants: Sequence[int], handlers: Sequence[float], duration_ms: float
    ) -> list[int]:
        """How many records of each partition are handled in this time, in equal turns."""
        steps = duration_ms / self.step_ms
        left = _whole(self.concurrency * steps)
        served = [
            min(want, _whole(most * steps)) for want, most in zip(wants, handlers, strict=True)
        ]
        if sum(served) > left:
            for turn, index in enumerate(sorted(range(len(served)), key=served.__getitem__)):
                served[index] = min(served[index], left // (len(served) - turn))
                left -= served[index]
        return served


def _whole(records: float) -> int:
    """Rounded down, unless only the arithmetic has left it short."""
    return int(records + 0.01)
