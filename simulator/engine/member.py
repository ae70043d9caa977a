"""One consumer process: the client's side of the group protocol.

Heartbeats run in the background, but a rebalance advances only inside `poll()`.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, ParamSpec, TypeVar

from assignors.protocol.client import NO_GENERATION, Observer, OwnedPartitions
from simulator import trace
from simulator.engine.awareness import Awareness
from simulator.engine.clients import MODELS
from simulator.engine.faults import Faults
from simulator.engine.interfaces import CallFailed
from simulator.engine.link import Link
from simulator.engine.messages import NO_MEMBER_ID, Error, Grant, Join, Joined, Plan
from simulator.engine.metadata import RETRY_BACKOFF_MS, Metadata, View
from simulator.engine.records.worker import Worker
from simulator.scenario import resolved
from simulator.trace import NOTHING

if TYPE_CHECKING:
    from simulator.engine.group import Group

_FATAL = (Error.FENCED_INSTANCE_ID, Error.INCONSISTENT_GROUP_PROTOCOL)
_FUTILE_REJOINS = 3
_MOST_LOOKS = 2_000

P = ParamSpec("P")
T = TypeVar("T")


class Member:
    """To an assignor with `attach`, this is also the `Client`."""

    def __init__(self, spec: resolved.Member, group: "Group") -> None:
        self.name = spec.name
        self.settings = settings = spec.settings
        self.rack = settings.rack
        self.running = True
        self.member_id = NO_MEMBER_ID
        self.generation = NO_GENERATION
        self._spec = spec
        self._group = group
        self._clock = clock = group.clock
        self._coordinator = group.coordinator
        self._emit = group.emit
        self.model = MODELS[settings.client]
        self._topics = spec.topics
        view = View(
            group.publisher, clock, settings.metadata_max_age_ms, spec.topics, self._refresh
        )
        self._awareness = Awareness(view, spec.topics, leads_informed=self.model.leads_informed)
        self.faults = Faults(self, clock, group.disturb)
        self.link = Link(
            spec.name,
            self,
            clock,
            group.coordinator,
            group.delays(spec.name),
            settings.heartbeat_interval_ms,
        )
        self.worker = Worker(self, group.ledger, clock) if group.ledger else None

        self._held = NOTHING
        self._has_positions = False  # They outlast an eager revocation.
        self._unrevoked = NOTHING  # Lost in mid-join: kafka-python notices only after the sync.
        self._protocol = ""
        self._rejoin: str | None = "starts"  # Why it must join at its next poll.
        self.joining = False
        self._joined_topics = spec.topics
        self._granted: Grant | None = None  # Received, and to be adopted at the next poll.
        self._adopted = (NO_GENERATION, 0)  # A generation, and how often in a row.
        self._spinning = False
        self._rejoin_after_ms = 0
        self._refresh_due = False
        self._pause: trace.Pause | None = None

    def start(self) -> None:
        self._strategies = self._guarded(self._group.build_assignors, self._spec, self)
        self._emit(
            trace.Started(
                self._clock.now,
                self._group.name,
                self.name,
                self._topics,
                self._spec.instance_id,
                self.rack,
                self._strategies.cooperative,
                self.settings.delivery,
            )
        )

    def resume_in(self, protocol: str, grant: Grant, leads: tuple[str, ...] | None) -> None:
        """Be a member of generation 1 already, and its leader if given the group's topics."""
        self.generation, self._protocol, self._rejoin = 1, protocol, None
        if leads is not None:
            self._awareness.lead(leads)
        self._receive(grant)

    def _guarded(self, work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Do work that calls this member's assignors. If one of them fails, halt the group."""
        try:
            return work(*arguments, **options)
        except CallFailed as failure:
            now, group = self._clock.now, self._group
            what = failure.call, failure.problem, failure.where, failure.error
            failed = trace.AssignorFailed(now, group.name, self.name, self.generation, *what)
            raise group.halt(failed) from failure

    # What an assignor may ask

    def owned_partitions(self) -> OwnedPartitions:
        return OwnedPartitions(trace.by_topic(self._held), self.generation)

    def request_rejoin(self) -> None:
        self._rejoin = self._rejoin or "its assignor asks to rejoin"

    def watch(self, seconds: float, observer: Observer) -> None:
        """Looks go on while records are sent. In a very long scenario they are further apart."""
        if until_ms := self._group.sending_until_ms:
            period_ms = max(round(seconds * 1_000), until_ms // _MOST_LOOKS, 1)
            self._clock.after(period_ms, self._look, period_ms, observer)

    def _look(self, period_ms: int, observer: Observer) -> None:
        if not (self.running and self.worker) or self._clock.now > self._group.sending_until_ms:
            return
        self._clock.after(period_ms, self._look, period_ms, observer)
        if self in self._group.restless:
            return
        now, offsets = self._clock.now / 1_000, self.worker.offsets()
        self._guarded(self._group.host.guarded, "watch", observer, now, offsets)
        if self._rejoin:
            self._group.disturb()
            self.poll()

    # Polling

    def poll(self) -> None:
        """Go as far as the application's next `poll()` would, if it is free to call it."""
        worker, faults = self.worker, self.faults
        if not self.running:
            return
        if not faults.away and not (worker and worker.busy):
            faults.on_poll()
            if self._granted:
                self._adopt(self._granted)
            if worker:
                worker.commit_if_due()
            if self._rejoin and self.running and not self.joining:
                self._start_round()
        self.report()
        if worker and self.running and self._pause is None:
            worker.fetch()

    def report(self) -> None:
        faults = self.faults
        pause: trace.Pause | None = None
        if self._held:
            if faults.away:
                pause = faults.away
            elif not self.model.reads_during_rounds and (self.joining or self._spinning):
                pause = "rebalance"
            elif faults.coordinator_lost:
                pause = "cut"
        if pause != self._pause:
            self._pause = pause
            now, group = self._clock.now, self._group.name
            self._emit(
                trace.Paused(now, group, self.name, pause)
                if pause
                else trace.Resumed(now, group, self.name)
            )
        if self.running and (self.joining or self._rejoin or self._granted or faults.active):
            self._group.restless.add(self)
        else:
            self._group.at_rest(self)

    def _hold(self, partitions: trace.Partitions, cause: trace.Change) -> None:
        if self.worker:
            self.worker.hold(partitions)
        self._held = partitions
        if cause != "revoked":
            self._has_positions = bool(partitions)
        now, group = self._clock.now, self._group.name
        self._emit(
            trace.Held(now, group, self.name, self.member_id, self.generation, partitions, cause)
        )

    # Joining and syncing

    def _start_round(self) -> None:
        if self.generation == NO_GENERATION and self._held:
            self._hold(NOTHING, "lost")
        if self._clock.now < self._rejoin_after_ms or not self._reaches_coordinator():
            return
        if self.worker:
            self.worker.commit()
        if self.running:
            self.joining, self._spinning = True, False
            self._awareness.follow()
            self.link.stop_heartbeats()
            self._join()

    def _join(self) -> None:
        if self._held:
            if self.generation == NO_GENERATION:
                if not self.model.reads_during_rounds and self._strategies.cooperative:
                    self._unrevoked = self._held
                self._hold(NOTHING, "lost")
            elif not self._strategies.cooperative:
                self._hold(NOTHING, "revoked")
            elif self._topics is not self._joined_topics:
                wanted = set(self._topics)
                self._hold(frozenset(p for p in self._held if p[0] in wanted), "revoked")
        self._rejoin = None
        self.link.send(self._coordinator.join, self.link, self.join_request())

    def join_request(self) -> Join:
        self._joined_topics = self._topics
        complete = self.model.completes_subscription
        protocols = self._guarded(self._strategies.subscriptions, self._topics, as_java=complete)
        return Join(
            self.member_id,
            self._spec.instance_id,
            protocols,
            self._topics,
            self.settings.session_timeout_ms,
            self.settings.max_poll_interval_ms,
        )

    def on_reply(self, reply: Joined | Grant | Error, member_id: str) -> None:
        if isinstance(reply, Joined):
            self._sync(reply)
        elif isinstance(reply, Grant):
            self.link.beat_briskly(self.model.brisk_after_round_ms)
            self._receive(reply)
        elif reply is Error.NOT_COORDINATOR:
            self._group.when_available(self._join_again)
        else:
            self.member_id = member_id or self.member_id
            self._heed(reply)
            self._join_again()

    def _receive(self, grant: Grant) -> None:
        self.joining, self._granted = False, grant
        self.link.start_heartbeats(self.member_id)
        if self._coordinator.objection(self.member_id, self._spec.instance_id, self.generation):
            self.link.nudge()
        self.poll()
        self.faults.on_round_end()

    def _join_again(self) -> None:
        if not self.running:
            return
        if (self.worker and self.worker.busy) or self.faults.frozen:
            # Java's client is away in the handler, or the process is frozen: the next poll joins.
            self.joining, self._rejoin = False, "its join failed"
            self.link.fall_silent()
            self.link.beat_at(self._clock.now)
        else:
            self._join()
        self.report()

    def _sync(self, joined: Joined) -> None:
        self.member_id, self.generation = joined.member_id, joined.generation
        self._protocol = joined.protocol
        plan = None
        if joined.members is not None:
            plan = self._assign(joined.members)
        elif joined.leads and self.model.leads_informed:
            # A returning static leader skips the assignment. Stock kafka-python is not told so:
            # it takes itself for a follower, and then nobody watches the metadata.
            seats = self._coordinator.roster.seats.values()
            self._awareness.lead(tuple(topic for seat in seats for topic in seat.request.topics))
        self.link.send(
            self._coordinator.sync,
            self.link,
            self.member_id,
            self._spec.instance_id,
            self.generation,
            plan,
        )

    def _assign(self, members: list[tuple[str, Join]]) -> Plan:
        subscriptions = {request.topics for _, request in members}
        topics = tuple(sorted({topic for each in subscriptions for topic in each}))
        joined = [(id_, join.instance_id, join.protocols[self._protocol]) for id_, join in members]

        def assign(metadata: Metadata) -> dict[str, Grant]:
            assigned = self._strategies.assign(self._protocol, joined, metadata)
            return {member_id: Grant.of(encoded) for member_id, encoded in assigned.items()}

        return self._guarded(self._awareness.plan, topics, assign)

    def _adopt(self, grant: Grant) -> None:
        self._granted = None
        if not grant.topics.issubset(self._topics):
            self._rejoin = "it is given a topic that it does not subscribe to"
        else:
            if not (self._held <= grant.partitions and self._unrevoked <= grant.partitions):
                self._rejoin = "it has revoked partitions"
                if self.worker:
                    self.worker.commit()
                    if not self.running or self.generation == NO_GENERATION:
                        return
            self._unrevoked = NOTHING
            self._hold(grant.partitions, "assigned")
            told = self._protocol, grant.encoded, self.member_id, self.generation
            self._guarded(self._strategies.on_assignment, *told)
        if self._awareness.plan_is_outdated:
            self._rejoin = "its metadata has changed"
        if self._rejoin:
            self._plan_rejoin(self._rejoin)

    def _plan_rejoin(self, reason: str) -> None:
        """Rejoin at the next poll, unless that has proved to change nothing."""
        generation, times = self._adopted
        times = times + 1 if generation == self.generation else 1
        self._adopted = (self.generation, times)
        if times < _FUTILE_REJOINS or self._topics is not self._joined_topics:
            self._rejoin_after_ms = self._clock.now + RETRY_BACKOFF_MS
            self._clock.at(self._rejoin_after_ms, self.poll)
            return
        self._rejoin, self._spinning = None, True
        now, group = self._clock.now, self._group.name
        self._emit(trace.Spinning(now, group, self.name, self.member_id, generation, reason))
        if not self._has_positions:
            timeout_ms = self.settings.session_timeout_ms
            self._clock.after(timeout_ms, self._spin_out, self.member_id, generation)
        self.on_heartbeat_due()

    def _spin_out(self, member_id: str, generation: int) -> None:
        """Rejoining leaves no time for heartbeats. Only the commit before each keeps a session."""
        if self._spinning and (self.member_id, self.generation) == (member_id, generation):
            self._coordinator.leave(member_id, "session timeout")
            if self.link.up:  # It may have stopped, frozen or been cut off since.
                self.on_heartbeat_due()

    # Heartbeats and commits

    def on_heartbeat_due(self) -> None:
        if self.joining or not self._coordinator.available:
            return
        if self.generation != NO_GENERATION:
            if self.link.beating_as is None:
                self.link.start_heartbeats(self.member_id)
            instance_id = self._spec.instance_id
            if error := self._coordinator.heartbeat(self.member_id, instance_id, self.generation):
                self._heed(error)
        self.poll()

    def _heed(self, error: Error) -> None:
        self._rejoin = self._rejoin or error.name
        if error is Error.REBALANCE_IN_PROGRESS or error is Error.MEMBER_ID_REQUIRED:
            return
        self._emit(trace.Refused(self._clock.now, self._group.name, self.name, error.name))
        if error in _FATAL:
            self.stop(error.name)
        else:
            self._lose_generation(keep_id=error is Error.ILLEGAL_GENERATION)

    def _lose_generation(self, *, keep_id: bool) -> None:
        self.link.fall_silent()
        self.generation, self._granted = NO_GENERATION, None
        self._adopted = (NO_GENERATION, 0)
        if not keep_id:
            self.member_id = NO_MEMBER_ID
        self.drop_batch()

    def _reaches_coordinator(self) -> bool:
        return self.link.up and self._coordinator.available

    def commit(self, offsets: Mapping[trace.Partition, int]) -> bool:
        """Commit, in no time at all. Between join and sync that fails without a request."""
        if self.joining or self.generation == NO_GENERATION or not self._reaches_coordinator():
            return False
        instance_id = self._spec.instance_id
        error = self._coordinator.commit(self.member_id, instance_id, self.generation, offsets)
        if error:
            self._heed(error)
            self._clock.after(0, self.poll)
        return error is None

    # Metadata

    def _refresh(self) -> None:
        self._refresh_due = self.faults.frozen
        if self._refresh_due:
            return
        self._awareness.refresh(self._topics)
        if self._awareness.plan_is_outdated and not self.joining:
            self._rejoin = "its metadata has changed"
            self._group.disturb()
            self.poll()

    def subscribe(self, topics: tuple[str, ...]) -> None:
        if topics == self._topics:
            return
        self._topics = topics
        self._emit(trace.Subscribed(self._clock.now, self._group.name, self.name, topics))
        self._awareness.subscribe(topics)
        self._rejoin = "its subscription has changed"
        self._adopted = (NO_GENERATION, 0)
        self.poll()

    # What faults do to it

    def away_until(self, back_at_ms: int) -> None:
        self.faults.away_until(back_at_ms)

    def drop_batch(self) -> None:
        if self.model.handles_only_in_session and self.worker and self.worker.busy:
            self.worker.finish()
            self._clock.after(0, self.poll)

    def on_thaw(self) -> None:
        if self._refresh_due:
            self._refresh()

    def on_poll_timeout(self) -> None:
        if not self.running or self.generation == NO_GENERATION or self.joining:
            return
        self._say_goodbye("poll timeout")
        self._lose_generation(keep_id=False)
        self._rejoin = "it did not poll in time"
        self.report()
        if self.faults.away:
            self._group.disturb()
        else:
            self._group.count_poll_timeout(self.name)

    # Stopping

    def _say_goodbye(self, cause: Literal["leave", "poll timeout"]) -> None:
        if self._spec.instance_id is None and self.member_id and self.link.up:
            self.link.send(self._coordinator.leave, self.member_id, cause)

    def close(self) -> None:
        """Commit and leave. A frozen process can do neither, and is killed."""
        if self.worker and self.link.up:
            self.worker.finish()
        if self.running:
            self._say_goodbye("leave")
            self.stop("leave")

    def stop(self, cause: str) -> None:
        if self.worker:
            self.worker.abandon()
        self.abort()
        if self._held:
            self._hold(NOTHING, "stopped")
        self._emit(trace.Stopped(self._clock.now, self._group.name, self.name, cause))
        self.report()

    def abort(self) -> None:
        """Take no further step."""
        self.running = False
        self.link.go_down()
        self._awareness.close()
        del self._group.members[self.name]
        if self.worker:
            self.worker.suspend()
