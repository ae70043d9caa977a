"""One consumer process, put together, with what a scenario can do to it."""

from typing import TypeAlias

from simulator import trace
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.classic import ClassicClient
from simulator.engine.member.consumer import ConsumerClient
from simulator.engine.member.context import Context
from simulator.engine.member.faults import Faults
from simulator.engine.member.group_consumer.classic import ClassicGroupConsumer
from simulator.engine.member.group_consumer.consumer import Kip848GroupConsumer
from simulator.engine.network import Link
from simulator.engine.records.capacity import handlers_per_partition
from simulator.scenario import resolved

_Client: TypeAlias = ClassicClient | ConsumerClient | ClassicGroupConsumer | Kip848GroupConsumer
_CLIENTS: dict[tuple[str, bool], type[_Client]] = {
    ("classic", False): ClassicClient,
    ("consumer", False): ConsumerClient,
    ("classic", True): ClassicGroupConsumer,
    ("consumer", True): Kip848GroupConsumer,
}
_GRACE_MS = 30_000


class ConsumerProcess:
    def __init__(self, spec: resolved.ScenarioMember, context: Context, link: Link) -> None:
        self.spec = spec
        self.application = SimulatedApplication(spec, context)
        kind = _CLIENTS[spec.settings.protocol, self.application.model.has_own_membership]
        self.client = kind(spec, context, self.application, link)
        self.faults = Faults(self.application, self.client, context)
        self._context = context

    def start(self) -> None:
        """Build its assignors. It joins at its first poll."""
        spec, context = self.spec, self._context
        self.client.start()
        context.emit(
            trace.Started(
                context.clock.now,
                context.group,
                spec.name,
                spec.topics,
                spec.instance_id,
                spec.settings.rack,
                self.client.cooperative,
                spec.settings.delivery,
                spec.settings.rate,
                spec.settings.concurrency,
                handlers_per_partition(spec.settings),
            )
        )

    def subscribe(self, topics: tuple[str, ...]) -> None:
        context = self._context
        if topics != self.client.topics:
            context.emit(trace.Subscribed(context.clock.now, context.group, self.spec.name, topics))
            self.client.subscribe(topics)

    def shut_down(self) -> None:
        if self.client.hand_over():
            self._context.clock.after(_GRACE_MS, self.close)
        else:
            self.close()

    def close(self) -> None:
        """Commit and leave. A frozen process can do neither, and is killed."""
        application = self.application
        if application.running and application.worker and self.client.link.up:
            application.worker.finish()
        if application.running:
            self.client.leave()
            application.stop("leave")

    def crash(self) -> None:
        self.application.stop("crash")
