"""One consumer group: its offsets, its processes, and the network to its coordinator."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from assignors.network.messages import Join
from simulator import trace
from simulator.engine import memory
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.cluster import ClusterState
from simulator.engine.coordinator.service import GroupCoordinator
from simulator.engine.divergence import Divergence, Halted
from simulator.engine.interfaces import CallFailed, GroupSpec, Host
from simulator.engine.member.consumer import ConsumerClient
from simulator.engine.member.context import Context
from simulator.engine.member.group_consumer.consumer import Kip848GroupConsumer
from simulator.engine.member.models import MODELS
from simulator.engine.member.process import ConsumerProcess
from simulator.engine.messages import Connection, MemberAssignment
from simulator.engine.network import GroupNetwork, Link
from simulator.engine.records.ledger import Ledger
from simulator.errors import InputError, quote
from simulator.scenario import resolved
from simulator.scenario.settings import ClusterSettings

_ASSIGNMENTS_KEPT = 32_768
_KIP_848 = (ConsumerClient, Kip848GroupConsumer)


class SimulatedGroup:
    def __init__(
        self,
        name: str,
        settings: ClusterSettings,
        cluster: ClusterState,
        clock: Clock,
        choices: Choices,
        host: Host,
        written: trace.Trace,
    ) -> None:
        self.name = name
        self.halted = False
        self.offsets = offsets = written.handled[name].committed
        """What the group has committed, under whichever protocol."""
        self._clock = clock
        self._memory = cluster.memory
        self._emit = written.events.append
        self._broker_assignor = cache(host.broker_assignor)
        decode = lru_cache(_ASSIGNMENTS_KEPT)(self._decode_assignment)
        self._coordinator = GroupCoordinator(
            name, settings, choices, offsets, self._assign, cluster.publisher.snapshot, decode
        )
        self._network = GroupNetwork(self._coordinator, clock, self._observe)
        cluster.publisher.coordinators.append(self._network.on_metadata)
        self._consumer_heartbeat_interval_ms = settings.consumer_heartbeat_interval_ms
        self.divergence = divergence = Divergence(name, clock, self._network.links)
        ledger = None
        if cluster.keeps_records:
            ledger = Ledger(name, cluster, offsets, divergence, written)
        self._context = Context(
            name,
            clock,
            self._emit,
            written.notes,
            cluster,
            host,
            choices,
            divergence,
            ledger,
            decode,
            settings.consumer_session_timeout_ms,
        )
        self._network_delay_ms = settings.network_delay_ms
        self._processes: dict[str, ConsumerProcess] = {}
        self._outage_ends_ms: int | None = None

    def _observe(self, event: trace.Event) -> None:
        self._emit(event)
        if type(event) is trace.TargetComputed:
            each = memory.MEMBER_TARGET if event.leader is None else memory.MEMBER_REBALANCE
            self._memory.spend(each * len(event.new_parts))
        self.divergence.observe(event)

    def _decode_assignment(self, encoded: bytes) -> MemberAssignment:
        assignment = MemberAssignment.decode(encoded)
        self._memory.spend(memory.REASSIGNED_PARTITION * len(assignment.partitions))
        return assignment

    def _assign(
        self, name: str, epoch: int, spec: GroupSpec
    ) -> tuple[str, Mapping[str, trace.Partitions]]:
        try:
            assignor = self._broker_assignor(name)
            return assignor.name, assignor.assign(spec)
        except CallFailed as failure:
            what = failure.call, failure.problem, failure.where, failure.error
            why = trace.AssignorFailed(self._clock.now, self.name, "the broker", epoch, *what)
            raise Halted(why) from failure

    def running(self, name: str) -> ConsumerProcess | None:
        process = self._processes.get(name)
        return process if process and process.application.running else None

    def start(self, spec: resolved.ScenarioGroup) -> None:
        processes = [self._launch(member) for member in spec.members.values()]
        if spec.assignment is None or not processes:
            for process in processes:
                process.application.poll()
            return
        clients = [each.client for each in processes if not isinstance(each.client, _KIP_848)]
        for client in clients:
            member = spec.members[client.link.connection.client_id]
            client.member_id = self._context.choices.member_id(
                self.name, member.name, member.instance_id
            )
        assignments = {
            each.client.member_id: MemberAssignment.of(spec.assignment[each.spec.name])
            for each in processes
        }
        if len(clients) < len(processes):
            self._start_reconciled(processes, assignments)
            return
        joins = [(client.link.connection, client.join_request()) for client in clients]
        if not set(joins[0][1].protocols).intersection(*(join.protocols for _, join in joins)):
            raise InputError(f"{quote(self.name)} cannot start settled: it shares no assignor")
        protocol = self._coordinator.start_stable(joins, assignments)
        self._network.carry_out()
        topics = tuple(sorted(set[str]().union(*{client.topics for client in clients})))
        for client in clients:
            leads = topics if client is clients[0] else None
            client.resume_in(protocol, assignments[client.member_id], leads)

    def _start_reconciled(
        self, processes: Sequence[ConsumerProcess], assignments: Mapping[str, MemberAssignment]
    ) -> None:
        clients = [process.client for process in processes]
        joins = [client.join_request() for client in clients]
        self._coordinator.start_reconciled(
            [
                (client.link.connection, join, assignments[client.member_id].partitions)
                for client, join in zip(clients, joins, strict=True)
            ]
        )
        self._network.carry_out()
        for client, join in zip(clients, joins, strict=True):
            protocol = next(iter(join.protocols)) if isinstance(join, Join) else ""
            client.resume_in(protocol, assignments[client.member_id], None)

    def join(self, spec: resolved.ScenarioMember) -> None:
        if handing_over := self.running(spec.name):
            handing_over.close()
        self._launch(spec).application.poll()

    def _launch(self, spec: resolved.ScenarioMember) -> ConsumerProcess:
        delay = self._context.choices.delays(self.name, spec.name, self._network_delay_ms)
        interval_ms = MODELS[spec.settings.client].heartbeat_interval_ms(spec.settings)
        if spec.settings.protocol == "consumer":  # The broker decides.
            interval_ms = self._consumer_heartbeat_interval_ms
        settings = spec.settings
        connection = Connection(
            spec.name,
            spec.instance_id,
            settings.session_timeout_ms,
            settings.max_poll_interval_ms,
            settings.rack,
            settings.remote_assignor,
        )
        link = Link(connection, self._network, delay, interval_ms)
        self._processes[spec.name] = process = ConsumerProcess(spec, self._context, link)
        process.start()
        return process

    def fail_over(self, for_ms: int) -> None:
        self._network.lose_coordinator()
        self._outage_ends_ms = max(self._outage_ends_ms or 0, self._clock.now + for_ms)
        self._clock.after(for_ms, self._end_outage)

    def _end_outage(self) -> None:
        if self._outage_ends_ms == self._clock.now and not self.halted:
            self._outage_ends_ms = None
            self.divergence.disturb()
            self._network.find_coordinator()

    def halt(self, why: trace.Diverged | trace.AssignorFailed) -> None:
        """Simulate this group no further."""
        self._emit(why)
        self.halted = True
        self._network.lose_coordinator()
        for process in self._processes.values():
            if process.application.running:
                process.application.halt()
