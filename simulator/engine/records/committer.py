"""A member's commits, and when the next one is due."""

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.divergence import Divergence
from simulator.engine.records.consumer import WorkerProcess
from simulator.engine.records.cursor import LogCursor
from simulator.engine.records.positions import LogCursors


class CommitSchedule:
    def __init__(
        self, consumer: WorkerProcess, positions: LogCursors, divergence: Divergence, clock: Clock
    ) -> None:
        self.interval_ms = consumer.model.commit_interval_ms(consumer.settings)
        self.due_ms = 0
        self._consumer = consumer
        self._positions = positions
        self._divergence = divergence
        self._clock = clock
        self._timer_ms = -1
        self._runs_on_a_timer = not consumer.model.has_own_membership
        """`GroupConsumer` instead commits as soon as it has progress and the interval is past."""

    @property
    def is_due(self) -> bool:
        return bool(self._positions.uncommitted) and self._clock.now >= self.due_ms

    def on_assignment(self) -> None:
        if self._runs_on_a_timer:
            self.due_ms = self._clock.now + self.interval_ms

    def skip_idle_intervals(self) -> None:
        """The timer went on ticking while there was nothing to commit."""
        idle = not self._positions.uncommitted and self.due_ms <= self._clock.now
        if idle and self._runs_on_a_timer and self.interval_ms:
            self.due_ms = self._clock.next_tick(self.due_ms, self.interval_ms)

    def poll_when_due(self) -> None:
        """For a member that is idle, and would otherwise not poll again."""
        if self._positions.uncommitted and self.due_ms > max(self._timer_ms, self._clock.now):
            self._timer_ms = self.due_ms
            self._clock.at(self.due_ms, self._consumer.poll)

    def commit(self, only: trace.Partitions | None) -> bool:
        uncommitted = self._positions.uncommitted
        cursors = [each for each in uncommitted if only is None or each.log.partition in only]
        if cursors:
            if not self._consumer.membership.commit(_offsets(cursors)):
                return False
            self._note_committed(cursors)
            if only is None:
                self.due_ms = self._clock.now + self.interval_ms
        return True

    def note_commit(self, at_ms: float) -> None:
        """The positions were committed then, in a period that was fast-forwarded."""
        if cursors := list(self._positions.uncommitted):
            last_at_ms = min(int(at_ms), self._clock.now)
            self._consumer.membership.note_commits(_offsets(cursors), last_at_ms)
            self._note_committed(cursors)
        self.due_ms = int(at_ms) + self.interval_ms

    def _note_committed(self, cursors: list[LogCursor]) -> None:
        self._positions.note_committed(cursors)
        self._divergence.progressed = True


def _offsets(cursors: list[LogCursor]) -> dict[trace.Partition, int]:
    return {cursor.log.partition: cursor.position for cursor in cursors}
