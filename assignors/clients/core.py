"""What every client's `GroupConsumer` is made of: membership, delivery and a reader.

application's thread   reader -> feed -> buffer -> turns (or worker threads, or tasks)
membership thread      joins, heartbeats, commits, look-ups; releases what is not in hand
"""

import logging
import math
import random
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import monotonic
from typing import Any

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.clients.feed import Feed
from assignors.clients.listener import Listener, Notifier
from assignors.delivery.commit_metadata import Progress
from assignors.delivery.consumption import Consumption
from assignors.delivery.locator import OffsetReset
from assignors.delivery.partition import Ending, Partition
from assignors.membership.assignors import PluginAssignors
from assignors.membership.classic import ClassicMember
from assignors.membership.commits import Commit
from assignors.network.connections import Connections
from assignors.network.lookups import Ask, Lookup, Question
from assignors.network.messages import Offsets, Request
from assignors.network.settings import MemberSettings
from assignors.network.wire import Wire
from assignors.runtime.membership_thread import MembershipThread
from assignors.runtime.reader import Reader

log = logging.getLogger("assignors.consumer")

TICK = 0.05
"""The longest that a waiting thread takes to notice what no lock can tell it, such as `stop`."""

# For what only spares the group a wait: a leave, or a commit to a coordinator long since silent.
_COURTESY = 2.0
_GLANCE = 0.01


