"""A member's handlers: they fetch batches, handle them at their rate, and commit."""

from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Mapping
from math import ceil, inf
from typing import Literal, NamedTuple, Protocol

from assignors.protocol.client import Offsets
from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.member.models import ClientModel
from simulator.engine.records import fast_forward
from simulator.engine.records.cursor import Cursor, Run
from simulator.engine.records.ledger import Ledger
from simulator.engine.records.skips import Skip
from simulator.scenario.settings import Settings
from simulator.trace import Partition


class Guarantee(NamedTuple):
    commits_first: bool = False
    transactional: bool = False
    """A batch's effects and its marker are written together, when the batch ends."""


GUARANTEES = {
    "at-most-once": Guarantee(commits_first=True),
    "at-least-once": Guarantee(),
    "effectively-once": Guarantee(transactional=True),
}


class CommitPath(Protocol):
    @property
    def needs_next_poll(self) -> bool: ...

    def commit(self, offsets: Mapping[Partition, int]) -> bool: ...

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, int]: ...

    def commits_will_succeed(self) -> bool: ...

    def note_commits(self, offsets: Mapping[Partition, int], last_at_ms: int) -> None: ...


class Consumer(Protocol):
    name: str
    settings: Settings
    model: ClientModel

    @property
    def membership(self) -> CommitPath: ...

    def poll(self) -> None: ...

    def away_until(self, back_at_ms: int) -> None: ...


