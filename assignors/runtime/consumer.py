"""A consumer for any client: the machine, its threads, and the calls that clients are made of."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from kafka.structs import TopicPartition

from assignors.delivery import inspection
from assignors.delivery.errors import WrongUseError
from assignors.delivery.inspection import PartitionView
from assignors.delivery.machine import ConsumerMachine
from assignors.delivery.positions import OffsetReset
from assignors.delivery.status import Status
from assignors.membership.commits import Commit
from assignors.membership.member import Member
from assignors.network.lookups import Ask
from assignors.network.messages import Request
from assignors.runtime.application import Application, Listener
from assignors.runtime.environment import Environment
from assignors.runtime.errands import Errands
from assignors.runtime.fetching import Fetcher
from assignors.runtime.handling import CALLED_BY, Means
from assignors.runtime.leaving import SHORT_TIMEOUT, Leaving
from assignors.runtime.membership_thread import MembershipThread
from assignors.runtime.monitor import Monitor
from assignors.runtime.offsets import OffsetCalls
from assignors.runtime.polling import Polling
from assignors.runtime.preparing import Deserialize, Preparer
from assignors.runtime.run_loop import RunLoop

log = logging.getLogger("assignors.consumer")


class ConsumerOptions(NamedTuple):
    """What a client's settings say about delivery. Times are in seconds."""

    reset: str | None
    """None if the user has not chosen."""
    auto_commit_interval: float | None
    """Of `poll`. None: it does not commit."""
    stored_only: bool = False
    """`poll` commits what the application has stored, and not the positions."""
    idle_limit: float = float("inf")
    deserialize: Deserialize | None = None


class Identity(NamedTuple):
    generation: int
    member_id: str
    joined: bool
    stable: bool


