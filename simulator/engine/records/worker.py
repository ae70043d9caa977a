"""A member's application: it fetches batches, handles them at its rate, and commits."""

from collections import OrderedDict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Literal, NamedTuple, Protocol

from assignors.protocol.client import Offsets
from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.member.models import ClientModel
from simulator.engine.records.ledger import Ledger
from simulator.engine.records.log import Log
from simulator.scenario.settings import Settings


class Delivery(NamedTuple):
    commits_first: bool = False
    transactional: bool = False
    """A batch's effects and its marker are written together, when the batch ends."""


DELIVERIES = {
    "at-most-once": Delivery(commits_first=True),
    "at-least-once": Delivery(),
    "effectively-once": Delivery(transactional=True),
}


class Committer(Protocol):
    def commit(self, offsets: Mapping[trace.Partition, int]) -> bool: ...

    def committed(
        self, partitions: Collection[trace.Partition]
    ) -> Mapping[trace.Partition, int]: ...


class Consumer(Protocol):
    name: str
    settings: Settings
    model: ClientModel

    @property
    def membership(self) -> Committer: ...

    def poll(self) -> None: ...

    def away_until(self, back_at_ms: int) -> None: ...


@dataclass(slots=True, eq=False)
class _Cursor:
    """A position in a held partition: the offset of the next record to fetch."""

    worker: "Worker"
    log: Log
    position: int
    committed: int

    def on_readable(self) -> None:
        if self.position < self.log.high_watermark:
            self.worker.wake(self)

    def on_truncation(self, length: int) -> None:
        self.position, self.committed = min(self.position, length), min(self.committed, length)


class _Run(NamedTuple):
    """Consecutive records of one partition."""

    cursor: _Cursor
    offset: int
    records: trace.Column
    deletions: int