class Worker:
    """While it is fast-forwarding its state is out of date, so every way in calls `interrupt`."""

    def __init__(self, consumer: Consumer, ledger: Ledger, clock: Clock) -> None:
        settings = consumer.settings
        self._consumer = consumer
        self._settings = settings
        self._ledger = ledger
        self._clock = clock
        self._delivery = GUARANTEES[settings.delivery]
        self._note = ledger.transact if self._delivery.transactional else ledger.note_handled
        batch_size, self._commit_interval_ms = consumer.model.pace(settings)
        self._capacity = fast_forward.Capacity(
            1_000 / settings.rate, settings.concurrency, batch_size
        )
        self._latency_ms = ledger.cluster.fetch_delay_ms + self._capacity.step_ms
        self._cursors: dict[Partition, Cursor] = {}
        self._flowing: list[Cursor] = []  # Steady traffic does not wake them.
        self._readable: OrderedDict[Cursor, None] = OrderedDict()  # A dict is a slow queue.
        self._uncommitted: dict[Cursor, None] = {}
        self._start_uncommitted: set[Cursor] = set()  # To be committed before their first record.
        self._fetches_by_poll = consumer.model.fetches_by_poll and not self._delivery.transactional
        self._prefetched: dict[Cursor, int] | None = None  # Empty while that fetch still waits.
        self._busy = False
        self._in_hand: deque[Run] = deque()
        self._left = 0  # Records in hand.
        self._step_ms = self._capacity.step_ms  # From one of those to the next.
        self._worked_to_ms = 0.0  # Kept exact, so that no rate is bent by whole milliseconds.
        self._batch_ends_ms: int | None = None
        self._commit_due_ms = 0
        self._commit_timer_ms = -1
        self._fetch_pending = False
        self._arrival_ms = -1
        self._skip: Skip | None = None
        self._batches_until_plan = 0

    @property
    def busy(self) -> bool:
        """It has a batch in hand, so it is not polling."""
        if self._skip:
            self.interrupt()
        return self._busy

    def hold(self, partitions: trace.Partitions) -> None:
        """Keep the positions in partitions that stay. Start new ones from the group's commit."""
        self.interrupt()
        for partition in sorted(self._cursors.keys() - partitions):
            cursor = self._cursors.pop(partition)
            self._note_skipped(cursor, range(cursor.position, cursor.committed), "stopped")
            del cursor.log.readers[cursor]
            self._readable.pop(cursor, None)
            self._uncommitted.pop(cursor, None)
            self._start_uncommitted.discard(cursor)
        gained = sorted(partitions - self._cursors.keys())
        committed = self._consumer.membership.committed(gained) if gained else {}
        for partition in gained:
            if log := self._ledger.cluster.log(partition):
                offset = committed.get(partition, 0)
                self._cursors[partition] = cursor = Cursor(self.wake, log, offset, offset)
                log.readers[cursor] = self._readable[cursor] = None
                if partition not in committed:
                    self._reset(cursor)
        self._flowing = [cursor for cursor in self._cursors.values() if cursor.log.flowing]
        self._commit_due_ms = self._clock.now + self._commit_interval_ms

    def offsets(self) -> dict[Partition, Offsets]:
        self.interrupt()
        self._read_flows()
        return {
            partition: Offsets(cursor.position, cursor.log.high_watermark)
            for partition, cursor in self._cursors.items()
        }

    def _reset(self, cursor: Cursor) -> None:
        if self._settings.offset_reset == "latest":
            cursor.log.take_in_flow()
            cursor.position = cursor.log.high_watermark
            self._uncommitted[cursor] = None
            self._note_skipped(cursor, range(cursor.position), "offset reset")
            if self._consumer.model.commits_its_start:
                self._start_uncommitted.add(cursor)

    def _note_skipped(
        self, cursor: Cursor, offsets: range, cause: Literal["stopped", "offset reset"]
    ) -> None:
        if offsets:
            now, group, name = self._clock.now, self._ledger.group, self._consumer.name
            self._ledger.emit(trace.Skipped(now, group, name, cursor.log.partition, offsets, cause))

    # Fetching

    @property
    def has_records(self) -> bool:
        self.interrupt()
        self._read_flows()
        return any(c.position < c.log.high_watermark and c.log.online for c in self._readable)

    def _read_flows(self) -> None:
        for cursor in self._flowing:
            cursor.log.take_in_flow()
            if cursor.position < cursor.log.high_watermark:
                self._readable[cursor] = None

    def wake(self, cursor: Cursor) -> None:
        if self._skip:
            if cursor.position < cursor.log.first_listed and cursor in self._readable:
                return  # The new records wait behind those that it is working through.
            self.interrupt()
        self._readable[cursor] = None
        if self._busy:
            if self._prefetched == {}:
                self._prefetched = {cursor: cursor.log.high_watermark}
        elif not self._fetch_pending:
            self._fetch_pending = True
            self._clock.after(self._ledger.cluster.fetch_delay_ms, self._on_fetched)

    def _on_fetched(self) -> None:
        self._fetch_pending = False
        self._consumer.poll()

    def fetch(self) -> None:
        """Take the next batch in hand, if there is one."""
        if self.busy:
            return
        if self._flowing:
            self._read_flows()
        if self._start_uncommitted and not self._commit_start():
            return
        if self._readable or self._flowing:
            interval_ms = self._commit_interval_ms
            if interval_ms and not self._uncommitted and self._commit_due_ms <= self._clock.now:
                # The commit timer went on ticking while there was nothing to commit.
                self._commit_due_ms = self._clock.next_tick(self._commit_due_ms, interval_ms)
            if self._ledger.cluster.counts_records and self._fast_forward():
                return
            self._take()
        if not self._left:
            self.commit_if_due()
            self._await_arrival()
        elif self._delivery.commits_first and not self.commit():
            self._put_back()
        if self._left:
            self._busy = True
            self.resume()
        elif self._uncommitted and self._commit_timer_ms < self._commit_due_ms > self._clock.now:
            self._commit_timer_ms = self._commit_due_ms
            self._clock.at(self._commit_due_ms, self._consumer.poll)

    def _commit_start(self) -> bool:
        waiting = any(
            cursor.position < cursor.log.high_watermark or cursor.log.flowing
            for cursor in self._start_uncommitted
        )
        return not waiting or self.commit()

    def _await_arrival(self) -> None:
        if self._flowing and self._arrival_ms <= self._clock.now:
            first_ms = min(cursor.log.next_arrival_ms() for cursor in self._flowing)
            if first_ms < inf:
                first_ms += self._ledger.cluster.fetch_delay_ms
                self._arrival_ms = max(ceil(first_ms), self._clock.now + 1)
                self._clock.at(self._arrival_ms, self._poll_if_idle)

    def _poll_if_idle(self) -> None:
        if not (self._skip or self._busy):
            self._consumer.poll()

    def _next_readable(self) -> Cursor | None:
        while self._readable:
            cursor, _ = self._readable.popitem(last=False)
            log = cursor.log
            if cursor.position < log.high_watermark and log.online:
                self._uncommitted[cursor] = None
                if self._delivery.transactional:
                    done = self._ledger.processed(log.partition, log.deletions)
                    cursor.position = min(max(cursor.position, done), log.high_watermark)
                if cursor.position < log.high_watermark:
                    return cursor
        return None

    def _take(self) -> None:
        step_ms, concurrency, room = self._capacity
        if concurrency == 1:
            if self._prefetched:
                room = self._take_prefetched(self._prefetched, room)
            if not self._left:
                while room and (cursor := self._next_readable()):
                    room -= self._take_from(cursor, room)
            # A poll that empties the buffer sends a fetch, whose answer the next poll returns.
            self._prefetched = None
            if self._fetches_by_poll and room and not self._flowing:
                self._prefetched = {each: each.log.high_watermark for each in self._readable}
            return
        # One handler for each partition, side by side, until the first of them has no more.
        cursors: list[Cursor] = []
        while len(cursors) < concurrency and (cursor := self._next_readable()):
            cursors.append(cursor)
        if cursors:
            shortest = min(cursor.log.high_watermark - cursor.position for cursor in cursors)
            for cursor in cursors:
                self._take_from(cursor, min(shortest, ceil(room / len(cursors))))
            self._step_ms = step_ms / len(cursors)

    def _take_prefetched(self, ends: dict[Cursor, int], room: int) -> int:
        for cursor, end in ends.items():
            count = min(room, end - cursor.position, cursor.log.high_watermark - cursor.position)
            if count > 0 and cursor in self._readable and cursor.log.online:
                del self._readable[cursor]
                self._uncommitted[cursor] = None
                room -= self._take_from(cursor, count)
        return room

    def _take_from(self, cursor: Cursor, most: int) -> int:
        log, offset = cursor.log, cursor.position
        cursor.position = end = min(offset + most, log.high_watermark)
        if end < log.high_watermark:
            self._readable[cursor] = None
        listed = min(max(offset, log.first_listed), end)
        if offset < listed:
            self._in_hand.append(Run(cursor, offset, listed - offset, None, log.deletions))
        if listed < end:
            records = log.records[listed - log.first_listed : end - log.first_listed]
            self._in_hand.append(Run(cursor, listed, end - listed, records, log.deletions))
        self._left += end - offset
        return end - offset

    def _put_back(self) -> None:
        for cursor, offset, *_ in self._in_hand:
            if self._cursors.get(cursor.log.partition) is cursor:
                cursor.position = min(cursor.position, offset)
                self._readable[cursor] = self._uncommitted[cursor] = None
        self._in_hand.clear()
        self._left = 0

    # Handling

    def resume(self) -> None:
        if self.busy and self._batch_ends_ms is None:
            self._worked_to_ms = max(self._worked_to_ms, self._clock.now)
            self._time_batch()

    def _time_batch(self) -> None:
        ends_ms = max(int(self._worked_to_ms + self._left * self._step_ms), self._clock.now)
        self._batch_ends_ms = ends_ms
        self._clock.at(ends_ms, self._end_batch)
        self._consumer.away_until(ends_ms)

    def suspend(self) -> None:
        """Stop in mid-batch. The record that the handler is on is not finished."""
        self.interrupt()
        if self._batch_ends_ms is not None:
            self._batch_ends_ms = None
            if not self._delivery.transactional:
                self._handle(self._finished())

    def _finished(self) -> int:
        finished = int((self._clock.now - self._worked_to_ms) / self._step_ms)
        return min(max(finished, 0), self._left)

    def _end_batch(self) -> None:
        if self._batch_ends_ms == self._clock.now:
            self._batch_ends_ms, self._busy = None, False
            self._handle(self._left)
            self._consumer.poll()

    def _handle(self, count: int) -> None:
        self._left -= count
        name, step_ms, together = self._consumer.name, self._step_ms, self._delivery.transactional
        while count:
            run = self._in_hand.popleft()
            if run.size > count:
                self._in_hand.appendleft(run.part(count, run.size))
                run = run.part(0, count)
            if together:
                self._note(name, run, self._clock.now, 0)
            else:
                self._note(name, run, self._worked_to_ms, step_ms)
            self._worked_to_ms += run.size * step_ms
            count -= run.size

    # Fast-forwarding

    def _fast_forward(self) -> bool:
        """Start a stretch, if it has only counted records to work on."""
        if self._batches_until_plan:
            self._batches_until_plan -= 1
            return False
        now, membership = self._clock.now, self._consumer.membership
        cursors = [c for c in dict.fromkeys([*self._readable, *self._flowing]) if c.log.online]
        demands, horizon_ms, exact = [], inf, False
        for cursor in cursors:
            log = cursor.log
            if log.first_listed < log.high_watermark > cursor.position:
                if cursor.position >= log.first_listed:
                    return False
                exact = True  # Listed records wait behind the counted ones.
            if self._delivery.transactional:
                done = self._ledger.processed(log.partition, log.deletions)
                if cursor.position < done <= log.first_listed:
                    cursor.position, self._uncommitted[cursor] = done, None
            per_ms, until_ms = log.flow_rate(now - self._latency_ms)
            horizon_ms = min(horizon_ms, until_ms + self._latency_ms - now)
            lag = log.flow.written_by(now - self._latency_ms) - cursor.position
            demands.append(fast_forward.Demand(max(lag, 0), per_ms))
        stretch = fast_forward.plan(demands, self._capacity, horizon_ms, exact=exact)
        if not (stretch or self._flowing):  # A plan looks at every partition, and a batch at few.
            self._batches_until_plan = len(cursors) // max(self._capacity.batch_size, 100)
        if not stretch or stretch.duration_ms < 1 or membership.needs_next_poll:
            return False
        if max(stretch.batch_ms, self._capacity.step_ms) > self._settings.max_poll_interval_ms:
            return False
        commits = membership.commits_will_succeed()
        if self._delivery.commits_first and not commits:
            return False
        if cursors and cursors[0] not in cursors[0].log.readers:
            return True  # Asking the coordinator has cost the member its partitions, or its life.
        self._worked_to_ms = start_ms = max(self._worked_to_ms, now)
        self._skip = skip = Skip(
            stretch, start_ms, cursors, commits, self._capacity, self._latency_ms
        )
        self._ledger.cluster.fast_forwarding[self] = None
        self._clock.at(int(start_ms + stretch.duration_ms), self._end_stretch, skip)
        return True

    def _end_stretch(self, skip: Skip) -> None:
        if self._skip is skip:
            self._write_down(skip, skip.stretch.duration_ms)
            self._consumer.poll()

    def interrupt(self) -> None:
        """End a stretch now, in the state that batch after batch would have led to."""
        if (skip := self._skip) is None:
            return
        elapsed_ms = max(self._clock.now - skip.start_ms, 0)
        if batch_ms := skip.stretch.batch_ms:
            self._write_down(skip, elapsed_ms // batch_ms * batch_ms)
            self._take()
        else:
            self._write_down(skip, elapsed_ms)
        if not self._left:
            self._clock.after(0, self._poll_if_idle)
            return
        if self._delivery.commits_first:
            self._note_commits(self._worked_to_ms)
        self._busy = True
        self._time_batch()

    def _write_down(self, skip: Skip, elapsed_ms: float) -> None:
        self._skip = None
        del self._ledger.cluster.fast_forwarding[self]
        period_ms = 0 if self._delivery.commits_first else self._commit_interval_ms
        commit_ms = skip.last_commit_ms(elapsed_ms, self._commit_due_ms, period_ms)
        for stop_ms in sorted({min(skip.stretch.catch_up_ms, elapsed_ms), commit_ms, elapsed_ms}):
            if stop_ms > 0:
                self._work_until(skip, skip.start_ms + stop_ms)
                if stop_ms == commit_ms:
                    self._note_commits(self._worked_to_ms)
        self._read_flows()

    def _work_until(self, skip: Skip, until_ms: float) -> None:
        since_ms, self._worked_to_ms = self._worked_to_ms, until_ms
        for run, start_ms, step_ms in skip.handled(since_ms, until_ms):
            self._note(self._consumer.name, run, start_ms, step_ms)
            run.cursor.position += run.size
            self._uncommitted[run.cursor] = None

    def _note_commits(self, at_ms: float) -> None:
        if offsets := {cursor.log.partition: cursor.position for cursor in self._uncommitted}:
            self._consumer.membership.note_commits(offsets, min(int(at_ms), self._clock.now))
            self._committed(list(self._uncommitted))
        self._commit_due_ms = int(at_ms) + self._commit_interval_ms

    # Committing and stopping

    def commit_if_due(self) -> None:
        if self._uncommitted and self._clock.now >= self._commit_due_ms:
            self.commit()

    def commit(self, only: trace.Partitions | None = None) -> bool:
        self.interrupt()
        cursors = [c for c in self._uncommitted if only is None or c.log.partition in only]
        if cursors:
            if not self._consumer.membership.commit({c.log.partition: c.position for c in cursors}):
                return False
            self._committed(cursors)
            self._commit_due_ms = self._clock.now + self._commit_interval_ms
        return True

    def _committed(self, cursors: Iterable[Cursor]) -> None:
        for cursor in cursors:
            cursor.committed = cursor.position
            self._uncommitted.pop(cursor, None)
            self._start_uncommitted.discard(cursor)
        self._ledger.divergence.progressed = True

    def stop_after_this_record(self, among: trace.Partitions | None = None) -> Partition | None:
        """Put the rest of the batch back, if it touches these. Returns that record's partition."""
        if not self.busy:
            return None
        if self._left > 1 and any(
            among is None or run.cursor.log.partition in among for run in self._in_hand
        ):
            working = self._batch_ends_ms is not None
            if working:
                self._handle(min(self._finished(), self._left - 1))
            first = self._in_hand.popleft()
            if first.size > 1:
                self._in_hand.appendleft(first.part(1, first.size))
            self._put_back()
            self._in_hand.append(first.part(0, 1))
            self._left = 1
            if working:
                self._time_batch()
        return self._in_hand[0].cursor.log.partition if self._in_hand else None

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
        for cursor in self._cursors.values():
            if cursor.position < cursor.committed:
                self._ledger.on_truncation(cursor.log.partition, cursor.position, deleted=False)

    def _drop_batch(self) -> None:
        self.suspend()
        self._put_back()
        self._busy = False
