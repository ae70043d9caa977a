"""What became of each record in one group."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from simulator.analysis.counted import CountedAccount
from simulator.trace import (
    NO_KEY,
    Column,
    Event,
    Handled,
    Partition,
    Sender,
    Started,
    Subscribed,
    Trace,
    Truncated,
)

NEVER = -1


class Missing(NamedTuple):
    """Records of one partition that the group never handled, and never will."""

    partition: Partition
    offsets: Column
    records: Column
    truncation: Truncated | None
    """What removed them from the log. None if they are in it, behind the group's commit."""


class RecordAccount:
    """Of listed records, but for `counted`. Rows are those of the group's `Handled`."""

    def __init__(self, trace: Trace, group: str, events: Sequence[Event]) -> None:
        self.sent = trace.sent
        self.handled = trace.handled[group]
        self.first_rows = array("i", [NEVER]) * len(self.sent.key)
        """For each record, the row in which it was first handled."""
        self.repeated_rows = array("i")
        self.overtaken = array("i")
        self.overtakers = array("i")
        """In pairs: a record, and a later one of its key that was handled before it."""
        self.missing: list[Missing] = []
        self.unread = array("i")
        """Records that still wait in a topic to which the group has subscribed."""
        self.sources: list[Sender] = []
        """Those that write to such a topic."""
        topics = set[str]()
        if self.first_rows or self.sent.flows:
            topics.update(*{e.topics for e in events if isinstance(e, Started | Subscribed)})
            self.sources = [source for source in self.sent.sources if source.topic in topics]
        self.counted = CountedAccount(self.sent, self.handled, events, topics)
        if self.first_rows:
            self._find_first_rows(self.handled)
            for source in self.sources:
                self._find_overtakers(source)
            self._find_missing(trace, events, topics)

    def _find_first_rows(self, handled: Handled) -> None:
        first_rows, at_ms = self.first_rows, handled.at_ms
        for row, record in enumerate(handled.record):
            first = first_rows[record]
            if first == NEVER:
                first_rows[record] = row
            elif at_ms[row] < at_ms[first]:
                first_rows[record] = row
                self.repeated_rows.append(first)
            else:
                self.repeated_rows.append(row)

    def _find_overtakers(self, source: Sender) -> None:
        handled, first_rows, keys = self.handled, self.first_rows, self.sent.key
        at_ms, member = handled.at_ms, handled.member
        # For each key: of the records sent so far, the row that was handled last.
        latest: dict[int, int] = {}
        for record in source.records:
            row, key = first_rows[record], keys[record]
            if row == NEVER or key == NO_KEY:
                continue
            before = latest.get(key, row)
            lead_ms = at_ms[before] - at_ms[row]
            # Within one millisecond, only the rows of one member have an order.
            if lead_ms > 0 or (lead_ms == 0 and row < before and member[row] == member[before]):
                self.overtaken.append(handled.record[before])
                self.overtakers.append(record)
            else:
                latest[key] = row

    def _find_missing(self, trace: Trace, events: Sequence[Event], topics: set[str]) -> None:
        # A record is accounted for once. One that its producer gave up on is owed to nobody.
        done = bytearray(len(self.first_rows))
        for record in chain(self.handled.record, self.sent.failed):
            done[record] = True
        for topic in sorted(topics):
            for number, log in enumerate(trace.logs.get(topic, ())):
                self._read_log((topic, number), log, trace.first_listed[topic][number], done)
        for event in reversed(events):
            if isinstance(event, Truncated):
                gone = _claim(event.records, event.offset, done)
                self._note_missing(event.partition, gone, event)

    def _read_log(self, partition: Partition, log: Column, start: int, done: bytearray) -> None:
        passed = max(self.handled.committed.get(partition, 0) - start, 0)
        if not all(map(done.__getitem__, log)):
            self.unread.extend(record for _, record in _claim(log[passed:], 0, done))
            self._note_missing(partition, _claim(log[:passed], start, done), None)

    def _note_missing(
        self, partition: Partition, found: Iterator[tuple[int, int]], cause: Truncated | None
    ) -> None:
        missing = Missing(partition, array("q"), array("i"), cause)
        for offset, record in found:
            missing.offsets.append(offset)
            missing.records.append(record)
        if missing.records:
            self.missing.append(missing)


def _claim(records: Sequence[int], start: int, done: bytearray) -> Iterator[tuple[int, int]]:
    """The offset and number of each record that is not yet accounted for. Afterwards it is."""
    for offset, record in enumerate(records, start):
        if not done[record]:
            done[record] = True
            yield offset, record
