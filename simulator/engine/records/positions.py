"""Where a member stands in each partition that it holds, and which of them have records."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from math import inf
from typing import Literal

from assignors.protocol.client import Offsets
from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.records.consumer import GUARANTEES, WorkerProcess
from simulator.engine.records.cursor import LogCursor
from simulator.engine.records.ledger import Ledger
from simulator.trace import Partition


class LogCursors:
    def __init__(
        self,
        consumer: WorkerProcess,
        ledger: Ledger,
        clock: Clock,
        wake: Callable[[LogCursor], None],
    ) -> None:
        self.flowing: list[LogCursor] = []
        """Those with steady traffic, which does not wake them."""
        self.readable: OrderedDict[LogCursor, None] = OrderedDict()  # A dict is a slow queue.
        self.uncommitted: dict[LogCursor, None] = {}
        self._consumer = consumer
        self._ledger = ledger
        self._clock = clock
        self._wake = wake
        self._transactional = GUARANTEES[consumer.settings.delivery].transactional
        self._cursors: dict[Partition, LogCursor] = {}
        self._start_uncommitted: set[LogCursor] = set()

    def hold(self, partitions: trace.Partitions) -> None:
        """Keep the positions in partitions that stay. Start new ones from the group's commit."""
        for partition in sorted(self._cursors.keys() - partitions):
            self._close(self._cursors.pop(partition))
        if gained := sorted(partitions - self._cursors.keys()):
            committed = self._consumer.membership.committed(gained)
            for partition in gained:
                self._open(partition, committed.get(partition))
        self.flowing = [cursor for cursor in self._cursors.values() if cursor.log.flowing]

    def _open(self, partition: Partition, committed: int | None) -> None:
        if (log := self._ledger.cluster.log(partition)) is None:
            return
        offset = committed or 0
        self._cursors[partition] = cursor = LogCursor(self._wake, log, offset, offset)
        log.readers[cursor] = None
        self.readable[cursor] = None
        if committed is None and self._consumer.settings.offset_reset == "latest":
            log.take_in_flow()
            self.move(cursor, log.high_watermark)
            self._note_skipped(cursor, range(cursor.position), "offset reset")
            if self._consumer.model.commits_its_start:
                self._start_uncommitted.add(cursor)

    def _close(self, cursor: LogCursor) -> None:
        if cursor.position < cursor.committed:
            self._note_skipped(cursor, range(cursor.position, cursor.committed), "stopped")
        del cursor.log.readers[cursor]
        self.readable.pop(cursor, None)
        self.uncommitted.pop(cursor, None)
        self._start_uncommitted.discard(cursor)

    def _note_skipped(
        self, cursor: LogCursor, offsets: range, cause: Literal["stopped", "offset reset"]
    ) -> None:
        if offsets:
            now, group, name = self._clock.now, self._ledger.group, self._consumer.name
            self._ledger.emit(trace.Skipped(now, group, name, cursor.log.partition, offsets, cause))

    def move(self, cursor: LogCursor, offset: int) -> None:
        cursor.position = offset
        self.uncommitted[cursor] = None

    def rewind(self, cursor: LogCursor, offset: int) -> None:
        """Read again from `offset`, if the partition is still held."""
        if self._cursors.get(cursor.log.partition) is cursor:
            self.move(cursor, min(cursor.position, offset))
            self.readable[cursor] = None

    def pass_processed(self, cursor: LogCursor) -> None:
        """Under effectively-once, go on from the marker in the database."""
        if self._transactional:
            log = cursor.log
            log.take_in_flow()
            done = min(self._ledger.processed(log.partition, log.deletions), log.high_watermark)
            if cursor.position < done:
                self.move(cursor, done)

    # What there is to read

    def read_flows(self) -> None:
        for cursor in self.flowing:
            cursor.log.take_in_flow()
            if cursor.position < cursor.log.high_watermark:
                self.readable[cursor] = None

    def has_records(self) -> bool:
        self.read_flows()
        return any(cursor.has_records for cursor in self.readable)

    def next_readable(self) -> LogCursor | None:
        """The partition whose turn it is."""
        while self.readable:
            cursor, _ = self.readable.popitem(last=False)
            if cursor.has_records:
                self.uncommitted[cursor] = None
                self.pass_processed(cursor)
                if cursor.has_records:
                    return cursor
        return None

    def next_arrival_ms(self) -> float:
        """Of steady traffic."""
        return min((cursor.log.next_arrival_ms() for cursor in self.flowing), default=inf)

    def offsets(self) -> dict[Partition, Offsets]:
        self.read_flows()
        return {
            partition: Offsets(cursor.position, cursor.log.high_watermark)
            for partition, cursor in self._cursors.items()
        }

    # What is committed

    def must_commit_start(self) -> bool:
        """A partition that started at `latest` is about to have its first record handled."""
        return any(
            cursor.position < cursor.log.high_watermark or cursor.log.flowing
            for cursor in self._start_uncommitted
        )

    def note_committed(self, cursors: Iterable[LogCursor]) -> None:
        for cursor in cursors:
            cursor.committed = cursor.position
            self.uncommitted.pop(cursor, None)
            self._start_uncommitted.discard(cursor)

    def withdraw_commits_ahead(self) -> None:
        for cursor in self._cursors.values():
            if cursor.position < cursor.committed:
                self._ledger.on_truncation(cursor.log.partition, cursor.position, deleted=False)
