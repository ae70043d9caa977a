"""A consumer's partitions. Every change of state, pause or position goes through here."""

from collections.abc import Callable, Collection, Iterable, Iterator

from kafka.structs import TopicPartition

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.partition import ENDING, Cause, Partition, State
from assignors.delivery.partition_buffer import BufferTotals
from assignors.delivery.records import RecordFormat
from assignors.delivery.scheduler import Scheduler

Follower = Callable[[Partition, Cause | None, bool], None]
"""Told of a partition, what has changed its state, if anything, and whether it has moved."""


class OwnedPartitions:
    def __init__(self, form: RecordFormat, totals: BufferTotals, scheduler: Scheduler) -> None:
        self.ending: dict[Partition, float] = {}
        """Those that are revoked or lost, and since when."""
        self._format, self._totals, self._scheduler = form, totals, scheduler
        self._by_name: dict[TopicPartition, Partition] = {}
        self._by_state: dict[State, dict[Partition, None]] = {state: {} for state in State}
        self._followers: list[Follower] = []

    def __iter__(self) -> Iterator[Partition]:
        return iter([*self._by_name.values()])

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: TopicPartition) -> Partition | None:
        return self._by_name.get(name)

    def announced(self, name: TopicPartition) -> Partition | None:
        """The partition, if the application knows that it owns it."""
        partition = self._by_name.get(name)
        return partition if partition and partition.state is not State.ASSIGNED else None

    def any_in(self, state: State) -> bool:
        return bool(self._by_state[state])

    def all_in(self, *states: State) -> list[Partition]:
        return [partition for state in states for partition in self._by_state[state]]

    def add_follower(self, follower: Follower) -> None:
        self._followers.append(follower)

    def add(self, names: Iterable[TopicPartition], now: float) -> None:
        for name in sorted(names):
            partition = self._by_name[name] = Partition(name, self._format, self._totals)
            self._by_state[partition.state][partition] = None
        self._scheduler.expect_records(now)

    def change(self, partition: Partition, cause: Cause, now: float) -> None:
        self._advance(partition, cause, now)
        dropped = partition.state in (State.LOCATING, State.RELEASED)
        if dropped:
            partition.place(None, -1)
        self._follow(partition, cause, now, moved=dropped)

    def place(
        self,
        partition: Partition,
        progress: Progress | None,
        now: float,
        leader_epoch: int = -1,
        cause: Cause = Cause.PLACED,
    ) -> None:
        """Drop what is buffered, and read on from `progress`. None has it looked up."""
        if progress is None:
            cause = Cause.POSITION_DROPPED
        self._scheduler.take_back_partition(partition, now)
        partition.place(progress, leader_epoch)
        self._advance(partition, cause, now)
        self._follow(partition, cause, now, moved=True)

    def cut_back(self, partition: Partition, end: int, now: float) -> None:
        self._scheduler.take_back_partition(partition, now)
        partition.cut_back(end)
        self._follow(partition, None, now, moved=True)

    def trim(self, partition: Partition, keep: int, now: float) -> None:
        """Drop buffered records beyond `keep` and those in hand, to be fetched again later."""
        if partition.buffer.count > keep:
            self._scheduler.take_back_partition(partition, now)
            self._follow(partition, None, now, moved=partition.buffer.trim(keep))

    def set_paused(self, partition: Partition, paused: bool, now: float) -> None:
        partition.set_paused(paused)
        self._follow(partition, None, now, moved=False)

    def go_back_to_checkpoints(self, now: float, only: Collection[tuple[str, int]] | None) -> None:
        """What has been done since a partition was last placed or committed is done again."""
        for partition in self:
            if only is not None and partition.name not in only:
                continue
            if partition.checkpoint is not None and partition.state is not State.COMMITTING_START:
                self.place(partition, partition.checkpoint, now)

    def rebuild(self, now: float) -> None:
        """After an interrupt inside a change. It trusts nothing but states and checkpoints."""
        self._scheduler.reset()
        self._totals.reset()
        self._by_state = {state: {} for state in State}
        self.ending = {each: now for each in self if each.state in ENDING}
        for partition in self:
            partition.buffer.abandon()
            self._by_state[partition.state][partition] = None
        for partition in self:
            if partition.state is State.RELEASED:
                self._follow(partition, Cause.RELEASED, now, moved=True)
            elif partition.state is State.COMMITTING_START:
                self.place(partition, None, now)
            elif partition.state is not State.ASSIGNED:
                self.place(partition, partition.checkpoint, now)

    def _advance(self, partition: Partition, cause: Cause, now: float) -> None:
        before = partition.state
        partition.advance(cause)
        del self._by_state[before][partition]
        self._by_state[partition.state][partition] = None
        if partition.state in ENDING:
            self.ending.setdefault(partition, now)

    def _follow(
        self, partition: Partition, cause: Cause | None, now: float, *, moved: bool
    ) -> None:
        """All that follows from a change."""
        if partition.deliverable:
            self._scheduler.offer_all([*partition.buffer.lanes.values()])
        else:
            self._scheduler.take_back_partition(partition, now)
        partition.buffer.note_progress()
        if partition.state is State.RELEASED:
            del self._by_name[partition.name], self._by_state[State.RELEASED][partition]
            self.ending.pop(partition, None)
            self._totals.take_progressed(partition)
        for follower in self._followers:
            follower(partition, cause, moved)
