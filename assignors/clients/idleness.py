"""When a consumer has been without records for its `consumer_timeout_ms`."""

import math
from time import monotonic

from assignors.clients.core import Core


class Idleness:
    """Time spent joining, looking up offsets, or fetching a known backlog is not idle time."""

    def __init__(self, core: Core, limit: float) -> None:
        self._core, self._limit = core, limit
        self._busy_at = self._began = monotonic()

    def expired(self) -> bool:
        if not 0 <= self._limit < math.inf:
            return False
        with self._core.lock:
            now = monotonic()
            if self._is_busy(now):
                self._busy_at = now
                return False
            return now >= max(self._busy_at, self._core.scheduler.progress_at) + self._limit

    def _is_busy(self, now: float) -> bool:
        core = self._core
        member, partitions = core.member, core.consumption.partitions.values()
        if core.scheduler.running:
            return True
        if member.route.unreachable_since is None:
            if member.active and not member.settled:
                return True
            if any(each.buffered and each.open for each in partitions):
                return True
        if now > max(self._began, core.scheduler.progress_at) + core.settings.request_timeout:
            return False  # Whatever it waits for is not coming.
        awaited = (p for p in partitions if p.exists and not p.paused)
        return (
            core.feed.holds_records
            or not member.metadata.known
            or (member.active and not member.settled)
            or any(p.end is None or p.unfetched or not p.readable for p in awaited)
        )
