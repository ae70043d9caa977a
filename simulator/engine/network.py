"""Carries messages between a group's members and its coordinator, with delays and outages."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from kafka import errors

from assignors.network.messages import Heartbeat, Leave, Request
from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.coordinator.effects import Alert, Reply, Timer
from simulator.engine.coordinator.service import GroupCoordinator
from simulator.engine.messages import (
    Connection,
    HeartbeatByName,
    HeartbeatsStarted,
    HeartbeatsStopped,
    Message,
)
from simulator.engine.metadata import Snapshot


class Listener(Protocol):
    def on_reply(self, request: Request, outcome: Any) -> None:
        """The answer to a request that was given to `send`."""

    def on_disturbance(self) -> None:
        """Commits that would have succeeded so far may fail from now on."""

    def on_heartbeat_due(self) -> None:
        """The next heartbeat must really be sent, and now is its time."""


class GroupNetwork:
    """The only holder of the coordinator. It gives it the time, and carries out its effects."""

    def __init__(
        self, coordinator: GroupCoordinator, clock: Clock, emit: Callable[[trace.Event], None]
    ) -> None:
        self.clock = clock
        self.links: dict[str, Link] = {}
        """Those of the running processes, by member name."""
        self.has_coordinator = True
        """False during a failover, when FindCoordinator fails."""
        self._coordinator = coordinator
        self._emit = emit
        self._awaiting_coordinator: list[Callable[[], None]] = []

    def exchange(self, sender: Connection, request: Message) -> Any:
        """Hand a request over. Returns the coordinator's answer, if it has one at once."""
        answer = self._coordinator.receive(self.clock.now, sender, request)
        self.carry_out()
        return answer

    def arrive(self, link: "Link", request: Request) -> None:
        if self.has_coordinator:
            answer = self.exchange(link.connection, request)
        else:
            answer = None if type(request) is Leave else errors.NotCoordinatorError()
        if answer is not None:
            link.answer(request, answer)

    def _expire(self, timer: Timer) -> None:
        self._coordinator.expire(timer)
        self.carry_out()

    def carry_out(self) -> None:
        for effect in self._coordinator.take_effects():
            if isinstance(effect, Reply):
                if link := self._link_of(effect.to):
                    link.answer(effect.request, effect.outcome)
            elif isinstance(effect, Timer):
                self.clock.at(effect.at_ms, self._expire, effect)
            elif isinstance(effect, Alert):
                for connection in effect.to:
                    if link := self._link_of(connection):
                        link.listener.on_disturbance()
                        link.alert()
            else:
                self._emit(effect)

    def _link_of(self, connection: Connection) -> "Link | None":
        """None if that process has ended."""
        link = self.links.get(connection.client_id)
        return link if link and link.connection is connection else None

    def on_metadata(self, snapshot: Snapshot) -> None:
        self._coordinator.on_metadata(self.clock.now, snapshot)
        self.carry_out()

    def lose_coordinator(self) -> None:
        for link in self.links.values():
            link.listener.on_disturbance()
        self.has_coordinator = False
        self._coordinator.unload(self.clock.now)
        self.carry_out()

    def find_coordinator(self) -> None:
        self.has_coordinator = True
        self._coordinator.load(self.clock.now)
        self.carry_out()
        for link in self.links.values():
            link.heartbeat_at(self.clock.now)
        waiting, self._awaiting_coordinator = self._awaiting_coordinator, []
        for action in waiting:
            action()

    def when_coordinator_is_found(self, action: Callable[[], None]) -> None:
        if self.has_coordinator:
            action()
        else:
            self._awaiting_coordinator.append(action)


