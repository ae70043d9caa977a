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
        in_turn = self._in_turn
        start = bisect_left(in_turn, (from_ms % self._interval_ms, ""))
        member_ids = (in_turn[place][1] for place in range(start - len(in_turn), start))
        return next(filter(among.__contains__, member_ids), None)
