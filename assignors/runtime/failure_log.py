"""What is logged of failing records: never an error's message, which may quote the record."""

import logging
import math
import traceback

from assignors.delivery.errors import DatabaseBusyError
from assignors.delivery.lane import Action, Verdict
from assignors.delivery.records import RecordPosition

log = logging.getLogger("assignors.consumer")

_QUIET_SECONDS = 1.0
_MOST_KINDS = 1000


class FailureLog:
    """Every dead letter, each new kind of error with its stack, and the rest once a second."""

    def __init__(self) -> None:
        self._kinds: set[tuple[type, str, int]] = set()
        self._logged_at, self._unlogged = -math.inf, 0

    def note(self, position: RecordPosition, verdict: Verdict, now: float) -> None:
        if verdict.action in (Action.RAISE, Action.LEAVE):
            return
        error = verdict.error
        if isinstance(error, DatabaseBusyError):
            error = error.__cause__ or error
        stack = self._stack_if_new(error)
        is_due = now >= self._logged_at + _QUIET_SECONDS
        if not (stack or is_due or verdict.action is Action.DEAD_LETTER):
            self._unlogged += 1
            return
        more = f", after {self._unlogged:,} failures not shown" if self._unlogged else ""
        what = _what_happens(verdict)
        log.warning("Record at %s: %s (%s)%s%s", position, what, type(error).__name__, more, stack)
        self._logged_at, self._unlogged = now, 0

    def _stack_if_new(self, error: BaseException) -> str:
        frames = [*traceback.walk_tb(error.__traceback__)]
        file, line = (frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ("", 0)
        kind = type(error), file, line
        if kind in self._kinds or len(self._kinds) >= _MOST_KINDS:
            return ""
        self._kinds.add(kind)
        stack = "".join(traceback.format_tb(error.__traceback__))
        return f"\nTraceback (most recent call last):\n{stack}{type(error).__name__}"


def _what_happens(verdict: Verdict) -> str:
    if isinstance(verdict.error, DatabaseBusyError):
        return "waits for the database"
    return {
        Action.RETRY: f"attempt {verdict.attempt} failed",
        Action.WAIT: "waits for the end of an outage",
        Action.SPLIT: "its batch failed, and is tried in parts",
        Action.DEAD_LETTER: "goes to dead_letter",
    }[verdict.action]
