"""A consumer's connection to its coordinator: delays, outages and computed heartbeats."""

from collections.abc import Callable
from typing import Any, Protocol

from simulator.engine.clients import BRISK_INTERVAL_MS
from simulator.engine.clock import Clock
from simulator.engine.coordinator import Coordinator
from simulator.engine.messages import NO_MEMBER_ID, Error, Grant, Joined


class Listener(Protocol):
    def on_reply(self, reply: Joined | Grant | Error, member_id: str) -> None: ...

    def on_heartbeat_due(self) -> None: ...


class Link:
    """Like TCP, it keeps order and loses nothing while its process lives: an outage only delays."""

    def __init__(
        self,
        name: str,
        listener: Listener,
        clock: Clock,
        coordinator: Coordinator,
        delay: Callable[[], int],
        heartbeat_interval_ms: int,
    ) -> None:
        self.name = name
        self.beating_as: str | None = None
        self.up = True
        self._listener = listener
        self._clock = clock
        self._coordinator = coordinator
        self._delay = delay
        self._interval_ms = heartbeat_interval_ms
        self._last_arrival_ms = 0
        self._held: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self._beating_since_ms = 0
        self._brisk_until_ms = 0
        self._last_heartbeats: dict[str, int] = {}
        self._beat_due_ms: int | None = None

    def send(self, request: Callable[..., None], *arguments: object) -> None:
        if self.up:
            at_ms = self._clock.now + self._delay()
            if at_ms > self._last_arrival_ms:
                self._last_arrival_ms = at_ms
            self._clock.at(self._last_arrival_ms, request, *arguments)
        else:
            self._held.append((self.send, (request, *arguments)))

    def answer(self, reply: Joined | Grant | Error, member_id: str = NO_MEMBER_ID) -> None:
        self._clock.after(self._delay(), self._receive, reply, member_id)

    def _receive(self, reply: Joined | Grant | Error, member_id: str) -> None:
        if self.up:
            self._listener.on_reply(reply, member_id)
        else:
            self._held.append((self._receive, (reply, member_id)))

    def go_down(self) -> None:
        self.up = False
        self.fall_silent()

    def come_up(self) -> None:
        self.up = True
        held, self._held = self._held, []
        for action, arguments in held:
            action(*arguments)
        self.beat_at(self._clock.now)

    def start_heartbeats(self, member_id: str) -> None:
        self.beating_as = member_id
        self._beating_since_ms = self._clock.now

    def beat_briskly(self, for_ms: int) -> None:
        self._brisk_until_ms = self._clock.now + for_ms

    def _rhythm(self) -> tuple[int, int]:
        """A time at which it sent a heartbeat, and the interval that it has kept since."""
        since_ms, until_ms = self._beating_since_ms, self._brisk_until_ms
        if until_ms <= since_ms:
            return since_ms, self._interval_ms
        brisk_ms = min(self._interval_ms, BRISK_INTERVAL_MS)
        last_brisk_ms = until_ms + (since_ms - until_ms) % brisk_ms
        if self._clock.now < last_brisk_ms:
            return since_ms, brisk_ms
        return last_brisk_ms, self._interval_ms

    def stop_heartbeats(self) -> None:
        """For a join, during which the session does not run."""
        if self.beating_as is not None:
            self._last_heartbeats[self.beating_as] = self.last_heartbeat(self.beating_as)
        self.beating_as = self._beat_due_ms = None

    def fall_silent(self) -> None:
        self.stop_heartbeats()
        self._coordinator.watch(self)

    def last_heartbeat(self, member_id: str) -> int:
        if member_id != self.beating_as:
            return self._last_heartbeats.get(member_id, 0)
        now, (since_ms, interval_ms) = self._clock.now, self._rhythm()
        return now - (now - since_ms) % interval_ms

    def nudge(self) -> None:
        if self.beating_as is not None and self._beat_due_ms is None:
            self.beat_at(self._clock.next_tick(*self._rhythm()))

    def beat_at(self, at_ms: int) -> None:
        """Really send a heartbeat. Its round trip is one step, taken when the answer is back."""
        self._beat_due_ms = at_ms + self._delay()
        self._clock.at(self._beat_due_ms, self._beat)

    def _beat(self) -> None:
        if self._beat_due_ms == self._clock.now and self.up:
            self._beat_due_ms = None
            self._listener.on_heartbeat_due()