class Core:
    def __init__(
        self,
        reader: Reader,
        settings: MemberSettings,
        connection: Mapping[str, Any],
        assignors: Iterable[Any],
        reset: OffsetReset,
    ) -> None:
        self.settings = settings
        self.member = ClassicMember(settings, partial(PluginAssignors, assignors))
        self.consumption = Consumption(self.member, reader.format, reset, random.random)
        self.scheduler, self.committer = self.consumption.scheduler, self.consumption.committer
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.callbacks: deque[Callable[[], object]] = deque()
        """To be called on the application's thread."""
        self.on_work: Callable[[], None] = lambda: None
        """Called with the lock held, when a turn may be there to take."""
        self.on_outcome: Callable[[Request], None] = lambda request: None
        self.subscribed = self.closed = False
        self.failed = False
        self._thread = MembershipThread(
            self.consumption,
            Connections(connection, Wire(settings)),
            self.changed,
            self._after_step,
        )
        self.feed = Feed(reader, self.consumption, self.changed, self._thread)
        self.notifier = Notifier(self.consumption, self.changed)
        self.wake = self._thread.wake
        self._thread.start()

    # Which partitions

    def subscribe(
        self,
        topics: Iterable[str],
        matches: Callable[[str], object] | None,
        listener: Listener | None,
    ) -> None:
        with self.lock:
            self.subscribed, self.notifier.listener = True, listener
            self.consumption.has_listener = listener is not None
            self.consumption.manual = self.consumption.reads_everything = (
                self.settings.group_id is None
            )
            self.member.subscribe(topics, matches)
        self.wake()

    def assign(self, names: Iterable[TopicPartition]) -> None:
        """Read these without a group's assignment, and no others."""
        consumption, names = self.consumption, set(names)
        with self.lock:
            consumption.manual = True
            consumption.end(consumption.partitions.keys() - names, Ending.REVOKED, monotonic())
        self._see_off(self.settings.request_timeout)
        with self.lock:
            self.member.metadata.subscribe({name.topic for name in names})
            consumption.add(names - consumption.partitions.keys())
        self.notifier.notify()
        self.wake()

    def unsubscribe(self, seconds: float) -> None:
        """Commit, give up every partition, and leave the group."""
        deadline = monotonic() + seconds
        with self.lock:
            self.subscribed = self.consumption.reads_everything = False
            self.member.leave()
            self.consumption.end_all(monotonic())
        try:
            self._see_off(seconds)
        finally:
            with self.lock:
                self.member.subscribe(())
            self.wait(lambda: self.member.gone, min(deadline - monotonic(), _COURTESY))

    def close(self, seconds: float, *, commit: bool) -> None:
        self.committer.auto_commit &= commit
        deadline = monotonic() + seconds
        try:
            self.unsubscribe(seconds)
            self.flush(deadline - monotonic())
            self.run_callbacks()
        finally:
            self.closed = True
            self.consumption.log_error()
            self._thread.end()
            self._thread.join(_COURTESY)

    def visible(self) -> dict[TopicPartition, Partition]:
        """The assignment, as far as the application has been told of it."""
        with self.lock:
            return {
                name: each for name, each in self.consumption.partitions.items() if each.visible
            }

    def find(self, name: TopicPartition) -> Partition | None:
        partition = self.consumption.partitions.get(name)
        return partition if partition and partition.visible else None

    # Positions

    def seek(self, partition: Partition, to: int | Ask) -> None:
        with self.lock:
            if isinstance(to, Ask):
                self.consumption.locator.seek_to(partition, to)
            else:
                self.consumption.locator.seek(partition, Progress(to))
        self.wake()

    def set_paused(self, partitions: Iterable[Partition], paused: bool) -> None:
        with self.lock:
            for partition in partitions:
                self.consumption.set_paused(partition, paused)
            self.on_work()

    def position(self, partition: Partition, seconds: float) -> int | None:
        locator = self.consumption.locator
        with self.lock:
            locator.try_again()
            self.wait(
                lambda: (
                    partition.fetched is not None or partition in locator.failed or partition.ending
                ),
                seconds,
            )
            if partition in locator.failed:
                self.raise_any_error()
            progress = partition.progress()
        return progress and progress.offset

    # Commits

    def positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        with self.lock:
            return self.committer.positions(self.visible().values())

    def commit(self, offsets: Offsets, seconds: float, then: Callable[[Commit], None]) -> None:
        """`then` is called with the lock held, on any thread."""
        with self.lock:
            self.committer.commit(offsets, monotonic() + seconds, then)
        self.wake()

    def commit_and_wait(self, offsets: Offsets, seconds: float) -> Commit:
        answered: list[Commit] = []
        self.commit(offsets, seconds, answered.append)
        if not self.wait(lambda: answered, seconds):
            raise errors.KafkaTimeoutError(f"the commit was not answered in {seconds:g} s")
        return answered[0]

    def committed(
        self, names: Iterable[TopicPartition], seconds: float
    ) -> dict[TopicPartition, OffsetAndMetadata | None]:
        answers: dict[TopicPartition, Any] = {}

        def look_up(name: TopicPartition) -> Lookup:
            try:
                answers[name] = yield Question(Ask.COMMITTED, name)
            except errors.KafkaError as error:
                answers[name] = error

        with self.lock:
            deadline = monotonic() + seconds
            self.wait(lambda: not self.member.commits, seconds)
            lookups = [self.consumption.lookups.start(look_up(name)) for name in set(names)]
            self.wait(lambda: len(answers) == len(lookups), deadline - monotonic())
            for lookup in lookups:
                lookup.close()
        for answer in answers.values():
            if isinstance(answer, Exception):
                raise answer
        if len(answers) < len(lookups):
            raise errors.KafkaTimeoutError(f"the coordinator did not answer in {seconds:g} s")
        return answers

    def flush(self, seconds: float) -> None:
        """Wait until all progress is committed, or the coordinator has been silent for too long."""

        def committed() -> bool:
            self.committer.hurry()
            partitions = self.consumption.partitions.values()
            done = not self.member.commits and all(map(self.committer.is_committed, partitions))
            return done or self.committer.refused

        if not self.wait(committed, self._patience(seconds)):
            log.warning(
                "Group %s: could not commit the last of its progress",
                self.settings.group_id,
            )

    # The application's thread

    def serve(self) -> None:
        """Do what only the application's thread may. Call it often while records are wanted."""
        consumption, member = self.consumption, self.member
        consumption.alive_at = monotonic()
        self.raise_any_error()
        if self.subscribed and not (member.active or consumption.manual or consumption.ending):
            with self.lock:
                self.failed = consumption.stuck = False
                member.join()
            self.wake()
        if consumption.locator.failed:
            with self.lock:
                consumption.locator.try_again()
            self.wake()
        if self.notifier.has_news:
            self._notify()
        self.run_callbacks()

    def fill(self, seconds: float, *, ahead: bool, then_play: bool = True) -> bool:
        """Buffer records, waiting up to `seconds` for them. Says whether any came.

        `then_play`: this thread takes turns too, and so must not sleep while there is one.
        """
        scheduler = self.scheduler
        with self.lock:
            now = monotonic()
            scheduler.release_retries(now)
            seconds = min(seconds, max(scheduler.next_retry - now, 0))
            playable = (
                scheduler.ready and scheduler.accepting and now < self.consumption.deliverable_until
            )
            if then_play and playable:
                seconds = 0
            # What comes from the membership thread cannot interrupt a read.
            awaiting = self.consumption.ending or (then_play and scheduler.unreserved)
        filled = self.feed.fill(0 if awaiting else seconds, ahead=ahead)
        with self.lock:
            if scheduler.ready:
                self.on_work()
            if self.committer.wanted_now:
                self.wake()
            if awaiting and not filled and not (then_play and scheduler.ready):
                self.changed.wait(min(seconds, _GLANCE))
        return filled

    @property
    def crashed(self) -> bool:
        return self._thread.crash is not None

    def run_callbacks(self) -> None:
        while self.callbacks:
            self.callbacks.popleft()()

    def raise_any_error(self) -> None:
        if crash := self._thread.crash:
            raise RuntimeError("the thread that holds the group membership has failed") from crash
        if self.consumption.error or self.member.fenced:
            with self.lock:
                error, self.consumption.error = self.consumption.error or self.member.fenced, None
                self.failed = not (self.member.active or self.consumption.manual)
            assert error is not None
            raise error

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = monotonic() + seconds
        with self.lock:
            self.wake()
            while not (met := condition()) and (left := deadline - monotonic()) > 0:
                if self._thread.crash:
                    self.raise_any_error()
                self.changed.wait(min(left, TICK))
        return bool(met)

    def _notify(self) -> None:
        ending = len(self.consumption.ending), len(self.consumption.unannounced)
        untouched = not all(partition.surrendered for partition in [*self.consumption.ending])
        try:
            self.notifier.notify()
        finally:
            if untouched or ending != (
                len(self.consumption.ending),
                len(self.consumption.unannounced),
            ):
                self.wake()

    def _see_off(self, seconds: float) -> None:
        """Wait for the partitions that are ending to go. When time is up, they go uncommitted."""
        consumption = self.consumption
        deadline, error = monotonic() + self._patience(seconds), None
        with self.lock:
            self.consumption.abandon_turns_of(threading.get_ident(), monotonic())
        while consumption.ending:
            try:
                self._notify()
            except Exception as raised:
                error = error or raised
            with self.lock:
                if consumption.ending and not self.changed.wait(min(deadline - monotonic(), TICK)):
                    self.wake()
                if consumption.ending and (monotonic() >= deadline or self._thread.crash):
                    log.warning(
                        "Group %s: gave up partitions without their last commit",
                        self.settings.group_id,
                    )
                    consumption.abandon_ending(monotonic())
        self.wake()
        if error:
            raise error

    def _patience(self, seconds: float) -> float:
        since = self.member.route.unreachable_since
        left = math.inf if since is None else since + self.settings.request_timeout - monotonic()
        return min(seconds, max(left, _COURTESY))

    def _after_step(self, outcomes: list[tuple[Request, object]]) -> None:
        for request, _ in outcomes:
            self.on_outcome(request)
        if self.scheduler.ready:
            self.on_work()
