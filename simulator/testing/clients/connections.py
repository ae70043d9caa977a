"""Carries a member's requests to the simulated brokers."""

from functools import partial
from typing import Protocol

from kafka import errors

from assignors.network.messages import Committed, Join, Request, Sync
from assignors.network.settings import MemberSettings
from simulator.engine.messages import Connection
from simulator.testing.brokers.brokers import Brokers
from simulator.testing.clients.link import ProcessLink
from simulator.testing.virtual.threads import Signal, Threads, to_ms


class Observer(Protocol):
    def after_step(self) -> None:
        """The member may have changed, and no broker can tell yet."""

    def on_commit(self) -> None:
        """A broker has taken a commit, and the member cannot tell yet."""


class SimulatedConnections:
    def __init__(
        self,
        name: str,
        settings: MemberSettings,
        threads: Threads,
        link: ProcessLink,
        brokers: Brokers,
        observer: Observer,
    ) -> None:
        self._sender = Connection(
            name,
            settings.instance_id,
            round(settings.session_timeout * 1_000),
            round(settings.rebalance_timeout * 1_000),
            settings.rack,
            settings.remote_assignor,
        )
        self._settings, self._link, self._brokers = settings, link, brokers
        self._clock, self._observer = threads.clock, observer
        self._signal = Signal(threads)
        self._deadlines_ms: dict[Request, float] = {}
        self._outcomes: list[tuple[Request, object]] = []
        self._last_arrival_ms = 0

    def send(self, request: Request) -> None:
        self._observer.after_step()
        if isinstance(request, Join | Sync):
            for abandoned in [each for each in self._deadlines_ms if isinstance(each, Join | Sync)]:
                del self._deadlines_ms[abandoned]
        now = self._clock.now
        self._deadlines_ms[request] = now + to_ms(request.timeout)
        self._last_arrival_ms = max(self._last_arrival_ms, now + self._link.delay_ms())
        self._link.deliver_at(self._last_arrival_ms, self._arrive, request)

    def poll(self, seconds: float) -> list[tuple[Request, object]]:
        self._observer.after_step()
        deadlines, timeout_ms = self._deadlines_ms, to_ms(seconds)
        if deadlines:
            timeout_ms = max(min(timeout_ms, min(deadlines.values()) - self._clock.now), 0)
        self._signal.wait(timeout_ms)
        now = self._clock.now
        for request in [each for each, at_ms in deadlines.items() if at_ms <= now]:
            silence = f"the simulated broker did not answer in {request.timeout:g} s"
            self._receive(request, errors.KafkaTimeoutError(silence))
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def wake(self) -> None:
        self._signal.set()

    def close(self) -> None:
        self._observer.after_step()

    def _arrive(self, request: Request) -> None:
        """One that has been given up on went down with its connection."""
        if request in self._deadlines_ms:
            answer = partial(self._answer, request)
            self._brokers.receive(self._sender, self._settings, request, answer)

    def _answer(self, request: Request, outcome: object) -> None:
        if isinstance(outcome, Committed):
            self._observer.on_commit()
        self._link.deliver(self._receive, request, outcome)

    def _receive(self, request: Request, outcome: object) -> None:
        if self._deadlines_ms.pop(request, None) is not None:
            self._outcomes.append((request, outcome))
            self._signal.set()
