"""A member's handlers: they fetch batches, handle them at their rate, and commit."""

from math import ceil, inf

from assignors.protocol.client import Offsets
from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.records.batch import BatchInHand
from simulator.engine.records.capacity import Capacity, handlers_per_partition
from simulator.engine.records.committer import CommitSchedule
from simulator.engine.records.consumer import GUARANTEES, WorkerProcess
from simulator.engine.records.cursor import LogCursor
from simulator.engine.records.fast_forward import FastForward
from simulator.engine.records.fetcher import BatchFiller
from simulator.engine.records.ledger import Ledger
from simulator.engine.records.periods import Period
from simulator.engine.records.positions import LogCursors
from simulator.trace import Partition


class Worker:
    """While it is fast-forwarding its state is out of date, so every way in calls `interrupt`."""

    def __init__(self, consumer: WorkerProcess, ledger: Ledger, clock: Clock) -> None:
        settings, model = consumer.settings, consumer.model
        capacity = Capacity(
            step_ms=1_000 / settings.rate,
            concurrency=settings.concurrency,
            batch_size=model.batch_size(settings),
            timed_batches=model.has_own_membership,
            handlers_per_partition=handlers_per_partition(settings),
        )
        self._consumer = consumer
        self._cluster = ledger.cluster
        self._clock = clock
        self._guarantee = GUARANTEES[settings.delivery]
        self._positions = positions = LogCursors(consumer, ledger, clock, self._wake)
        self._batch = batch = BatchInHand(consumer, positions, ledger, clock)
        self._fetcher = BatchFiller(consumer, capacity, positions, batch, ledger.sent)
        self._committer = committer = CommitSchedule(consumer, positions, ledger.divergence, clock)
        self._fast_forward = FastForward(
            consumer, capacity, positions, batch, committer, ledger, clock
        )
        self._busy = False
        self._batch_ends_ms: int | None = None
        """None while no handler is at work."""
        self._fetch_pending = False
        self._arrival_ms = -1

    @property
    def busy(self) -> bool:
        """It has a batch in hand, so it is not polling."""
        if self._fast_forward.period:
            self.interrupt()
        return self._busy

    def hold(self, partitions: trace.Partitions) -> None:
        self.interrupt()
        self._positions.hold(partitions)
        self._committer.on_assignment()

    def offsets(self) -> dict[Partition, Offsets]:
        self.interrupt()
        return self._positions.offsets()

    # Fetching

    @property
    def has_records(self) -> bool:
        self.interrupt()
        return self._positions.has_records()

    def _wake(self, cursor: LogCursor) -> None:
        readable = self._positions.readable
        if self._fast_forward.period:
            if cursor.position < cursor.log.first_listed and cursor in readable:
                return  # The new records wait behind those that it is working through.
            self.interrupt()
        readable[cursor] = None
        if self._busy:
            self._fetcher.answer_waiting_fetch(cursor)
        elif not self._fetch_pending:
            self._fetch_pending = True
            self._clock.after(self._cluster.fetch_delay_ms, self._on_fetched)

    def _on_fetched(self) -> None:
        self._fetch_pending = False
        self._consumer.poll()

    def fetch(self) -> None:
        """Take the next batch in hand, if there is one."""
        positions, batch = self._positions, self._batch
        if self.busy or (positions.must_commit_start() and not self.commit()):
            return
        if positions.readable or positions.flowing:
            self._committer.skip_idle_intervals()
            if self._cluster.counts_records and self._start_fast_forward():
                return
            self._fetcher.fill_batch()
        if not batch.size:
            self.commit_if_due()
            self._await_arrival()
        elif self._guarantee.commits_first and not self.commit():
            batch.put_back()
        if batch.size:
            self._busy = True
            self.resume()
        else:
            self._committer.poll_when_due()

    def _await_arrival(self) -> None:
        now = self._clock.now
        if self._positions.flowing and self._arrival_ms <= now:
            fetched_ms = self._positions.next_arrival_ms() + self._cluster.fetch_delay_ms
            if fetched_ms < inf:
                self._arrival_ms = max(ceil(fetched_ms), now + 1)
                self._clock.at(self._arrival_ms, self._poll_if_idle)

    def _poll_if_idle(self) -> None:
        if not (self._fast_forward.period or self._busy):
            self._consumer.poll()

    # Handling

    def resume(self) -> None:
        if self.busy and self._batch_ends_ms is None:
            self._batch.begin()
            self._time_batch()

    def _time_batch(self) -> None:
        self._batch_ends_ms = ends_ms = self._batch.ends_ms
        self._clock.at(ends_ms, self._end_batch)
        self._consumer.away_until(ends_ms)

    def suspend(self) -> None:
        """Stop in mid-batch. The record that the handler is on is not finished."""
        self.interrupt()
        if self._batch_ends_ms is not None:
            self._batch_ends_ms = None
            if not self._guarantee.transactional:
                self._batch.finish(self._batch.finished_by_now())

    def _end_batch(self) -> None:
        if self._batch_ends_ms == self._clock.now:
            self._batch_ends_ms, self._busy = None, False
            self._batch.finish(self._batch.size)
            self._consumer.poll()

    # Fast-forwarding

    def _start_fast_forward(self) -> bool:
        if (period := self._fast_forward.start()) is None:
            return False
        self._cluster.fast_forwarding[self] = None
        ends_ms = int(self._fast_forward.start_ms + period.duration_ms)
        self._clock.at(ends_ms, self._end_period, period)
        return True

    def _stop_fast_forward(self, elapsed_ms: float) -> None:
        del self._cluster.fast_forwarding[self]
        self._fast_forward.stop(elapsed_ms)

    def _end_period(self, period: Period) -> None:
        if self._fast_forward.period is period:
            self._stop_fast_forward(period.duration_ms)
            self._consumer.poll()

    def interrupt(self) -> None:
        """Stop fast-forwarding now, in the state that batch after batch would have led to."""
        if (period := self._fast_forward.period) is None:
            return
        elapsed_ms = max(self._clock.now - self._fast_forward.start_ms, 0)
        if period.batch_ms:
            self._stop_fast_forward(elapsed_ms // period.batch_ms * period.batch_ms)
            self._fetcher.fill_batch()
        else:
            self._stop_fast_forward(elapsed_ms)
        if not self._batch.size:
            self._clock.after(0, self._poll_if_idle)
            return
        if self._guarantee.commits_first:
            self._committer.note_commit(self._batch.worked_to_ms)
        self._busy = True
        self._time_batch()

    # Committing and stopping

    def commit_if_due(self) -> None:
        if self._committer.is_due:
            self.commit()

    def commit(self, only: trace.Partitions | None = None) -> bool:
        self.interrupt()
        return self._committer.commit(only)

    def stop_after_this_record(self, among: trace.Partitions | None = None) -> Partition | None:
        """Put the rest of the batch back, if it touches these. Returns that record's partition."""
        batch = self._batch
        if not self.busy:
            return None
        if batch.size > 1 and (among is None or batch.touches(among)):
            working = self._batch_ends_ms is not None
            if working:
                batch.finish(min(batch.finished_by_now(), batch.size - 1))
            batch.put_back_all_but_one()
            if working:
                self._time_batch()
        return batch.current_partition

    def finish(self) -> None:
        """Stop after the last finished record, and commit exactly that far."""
        self._drop_batch()
        self.commit()

    def abandon(self) -> None:
        """Die with whatever is in hand."""
        self._drop_batch()

    def halt(self) -> None:
        """The simulation stops here. What was committed ahead is then unread, and not lost."""
        self._drop_batch()
        self._positions.withdraw_commits_ahead()

    def _drop_batch(self) -> None:
        self.suspend()
        self._batch.put_back()
        self._busy = False
