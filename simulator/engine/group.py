"""One consumer group: its coordinator, its processes, and whether they have come to rest."""

from collections.abc import Callable, Hashable

from assignors.protocol.codec import Assignment, write_assignment
from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.cluster import Cluster
from simulator.engine.coordinator import Coordinator
from simulator.engine.interfaces import Assignors, Host
from simulator.engine.member import Member
from simulator.engine.messages import Grant, Plan
from simulator.engine.records.ledger import Ledger
from simulator.engine.states import State
from simulator.errors import InputError, quote
from simulator.scenario import resolved
from simulator.scenario.settings import Cluster as ClusterSettings

MOST_ROUNDS = 200
MOST_REPEATED_ROUNDS = 8
"""With nothing disturbing it, a group has diverged after this many rounds of either kind."""


class Halted(Exception):
    """Unwinds the step in which a group was halted. The other groups go on."""


class Group:
    def __init__(
        self,
        name: str,
        settings: ClusterSettings,
        cluster: Cluster,
        clock: Clock,
        choices: Choices,
        host: Host,
        written: trace.Trace,
    ) -> None:
        self.name = name
        self.clock = clock
        self.host = host
        self.publisher = cluster.publisher
        self.sending_until_ms = cluster.sending_until_ms
        self.emit = written.events.append
        self.coordinator = Coordinator(
            name, clock, choices, self._observe, settings.initial_rebalance_delay_ms
        )
        self.members: dict[str, Member] = {}
        self.restless: set[Member] = set()
        self._unchecked: set[str] = set()  # Those whose seat may have changed since last looked at.
        self.halted = False
        self.ledger: Ledger | None = None
        if cluster.keeps_records:
            self.ledger = Ledger(name, cluster, self.coordinator.offsets, written)
        self._settings = settings
        self._cluster = cluster
        self._choices = choices
        self._outage_ends_ms: int | None = None
        self._awaiting_coordinator: list[Callable[[], None]] = []
        self._rounds = 0
        self._outcomes: set[Hashable] = set()
        self._progress = 0
        self._reason = ""
        self._slow_member: str | None = None

    def build_assignors(self, member: resolved.Member, client: Member) -> Assignors:
        return self.host.assignors(self.name, member, client, self._cluster.load)

    def delays(self, member: str) -> Callable[[], int]:
        return self._choices.delays(self.name, member, self._settings.network_delay_ms)

    def start(self, spec: resolved.Group) -> None:
        members = [self._launch(member) for member in spec.members.values()]
        if spec.assignment is None or not members:
            for member in members:
                member.poll()
            return
        for member in members:
            instance_id = spec.members[member.name].instance_id
            member.member_id = self._choices.member_id(self.name, member.name, instance_id)
        requests = [member.join_request() for member in members]
        if not set(requests[0].protocols).intersection(*(each.protocols for each in requests)):
            raise InputError(f"{quote(self.name)} cannot start settled: it shares no assignor")
        grants = {
            m.member_id: Grant.of(write_assignment(Assignment(spec.assignment[m.name], b"")))
            for m in members
        }
        seats = [(member.link, request) for member, request in zip(members, requests, strict=True)]
        protocol = self.coordinator.start_settled(seats, Plan(grants, None))
        topics = tuple(sorted({topic for request in requests for topic in request.topics}))
        self.restless.update(members)
        for member in members:
            leads = topics if member is members[0] else None
            member.resume_in(protocol, grants[member.member_id], leads)

    def join(self, spec: resolved.Member) -> None:
        self._launch(spec).poll()

    def _launch(self, spec: resolved.Member) -> Member:
        self.members[spec.name] = member = Member(spec, self)
        member.start()
        return member

    # Coordinator failover

    def fail_over(self, for_ms: int) -> None:
        self.coordinator.unload()
        self._outage_ends_ms = max(self._outage_ends_ms or 0, self.clock.now + for_ms)
        self.clock.after(for_ms, self._end_outage)

    def when_available(self, action: Callable[[], None]) -> None:
        if self.coordinator.available:
            action()
        else:
            self._awaiting_coordinator.append(action)

    def _end_outage(self) -> None:
        if self._outage_ends_ms != self.clock.now or self.halted:
            return
        self._outage_ends_ms = None
        self.disturb()
        self.coordinator.reload()
        for member in self.members.values():
            self.restless.add(member)
            member.link.beat_at(self.clock.now)
        waiting, self._awaiting_coordinator = self._awaiting_coordinator, []
        for action in waiting:
            action()

    # Coming to rest

    def at_rest(self, member: Member) -> None:
        if member in self.restless:
            self.restless.remove(member)
            self._unchecked.add(member.name)
            if not self.restless:
                self.report_if_settled(final=False)

    def report_if_settled(self, *, final: bool) -> None:
        coordinator = self.coordinator
        if (
            coordinator.state is State.STABLE
            and not self.restless
            and len(coordinator.roster.seats) == len(self.members)
            and self._all_seated()
        ):
            self.emit(trace.Settled(self.clock.now, self.name, final))

    def _all_seated(self) -> bool:
        generation, seats = self.coordinator.generation, self.coordinator.roster.seats
        while self._unchecked:
            member = self.members.get(self._unchecked.pop())
            if member and not (member.generation == generation and member.member_id in seats):
                self._unchecked.add(member.name)
                return False
        return True

    # Failing to

    def disturb(self) -> None:
        """Something outside the assignor has happened that may take rounds to absorb."""
        self._rounds = 0
        self._outcomes.clear()
        self._slow_member = None

    def _observe(self, event: trace.Event) -> None:
        self.emit(event)
        if isinstance(event, trace.RebalanceStarted):
            self._reason = event.reason
        elif isinstance(event, trace.GenerationFormed):
            self._unchecked.update(self.members)
        elif isinstance(event, trace.Removed):
            self._unchecked.add(event.member)
            self._disturb_if_progress()
            member = self.members.get(event.member)
            if member is None or not member.link.up:
                self.disturb()
        elif isinstance(event, trace.Assigned):
            # The first rounds after a disturbance are the usual case, and not worth comparing.
            plan = event.shares if self._rounds > 2 else ()
            self._count(frozenset((share.member, share.partitions) for share in plan))

    def count_poll_timeout(self, member: str) -> None:
        self._disturb_if_progress()
        if member in self._outcomes:
            self._slow_member = member
        self._count(member)

    def _disturb_if_progress(self) -> None:
        if self.ledger and self.ledger.progress != self._progress:
            self._progress = self.ledger.progress
            self.disturb()

    def _count(self, outcome: Hashable) -> None:
        self._rounds += 1
        self._outcomes.add(outcome)
        repeats = self._rounds - len(self._outcomes)
        if self._rounds >= MOST_ROUNDS or repeats >= MOST_REPEATED_ROUNDS + len(self.members):
            reason = self._reason
            if self._slow_member is not None:
                reason = f"{self._slow_member} takes longer over a batch than its max_poll_interval"
            now, generation = self.clock.now, self.coordinator.generation
            raise self.halt(trace.Diverged(now, self.name, generation, self._rounds, reason))

    def halt(self, why: trace.Diverged | trace.AssignorFailed) -> Halted:
        """Simulate this group no further. The caller raises what is returned."""
        self.emit(why)
        self.halted = True
        self.coordinator.unload()
        for member in list(self.members.values()):
            member.abort()
        return Halted()
