"""One consumer's stay in the cluster: what its runtime is given, and what the trace is told."""

from collections.abc import Callable, Sequence
from typing import Any

from kafka.structs import TopicPartition

from assignors.membership.member import Member
from assignors.network.settings import MemberSettings
from assignors.runtime.environment import Environment
from simulator import trace
from simulator.testing.clients.reader import LogReader
from simulator.testing.process import SimulatedProcess
from simulator.testing.world import Moment, World


class ConsumerSession:
    member: Member

    def __init__(self, world: World, settings: MemberSettings, reader: type[LogReader]) -> None:
        self.world, self.settings = world, settings
        self.process: SimulatedProcess = world.process
        self.group = settings.group_id
        self.name = self._free_name()
        self.in_use = False
        """Whether it is being polled or run."""
        self.calls_in_hand = 0
        self.on_terminate: Callable[[], None] | None = None
        """What SIGTERM does while `run` is running."""
        self.last_failure = ""
        """Of a handler call, in words."""
        threads, link, brokers = world.threads, self.process.link, world.brokers
        self.reader = reader(threads, link, brokers.topics, settings.read_committed, self._on_move)
        self.connections = world.connections(self.name, settings, threads, link, brokers, self)
        self._clock, self._note = world.clock, world.recording.note
        self._started: trace.Started | None = None
        self._content = self._lost = False
        self._topics: frozenset[str] = frozenset()
        self._held: frozenset[TopicPartition] = frozenset()
        self._epoch = -1
        self._pause: trace.Pause | None = None
        self._how = "at-least-once", 1
        self._starts: dict[TopicPartition, int] = {}

    def environment(self, around_attempt: Callable[[Any], Any]) -> Environment:
        clock = self.world.virtual_clock(self.process)
        return Environment(clock, self.connections, self.reader, around_attempt)

    @property
    def attended(self) -> bool:
        """Whether it makes progress while the test waits."""
        return self.in_use and (self.process is not self.world.own or bool(self.on_terminate))

    @property
    def is_about_to_join(self) -> bool:
        return self.group is not None and self._started is None and self.is_subscribed()

    def open(
        self, member: Member, lag: Callable[[], int], is_subscribed: Callable[[], bool]
    ) -> None:
        self.member, self.lag, self.is_subscribed = member, lag, is_subscribed
        self.process.consumers.append(self)
        self.world.sessions.append(self)

    def use(self, delivery: str, concurrency: int) -> None:
        """The application runs a handler."""
        self.in_use, self._how = True, (delivery, concurrency)

    def reach(self, moment: Moment) -> None:
        self.world.reach(moment, self.process)
        self.stop_if_frozen()

    def stop_if_frozen(self) -> None:
        if self.process.threads.frozen:
            self.world.threads.give_way()

    def failed(self, record: Any, error: BaseException) -> None:
        where = self.reader.format.position(record)
        self.last_failure = f"{self.name}'s handler last raised {type(error).__name__}, at {where}"

    def handled(self, records: Sequence[Any], numbers: Sequence[int]) -> None:
        now = self.world.recording.progress_ms = self._clock.now
        if self._started:
            rows, offset = self._rows, self.reader.format.offset
            for record, number in zip(records, numbers, strict=True):
                rows.member.append(self._row_member)
                rows.record.append(number)
                rows.offset.append(offset(record))
                rows.at_ms.append(now)

    def numbers(self, records: Sequence[Any]) -> list[int]:
        """In the trace."""
        numbers, (topic, partition, offset, *_) = self.reader.numbers, self.reader.format
        return [numbers[topic(each), partition(each)][offset(each)] for each in records]

    def contents(self, record: Any) -> tuple[bytes | None, bytes | None]:
        """Its key and value as they are in the log."""
        topic, partition, offset = self.reader.format.position(record)
        stored = self.world.brokers.topics.log(topic, partition).records[offset]
        return (stored.key, stored.value) if stored else (None, None)

    # For its process

    def incident(self, kind: str, what: str) -> None:
        if self._started:
            self.world.recording.incident(kind, f"{self.name} {what}", self.group, self.name)

    def pause(self, cause: trace.Pause | None) -> None:
        if self._started and cause != self._pause:
            self._pause, who = cause, self._who()
            self._note(trace.Paused(*who, cause) if cause else trace.Resumed(*who))

    def terminate(self) -> None:
        if self.on_terminate:
            self.on_terminate()

    def end(self, cause: str) -> None:
        if self not in self.process.consumers:
            return
        self.after_step()
        self.process.consumers.remove(self)
        self.world.sessions.remove(self)
        if self._started:
            if self._held:
                self._hold(frozenset(), "stopped")
            self._note(trace.Stopped(*self._who(), cause))
            self.pause(None)

    # For its connections

    def on_commit(self) -> None:
        self.world.reach("committed", self.process)

    def after_step(self) -> None:
        if self not in self.process.consumers:
            return
        member = self.member
        if self._started is None:
            if not member.active:
                return
            self._start()
        owned, content = member.ownership.owned, member.settled
        if member.metadata.subscribed != self._topics:
            self._topics = member.metadata.subscribed
            self._note(trace.Subscribed(*self._who(), tuple(sorted(self._topics))))
        news = (content, member.generation) != (self._content, self._epoch)
        if owned - self._held or (content and (news or owned != self._held)):
            self._hold(owned, "assigned")
            self._content = True
        elif owned != self._held:
            self._hold(owned, "lost" if self._lost else "revoked")
        if self._content and not content:
            self._note(trace.RejoinRequested(*self._who(), "it must join again"))
        self._content, self._epoch, self._lost = content, member.generation, member.ownership.lost

    # The rest

    def _start(self) -> None:
        """A consumer is in the trace from when it first wants to be a member."""
        member, recording, (delivery, concurrency) = self.member, self.world.recording, self._how
        self._topics = member.metadata.subscribed
        self._started = trace.Started(
            *self._who(),
            tuple(sorted(self._topics)),
            self.settings.instance_id,
            self.settings.rack,
            member.cooperative,
            # A transaction that is aborted has its records handled again.
            "at-least-once" if delivery == "exactly-once" else delivery,
            concurrency=concurrency,
        )
        self._rows = rows = recording.handled_by(self._started.group)
        if self.name not in rows.members:
            rows.members.append(self.name)
        self._row_member = rows.members.index(self.name)
        self.incident("join", "starts")
        self._note(self._started)

    def _hold(self, partitions: frozenset[TopicPartition], cause: trace.Change) -> None:
        assert self._started is not None
        if self._started.delivery == "at-most-once" and cause in ("lost", "stopped"):
            self._note_unhandled(self._held - partitions)
        (epoch, member_id), self._held = self.member.identity, partitions
        self._note(trace.Held(*self._who(), member_id, epoch, partitions, cause))

    def _note_unhandled(self, partitions: frozenset[TopicPartition]) -> None:
        """Whatever it has committed and not handled is lost now."""
        for each in sorted(partitions):
            if offsets := range(self._starts.get(each, 0), self._rows.committed.get(each, 0)):
                self._note(trace.Skipped(*self._who(), each, offsets, "stopped"))

    def _on_move(self, partition: TopicPartition, offset: int) -> None:
        if self._started:
            self._starts[partition] = min(offset, self._starts.get(partition, offset))
            self.world.recording.reads_from(self._started.group, self.name, partition, offset)

    def _who(self) -> tuple[int, str, str]:
        return self._clock.now, self.group or "", self.name

    def _free_name(self) -> str:
        taken = {each.name for each in self.world.sessions if each.group == self.group}
        name, number = self.process.name, 1
        while name in taken:
            number += 1
            name = f"{self.process.name}-{number}"
        return name
