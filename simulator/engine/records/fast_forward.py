"""A member's work on counted records, a period at a time.

Nothing of a period is written down until it ends or is interrupted.
"""

from math import ceil, inf

from simulator.engine.clock import Clock
from simulator.engine.records import periods
from simulator.engine.records.batch import BatchInHand
from simulator.engine.records.capacity import Capacity
from simulator.engine.records.committer import CommitSchedule
from simulator.engine.records.consumer import GUARANTEES, WorkerProcess
from simulator.engine.records.cursor import LogCursor, Run
from simulator.engine.records.ledger import Ledger
from simulator.engine.records.periods import Demand, Period
from simulator.engine.records.positions import LogCursors

_PARTITIONS_PLANNED_PER_BATCH = 100


class FastForward:
    def __init__(
        self,
        consumer: WorkerProcess,
        capacity: Capacity,
        positions: LogCursors,
        batch: BatchInHand,
        committer: CommitSchedule,
        ledger: Ledger,
        clock: Clock,
    ) -> None:
        self.period: Period | None = None
        """The one that is under way."""
        self.start_ms = 0.0
        self._consumer = consumer
        self._guarantee = GUARANTEES[consumer.settings.delivery]
        self._capacity = capacity
        self._positions = positions
        self._batch = batch
        self._committer = committer
        self._ledger = ledger
        self._clock = clock
        self._latency_ms = ledger.cluster.fetch_delay_ms + capacity.step_ms
        """From a record's arrival until a member that keeps up has handled it."""
        self._cursors: list[LogCursor] = []
        self._commits_succeed = False
        self._batches_until_plan = 0

    # Starting a period

    def start(self) -> Period | None:
        """Start one, if the member has only counted records to work on."""
        if self._batches_until_plan:
            self._batches_until_plan -= 1
            return None
        positions, membership = self._positions, self._consumer.membership
        candidates = dict.fromkeys([*positions.readable, *positions.flowing])
        cursors = [cursor for cursor in candidates if cursor.log.online]
        if not cursors or (demand := self._demand(cursors)) is None:
            return None
        period = periods.plan(demand, self._capacity)
        if period is None and not positions.flowing:
            # A plan looks at every partition, and a batch at few.
            affordable = max(self._capacity.batch_size, _PARTITIONS_PLANNED_PER_BATCH)
            self._batches_until_plan = len(cursors) // affordable
        if period is None or period.duration_ms < 1 or membership.needs_next_poll:
            return None
        between_polls_ms = max(period.batch_ms, self._capacity.step_ms)
        if between_polls_ms > self._consumer.settings.max_poll_interval_ms:
            return None
        commits_succeed = membership.commits_will_succeed()
        if self._guarantee.commits_first and not commits_succeed:
            return None
        if cursors[0] not in cursors[0].log.readers:
            return None  # Asking the coordinator has cost the member its partitions, or its life.
        self._batch.begin()
        self.period, self.start_ms = period, self._batch.worked_to_ms
        self._cursors, self._commits_succeed = cursors, commits_succeed
        return period

    def _demand(self, cursors: list[LogCursor]) -> Demand | None:
        """None if a listed record is next in some partition."""
        fetched_ms = self._clock.now - self._latency_ms
        lags, arriving, changes_ms, exact = [], [], inf, False
        for cursor in cursors:
            log = cursor.log
            if self._guarantee.transactional:
                self._positions.pass_processed(cursor)
            if log.first_listed < log.high_watermark and cursor.position < log.high_watermark:
                if cursor.position >= log.first_listed:
                    return None
                exact = True  # Listed records wait behind the counted ones.
            per_ms, until_ms = log.flow_rate(fetched_ms)
            changes_ms = min(changes_ms, until_ms)
            lags.append(max(log.flow.written_by(fetched_ms) - cursor.position, 0))
            arriving.append(per_ms)
        return Demand(lags, arriving, self._handlers(cursors), changes_ms - fetched_ms, exact)

    def _handlers(self, cursors: list[LogCursor]) -> list[float]:
        if self._capacity.handlers_per_partition == 1:
            return [1] * len(cursors)
        return [self._capacity.counted_handlers(cursor.log.flow) for cursor in cursors]

    # Writing it down

    def stop(self, elapsed_ms: float) -> None:
        """End the period, with the records and commits of its first `elapsed_ms`."""
        assert self.period is not None
        period, self.period = self.period, None
        commit_ms = self._last_commit_ms(period, elapsed_ms)
        caught_up_ms = min(period.catch_up_ms, elapsed_ms)
        for until_ms in sorted({caught_up_ms, commit_ms, elapsed_ms} - {0}):
            if until_ms <= period.catch_up_ms:
                self._catch_up(self.start_ms + until_ms)
            else:
                self._keep_up(self.start_ms + until_ms)
            if until_ms == commit_ms:
                self._committer.note_commit(self.start_ms + until_ms)

    def _last_commit_ms(self, period: Period, elapsed_ms: float) -> float:
        """When in the period the latest commit was made, or zero."""
        if not self._commits_succeed:
            return 0.0
        interval_ms: float = self._committer.interval_ms
        if self._guarantee.commits_first or not interval_ms:
            return elapsed_ms
        first_ms = max(self._committer.due_ms - self.start_ms, 1e-3)
        if batch_ms := period.batch_ms:  # It commits only between batches.
            first_ms = ceil(first_ms / batch_ms) * batch_ms
            interval_ms = ceil(interval_ms / batch_ms) * batch_ms
        intervals = (elapsed_ms - first_ms + 1e-3) // interval_ms
        return min(first_ms + intervals * interval_ms, elapsed_ms) if intervals >= 0 else 0.0

    def _catch_up(self, until_ms: float) -> None:
        since_ms, self._batch.worked_to_ms = self._batch.worked_to_ms, until_ms
        fetched_ms = until_ms - self._latency_ms
        cursors, wants = [], []
        for cursor in self._cursors:
            if (want := cursor.log.flow.written_by(fetched_ms) - cursor.position) > 0:
                cursors.append(cursor)
                wants.append(want)
        served = self._capacity.share_out(wants, self._handlers(cursors), until_ms - since_ms)
        for cursor, want, size in zip(cursors, wants, served, strict=True):
            if size:
                self._handle(cursor, size, since_ms, until_ms, all_that_came=size == want)

    def _keep_up(self, until_ms: float) -> None:
        """This is where a large group spends its time, so it only lengthens spans if it can."""
        since_ms, self._batch.worked_to_ms = self._batch.worked_to_ms, until_ms
        fetched_ms, uncommitted = until_ms - self._latency_ms, self._positions.uncommitted
        for cursor in self._cursors:
            if (size := cursor.log.flow.written_by(fetched_ms) - cursor.position) > 0:
                span = cursor.keeping_up
                if span and span.offset + span.records == cursor.position:
                    span.records += size
                    cursor.position += size
                    uncommitted[cursor] = None
                else:
                    self._handle(cursor, size, since_ms, until_ms, all_that_came=True)

    def _handle(
        self, cursor: LogCursor, size: int, since_ms: float, until_ms: float, *, all_that_came: bool
    ) -> None:
        log, offset, member = cursor.log, cursor.position, self._consumer.name
        as_they_came = all_that_came and offset >= log.flow.written_by(since_ms - self._latency_ms)
        if as_they_came:
            step_ms = 1 / log.flow.per_ms
            start_ms = log.flow.sent_ms(offset) + self._latency_ms - step_ms
        else:
            start_ms, step_ms = since_ms, (until_ms - since_ms) / size
        run = Run(cursor, offset, size, None, log.deletions)
        if self._guarantee.transactional:
            self._ledger.transact(member, run, start_ms, step_ms)
        else:
            self._ledger.note_handled(member, run, start_ms, step_ms)
            cursor.keeping_up = self._ledger.last_span(log.partition) if as_they_came else None
        self._positions.move(cursor, offset + size)
