"""One consumer, from its member's events to its commits. It is told the time, and does no I/O."""

import logging
import math
from collections.abc import Callable, Iterable, Set

from kafka.errors import KafkaTimeoutError
from kafka.structs import TopicPartition

from assignors.delivery.committer import Committer
from assignors.delivery.fetch_buffer import FetchBuffer, ReaderOrders
from assignors.delivery.guarantees import guarantee_for
from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.guarantees.polled import Polled
from assignors.delivery.lane import Action, Turn
from assignors.delivery.log_end_offsets import LogEndOffsets
from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import Cause, Partition
from assignors.delivery.partition_buffer import BufferTotals
from assignors.delivery.policy import MAX_BATCH, Policy
from assignors.delivery.positions import OffsetReset, Positions
from assignors.delivery.rebalances import Rebalances
from assignors.delivery.records import Fetched, RecordFormat
from assignors.delivery.scheduler import LONGEST_TURN, Scheduler
from assignors.delivery.watchdog import Watchdog
from assignors.membership.member import Member
from assignors.membership.ownership import Assigned, Failed, Lost, Rebalanced, Revoked
from assignors.network.lookups import Lookups
from assignors.network.messages import Request
from assignors.network.topic_partitions import by_topic, each_of

log = logging.getLogger("assignors.consumer")

POLLING = Policy()
# Time for a program that has caught the error of `run` to seek, and run again.
_LEAVE_AFTER_FAILURE = 5.0


