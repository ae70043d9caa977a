"""One consumer's partitions, from the member's events to their release. No I/O and no clock."""

import logging
import math
from collections.abc import Callable, Iterable, Set

from kafka.errors import KafkaTimeoutError
from kafka.structs import TopicPartition

from assignors.delivery.committer import Committer
from assignors.delivery.ends import Ends
from assignors.delivery.errors import HandlerTimeoutError
from assignors.delivery.locator import Locator, OffsetReset
from assignors.delivery.partition import Ending, Partition, Turn
from assignors.delivery.policy import Policy, Verdict
from assignors.delivery.records import RecordFormat
from assignors.delivery.scheduler import LONGEST_TURN, Scheduler
from assignors.membership.classic import ClassicMember
from assignors.membership.ownership import (
    Assigned,
    Failed,
    Lost,
    Rebalanced,
    Revoked,
    by_topic,
    each_of,
)
from assignors.network.lookups import Lookups
from assignors.network.messages import Request

log = logging.getLogger("assignors.consumer")

# Partitions that move together are released together, which saves a rebalance, if that is soon.
RELEASE_TOGETHER = 1.0


class Consumption:
    """The application must `announce` new partitions. Where a listener or `poll` is in use, it
    must also `surrender` those that are ending, and `drop` those that are `releasable`."""

    def __init__(
        self,
        member: ClassicMember,
        record_format: RecordFormat,
        reset: OffsetReset,
        chance: Callable[[], float],
    ) -> None:
        self.member = member
        self.partitions: dict[TopicPartition, Partition] = {}
        self.unannounced: set[Partition] = set()
        self.ending: dict[Partition, float] = {}
        """Since when."""
        self.error: BaseException | None = None
        """For the application to raise."""
        self.has_listener = False
        self.manual = False
        """The partitions do not come from the group."""
        self.reads_everything = False
        """It subscribes without a group, and so takes every partition."""
        self.alive_at: float | None = None
        """When the application last asked for records. None: it is not expected to."""
        self.stuck = False
        self.last_rebalance: tuple[float, Rebalanced] | None = None

        self.lookups = Lookups(member.route, member.metadata)
        self.scheduler = scheduler = Scheduler(chance)
        parts = (scheduler, self.partitions, self.report)
        self.committer = committer = Committer(member, *parts)
        self.ends = Ends(member, self.lookups, *parts)
        self.locator = Locator(
            member, self.lookups, scheduler, committer, self.partitions, reset, self.report
        )
        self._format = record_format

    # What the membership thread calls

    def step(self, now: float) -> list[Request]:
        requests = self.member.step(now)
        self._follow_member(now)
        self._watch_the_application(now)
        self._follow_topics(now)
        self.committer.step(now)
        if self.committer.handled and not self.has_listener:
            self.drop(self.releasable(now))
        self.ends.step(now)
        self.lookups.step(now)
        requests += self.member.step(now)
        self._follow_member(now)
        return requests

    def receive(self, request: Request, outcome: object, now: float) -> None:
        self.member.receive(request, outcome, now)
        # At once: the rest of a batch of outcomes must meet partitions that know of it.
        self._follow_member(now)
        self._follow_topics(now)

    def next_step_at(self, now: float) -> float:
        parts = (self.member, self.lookups, self.committer)
        return min(part.next_step_at(now) for part in parts)

    # What the application calls

    @property
    def deliverable_until(self) -> float:
        return math.inf if self.manual else self.member.session_ends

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

    def use(self, policy: Policy, *, handled: bool) -> None:
        """Change how records are delivered. No turn may be running."""
        if not policy.buffers_like(self.scheduler.policy):
            for partition in self.partitions.values():
                self.refetch(partition)
        self.scheduler.policy, self.committer.handled = policy, handled
        if not self.committer.automatic:
            for partition in self.partitions.values():
                partition.anchored = True
                self.scheduler.reopen(partition)

    def take(self, now: float, most: int = 10_000, longest: float = LONGEST_TURN) -> Turn | None:
        return self.scheduler.take(now, self.deliverable_until, most, longest)

    def finish(self, turn: Turn, now: float) -> None:
        """End a turn that has been played."""
        abandoned = turn not in self.scheduler.running
        self.scheduler.finish(turn, now)
        if turn.verdict is Verdict.RAISE and turn.error and not abandoned:
            self.report(turn.error)
            self.refetch(turn.lane.partition)  # The handler may have changed its record.

    def abandon_turns_of(self, worker: int, now: float) -> None:
        """For a thread that cannot wait for its own handler."""
        for turn in [turn for turn in self.scheduler.running if turn.worker == worker]:
            self.scheduler.abandon(turn, now)

    def abandon_ending(self, now: float) -> None:
        """Give up on the handlers and the last commit of the partitions that are ending."""
        for turn in [turn for turn in self.scheduler.running if turn.lane.partition.ending]:
            self.scheduler.abandon(turn, now)
        self.member.commits.fail_all(KafkaTimeoutError("the consumer could wait no longer"))
        self.drop([*self.ending])

    def refetch(self, partition: Partition) -> None:
        """Drop what is buffered and read it again, as a new owner would."""
        if partition.buffered and not partition.running:
            self.scheduler.restart(partition, partition.progress(), partition.leader_epoch)
            self.locator.moved.add(partition.name)

    def trim(self, partition: Partition, keep: int) -> None:
        """Drop buffered records beyond about `keep`, to be read again later."""
        if partition.buffered > keep:
            self.scheduler.halt(partition)
            if dropped := partition.trim(keep):
                self.scheduler.buffered -= dropped
                self.locator.moved.add(partition.name)

    def set_paused(self, partition: Partition, paused: bool) -> None:
        partition.paused = paused
        self.locator.moved.add(partition.name)
        if paused:
            self.scheduler.halt(partition)
        else:
            self.scheduler.reopen(partition)

    def add(self, names: Iterable[TopicPartition]) -> None:
        for name in sorted(names):
            partition = self.partitions[name] = Partition(name, self._format)
            self.unannounced.add(partition)
            self.locator.start(partition)

    def end(self, names: Iterable[TopicPartition], ending: Ending, now: float) -> None:
        for name in names:
            if (partition := self.partitions.get(name)) is None:
                continue
            partition.ending = ending
            self.ending.setdefault(partition, now)
            self.unannounced.discard(partition)
            self.scheduler.halt(partition)
            self.locator.moved.add(name)
            if not partition.visible:
                partition.surrendered = True

    def end_all(self, now: float) -> None:
        self._follow_member(now)
        self.end([name for name, p in self.partitions.items() if not p.ending], Ending.REVOKED, now)

    def announce(self, partitions: Iterable[Partition], now: float) -> None:
        """From here on they are read, and their records may be handled."""
        for partition in partitions:
            self.unannounced.discard(partition)
            partition.visible = partition.announced = True
            self.locator.moved.add(partition.name)
            self.scheduler.advanced.add(partition)
            self.scheduler.reopen(partition)
        if not self.scheduler.buffered:
            self.scheduler.progress_at = now

    def surrender(self) -> None:
        for partition in self.ending:
            partition.surrendered = True

    def releasable(self, now: float) -> list[Partition]:
        """Those that are ending, have no record in hand, and are committed."""
        ready = [partition for partition in self.ending if self._is_finished(partition)]
        if len(ready) == len(self.ending):
            return ready
        overdue = any(now >= self.ending[partition] + RELEASE_TOGETHER for partition in ready)
        return ready if overdue and self.member.cooperative else []

    def drop(self, partitions: Iterable[Partition]) -> None:
        names = set()
        for partition in partitions:
            self.locator.cancel(partition)
            self.scheduler.restart(partition, None)
            self.scheduler.advanced.discard(partition)
            del self.ending[partition], self.partitions[partition.name]
            names.add(partition.name)
        if names:
            self.member.release(names)

    # The rest

    def _follow_topics(self, now: float) -> None:
        metadata = self.member.metadata
        if self.reads_everything and not self.ending:
            every = each_of({topic: range(metadata.count(topic)) for topic in metadata.subscribed})
            self.end(self.partitions.keys() - every, Ending.REVOKED, now)
            self.add(every - self.partitions.keys())
        if self.locator.step():
            self.ends.ask_for_unknown()

    def _is_finished(self, partition: Partition) -> bool:
        if partition.running or not (partition.surrendered or self.committer.handled):
            return False
        if partition.ending is Ending.LOST:
            return True
        pending = self.member.commits and self.member.commits.concern({partition.name})
        return self.committer.is_committed(partition) and not pending

    def _follow_member(self, now: float) -> None:
        events = self.member.events
        while events:
            match events.pop(0):
                case Assigned(partitions):
                    self.add(partitions)
                case Revoked(partitions):
                    self.end(partitions, Ending.REVOKED, now)
                case Lost(partitions):
                    log.warning(
                        "Group %s: lost %s", self.member.settings.group_id, _listed(partitions)
                    )
                    self.end(partitions, Ending.LOST, now)
                case Failed(error):
                    self.report(error)
                case Rebalanced() as rebalance:
                    self.last_rebalance = now, rebalance
                    log.info(
                        "Group %s: generation %d after %.2f s, because %s; gained %s, gave up %s",
                        self.member.settings.group_id,
                        rebalance.generation,
                        rebalance.seconds,
                        rebalance.cause,
                        _listed(rebalance.gained),
                        _listed(rebalance.given_up),
                    )

    def _watch_the_application(self, now: float) -> None:
        """Leave the group when the application stands still, so that others take over."""
        member = self.member
        if self.alive_at is None or not member.active:
            return
        limit = member.settings.rebalance_timeout
        turns = self.scheduler.running if self.committer.handled else ()
        for turn in turns:
            if turn.seen[:2] != (turn.done, turn.calls):
                turn.seen = turn.done, turn.calls, now
            elif now > turn.seen[2] + limit:
                error = HandlerTimeoutError(
                    f"the handler has spent over {limit:g} s, the poll interval, on"
                    f" {turn.position()}, so this consumer has left group"
                    f" {member.settings.group_id!r}. Give the handler a timeout, or raise the"
                    " poll interval"
                )
                vars(error)["record_position"] = turn.position()
                log.error("%s", error)
                self.report(error)
                break
        else:
            if turns or now <= max(self.alive_at, self.scheduler.progress_at) + limit:
                return
            log.warning(
                "Group %s: leaving, as the application has asked for no records in %g s",
                member.settings.group_id,
                limit,
            )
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
