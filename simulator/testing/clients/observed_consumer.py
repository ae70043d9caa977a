"""What the cluster observes of one consumer, and writes into the trace."""

from collections.abc import Sequence
from typing import Any

from kafka.structs import TopicPartition

from assignors.network.settings import MemberSettings
from assignors.runtime.consumer import Runtime
from simulator import trace
from simulator.engine.clock import Clock
from simulator.testing.clients.reader import SimulatedReader
from simulator.testing.recording import Recording


class ObservedConsumer:
    def __init__(
        self,
        name: str,
        settings: MemberSettings,
        reader: SimulatedReader,
        clock: Clock,
        recording: Recording,
    ) -> None:
        self.name, self.group = name, settings.group_id
        self.settings, self.reader = settings, reader
        self.in_use = False
        """Whether it is being polled or run."""
        self.is_running = False
        """Whether `run` or `run_async` has been called, and has not returned."""
        self.delivery, self.concurrency = "at-least-once", 1
        self.calls_in_hand = 0
        self.last_failure = ""
        """Of a handler call, in words."""
        self._clock, self._recording, self._note = clock, recording, recording.note
        self._started: trace.Started | None = None
        self._is_open = self._settled = self._lost = False
        self._topics: frozenset[str] = frozenset()
        self._held: frozenset[TopicPartition] = frozenset()
        self._epoch = -1
        self._pause: trace.Pause | None = None
        self._lowest_positions: dict[TopicPartition, int] = {}
        reader.on_move = self._on_move

    def open(self, runtime: Runtime) -> None:
        """The consumer has been made."""
        self.runtime, self.member = runtime, runtime.member
        self._is_open = True

    @property
    def is_about_to_join(self) -> bool:
        return self.group is not None and self._started is None and self.runtime.subscribed

    # Its handler

    def failed(self, record: Any, error: BaseException) -> None:
        where = self.reader.format.position(record)
        self.last_failure = f"{self.name}'s handler last raised {type(error).__name__}, at {where}"

    def handled(self, records: Sequence[Any], numbers: Sequence[int]) -> None:
        self._recording.note_progress()
        if self._started:
            rows, offset = self._rows, self.reader.format.offset
            for record, number in zip(records, numbers, strict=True):
                rows.member.append(self._row_member)
                rows.record.append(number)
                rows.offset.append(offset(record))
                rows.at_ms.append(self._clock.now)

    # Its process

    def incident(self, kind: str, what: str) -> None:
        if self._started:
            self._recording.incident(kind, f"{self.name} {what}", self.group, self.name)

    def pause(self, cause: trace.Pause | None) -> None:
        if self._started and cause != self._pause:
            self._pause = cause
            self._note(trace.Paused(*self._who(), cause) if cause else trace.Resumed(*self._who()))

    def end(self, cause: str) -> None:
        self.follow_member()
        self._is_open = False
        if self._started:
            if self._held:
                self._hold(frozenset(), "stopped")
            self._note(trace.Stopped(*self._who(), cause))
            self.pause(None)

    # Its member

    def follow_member(self) -> None:
        """Call it when the member may have changed, before any broker can tell."""
        if not self._is_open:
            return
        member = self.member
        if not self._started:
            if not member.active:
                return
            self._start()
        if member.metadata.subscribed != self._topics:
            self._topics = member.metadata.subscribed
            self._note(trace.Subscribed(*self._who(), tuple(sorted(self._topics))))
        owned, settled = member.ownership.owned, member.settled
        has_just_settled = settled and (not self._settled or member.generation != self._epoch)
        if has_just_settled or owned != self._held:
            if settled or owned - self._held:
                self._hold(owned, "assigned")
                self._settled = True
            else:
                self._hold(owned, "lost" if self._lost else "revoked")
        if self._settled and not settled:
            self._note(trace.RejoinRequested(*self._who(), "it must join again"))
        self._settled, self._epoch, self._lost = settled, member.generation, member.ownership.lost

    def _start(self) -> None:
        """A consumer is in the trace from when it first wants to be a member."""
        self._topics = self.member.metadata.subscribed
        self._started = trace.Started(
            *self._who(),
            tuple(sorted(self._topics)),
            self.settings.instance_id,
            self.settings.rack,
            self.member.cooperative,
            # A transaction that is aborted has its records handled again.
            "at-least-once" if self.delivery == "exactly-once" else self.delivery,
            concurrency=self.concurrency,
        )
        self._rows = rows = self._recording.handled_by(self._started.group)
        if self.name not in rows.members:
            rows.members.append(self.name)
        self._row_member = rows.members.index(self.name)
        self.incident("join", "starts")
        self._note(self._started)

    def _hold(self, partitions: frozenset[TopicPartition], cause: trace.Change) -> None:
        assert self._started is not None
        if self._started.delivery == "at-most-once" and cause in ("lost", "stopped"):
            self._note_unhandled(self._held - partitions)
        self._held = partitions
        epoch, member_id = self.member.identity
        self._note(trace.Held(*self._who(), member_id, epoch, partitions, cause))

    def _note_unhandled(self, partitions: frozenset[TopicPartition]) -> None:
        """Whatever it has committed and not handled is lost now."""
        for each in sorted(partitions):
            offsets = range(self._lowest_positions.get(each, 0), self._rows.committed.get(each, 0))
            if offsets:
                self._note(trace.Skipped(*self._who(), each, offsets, "stopped"))

    def _on_move(self, partition: TopicPartition, offset: int) -> None:
        if self._started:
            lowest = self._lowest_positions
            lowest[partition] = min(offset, lowest.get(partition, offset))
            self._recording.reads_from(self._started.group, self.name, partition, offset)

    def _who(self) -> tuple[int, str, str]:
        return self._clock.now, self.group or "", self.name
