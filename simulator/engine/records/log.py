"""One partition: its log, its replicas and its high watermark."""

from array import array
from bisect import bisect_left
from collections import deque
from typing import NamedTuple, Protocol

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.metadata import NO_LEADER
from simulator.scenario.resolved import Topic


class Offsets(Protocol):
    def on_truncation(self, partition: trace.Partition, length: int, *, deleted: bool) -> None: ...


class Brokers(NamedTuple):
    running: set[int]
    registered: set[int]
    """Alive as far as the controller knows: a crashed broker stays until its session ends."""
    ledgers: list[Offsets]
    """Each group's stored offsets."""


class Writer(Protocol):
    def on_replicated(self) -> None:
        """The high watermark has risen."""

    def on_failure(self) -> None:
        """Every request that awaits an answer has failed."""

    def flush(self) -> None:
        """The log may take writes again."""

    def on_truncation(self, length: int) -> None: ...


class Reader(Protocol):
    def on_readable(self) -> None: ...

    def on_truncation(self, length: int) -> None: ...


class Log:
    def __init__(
        self,
        partition: trace.Partition,
        brokers: Brokers,
        clock: Clock,
        replication_delay_ms: int,
        written: trace.Trace,
    ) -> None:
        self.partition = partition
        self.records: trace.Column = array("i")
        self.high_watermark = 0
        self.deletions = 0
        self.leader = NO_LEADER
        self.writers: list[Writer] = []
        self.readers: dict[Reader, None] = {}
        self._brokers = brokers
        self._clock = clock
        self._delay_ms = replication_delay_ms
        self._trace = written
        self._ends: dict[int, int] = {}  # How much of the log each replica has.
        self._in_sync: set[int] = set()
        self._min_in_sync = 1
        self._unclean_election = False
        self._copying: deque[tuple[int, int]] = deque()  # When the log grew, and to what length.

    def create(self, topic: Topic) -> None:
        self._ends = dict.fromkeys(topic.replicas(self.partition[1]), 0)
        self._in_sync = self._brokers.registered.intersection(self._ends) or set(self._ends)
        self._min_in_sync = topic.min_insync_replicas
        self._unclean_election = topic.unclean_election
        self._elect()

    def delete(self) -> None:
        self.deletions += 1
        self._truncate(0, "deletion", None)
        self.leader, self._ends, self._in_sync = NO_LEADER, {}, set()
        self._fail_writers()

    @property
    def online(self) -> bool:
        return self.leader in self._brokers.running

    @property
    def enough_replicas(self) -> bool:
        return len(self._in_sync) >= self._min_in_sync

    def count_since(self, since_ms: int) -> int:
        sent_at = self._trace.sent.at_ms.__getitem__
        return len(self.records) - bisect_left(self.records, since_ms, key=sent_at)

    def preload(self, records: range) -> None:
        self.records.extend(records)
        self.high_watermark = len(self.records)
        self._ends = dict.fromkeys(self._ends, self.high_watermark)

    def append(self, records: trace.Column) -> int:
        """Write to the leader. Returns the log's new length."""
        self.records.extend(records)
        self._ends[self.leader] = end = len(self.records)
        if len(self._ends) > 1:
            self._copying.append((self._clock.now, end))
            self._clock.after(self._delay_ms, self._replicate)
        elif self._min_in_sync == 1:
            self.high_watermark = end
            for reader in self.readers:
                reader.on_readable()
        return end

    def _replicate(self) -> None:
        self._copy(self._clock.now - self._delay_ms)
        self._raise_watermark()

    def _copy(self, written_by_ms: int) -> None:
        while self._copying and self._copying[0][0] <= written_by_ms:
            _, end = self._copying.popleft()
            for broker in self._in_sync & self._brokers.running:
                self._ends[broker] = max(self._ends[broker], end)

    def _raise_watermark(self) -> None:
        if not (self.online and self.enough_replicas):
            return
        reached = min([self._ends[broker] for broker in self._in_sync])
        if reached > self.high_watermark:
            self.high_watermark = reached
            for writer in self.writers:
                writer.on_replicated()
            for reader in self.readers:
                reader.on_readable()

    def before_crash(self, broker: int) -> None:
        if broker == self.leader:
            # Followers have a record for half the delay before their leader hears of it.
            self._copy(self._clock.now - self._delay_ms // 2)
            self._copying.clear()
            self._fail_writers()

    def fence(self, broker: int) -> None:
        if len(self._in_sync) > 1:
            self._in_sync.discard(broker)
        if broker == self.leader:
            self._elect()
        elif broker in self._ends and self.online:
            if self.enough_replicas:
                self._raise_watermark()
            else:
                self._fail_writers()  # NOT_ENOUGH_REPLICAS_AFTER_APPEND: the records stay.

    def welcome(self, broker: int) -> None:
        if broker in self._ends:
            if self.leader == NO_LEADER:
                self._elect()
            self._clock.after(self._delay_ms, self._catch_up)

    def _catch_up(self) -> None:
        if self.online:
            for broker in self._brokers.running.intersection(self._ends):
                self._ends[broker] = len(self.records)
                self._in_sync.add(broker)
            self._resume()

    def _elect(self) -> None:
        old = self.leader
        live = [broker for broker in self._ends if broker in self._brokers.registered]
        clean = [broker for broker in live if broker in self._in_sync]
        if not clean and not (live and self._unclean_election):
            self.leader = NO_LEADER
            return
        self.leader = (clean or live)[0]
        if not clean:
            old, self._in_sync = min(self._in_sync), {self.leader}
        self._truncate(self._ends[self.leader], "election" if clean else "unclean election", old)
        self._clock.after(self._delay_ms, self._catch_up)
        self._resume()

    def _resume(self) -> None:
        self._raise_watermark()
        for writer in self.writers:
            writer.flush()
        for reader in self.readers:
            reader.on_readable()

    def _fail_writers(self) -> None:
        for writer in self.writers:
            writer.on_failure()

    def _truncate(self, length: int, cause: trace.Truncation, broker: int | None) -> None:
        self._copying.clear()
        if gone := self.records[length:]:
            del self.records[length:]
            self._ends = {replica: min(end, length) for replica, end in self._ends.items()}
            self.high_watermark = min(self.high_watermark, length)
            self.report_vanished(gone, cause, broker)
            for writer in self.writers:
                writer.on_truncation(length)
            for reader in self.readers:
                reader.on_truncation(length)
            for ledger in self._brokers.ledgers:
                ledger.on_truncation(self.partition, length, deleted=cause == "deletion")

    def report_vanished(
        self, records: trace.Column, cause: trace.Truncation, broker: int | None
    ) -> None:
        now, offset = self._clock.now, len(self.records)
        self._trace.events.append(
            trace.Truncated(now, None, self.partition, offset, records, cause, broker)
        )
