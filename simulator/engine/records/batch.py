"""The records that a member has in hand. They are finished one after another, at an even pace."""

from collections import deque

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.records.consumer import GUARANTEES, WorkerProcess
from simulator.engine.records.cursor import LogCursor, Run
from simulator.engine.records.ledger import Ledger
from simulator.engine.records.positions import LogCursors


class BatchInHand:
    def __init__(
        self, consumer: WorkerProcess, positions: LogCursors, ledger: Ledger, clock: Clock
    ) -> None:
        self.size = 0
        self.step_ms = 1_000 / consumer.settings.rate
        """From one record to the next. It is shorter where handlers work side by side."""
        self.worked_to_ms = 0.0
        """Kept exact, so that no rate is bent by whole milliseconds."""
        self._member = consumer.name
        self._transactional = GUARANTEES[consumer.settings.delivery].transactional
        self._positions = positions
        self._ledger = ledger
        self._clock = clock
        self._runs: deque[Run] = deque()

    @property
    def ends_ms(self) -> int:
        return max(int(self.worked_to_ms + self.size * self.step_ms), self._clock.now)

    @property
    def current_partition(self) -> trace.Partition | None:
        return self._runs[0].cursor.log.partition if self._runs else None

    def touches(self, partitions: trace.Partitions) -> bool:
        return any(run.cursor.log.partition in partitions for run in self._runs)

    def take(self, cursor: LogCursor, most: int) -> None:
        log, offset = cursor.log, cursor.position
        end = min(offset + most, log.high_watermark)
        self._positions.move(cursor, end)
        if end < log.high_watermark:
            self._positions.readable[cursor] = None
        listed = min(max(offset, log.first_listed), end)
        if offset < listed:
            self._runs.append(Run(cursor, offset, listed - offset, None, log.deletions))
        if listed < end:
            records = log.records[listed - log.first_listed : end - log.first_listed]
            self._runs.append(Run(cursor, listed, end - listed, records, log.deletions))
        self.size += end - offset

    def put_back(self) -> None:
        for run in self._runs:
            self._positions.rewind(run.cursor, run.offset)
        self._runs.clear()
        self.size = 0

    def put_back_all_but_one(self) -> None:
        current = self._pop(1)
        self.put_back()
        self._runs.append(current)
        self.size = 1

    def begin(self) -> None:
        """The handlers start now, unless they are still on the last record of earlier work."""
        self.worked_to_ms = max(self.worked_to_ms, self._clock.now)

    def finished_by_now(self) -> int:
        finished = int((self._clock.now - self.worked_to_ms) / self.step_ms)
        return min(max(finished, 0), self.size)

    def finish(self, count: int) -> None:
        """Write the first `count` records down as handled."""
        while count:
            run = self._pop(count)
            if self._transactional:
                self._ledger.transact(self._member, run, self._clock.now, 0)
            else:
                self._ledger.note_handled(self._member, run, self.worked_to_ms, self.step_ms)
            self.worked_to_ms += run.size * self.step_ms
            count -= run.size

    def _pop(self, most: int) -> Run:
        run = self._runs.popleft()
        if run.size > most:
            self._runs.appendleft(run.part(most, run.size))
            run = run.part(0, most)
        self.size -= run.size
        return run