class Link:
    """One process's connection to its coordinator, and the rhythm of its heartbeats.

    Like TCP, it keeps order and loses nothing while its process lives: an outage only delays.
    """

    listener: Listener

    def __init__(
        self,
        connection: Connection,
        network: GroupNetwork,
        delay: Callable[[], int],
        heartbeat_interval_ms: int,
    ) -> None:
        self.connection = connection
        self.up = True
        self.network = network
        self.heartbeat: Heartbeat | HeartbeatByName | None = None
        """What it sends every `heartbeat_interval_ms`. None while its heartbeats have stopped."""
        self.heartbeat_interval_ms = heartbeat_interval_ms
        self._clock = network.clock
        self._delay = delay
        self._last_arrival_ms = 0
        self._held: list[Callable[[], None]] = []
        self._heartbeats_since_ms = 0
        self._last_heartbeat_ms = 0
        self._heartbeat_due_ms: int | None = None
        self.interval_after: Callable[[int], int] | None = None
        """While heartbeats are faster than usual: the interval that follows one at some time."""
        network.links[connection.client_id] = self

    @property
    def reaches_coordinator(self) -> bool:
        return self.up and self.network.has_coordinator

    def send(self, request: Request) -> None:
        """The request and its answer each take a delay."""
        if self.up:
            self._last_arrival_ms = max(self._last_arrival_ms, self._clock.now + self._delay())
            self._clock.at(self._last_arrival_ms, self.network.arrive, self, request)
        else:
            self._held.append(partial(self.send, request))

    def exchange(self, request: Message) -> Any:
        """A round trip in one step, for a request that the coordinator answers at once."""
        return self.network.exchange(self.connection, request)

    def answer(self, request: Request, outcome: object) -> None:
        self._clock.after(self._delay(), self._receive, request, outcome)

    def after_delay(self, action: Callable[[], None]) -> None:
        """For the answer of another broker than the coordinator."""
        self._clock.after(self._delay(), action)

    def _receive(self, request: Request, outcome: object) -> None:
        if self.up:
            self.listener.on_reply(request, outcome)
        else:
            self._held.append(partial(self._receive, request, outcome))

    def go_down(self) -> None:
        self.listener.on_disturbance()
        self.up = False
        self.stop_heartbeats()

    def come_up(self) -> None:
        self.up = True
        held, self._held = self._held, []
        for action in held:
            action()
        self.heartbeat_at(self._clock.now)

    def reconnect(self) -> None:
        """Give up on all that the outage has held up."""
        self._held.clear()

    def close(self) -> None:
        self.go_down()
        del self.network.links[self.connection.client_id]

    # Heartbeats that would succeed are computed, and not sent.

    def start_heartbeats(self, heartbeat: Heartbeat | HeartbeatByName) -> None:
        """Count from now. Stop them before the member id changes."""
        self.heartbeat = heartbeat
        self._heartbeats_since_ms = self._clock.now
        self.network.exchange(self.connection, HeartbeatsStarted(heartbeat))

    def stop_heartbeats(self) -> None:
        self._heartbeat_due_ms = None
        if heartbeat := self.heartbeat:
            self._last_heartbeat_ms = last_ms = self.last_heartbeat_ms()
            self.heartbeat = None
            self.network.exchange(self.connection, HeartbeatsStopped(heartbeat.member_id, last_ms))

    def _rhythm(self) -> tuple[int, int]:
        """A time at which it sent a heartbeat, and the interval that it has kept since."""
        while self.interval_after:
            interval_ms = self.interval_after(self._heartbeats_since_ms)
            if interval_ms >= self.heartbeat_interval_ms:
                self.interval_after = None
            elif self._clock.now < self._heartbeats_since_ms + interval_ms:
                return self._heartbeats_since_ms, interval_ms
            else:
                self._heartbeats_since_ms += interval_ms
        return self._heartbeats_since_ms, self.heartbeat_interval_ms

    def last_heartbeat_ms(self) -> int:
        if self.heartbeat is None:
            return self._last_heartbeat_ms
        now, (since_ms, interval_ms) = self._clock.now, self._rhythm()
        return now - (now - since_ms) % interval_ms

    def next_heartbeat_ms(self) -> int:
        return self._clock.next_tick(*self._rhythm())

    @property
    def alerted(self) -> bool:
        """A real heartbeat is due, and may bring news."""
        return self._heartbeat_due_ms is not None

    def alert(self) -> None:
        if self.heartbeat is not None and self._heartbeat_due_ms is None:
            self.heartbeat_at(self.next_heartbeat_ms())

    def heartbeat_at(self, at_ms: int) -> None:
        """Really send a heartbeat. Its round trip is one step, taken when the answer is back."""
        self._heartbeat_due_ms = due_ms = at_ms + self._delay()
        self._clock.at(due_ms, self._fall_due)

    def _fall_due(self) -> None:
        if self._heartbeat_due_ms == self._clock.now and self.up:
            self._heartbeat_due_ms = None
            self.listener.on_heartbeat_due()