class ConsumerMachine:
    def __init__(
        self,
        member: Member,
        form: RecordFormat,
        reset: OffsetReset,
        auto_commit_interval: float | None,
        stored_only: bool,
        chance: Callable[[], float],
        now: float,
    ) -> None:
        """The interval and `stored_only` are for `poll`. None: it does not commit."""
        self.member, self.format = member, form
        self.error: BaseException | None = None
        """For the application to raise."""
        self.subscribed = False
        self.manual = False
        """Its partitions do not come from the group."""
        self.stuck = self.failed = self.closed = False
        self.hand_over_deadline = math.inf
        self.last_rebalance: tuple[float, Rebalanced] | None = None
        self.rebalance_count = 0

        self.totals = BufferTotals()
        self.lookups = Lookups(member.route, member.metadata)
        self.scheduler = Scheduler(self.totals, chance)
        self.owned = OwnedPartitions(form, self.totals, self.scheduler)
        self.fetch_buffer = FetchBuffer(self.owned, self.totals, self.scheduler)
        grouped, read_at = member.settings.group_id is not None, self.fetch_buffer.topics_read_at
        self.positions = Positions(
            self.owned, member.metadata, self.lookups, reset, grouped, read_at
        )
        self._parts = Parts(member, self.owned, self.scheduler, form, self.report, chance)
        self.committer = Committer(self._parts, self.totals, now)
        self.rebalances = Rebalances(member, self.owned, self.committer)
        self.watchdog = Watchdog(member.settings, self.scheduler, form)
        self._log_ends = LogEndOffsets(
            member, self.lookups, self.owned, self.fetch_buffer, self.report, now
        )
        self._polled = Polled(self._parts, auto_commit_interval, stored_only)
        self._switch_to(POLLING, self._polled)

        self._now = now
        self._next_step = -math.inf
        self._step_wanted = False
        self._checks_ids = False
        """Whether the next step comes soon enough to confirm the ids of what is being read."""
        self._topics_version = -1
        self._leave_at = math.inf
        self.owned.add_follower(self._follow_partition)

    # The membership thread

    def step(self, now: float) -> list[Request]:
        self._now, self._checks_ids = now, False
        requests = self.member.step(now)
        self._follow_member(now)
        self._watch_the_application(now)
        self._take_every_partition(now)
        self.positions.step(now)
        self.scheduler.step(now)
        if self.handled:
            self.rebalances.note_finished(now)
        self.committer.step(now)
        if self.handled and not self.rebalances.has_listener:
            self.rebalances.step_unattended(now)
        self.guarantee.step(now)
        self._log_ends.step(now, self.watchdog.alive_at)
        self._step_wanted = False
        self.lookups.step(now)
        requests += self.member.step(now)
        self._follow_member(now)
        again = self._step_wanted or self.positions.has_answers
        others = (self.member.next_step_at(now), self.lookups.next_step_at(now))
        self._next_step = now if again else min(self._own_next_step(now), *others)
        return requests

    def receive(self, request: Request, outcome: object, now: float) -> None:
        self._now = now
        self.member.receive(request, outcome, now)
        # At once: the rest of a batch of outcomes must meet partitions that know of it.
        self._follow_member(now)
        self.positions.step(now)

    def next_step_at(self) -> float:
        return self._next_step

    def needs_earlier_step(self, now: float) -> bool:
        """Whether another thread's call has made a step due sooner than `next_step_at` said."""
        if self._next_step == -math.inf:
            return False
        # Turns move these two timers. Whatever moves another says so with `want_step`.
        due = min(self.committer.next_step_at(), self.scheduler.next_step_at(now))
        if self._step_wanted or due < self._next_step:
            self._next_step = -math.inf
            return True
        return False

    def want_step(self) -> None:
        self._step_wanted = True

    # Which partitions

    def subscribe(
        self, topics: Iterable[str], matches: Callable[[str], object] | None, has_listener: bool
    ) -> None:
        self.subscribed, self.hand_over_deadline = True, math.inf
        self.manual, self._topics_version = self.member.settings.group_id is None, -1
        self.rebalances.expect_listener(has_listener and not self.manual)
        self.member.subscribe(topics, matches)

    def revoke_all_but(self, names: Set[TopicPartition], now: float) -> None:
        """The first half of `assign`."""
        self.manual = True
        self.rebalances.expect_listener(False)
        self.rebalances.end({each.name for each in self.owned} - names, Cause.REVOKED, now)

    def assign(self, names: Set[TopicPartition], now: float) -> None:
        self.member.metadata.subscribe({name.topic for name in names})
        self.owned.add([name for name in names if self.owned.get(name) is None], now)
        self.rebalances.step_unattended(now)

    def unsubscribe(self, now: float, *, for_good: bool) -> None:
        self.subscribed = False
        self.member.leave(for_good=for_good)
        self._follow_member(now)
        self.rebalances.end([each.name for each in self.owned], Cause.REVOKED, now)

    def hand_over(self, seconds: float, now: float) -> None:
        if not self.is_handing_over:
            self.hand_over_deadline = now + seconds
            log.info("Group %s: handing over", self.member.settings.group_id)
            self.member.hand_over(now, seconds)
            self._follow_member(now)

    @property
    def is_handing_over(self) -> bool:
        return self.hand_over_deadline < math.inf

    @property
    def has_handed_over(self) -> bool:
        return self.is_handing_over and (self.manual or (self.member.gone and not len(self.owned)))

    def abandon_ending(self, now: float) -> None:
        """Give up on the handlers and the last commit of the partitions that are going."""
        ending = self.owned.ending
        for turn in list(self.scheduler.running):
            if any(lane.partition in ending for lane in turn.lanes):
                self.scheduler.abandon(turn, now)
        self.guarantee.discard_uncommitted(now)
        self.member.commits.fail_all(KafkaTimeoutError("the consumer could wait no longer"))
        self.rebalances.release([*ending], now)

    def stop_committing_polled(self) -> None:
        self._polled.stop_committing()

    def crash(self) -> None:
        self.failed = True
        self.scheduler.stop()

    def close(self) -> None:
        self.closed = True
        self.log_error()

    # The application's thread

    def attend(self, now: float) -> BaseException | None:
        """The application wants records. Returns an error that it must raise instead."""
        self.watchdog.note_alive(now)
        if self._leave_at < math.inf:
            self._leave_at, self.failed = math.inf, False
        if error := self.take_error():
            return error
        if self._should_join:
            self.failed = self.stuck = False
            self.member.join()
            self._step_wanted = True
        return None

    def take_error(self) -> BaseException | None:
        error, self.error = self.error or self.member.fenced, None
        if error:
            self.failed = not (self.member.active or self.manual)
        return error

    def take_lookup_error(self) -> Exception | None:
        if not self.positions.failed:
            return None
        self._step_wanted = True
        return self.positions.take_error(next(iter(self.positions.failed)))

    def has_work_for_application(self, now: float) -> bool:
        """Whether the thread that reads has something to do besides."""
        if self.error or self.positions.failed or self.fetch_buffer.has_orders or self._should_join:
            return True
        if self.handled and self.has_handed_over:
            return True
        attended = self.rebalances.has_listener or not self.handled
        return attended and self.rebalances.has_work(now, polled=not self.handled)

    def report(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
            self.scheduler.stop()
        elif hasattr(error, "record_position"):
            _log_unraised(error)

    def log_error(self) -> None:
        """For when the application is raising another, or closing."""
        if self.error is not None:
            _log_unraised(self.error)
            self.error = None

    def recover_from_interrupt(self, now: float) -> None:
        """An interrupt may have left anything half done, so nothing newer is committed."""
        self._now = now
        self.guarantee.discard_uncommitted(now)
        self.owned.rebuild(now)
        self.fetch_buffer.read_again()

    # Fetching

    def reader_orders(self, now: float) -> ReaderOrders:
        was_blocked = self.fetch_buffer.blocked
        orders = self.fetch_buffer.orders(now)
        if self.fetch_buffer.blocked and not was_blocked:
            self._step_wanted |= self._log_ends.next_step_at() < self._next_step
        return orders

    def add_fetched(self, fetched: list[Fetched], now: float) -> None:
        for each in fetched:
            self.fetch_buffer.add(each, now)
        if not self._checks_ids:
            self._step_wanted |= self.positions.next_step_at() < self._next_step
            self._checks_ids = True

    # Turns

    @property
    def handled(self) -> bool:
        """Whether `run`, and not `poll`, moves the positions."""
        return self.guarantee is not self._polled

    def begin_polling(self, now: float) -> None:
        if self.handled:
            self._change_policy(POLLING, self._polled, now)

    def begin_run(self, policy: Policy, now: float) -> None:
        """No turn may be running."""
        if not (self.handled and policy == self.scheduler.policy and policy.output is None):
            self._change_policy(policy, guarantee_for(policy, self._parts), now)
            if not (self.subscribed or self.manual):
                log.warning("run() has nothing to read until subscribe() or assign() is called")
        if self.error is None:
            self.scheduler.start()

    def end_run(self, now: float, *, failed: bool) -> None:
        if self.guarantee.outbox:
            self._change_policy(Policy(), AtLeastOnce(Policy(), self._parts), now)
        self.hand_over_deadline = math.inf
        if failed and self.member.active:
            self.failed, self._leave_at = True, now + _LEAVE_AFTER_FAILURE

    def next_turn_at(self, now: float) -> float:
        due = self.scheduler.next_turn_at()
        return due if due == math.inf or now < self._deliverable_until else math.inf

    def take(
        self, now: float, worker: int, most: int = MAX_BATCH, longest: float = LONGEST_TURN
    ) -> Turn | None:
        return self.scheduler.take(now, self._deliverable_until, worker, most, longest)

    def finish(self, turn: Turn, now: float, *, first: bool = False) -> None:
        """End a turn that has been played, unless it was abandoned."""
        if turn not in self.scheduler.running:
            return
        partitions = dict.fromkeys(lane.partition for lane in turn.lanes) if turn.verdict else ()
        self.scheduler.finish(turn, now, first=first)
        if turn.verdict and turn.verdict.action is Action.RAISE:
            self.report(turn.verdict.error)
        if turn.verdict and turn.verdict.action in (Action.RAISE, Action.LEAVE):
            for partition in partitions:
                # The handler may have changed its record, and a deserializer may do better.
                partition.buffer.forget_failed_outputs()
                self.owned.trim(partition, 0, now)
        if self.owned.ending:
            self._step_wanted = True

    def abandon_turns(self, now: float, worker: int | None = None) -> None:
        """Those of one thread, which cannot wait for its own handler; or all."""
        for turn in list(self.scheduler.running):
            if worker in (None, turn.worker):
                self.scheduler.abandon(turn, now)

    # The rest

    @property
    def _deliverable_until(self) -> float:
        return math.inf if self.manual else self.member.session_ends

    @property
    def _should_join(self) -> bool:
        member = self.member
        if member.active or member.fenced or self.manual or self.is_handing_over:
            return False
        return self.subscribed and not self.owned.ending

    def _own_next_step(self, now: float) -> float:
        return min(
            self.committer.next_step_at(),
            self.scheduler.next_step_at(now),
            self.positions.next_step_at(),
            self._log_ends.next_step_at(),
            self.rebalances.next_step_at(now) if self.owned.ending else math.inf,
            self.watchdog.next_step_at() if self.member.active else math.inf,
            self._leave_at,
        )

    def _change_policy(self, policy: Policy, guarantee: AtLeastOnce, now: float) -> None:
        self.guarantee.end(now)
        alike = policy.buffers_like(self.scheduler.policy)
        self._switch_to(policy, guarantee)
        for partition in self.owned:
            if not alike:
                self.owned.trim(partition, 0, now)
            self.scheduler.offer_all([*partition.buffer.lanes.values()])
        self._step_wanted = True

    def _switch_to(self, policy: Policy, guarantee: AtLeastOnce) -> None:
        self.guarantee = guarantee
        self.scheduler.use(policy, guarantee)
        self.committer.use(guarantee)

    def _follow_partition(self, partition: Partition, cause: Cause | None, moved: bool) -> None:
        self._step_wanted = True
        if cause:
            self.guarantee.follow(partition, cause, self._now)

    def _take_every_partition(self, now: float) -> None:
        """For a consumer that subscribes without a group."""
        metadata = self.member.metadata
        if not (self.subscribed and self.manual) or self.owned.ending:
            return
        if self._topics_version != metadata.version:
            self._topics_version = metadata.version
            every = each_of({topic: range(metadata.count(topic)) for topic in metadata.subscribed})
            names = {partition.name for partition in self.owned}
            self.rebalances.end(names - every, Cause.REVOKED, now)
            self.owned.add(every - names, now)

    def _follow_member(self, now: float) -> None:
        events, group = self.member.events, self.member.settings.group_id
        while events:
            self._step_wanted = True
            match events.pop(0):
                case Assigned(partitions):
                    self.owned.add(partitions, now)
                case Revoked(partitions):
                    self.rebalances.end(partitions, Cause.REVOKED, now)
                case Lost(partitions):
                    log.warning("Group %s: lost %s", group, _listed(partitions))
                    self.rebalances.end(partitions, Cause.LOST, now)
                case Failed(error):
                    self.report(error)
                case Rebalanced() as rebalance:
                    self._note_rebalance(rebalance, now)

    def _note_rebalance(self, rebalance: Rebalanced, now: float) -> None:
        self.last_rebalance = now, rebalance
        self.rebalance_count += 1
        self.rebalances.note_rebalance()
        if log.isEnabledFor(logging.INFO):
            log.info(
                "Group %s: generation %d after %.2f s, because %s; gained %s, gave up %s;"
                " member %s",
                self.member.settings.group_id,
                rebalance.generation,
                rebalance.seconds,
                rebalance.cause,
                _listed(rebalance.gained),
                _listed(rebalance.given_up),
                self.member.member_id,
            )

    def _watch_the_application(self, now: float) -> None:
        member = self.member
        if now >= self._leave_at:
            self._leave_at = math.inf
            log.warning("Group %s: leaving, as run() has failed", member.settings.group_id)
            member.leave_now()
            member.leave(for_good=True)
        elif member.active and (finding := self.watchdog.check(now, handled=self.handled)):
            if isinstance(finding, Exception):
                self.report(finding)
            self.stuck = True
            member.leave_now()
        self._follow_member(now)


def _log_unraised(error: BaseException) -> None:
    """Only its type: the message may quote a record."""
    if position := getattr(error, "record_position", None):
        log.error("Record at %s failed too (%s)", position, type(error).__name__)
    else:
        log.error("The consumer was ending already, and met this too: %r", error)


def _listed(partitions: Set[TopicPartition]) -> str:
    if len(partitions) > 50:
        return f"{len(partitions):,} partitions"
    topics = by_topic(partitions).items()
    return " ".join(f"{topic}[{','.join(map(str, ns))}]" for topic, ns in topics) or "nothing"
