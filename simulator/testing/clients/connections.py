"""Carries a member's requests to the simulated brokers."""

from collections.abc import Callable
from functools import partial

from kafka import errors

from assignors.network.messages import Committed, Join, Request, Sync
from simulator.engine.messages import Connection
from simulator.testing.brokers.brokers import SimulatedBrokers
from simulator.testing.clients.link import ProcessLink
from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.virtual.threads import Threads, Wakeup, to_ms


class SimulatedConnections:
    def __init__(
        self,
        consumer: ObservedConsumer,
        threads: Threads,
        link: ProcessLink,
        brokers: SimulatedBrokers,
        on_commit: Callable[[], None],
    ) -> None:
        """`on_commit` is called when a broker has taken one, and the member cannot tell yet."""
        settings = consumer.settings
        self._sender = Connection(
            consumer.name,
            settings.instance_id,
            round(settings.session_timeout * 1_000),
            round(settings.rebalance_timeout * 1_000),
            settings.rack,
            settings.remote_assignor,
        )
        self._consumer, self._link, self._brokers = consumer, link, brokers
        self._clock, self._on_commit = threads.clock, on_commit
        self._wakeup = Wakeup(threads)
        self._deadlines_ms: dict[Request, float] = {}
        self._outcomes: list[tuple[Request, object]] = []
        self._last_arrival_ms = 0

    def send(self, request: Request) -> None:
        self._consumer.follow_member()
        if isinstance(request, Join | Sync):
            for abandoned in [each for each in self._deadlines_ms if isinstance(each, Join | Sync)]:
                del self._deadlines_ms[abandoned]
        now = self._clock.now
        self._deadlines_ms[request] = now + to_ms(request.timeout)
        self._last_arrival_ms = max(self._last_arrival_ms, now + self._link.delay_ms())
        self._link.deliver_at(self._last_arrival_ms, self._arrive, request)

    def poll(self, seconds: float) -> list[tuple[Request, object]]:
        self._consumer.follow_member()
        deadlines, timeout_ms = self._deadlines_ms, to_ms(seconds)
        if deadlines:
            timeout_ms = max(min(timeout_ms, min(deadlines.values()) - self._clock.now), 0)
        self._wakeup.wait(timeout_ms)
        now = self._clock.now
        for request in [each for each, at_ms in deadlines.items() if at_ms <= now]:
            silence = f"the simulated broker did not answer in {request.timeout:g} s"
            self._receive(request, errors.KafkaTimeoutError(silence))
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def wake(self) -> None:
        self._wakeup.set()

    def close(self) -> None:
        self._consumer.follow_member()

    def _arrive(self, request: Request) -> None:
        """One that has been given up on went down with its connection."""
        if request in self._deadlines_ms:
            answer = partial(self._answer, request)
            self._brokers.receive(self._sender, self._consumer.settings, request, answer)

    def _answer(self, request: Request, outcome: object) -> None:
        if isinstance(outcome, Committed):
            self._on_commit()
        self._link.deliver(self._receive, request, outcome)

    def _receive(self, request: Request, outcome: object) -> None:
        if self._deadlines_ms.pop(request, None) is not None:
            self._outcomes.append((request, outcome))
            self._wakeup.set()
