"""Session timeouts. A session needs a timer only while its member's heartbeats have stopped."""

from collections.abc import Callable
from dataclasses import dataclass

from simulator.engine.coordinator.effects import Step


@dataclass(slots=True, eq=False)
class _Session:
    member_id: str
    timeout_ms: int
    on_expiry: Callable[[str], None]
    heard_at_ms: int = 0
    timer_set: bool = False


class Sessions:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._open: dict[str, _Session] = {}
        self._heartbeating: set[str] = set()  # This is true of members, so it outlives a failover.

    def open(self, member_id: str, timeout_ms: int, on_expiry: Callable[[str], None]) -> None:
        """If `on_expiry` spares the member, its session runs again from the next `touch`."""
        self._open[member_id] = _Session(member_id, timeout_ms, on_expiry)
        self.touch(member_id)

    def close(self, member_id: str) -> None:
        del self._open[member_id]

    def close_all(self) -> None:
        self._open.clear()

    def touch(self, member_id: str) -> None:
        """The member has shown a sign of life."""
        session = self._open[member_id]
        session.heard_at_ms = self._step.now
        if not session.timer_set and member_id not in self._heartbeating:
            self._set_timer(session)

    def heartbeats_started(self, member_id: str) -> None:
        self._heartbeating.add(member_id)

    def heartbeats_stopped(self, member_id: str, last_at_ms: int) -> None:
        self._heartbeating.discard(member_id)
        self.heard_at(member_id, last_at_ms)

    def heard_at(self, member_id: str, last_at_ms: int) -> None:
        """A sign of life that was not simulated when it came."""
        if session := self._open.get(member_id):
            session.heard_at_ms = max(session.heard_at_ms, last_at_ms)
            if not session.timer_set:
                self._set_timer(session)

    def _left_ms(self, session: _Session) -> int:
        return session.heard_at_ms + session.timeout_ms - self._step.now

    def _set_timer(self, session: _Session) -> None:
        session.timer_set = True
        self._step.after(max(self._left_ms(session), 0), self._check, session)

    def _check(self, session: _Session) -> None:
        session.timer_set = False
        member_id = session.member_id
        if member_id in self._heartbeating or self._open.get(member_id) is not session:
            return
        if self._left_ms(session) > 0:
            self._set_timer(session)
        else:
            session.on_expiry(member_id)
