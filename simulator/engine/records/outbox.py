"""One producer's batches for one partition: acknowledgement, retries and idempotence."""

from collections import deque
from dataclasses import dataclass

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.metadata import NO_LEADER, RETRY_BACKOFF_MS
from simulator.engine.records.log import Log
from simulator.scenario.settings import ProducerSettings

DELIVERY_TIMEOUT_MS = 120_000
BATCH_RECORDS = 1_000


@dataclass(slots=True)
class _ProducerBatch:
    records: trace.Column
    opened_at_ms: int
    attempts: int = 0
    end: int | None = None
    """The offset after its last record, while a copy of it is in the log."""


class ProducerBatches:
    def __init__(
        self, log: Log, settings: ProducerSettings, clock: Clock, failed: trace.Column
    ) -> None:
        self._log = log
        self._settings = settings
        self._idempotent = settings.idempotent
        self._clock = clock
        self._failed = failed
        self._queued: deque[_ProducerBatch] = deque()
        self._in_flight: deque[_ProducerBatch] = deque()
        self._connected = True
        log.writers.append(self)

    def send(self, records: trace.Column) -> None:
        log, queued = self._log, self._queued
        if self._settings.acks == 0 and self._connected and not log.online:
            # Only a write into the dead connection tells the producer that it is dead.
            self._connected = False
            if log.leader != NO_LEADER:
                log.report_vanished(records, "dead leader", log.leader)
                return
        if queued and not queued[-1].attempts and len(queued[-1].records) < BATCH_RECORDS:
            queued[-1].records.extend(records)
        else:
            queued.append(_ProducerBatch(records, self._clock.now))
        self.flush()

    def flush(self) -> None:
        log, queued, settings = self._log, self._queued, self._settings
        awaits_replicas = settings.acks == "all"
        refused = log.online and awaits_replicas and not log.enough_replicas
        timeout_ms = DELIVERY_TIMEOUT_MS
        if refused:
            timeout_ms = min(timeout_ms, settings.retries * RETRY_BACKOFF_MS)
        while queued and self._clock.now - queued[0].opened_at_ms >= timeout_ms:
            self._failed.extend(queued.popleft().records)
        if refused or not log.online:
            return
        self._connected = True
        while queued and len(self._in_flight) < settings.max_in_flight:
            batch = queued.popleft()
            batch.attempts += 1
            if batch.end is None or not self._idempotent:
                batch.end = log.append(batch.records)
            if awaits_replicas and batch.end > log.high_watermark:
                self._in_flight.append(batch)

    def on_replicated(self) -> None:
        in_flight, reached = self._in_flight, self._log.high_watermark
        while in_flight and in_flight[0].end is not None and in_flight[0].end <= reached:
            in_flight.popleft()
        if self._queued:
            self.flush()

    def on_failure(self) -> None:
        # Each failed batch goes back to the head of the queue, which reverses them. Only an
        # idempotent producer has sequence numbers to sort them by.
        batches, self._in_flight = self._in_flight, deque()
        if self._idempotent:
            batches.reverse()
        for batch in batches:
            if batch.attempts > self._settings.retries:
                self._failed.extend(batch.records)
            else:
                self._queued.appendleft(batch)

    def on_truncation(self, length: int) -> None:
        for batch in (*self._queued, *self._in_flight):
            if batch.end is not None and batch.end > length:
                batch.end = None

    def close(self) -> None:
        """Whatever still waits when the run ends would time out."""
        for batch in (*self._in_flight, *self._queued):
            self._failed.extend(batch.records)
