"""Notices an application that stands still, so that its member can leave and others take over."""

import logging
import math
from typing import NamedTuple

from assignors.delivery.errors import HandlerTimeoutError
from assignors.delivery.lane import Turn
from assignors.delivery.records import RecordFormat
from assignors.delivery.scheduler import Scheduler
from assignors.network.settings import MemberSettings

log = logging.getLogger("assignors.consumer")

_LOOKS_PER_POLL_INTERVAL = 10
_LONGEST_BETWEEN_LOOKS = 5.0


class _Seen(NamedTuple):
    done: int
    calls: int
    since: float


class Watchdog:
    def __init__(self, settings: MemberSettings, scheduler: Scheduler, form: RecordFormat) -> None:
        self.alive_at = -math.inf
        """When the application last asked for records."""
        self._settings, self._scheduler, self._format = settings, scheduler, form
        self._limit = settings.rebalance_timeout
        self._interval = self._limit / _LOOKS_PER_POLL_INTERVAL
        self._looked_at = -math.inf
        self._seen: dict[Turn, _Seen] = {}

    def note_alive(self, now: float) -> None:
        self.alive_at = now

    def next_step_at(self) -> float:
        return self._looked_at + self._interval

    def in_one_call_since(self, turn: Turn, now: float) -> float:
        seen = self._seen.get(turn, _Seen(0, 0, turn.began))
        return seen.since if seen[:2] == (turn.done, turn.calls) else now

    def check(self, now: float, *, handled: bool) -> bool | HandlerTimeoutError:
        """Whether it stands still. The error is for a handler that does."""
        if now < self._looked_at + min(self._interval, _LONGEST_BETWEEN_LOOKS):
            return False
        self._looked_at = now
        turns = self._scheduler.running if handled else {}
        self._seen = {t: _Seen(t.done, t.calls, self.in_one_call_since(t, now)) for t in turns}
        for turn, seen in self._seen.items():
            if now > seen.since + self._limit:
                return self._timeout_of(turn)
        if turns or now <= max(self.alive_at, self._scheduler.progress_at) + self._limit:
            return False
        log.warning(
            "Group %s: leaving, as the application has asked for no records in %g s",
            self._settings.group_id,
            self._limit,
        )
        return True

    def _timeout_of(self, turn: Turn) -> HandlerTimeoutError:
        position = self._format.position(turn.current_record())
        error = HandlerTimeoutError(
            f"the handler has spent over {self._limit:g} s, the poll interval, on {position}, so"
            f" this consumer has left group {self._settings.group_id!r}. Give the handler a"
            " timeout, or raise the poll interval"
        )
        vars(error)["record_position"] = position
        log.error("%s", error)
        return error
