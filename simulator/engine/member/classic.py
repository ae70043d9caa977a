"""The client's side of the classic protocol, as kafka-python, Java and librdkafka play it.

Heartbeats run in the background, but a rebalance advances only inside `poll()`.
"""

from collections.abc import Mapping

from kafka import errors

from assignors.network.messages import Heartbeat, Join, Joined, Leave, Request, Sync
from assignors.protocol.client import NO_GENERATION, ReportedPartitions
from simulator import trace
from simulator.engine.member.application import SimulatedApplication
from simulator.engine.member.assignors import MemberAssignors
from simulator.engine.member.client import FUTILE_REJOINS, ProtocolClient
from simulator.engine.member.context import Context
from simulator.engine.member.leader import GroupLeader
from simulator.engine.messages import NO_MEMBER_ID, MemberAssignment, SubscribedJoin, error_name
from simulator.engine.metadata import RETRY_BACKOFF_MS, View, topic_set
from simulator.engine.network import Link
from simulator.scenario import resolved
from simulator.trace import NOTHING, Partition

_FATAL = (errors.FencedInstanceIdError, errors.InconsistentGroupProtocolError)


class ClassicClient(ProtocolClient):
    def __init__(
        self,
        spec: resolved.ScenarioMember,
        context: Context,
        application: SimulatedApplication,
        link: Link,
    ) -> None:
        super().__init__(spec, context, application, link)
        publisher, max_age_ms = context.cluster.publisher, spec.settings.metadata_max_age_ms
        view = View(publisher, self._clock, max_age_ms, spec.topics, self._ask_for_metadata)
        self._leader = GroupLeader(view, spec.topics, looks_topics_up=self._model.looks_topics_up)
        self._topic_set = topic_set(spec.topics)
        self._protocol = ""
        self._rejoin: str | None = "it starts"  # Why it must join at its next poll.
        self._rejoin_after_ms = 0
        self._committed_for_join = False
        self._joined_topics = spec.topics
        self._awaits_join_reply = False
        self._unread_reply: tuple[Request, Joined | Exception] | None = None
        self._received: MemberAssignment | None = None  # To be adopted at the next poll.
        self._adopted = (NO_GENERATION, 0)  # A generation, and how often in a row.
        self._has_positions = False  # They outlast an eager revocation.
        self._unrevoked = NOTHING  # Lost in mid-join: kafka-python notices only after the sync.
        self._spinning = False
        self._refresh_due = False
        self._next_heartbeat_ms = 0  # After a long freeze.

    def start(self) -> None:
        self._assignors = MemberAssignors(self._spec, self._context, self._application, self)
        self.cooperative = self._assignors.cooperative

    def resume_in(
        self, protocol: str, held: MemberAssignment, leads: tuple[str, ...] | None
    ) -> None:
        """Be a member of generation 1 already, and its leader if given the group's topics."""
        self.epoch, self._protocol, self._rejoin = 1, protocol, None
        if leads is not None:
            self._leader.watch(leads)
        elif self._model.followers_watch_topics:
            self._leader.watch_own(self.topics)
        self._receive(held)

    # For its assignors

    @property
    def rebalancing(self) -> bool:
        return bool(self.joining or self._rejoin or self._received)

    def owned_partitions(self) -> ReportedPartitions:
        # An eager librdkafka member's metadata never changes, so its rejoin disturbs nobody.
        if self._model.followers_watch_topics and not self.cooperative:
            return ReportedPartitions({})
        return ReportedPartitions(trace.by_topic(self._application.held), self.epoch)

    def request_rejoin(self) -> None:
        if not self._rejoin:
            self._rejoin = "its assignor asks to rejoin"
            self._note_rejoin(self._rejoin)

    # Joining and syncing

    def poll(self) -> None:
        self.needs_next_poll = False
        if reply := self._unread_reply:
            self._unread_reply = None
            self.on_reply(*reply)
        if self._received:
            self._adopt(self._received)
        # An automatic commit does not hold up the poll, so its refusal comes after the records.
        unaware = self._clock.now < self._next_heartbeat_ms and self._commits_automatically()
        if (worker := self._application.worker) and not unaware:
            worker.commit_if_due()
        if self._rejoin and not self.joining and self._application.running:
            self._prepare_join()

    def _set_joining(self, joining: bool) -> None:
        self.joining, self._spinning = joining, False
        self.blocks_reading = joining and not self._model.reads_during_rebalances

    def _prepare_join(self) -> None:
        application, worker = self._application, self._application.worker
        if self.epoch == NO_GENERATION and application.held:
            self._hold(NOTHING, "lost")
        if self._clock.now < self._rejoin_after_ms or not self.link.reaches_coordinator:
            return
        if worker:
            worker.commit()
            if self._returns_records_first() and worker.has_records:
                self._committed_for_join = self.needs_next_poll = True
                return
        if application.running:
            self._committed_for_join = False
            self._set_joining(True)
            self._leader.step_down()
            if self._model.followers_watch_topics:
                self._leader.watch_own(self.topics)
            self.link.stop_heartbeats()
            self._join()

    def _returns_records_first(self) -> bool:
        """Java's `poll()` does not wait for the automatic commit that precedes a join."""
        return (
            self._model.joins_only_in_poll
            and self.cooperative
            and not self._committed_for_join
            and self.epoch != NO_GENERATION
            and self._commits_automatically()
        )

    def _join(self) -> None:
        if held := self._application.held:
            if self.epoch == NO_GENERATION:
                if not self._model.reads_during_rebalances and self.cooperative:
                    self._unrevoked = held
                self._hold(NOTHING, "lost")
            elif not self.cooperative:
                self._application.hold(NOTHING, "revoked")
            elif self.topics is not self._joined_topics:
                wanted = set(self.topics)
                self._application.hold(frozenset(p for p in held if p[0] in wanted), "revoked")
        self._rejoin, self._awaits_join_reply = None, True
        self.link.send(self.join_request())

    def join_request(self) -> Join:
        self._joined_topics = topics = self.topics
        return SubscribedJoin(self.member_id, self._assignors.subscriptions(topics), "", topics)

    def on_reply(self, request: Request, outcome: Joined | bytes | Exception) -> None:
        if isinstance(outcome, bytes):
            self._receive(self._context.decode_assignment(outcome))
            return
        if self._model.joins_only_in_poll and self._awaits_join_reply and self._application.busy:
            # Its heartbeat thread has stopped, so nothing reads the socket. The session runs on.
            self._unread_reply = request, outcome
            return
        self._awaits_join_reply = False
        if isinstance(outcome, Joined):
            self._sync(outcome)
        elif isinstance(outcome, errors.MemberIdRequiredError):
            self.member_id = outcome.args[0]
            self._join_again()
        elif isinstance(outcome, errors.NotCoordinatorError):
            self.link.network.when_coordinator_is_found(self._join_again)
        else:
            self._heed(outcome)
            self._join_again()

    def _join_again(self) -> None:
        application = self._application
        if not application.running:
            return
        if application.busy or application.frozen:  # The next poll joins.
            self._set_joining(False)
            self._rejoin = "its join failed"
            self.link.heartbeat_at(self._clock.now)
        else:
            self._join()
        application.report_pause()

    def _sync(self, joined: Joined) -> None:
        self.member_id, self.epoch = joined.member_id, joined.generation
        self._protocol = joined.protocol
        assignments = {}
        if joined.members:
            assignments = self._leader.lead(joined, self._assignors, self.link.connection)
        self.link.send(Sync(self.epoch, self.member_id, joined.protocol, assignments))

    def _receive(self, assignment: MemberAssignment) -> None:
        self._set_joining(False)
        self._received = assignment
        self.link.start_heartbeats(Heartbeat(self.epoch, self.member_id))
        self._application.poll()
        if action := self.after_rebalance:
            self.after_rebalance = None
            action()

    def _adopt(self, assignment: MemberAssignment) -> None:
        application, partitions = self._application, assignment.partitions
        self._received = None
        if not (assignment.topics <= self._topic_set or self._model.accepts_any_topic):
            self._rejoin = "it is given a topic that it does not subscribe to"
        else:
            if not (application.held <= partitions and self._unrevoked <= partitions):
                self._rejoin = "it has revoked partitions"
                forgets = self._model.revokes_uncommitted and self._commits_automatically()
                if application.worker and not forgets:
                    application.worker.commit()
                    if not application.running or self.epoch == NO_GENERATION:
                        return
            self._unrevoked = NOTHING
            self._hold(partitions, "assigned")
            self._assignors.on_assignment(self._protocol, assignment)
        if self._leader.metadata_changed:
            self._rejoin = "its metadata has changed"
        if self._rejoin:
            self._plan_rejoin(self._rejoin)

    def _hold(self, partitions: trace.Partitions, cause: trace.Change) -> None:
        self._has_positions = bool(partitions)
        self._application.hold(partitions, cause)

    def _plan_rejoin(self, reason: str) -> None:
        """Rejoin at the next poll, unless that has proved to change nothing."""
        generation, times = self._adopted
        times = times + 1 if generation == self.epoch else 1
        self._adopted = (self.epoch, times)
        if times < FUTILE_REJOINS or self.topics is not self._joined_topics:
            self._note_rejoin(reason)
            self._committed_for_join = True
            self._rejoin_after_ms = self._clock.now + RETRY_BACKOFF_MS
            self._clock.at(self._rejoin_after_ms, self._application.poll)
            return
        self._rejoin, self._spinning = None, True
        self.blocks_reading = not self._model.reads_during_rebalances
        now, group, name = self._clock.now, self._context.group, self._spec.name
        self._context.emit(trace.Spinning(now, group, name, self.member_id, generation, reason))
        if not self._has_positions:
            timeout_ms = self._spec.settings.session_timeout_ms
            self._clock.after(timeout_ms, self._spin_out, self.member_id, generation)
        self.on_heartbeat_due()

    def _spin_out(self, member_id: str, generation: int) -> None:
        """Rejoining leaves no time for heartbeats. Only the commit before each keeps a session."""
        if self._spinning and (self.member_id, self.epoch) == (member_id, generation):
            self.link.connection.leaves_for = "session timeout"
            self.link.exchange(Leave(member_id))
            if self.link.up:  # It may have stopped, frozen or been cut off since.
                self.on_heartbeat_due()

    # Heartbeats and commits

    def on_heartbeat_due(self) -> None:
        link = self.link
        if self.joining or not link.network.has_coordinator:
            return
        if self._clock.now < self._next_heartbeat_ms and link.heartbeat is None:
            link.heartbeat_at(self._next_heartbeat_ms)
        elif self.epoch != NO_GENERATION:
            if (heartbeat := link.heartbeat) is None:
                heartbeat = Heartbeat(self.epoch, self.member_id)
                link.start_heartbeats(heartbeat)
            if error := link.exchange(heartbeat):
                self._heed(error)
        self._application.poll()

    def commit(self, offsets: Mapping[Partition, int]) -> bool:
        """Between join and sync, a commit fails without a request."""
        if self.joining or self.epoch == NO_GENERATION or not self.link.reaches_coordinator:
            return False
        if (error := self._commit_now(offsets)) is None:
            return True
        self._heed(error)
        self._clock.after(0, self._application.poll)
        return False

    def _heed(self, error: Exception) -> None:
        if isinstance(error, errors.RebalanceInProgressError):
            self._rejoin = self._rejoin or "REBALANCE_IN_PROGRESS"
            return
        self._rejoin = self._rejoin or error_name(error)
        self._note_refusal(error_name(error))
        if isinstance(error, _FATAL):
            self._application.stop(error_name(error))
        else:
            self._lose_generation(keep_id=isinstance(error, errors.IllegalGenerationError))

    def _lose_generation(self, *, keep_id: bool) -> None:
        self.link.stop_heartbeats()
        self.epoch, self._received = NO_GENERATION, None
        self._adopted = (NO_GENERATION, 0)
        if not keep_id:
            self.member_id = NO_MEMBER_ID

    # Metadata

    def _ask_for_metadata(self) -> None:
        if self._model.followers_watch_topics:  # Who hears first decides what follows.
            self.link.after_delay(self._refresh_metadata)
        else:
            self._refresh_metadata()

    def _refresh_metadata(self) -> None:
        self._refresh_due = self._application.frozen
        if self._refresh_due or not self._application.running:
            return
        self._leader.refresh(self.topics)
        if self._leader.metadata_changed and not self.joining:
            if self._model.followers_watch_topics and self.cooperative:
                self._lose_deleted_topics()
            self._rejoin = "its metadata has changed"
            self._note_rejoin(self._rejoin)
            self._context.divergence.disturb()
            self._application.poll()

    def _lose_deleted_topics(self) -> None:
        if self._application.busy:
            return
        kept = self._leader.existing(self._application.held)
        if kept != self._application.held:
            self._hold(kept, "lost")

    def on_thaw(self) -> None:
        link, now = self.link, self._clock.now
        silent_ms = now - link.last_heartbeat_ms()
        if (
            self._model.hears_late_after_freeze
            and silent_ms > self._spec.settings.session_timeout_ms
        ):
            self._next_heartbeat_ms = now + link.heartbeat_interval_ms
        if self._refresh_due:
            self._refresh_metadata()

    def subscribe(self, topics: tuple[str, ...]) -> None:
        self.topics, self._topic_set = topics, topic_set(topics)
        self._leader.subscribe(topics)
        self._rejoin = "its subscription has changed"
        self._note_rejoin(self._rejoin)
        self._adopted = (NO_GENERATION, 0)
        self._application.poll()

    # Leaving

    def on_poll_timeout(self) -> None:
        if self.epoch != NO_GENERATION and not self.joining:
            self._send_leave("poll timeout")
            self._lose_generation(keep_id=False)
            self._rejoin = "it did not poll in time"
            self._note_poll_timeout()

    def on_session_timeout(self) -> None:
        if self.epoch != NO_GENERATION and not self.joining:
            self._lose_generation(keep_id=False)
            self._rejoin = "its session has run out"
            self._note_rejoin(self._rejoin)
            self._application.poll()

    def leave(self) -> None:
        self._send_leave("leave")

    def _send_leave(self, reason: trace.Removal) -> None:
        if self._spec.instance_id is None and self.member_id and self.link.up:
            self.link.connection.leaves_for = reason
            self.link.send(Leave(self.member_id))

    def close(self) -> None:
        super().close()
        self._leader.close()
