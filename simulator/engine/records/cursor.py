"""A member's place in a partition that it holds, and the records that it has taken from there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from simulator import trace
from simulator.engine.records.log import Log


@dataclass(slots=True, eq=False)
class LogCursor:
    wake: Callable[["LogCursor"], None]
    log: Log
    position: int
    """The offset of the next record to fetch."""
    committed: int
    keeping_up: trace.Span | None = None
    """The latest records of steady traffic that were handled as they came."""
    hot_key_share: float = 1.0
    """Under `order_by: key`: the most frequent key's share of the listed records that wait."""
    keys_counted_for: range = range(0)
    """The positions for which that share holds."""
    part_of_a_record: float = 0.0
    """Work that a batch had room for, carried over so that no rate is bent by whole records."""

    @property
    def has_records(self) -> bool:
        return self.position < self.log.high_watermark and self.log.online

    def on_readable(self) -> None:
        if self.position < self.log.high_watermark or self.log.flowing:
            self.wake(self)

    def on_truncation(self, length: int) -> None:
        self.position, self.committed = min(self.position, length), min(self.committed, length)


class Run(NamedTuple):
    """Consecutive records of one partition."""

    cursor: LogCursor
    offset: int
    size: int
    records: "trace.Column | None"
    """Their numbers. None for counted records."""
    deletions: int

    def part(self, start: int, stop: int) -> "Run":
        records = None if self.records is None else self.records[start:stop]
        return Run(self.cursor, self.offset + start, stop - start, records, self.deletions)
