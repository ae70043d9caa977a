"""Hands records to an application that asks for them: `poll`, `consume` and iteration."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kafka.structs import TopicPartition

from assignors.delivery.lane import Turn
from assignors.delivery.policy import MAX_BATCH
from assignors.runtime.application import Application
from assignors.runtime.fetching import Fetcher
from assignors.runtime.idleness import Idleness
from assignors.runtime.monitor import Monitor

# An iterator notices within this long that the consumer has handed over.
_LONGEST_WAIT = 1.0


class Polling:
    """A record counts as consumed when it is returned, and is committed by a later call."""

    def __init__(self, monitor: Monitor, application: Application, fetcher: Fetcher) -> None:
        self._monitor, self._application, self._fetcher = monitor, application, fetcher
        self._machine, self._clock, self._now = monitor.machine, monitor.clock, monitor.clock.now
        self._has_event: Callable[[], bool] = lambda: False
        self._turn: Turn | None = None

    def return_early_if(self, has_event: Callable[[], bool]) -> None:
        """`has_event` says that the client has something other than a record to return."""
        self._has_event = has_event

    def at_hand(self) -> Any:
        """The next record if that takes no lock, or else None."""
        turn = self._turn
        if turn is None or (done := turn.done) == len(turn.records) or self._now() > turn.deadline:
            return None
        turn.done = done + 1
        return turn.records[done]

    def one(self, seconds: float) -> Any:
        """The next record, or None."""
        self._turn = turn = self._next_turn(MAX_BATCH, self._now() + seconds)
        if turn is None:
            return None
        turn.done = 1
        return turn.records[0]

    def next_unless_idle(self, idle_limit: float) -> Any:
        """The next record. None once the consumer is idle, closed or has handed over."""
        idleness, machine = Idleness(self._monitor, idle_limit), self._machine
        while not (machine.closed or machine.has_handed_over):
            seconds = min(idleness.next_check_in, _LONGEST_WAIT)
            if (record := self.one(seconds)) is not None or idleness.has_expired():
                return record
        return None

    def many(
        self, most: int, seconds: float, *, wait_for_all: bool = False
    ) -> list[tuple[TopicPartition, list[Any]]]:
        """Up to `most` records, as soon as there are any."""
        turn = self._next_turn(most, self._now() + seconds, most if wait_for_all else 1)
        return self._monitor.call(partial(self._consume, turn, most)) if turn else []

    def end_turn(self) -> None:
        if (turn := self._turn) is not None:
            self._monitor.call(partial(self._machine.finish, turn))
            self._turn = None

    def _consume(
        self, turn: Turn | None, most: int, now: float
    ) -> list[tuple[TopicPartition, list[Any]]]:
        taken = []
        while turn is not None:
            if turn.rejection is None:  # Or else it is raised by the next call.
                turn.done = len(turn.records)
                taken.append((turn.lanes[0].partition.name, turn.records))
                most -= turn.done
            self._machine.finish(turn, now, first=turn.rejection is not None)
            turn = self._machine.take(now, turn.worker, most) if most and turn.done else None
        return taken

    def _next_turn(self, most: int, deadline: float, least: int = 1) -> Turn | None:
        monitor, machine = self._monitor, self._machine
        monitor.refuse_fork()
        self.end_turn()
        if machine.handled or machine.scheduler.running:
            monitor.call(self._begin)
        has_read = False
        while not machine.closed:
            self._application.attend()
            last_try = (has_read and self._now() >= deadline) or self._has_event()
            # Even with no record buffered, lanes that are gone may have to be cleared away.
            enough = least == 1 or last_try or machine.totals.records >= least
            enough = enough or machine.fetch_buffer.blocked
            taken, commit_at = monitor.call(partial(self._take, most if enough else 0))
            if isinstance(taken, Exception):
                raise taken
            if taken or last_try:
                return taken
            has_read = True
            seconds = max(min(deadline, commit_at) - self._now(), 0)
            self._fetcher.fill(seconds, ahead=False, takes_turns=enough)
        return None

    def _begin(self, now: float) -> None:
        """An interrupt may have kept this thread's last turn from it."""
        self._machine.abandon_turns(now, self._clock.thread_id())
        self._machine.begin_polling(now)

    def _take(self, most: int, now: float) -> tuple[Turn | Exception | None, float]:
        machine = self._machine
        if machine.committer.commit_if_due(now):
            machine.want_step()
        machine.scheduler.start()
        turn = machine.take(now, self._clock.thread_id(), most) if most else None
        if turn and turn.rejection:
            partition = turn.lanes[0].partition
            machine.finish(turn, now)
            machine.owned.trim(partition, 0, now)  # The next attempt may succeed.
            return turn.rejection.error, now
        return turn, machine.committer.polled_commit_at()