class Runtime:
    def __init__(self, member: Member, environment: Environment, options: ConsumerOptions) -> None:
        clock, form = environment.clock, environment.reader.format
        self.member, self.settings, self._reader = member, member.settings, environment.reader
        self._machine = machine = ConsumerMachine(
            member,
            form,
            OffsetReset.of(options.reset),
            options.auto_commit_interval,
            options.stored_only,
            clock.chance,
            clock.now(),
        )
        self._monitor = monitor = Monitor(machine, environment)
        preparer = Preparer(form, options.deserialize)
        fetcher = Fetcher(monitor, environment, preparer)
        self._application = application = Application(monitor)
        self._leaving = Leaving(monitor, application)
        self._futures = Errands(monitor, "kafka-group-futures")
        self.offsets = OffsetCalls(monitor)
        self.polling = Polling(monitor, application, fetcher)
        self.run_loop = RunLoop(monitor, application, fetcher, self._leaving, options.idle_limit)
        self.means = Means(monitor, preparer, self.status, environment.around_attempt)
        self._thread = MembershipThread(monitor, environment.connections)

    @property
    def closed(self) -> bool:
        return self._machine.closed

    @property
    def is_forked(self) -> bool:
        return self._monitor.is_forked

    @property
    def subscribed(self) -> bool:
        return self._machine.subscribed

    @property
    def manual(self) -> bool:
        return self._machine.manual

    @property
    def handled(self) -> bool:
        """Whether `run`, and not `poll`, moves the positions."""
        return self._machine.handled

    # Which partitions

    def subscribe(
        self,
        topics: Collection[str],
        matches: Callable[[str], object] | None,
        listener: Listener | None,
    ) -> None:
        self._monitor.refuse_fork()
        self._application.listen(listener)
        self._reader.prepare(topics)
        self._monitor.change(lambda now: self._machine.subscribe(topics, matches, bool(listener)))

    def assign(self, names: Iterable[TopicPartition]) -> None:
        """Read these without a group's assignment, and no others."""
        machine, wanted = self._machine, set(names)
        self._monitor.refuse_fork()
        self.polling.end_turn()
        self._reader.prepare({name.topic for name in wanted})
        self._monitor.change(lambda now: machine.revoke_all_but(wanted, now))
        self._leaving.release_ending(self.settings.request_timeout)
        self._monitor.change(lambda now: machine.assign(wanted, now))

    def unsubscribe(self) -> None:
        self._monitor.refuse_fork()
        self.polling.end_turn()
        self._leaving.unsubscribe(self.settings.request_timeout)

    def close(self, seconds: float, *, commit: bool, leave_group: bool) -> None:
        """`commit` concerns what `poll` has returned. What `run` has finished is committed."""
        monitor, machine, clock = self._monitor, self._machine, self._monitor.clock
        deadline = clock.now() + seconds
        try:
            self.polling.end_turn()
            self._end_run(seconds)
            if not commit:
                monitor.call(lambda now: machine.stop_committing_polled())
            if self.member.active:
                log.info("Group %s: leaving, as the consumer is closing", self.settings.group_id)
            self._leaving.unsubscribe(max(deadline - clock.now(), 0), for_good=leave_group)
            if not monitor.crash:
                self._leaving.commit_everything(deadline - clock.now())
            self._application.run_callbacks()
        finally:
            monitor.change(lambda now: machine.close())
            monitor.wake_reading_thread()
            monitor.wait(lambda now: self._thread.has_ended or monitor.crash, SHORT_TIMEOUT)

    def assignment(self) -> dict[TopicPartition, PartitionView]:
        def views(now: float) -> dict[TopicPartition, PartitionView]:
            partitions = inspection.announced(self._machine).items()
            return {name: inspection.view(partition) for name, partition in partitions}

        return self._monitor.read(views)

    def find(self, name: TopicPartition) -> PartitionView | None:
        partition = self._machine.owned.announced(name)
        return inspection.view(partition) if partition else None

    # Positions

    def seek(self, name: TopicPartition, to: int | Ask) -> None:
        def seek(now: float) -> None:
            if partition := self._machine.owned.announced(name):
                self._machine.positions.seek(partition, to, now)

        self._monitor.change(seek)

    def set_paused(self, names: Iterable[TopicPartition], paused: bool) -> None:
        def set_paused(now: float) -> None:
            owned = self._machine.owned
            for partition in filter(None, map(owned.announced, names)):
                owned.set_paused(partition, paused, now)

        self._monitor.call(set_paused)

    def read_committed(self) -> None:
        """From now on, and for all that is not handled yet."""

        def fetch_again(now: float) -> None:
            for partition in self._machine.owned:
                self._machine.owned.trim(partition, 0, now)
            self._machine.fetch_buffer.read_again()

        self._reader.read_committed()
        self._monitor.call(fetch_again)

    # Callbacks

    def observe_commits(self, observer: Callable[[Commit], None]) -> None:
        """`observer` sees every automatic commit, with the lock held."""
        self._machine.committer.observe(observer)

    def observe_requests(self, observer: Callable[[Request], None]) -> None:
        self._thread.observe(observer)

    def call_on_application_thread(self, callback: Callable[[], object]) -> None:
        self._monitor.callbacks.append(callback)

    def call_in_background(self, callback: Callable[[], object]) -> None:
        """For a future, which the application's thread may be waiting for."""
        self._futures.add(callback)

    def run_callbacks(self) -> None:
        self._application.run_callbacks()

    # Where it stands

    def status(self) -> Status:
        monitor = self._monitor
        monitor.refuse_fork()
        return monitor.read(lambda now: inspection.status(self._machine, now, monitor.clock.wall()))

    def identity(self) -> Identity:
        """For a transaction's offsets, which only a `poll` loop may commit itself."""
        member = self.member
        if CALLED_BY.get() is self._monitor:
            raise WrongUseError(
                "a handler must not commit offsets in a transaction of its own, as run() commits"
                " too and may move them back: use run(handler, 'exactly-once', output=producer)."
                " For the generation alone, use status()"
            )
        return self._monitor.read(
            lambda now: Identity(*member.identity, member.joined, member.stable)
        )

    def _end_run(self, seconds: float) -> None:
        monitor, run_loop = self._monitor, self.run_loop
        this_thread = monitor.clock.thread_id()
        if run_loop.thread is not None:
            run_loop.stop()
            monitor.call(lambda now: self._machine.abandon_turns(now, this_thread))
            monitor.wait(lambda now: run_loop.thread in (None, this_thread), seconds)
