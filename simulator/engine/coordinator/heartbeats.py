"""When each member of the consumer protocol sends the heartbeats that are not simulated."""

from bisect import bisect_left, insort
from collections.abc import Container


class Heartbeats:
    def __init__(self, interval_ms: int) -> None:
        self._interval_ms = interval_ms
        self._phases: dict[str, int] = {}  # By member id, its place within the interval.
        self._in_turn: list[tuple[int, str]] = []

    def start(self, member_id: str, at_ms: int) -> None:
        self.stop(member_id)
        self._phases[member_id] = phase = at_ms % self._interval_ms
        insort(self._in_turn, (phase, member_id))

    def stop(self, member_id: str) -> bool:
        """Returns whether it was sending any."""
        if (phase := self._phases.pop(member_id, None)) is not None:
            del self._in_turn[bisect_left(self._in_turn, (phase, member_id))]
        return phase is not None

    def first(self, from_ms: int, among: Container[str]) -> str | None:
        """The member that is the first to send one, from that time on."""
        start = bisect_left(self._in_turn, (from_ms % self._interval_ms, ""))
        for step in range(len(self._in_turn)):
            _, member_id = self._in_turn[(start + step) % len(self._in_turn)]
            if member_id in among:
                return member_id
        return None