class Worker:
    def __init__(self, consumer: Consumer, ledger: Ledger, clock: Clock) -> None:
        self.busy = False
        """It has a batch in hand, so it is not polling."""
        self._consumer = consumer
        self._settings = consumer.settings
        self._ledger = ledger
        self._clock = clock
        self._delivery = DELIVERIES[self._settings.delivery]
        self._step_ms = 1_000 / self._settings.rate
        self._cursors: dict[trace.Partition, _Cursor] = {}
        self._readable: OrderedDict[_Cursor, None] = OrderedDict()  # A dict is a slow queue.
        self._uncommitted: dict[_Cursor, None] = {}
        self._unanchored: set[_Cursor] = set()  # To be committed before their first record.
        self._in_hand: deque[_Run] = deque()
        self._left = 0  # Records in hand.
        self._worked_to_ms = 0.0  # Kept exact, so that no rate is bent by whole milliseconds.
        self._batch_ends_ms: int | None = None
        self._commit_due_ms = 0
        self._commit_timer_ms = -1
        self._fetch_pending = False

    def hold(self, partitions: trace.Partitions) -> None:
        """Keep the positions in partitions that stay. Start new ones from the group's commit."""
        for partition in self._cursors.keys() - partitions:
            cursor = self._cursors.pop(partition)
            del cursor.log.readers[cursor]
            self._readable.pop(cursor, None)
            self._uncommitted.pop(cursor, None)
            self._unanchored.discard(cursor)
        gained = sorted(partitions - self._cursors.keys())
        committed = self._consumer.membership.committed(gained) if gained else {}
        for partition in gained:
            if log := self._ledger.cluster.log(partition):
                offset = committed.get(partition, 0)
                cursor = _Cursor(self, log, offset, offset)
                self._cursors[partition] = cursor
                log.readers[cursor] = self._readable[cursor] = None
                if partition not in committed:
                    self._reset(cursor)
        self._commit_due_ms = self._clock.now + self._settings.commit_interval_ms

    def offsets(self) -> dict[trace.Partition, Offsets]:
        return {
            partition: Offsets(cursor.position, cursor.log.high_watermark)
            for partition, cursor in self._cursors.items()
        }

    def _reset(self, cursor: _Cursor) -> None:
        if self._settings.offset_reset == "latest":
            cursor.position = cursor.log.high_watermark
            self._uncommitted[cursor] = None
            self._note_skipped(cursor, range(cursor.position), "offset reset")
            if self._consumer.model.commits_its_start:
                self._unanchored.add(cursor)

    def _note_skipped(
        self, cursor: _Cursor, offsets: range, cause: Literal["stopped", "offset reset"]
    ) -> None:
        if offsets:
            now, group, name = self._clock.now, self._ledger.group, self._consumer.name
            self._ledger.emit(trace.Skipped(now, group, name, cursor.log.partition, offsets, cause))

    # Fetching

    @property
    def has_records(self) -> bool:
        return any(c.position < c.log.high_watermark and c.log.online for c in self._readable)

    def wake(self, cursor: _Cursor) -> None:
        self._readable[cursor] = None
        if not self.busy and not self._fetch_pending:
            self._fetch_pending = True
            self._clock.after(self._ledger.cluster.fetch_delay_ms, self._on_fetched)

    def _on_fetched(self) -> None:
        self._fetch_pending = False
        self._consumer.poll()

    def fetch(self) -> None:
        """Take the next batch in hand, if there is one."""
        if self.busy or (self._unanchored and not self._anchor()):
            return
        if self._readable:
            interval_ms = self._settings.commit_interval_ms
            if interval_ms and not self._uncommitted and self._commit_due_ms <= self._clock.now:
                # The commit timer went on ticking while there was nothing to commit.
                self._commit_due_ms = self._clock.next_tick(self._commit_due_ms, interval_ms)
            self._take()
        if self._left and self._delivery.commits_first and not self.commit():
            self._put_back()
        elif not self._left:
            self.commit_if_due()
        if self._left:
            self.busy = True
            self.resume()
        elif self._uncommitted and self._commit_timer_ms < self._commit_due_ms > self._clock.now:
            self._commit_timer_ms = self._commit_due_ms
            self._clock.at(self._commit_due_ms, self._consumer.poll)

    def _anchor(self) -> bool:
        waiting = any(cursor.position < cursor.log.high_watermark for cursor in self._unanchored)
        return not waiting or self.commit()

    def _take(self) -> None:
        readable, room = self._readable, self._settings.batch_size
        while readable and room:
            cursor, _ = readable.popitem(last=False)
            log, offset = cursor.log, cursor.position
            if offset >= log.high_watermark or not log.online:
                continue
            if self._delivery.transactional:
                done = self._ledger.processed.get((log.partition, log.deletions), 0)
                offset = min(max(offset, done), log.high_watermark)
            cursor.position = end = min(offset + room, log.high_watermark)
            self._uncommitted[cursor] = None
            if end < log.high_watermark:
                readable[cursor] = None
            if end > offset:
                self._in_hand.append(_Run(cursor, offset, log.records[offset:end], log.deletions))
                room -= end - offset
        self._left = self._settings.batch_size - room

    def _put_back(self) -> None:
        for cursor, offset, *_ in self._in_hand:
            cursor.position = min(cursor.position, offset)
            self._readable[cursor] = self._uncommitted[cursor] = None
        self._in_hand.clear()
        self._left = 0

    # Handling

    def resume(self) -> None:
        if self.busy and self._batch_ends_ms is None:
            self._worked_to_ms = max(self._worked_to_ms, self._clock.now)
            self._batch_ends_ms = int(self._worked_to_ms + self._left * self._step_ms)
            self._clock.at(self._batch_ends_ms, self._end_batch)
            self._consumer.away_until(self._batch_ends_ms)

    def suspend(self) -> None:
        """Stop in mid-batch. The record that the handler is on is not finished."""
        if self._batch_ends_ms is not None:
            self._batch_ends_ms = None
            if not self._delivery.transactional:
                finished = int((self._clock.now - self._worked_to_ms) / self._step_ms)
                self._handle(min(max(finished, 0), self._left))

    def _end_batch(self) -> None:
        if self._batch_ends_ms == self._clock.now:
            self._batch_ends_ms, self.busy = None, False
            if self._delivery.transactional:
                self._transact()
            else:
                self._handle(self._left)
            self._consumer.poll()

    def _handle(self, count: int) -> None:
        self._left -= count
        step_ms, name = self._step_ms, self._consumer.name
        while count:
            cursor, offset, records, deletions = self._in_hand.popleft()
            if len(records) > count:
                self._in_hand.appendleft(_Run(cursor, offset + count, records[count:], deletions))
                records = records[:count]
            start_ms, size = self._worked_to_ms, len(records)
            times_ms = [int(start_ms + n * step_ms) for n in range(1, size + 1)]
            self._ledger.note_handled(name, offset, records, times_ms)
            self._worked_to_ms += size * step_ms
            count -= size

    def _transact(self) -> None:
        ledger, now = self._ledger, self._clock.now
        for cursor, offset, records, deletions in self._in_hand:
            marker = cursor.log.partition, deletions
            done = max(ledger.processed.get(marker, 0) - offset, 0)
            if fresh := records[done:]:
                times_ms = repeat(now, len(fresh))
                ledger.note_handled(self._consumer.name, offset + done, fresh, times_ms)
                ledger.processed[marker] = offset + len(records)
                ledger.divergence.progressed = True
        self._worked_to_ms += self._left * self._step_ms
        self._in_hand.clear()
        self._left = 0

    # Committing and stopping

    def commit_if_due(self) -> None:
        if self._uncommitted and self._clock.now >= self._commit_due_ms:
            self.commit()

    def commit(self) -> bool:
        offsets = {cursor.log.partition: cursor.position for cursor in self._uncommitted}
        if offsets:
            if not self._consumer.membership.commit(offsets):
                return False
            for cursor in self._uncommitted:
                cursor.committed = cursor.position
            self._uncommitted.clear()
            self._unanchored.clear()
            self._ledger.divergence.progressed = True
            self._commit_due_ms = self._clock.now + self._settings.commit_interval_ms
        return True

    def finish(self) -> None:
        """Stop after the last finished record, and commit exactly that far."""
        self.suspend()
        unhandled = list(self._in_hand)
        self._put_back()
        self.busy = False
        if not self.commit():
            self._abandon(unhandled)

    def abandon(self) -> None:
        """Die with whatever is in hand."""
        self.suspend()
        if self.busy:
            self._abandon(list(self._in_hand))
        self._in_hand.clear()
        self._left = 0

    def _abandon(self, runs: list[_Run]) -> None:
        for cursor, offset, records, _ in runs:
            self._note_skipped(
                cursor, range(offset, min(offset + len(records), cursor.committed)), "stopped"
            )
