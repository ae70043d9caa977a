"""When a consumer has been without records for its `consumer_timeout_ms`."""

import math

from assignors.delivery import inspection
from assignors.runtime.monitor import Monitor

_SHORTEST_WAIT = 0.05


class Idleness:
    def __init__(self, monitor: Monitor, limit: float) -> None:
        self._monitor, self._limit = monitor, math.inf if limit < 0 else limit
        self._busy_at = self._began = monitor.clock.now()
        self._was_busy = False

    @property
    def next_check_in(self) -> float:
        if self._was_busy:
            return max(self._limit, _SHORTEST_WAIT)
        return max(self._expires_at() - self._monitor.clock.now(), 0)

    def has_expired(self) -> bool:
        return self._limit < math.inf and self._monitor.read(self._has_expired)

    def _has_expired(self, now: float) -> bool:
        is_busy = inspection.is_busy(self._monitor.machine, now, self._began)
        if is_busy or self._was_busy:
            self._busy_at = now
        self._was_busy = is_busy
        return not is_busy and now >= self._expires_at()

    def _expires_at(self) -> float:
        return max(self._busy_at, self._monitor.machine.scheduler.progress_at) + self._limit
