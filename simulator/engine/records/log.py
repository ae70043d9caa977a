"""One partition: its log, its replicas and its high watermark."""

from array import array
from bisect import bisect_left
from math import inf
from typing import NamedTuple, Protocol

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.metadata import NO_LEADER
from simulator.scenario.resolved import ScenarioTopic

_NO_FLOW = trace.Flow(0)


class StoredOffsets(Protocol):
    def on_truncation(self, partition: trace.Partition, length: int, *, deleted: bool) -> None: ...


class BrokerStates(NamedTuple):
    running: set[int]
    registered: set[int]
    """Alive as far as the controller knows: a crashed broker stays until its session ends."""
    ledgers: list[StoredOffsets]
    """Each group's stored offsets."""


class WriteListener(Protocol):
    def on_replicated(self) -> None:
        """The high watermark has risen."""

    def on_failure(self) -> None:
        """Every request that awaits an answer has failed."""

    def flush(self) -> None:
        """The log may take writes again."""

    def on_truncation(self, length: int) -> None: ...


class ReadListener(Protocol):
    def on_readable(self) -> None: ...

    def on_truncation(self, length: int) -> None: ...


class Log:
    def __init__(
        self,
        partition: trace.Partition,
        brokers: BrokerStates,
        clock: Clock,
        replication_delay_ms: int,
        written: trace.Trace,
    ) -> None:
        self.partition = partition
        self.flow = _NO_FLOW
        self.first_listed = 0
        """The counted records that have been taken in lie before this offset."""
        self.records: trace.Column = array("i")
        """The listed records."""
        self.high_watermark = 0
        self.deletions = 0
        self.leader = NO_LEADER
        self.writers: list[WriteListener] = []
        self.readers: dict[ReadListener, None] = {}
        self._brokers = brokers
        self._clock = clock
        self._delay_ms = replication_delay_ms
        self._trace = written
        self._ends: dict[int, int] = {}  # How much of the log each replica has.
        self._in_sync: set[int] = set()
        self._min_in_sync = 1
        self._unclean_election = False
        self._copying: list[tuple[int, int]] = []  # When the log grew, and to what length.

    def create(self, topic: ScenarioTopic) -> None:
        self._ends = dict.fromkeys(topic.replicas(self.partition[1]), 0)
        self._in_sync = self._brokers.registered.intersection(self._ends) or set(self._ends)
        self._min_in_sync = topic.min_insync_replicas
        self._unclean_election = topic.unclean_election
        self._elect()

    def delete(self) -> None:
        self.deletions += 1
        self.take_in_flow()
        if self.flowing:
            topic, number = self.partition
            stop_ms = min(max(self._clock.now, self.flow.start_ms), self.flow.stop_ms)
            self._trace.sent.flows[topic][number] = self.flow._replace(stop_ms=stop_ms)
        self.flow = _NO_FLOW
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
        listed = len(self.records) - bisect_left(self.records, since_ms, key=sent_at)
        before = self.flow.written_by(since_ms) if since_ms else 0
        return listed + self.flow.written_by(self._clock.now) - before

    # Counted records are on every replica from the start, and arrive without an event.

    def preload(self, flow: trace.Flow) -> None:
        self.flow = flow
        self.high_watermark = self.first_listed = flow.backlog
        self._ends = dict.fromkeys(self._ends, flow.backlog)

    @property
    def flowing(self) -> bool:
        return self.flow.per_ms > 0

    def take_in_flow(self) -> None:
        if self.flow.per_ms:
            self.high_watermark = self.first_listed = self.flow.written_by(self._clock.now)

    def flow_rate(self, at_ms: float) -> tuple[float, float]:
        """The records a millisecond that arrive then, and when that next changes."""
        flow = self.flow
        if not flow.per_ms or at_ms >= flow.stop_ms:
            return 0.0, inf
        return (0.0, flow.start_ms) if at_ms < flow.start_ms else (flow.per_ms, flow.stop_ms)

    def next_arrival_ms(self) -> float:
        written = self.flow.written_by(self._clock.now)
        return self.flow.sent_ms(written) if self.online and written < self.flow.total else inf

    def append(self, records: trace.Column) -> int:
        """Write to the leader. Returns the log's new length."""
        self.records.extend(records)
        self._ends[self.leader] = end = self.first_listed + len(self.records)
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
            _, end = self._copying.pop(0)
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
                self._ends[broker] = self.first_listed + len(self.records)
                self._in_sync.add(broker)
            self._resume()

    def _elect(self) -> None:
        old = self.leader
        live = [broker for broker in self._ends if broker in self._brokers.registered]
        clean = [broker for broker in live if broker in self._in_sync]
        if not clean and not (live and self._unclean_election):
            self.leader = NO_LEADER
            return
        if clean:
            self.leader = clean[0]
        else:
            old = min(self._in_sync)
            self.leader = live[0]
            self._in_sync = {self.leader}
        length = max(self._ends[self.leader], self.first_listed)
        self._truncate(length, "election" if clean else "unclean election", old)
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
        counted = max(self.first_listed - length, 0)
        kept = max(length - self.first_listed, 0)
        if (gone := self.records[kept:]) or counted:
            del self.records[kept:]
            self._ends = {replica: min(end, length) for replica, end in self._ends.items()}
            self.high_watermark = min(self.high_watermark, length)
            self.report_vanished(gone, cause, broker, counted)
            self.first_listed -= counted
            for writer in self.writers:
                writer.on_truncation(length)
            for reader in self.readers:
                reader.on_truncation(length)
            for ledger in self._brokers.ledgers:
                ledger.on_truncation(self.partition, length, deleted=cause == "deletion")

    def report_vanished(
        self, records: trace.Column, cause: trace.Truncation, broker: int | None, counted: int = 0
    ) -> None:
        now, offset = self._clock.now, self.first_listed + len(self.records)
        self._trace.events.append(
            trace.Truncated(now, None, self.partition, offset, records, cause, broker, counted)
        )
