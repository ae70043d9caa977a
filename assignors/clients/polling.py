"""Hands records to an application that asks for them: `poll`, `consume` and iteration."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from kafka.structs import TopicPartition

from assignors.clients.core import TICK, Core
from assignors.delivery.partition import Turn
from assignors.delivery.policy import Policy

_POLLING = Policy()


class Polling:
    """A record counts as consumed when it is returned, and is committed by a later call."""

    def __init__(
        self,
        core: Core,
        auto_commit_interval: float | None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        """`interrupted` says that the client has something other than a record to return."""
        self._core, self._interrupted = core, interrupted
        core.committer.auto_commit = auto_commit_interval is not None
        self._interval = auto_commit_interval or 0.0
        self._commit_at = monotonic() + self._interval
        self._turn: Turn | None = None

    def at_hand(self) -> Any:
        """The next record if that takes no lock, or else None."""
        turn = self._turn
        if turn is None or (done := turn.done) == len(turn.records) or monotonic() > turn.deadline:
            return None
        turn.done = done + 1
        return turn.records[done]

    def one(self, seconds: float) -> Any:
        """The next record, or None."""
        self._turn = turn = self._next_turn(10_000, monotonic() + seconds)
        if turn is None:
            return None
        turn.done = 1
        return turn.records[0]

    def many(
        self, most: int, seconds: float, *, wait_for_all: bool = False
    ) -> list[tuple[TopicPartition, list[Any]]]:
        """Up to `most` records, as soon as there are any."""
        core, taken = self._core, []
        turn = self._next_turn(most, monotonic() + seconds, most if wait_for_all else 1)
        with core.lock:
            while turn is not None:
                if turn.error is None:  # Or else it is raised by the next call.
                    turn.done = len(turn.records)
                    taken.append((turn.lane.partition.name, turn.records))
                    most -= turn.done
                core.scheduler.finish(turn, now := monotonic(), first=turn.error is not None)
                turn = core.consumption.take(now, most) if most and turn.done else None
        return taken

    def end_turn(self) -> None:
        if self._turn is not None:
            with self._core.lock:
                self._core.scheduler.finish(self._turn, monotonic())
            self._turn = None

    def _next_turn(self, most: int, deadline: float, least: int = 1) -> Turn | None:
        core, consumption = self._core, self._core.consumption
        self.end_turn()
        if core.scheduler.policy is not _POLLING:
            with core.lock:
                core.feed.drop_unconfirmed()
                consumption.use(_POLLING, handled=False)
        tried = False
        while not core.closed:
            core.serve()
            with core.lock:
                now = monotonic()
                if now >= self._commit_at and core.committer.auto_commit:
                    self._commit_at = now + self._interval
                    core.committer.commit_progress(now)
                    core.wake()
                core.scheduler.accepting = True
                last_try = (tried and now >= deadline) or self._interrupted()
                enough = (
                    last_try or core.scheduler.buffered >= least or consumption.ends.reader_blocked
                )
                if enough and (turn := consumption.take(now, most)) is not None:
                    turn.worker = threading.get_ident()
                    if turn.error is None:
                        return turn
                    core.scheduler.finish(turn, now)
                    consumption.refetch(turn.lane.partition)  # The next attempt may succeed.
                    raise turn.error
            if last_try:
                break
            tried = True
            core.fill(max(min(deadline - now, TICK), 0), ahead=False, then_play=enough)
        return None
