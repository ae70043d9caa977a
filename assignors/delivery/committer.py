"""When progress is committed, and what follows from the broker's answer."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery import commit_metadata
from assignors.delivery.partition import Ending, Partition
from assignors.delivery.reservations import Reservations
from assignors.delivery.scheduler import Scheduler
from assignors.membership.classic import ClassicMember
from assignors.membership.commits import Commit
from assignors.network.messages import Offsets

COMMIT_INTERVAL = 0.1
_TOPIC_GONE = (errors.UnknownTopicIdError, errors.UnknownTopicOrPartitionError)


class Committer:
    """Under `run`, progress is what handlers have finished, and is committed at any time.

    Under `poll` it includes what the application is still working on, so it is committed only
    from inside `poll`, or once the application has surrendered the partition.
    """

    def __init__(
        self,
        member: ClassicMember,
        scheduler: Scheduler,
        partitions: Mapping[TopicPartition, Partition],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.handled = False
        """Whether `run`, not `poll`, moved the positions."""
        self.auto_commit = False
        """Whether `poll` commits."""
        self.stored_only = False
        """Under `poll`, commit what the application has stored instead of the positions."""
        self.refused = False
        """The last automatic commit failed in a way that no retry will mend."""
        self.on_commit: Callable[[Commit], None] = lambda commit: None
        self.reservations = Reservations(scheduler)
        self._member, self._scheduler, self._partitions = member, scheduler, partitions
        self._on_error = on_error
        self._in_flight: set[Partition] = set()
        self._due = self._not_before = -math.inf

    @property
    def automatic(self) -> bool:
        return self._member.settings.group_id is not None and (self.handled or self.auto_commit)

    @property
    def wanted_now(self) -> bool:
        """Whether a step would commit for a worker that is idle under at-most-once."""
        return not self._in_flight and self.reservations.wanted_now

    def is_committed(self, partition: Partition) -> bool:
        """Whether nothing of it is left for an automatic commit."""
        behind = partition in self._scheduler.advanced or partition in self._in_flight
        return not (behind and self.automatic)

    def hurry(self) -> None:
        self._due = -math.inf

    def step(self, now: float) -> None:
        if self._in_flight or not self.automatic or now < self._not_before:
            return
        scheduler = self._scheduler
        if not self.handled:
            safe = [
                p for p in scheduler.advanced if p.surrendered or (p.announced and not p.anchored)
            ]
            self._commit(safe, now)
        elif (
            now >= self._due
            or self.reservations.wanted_now
            or any(map(_is_waiting, scheduler.advanced))
        ):
            self._due = now + COMMIT_INTERVAL
            self.reservations.plan(now)
            self.commit_progress(now)

    def commit_progress(self, now: float) -> None:
        scheduler = self._scheduler
        if self.automatic and not self._in_flight:
            self._commit(scheduler.advanced.union(t.lane.partition for t in scheduler.running), now)

    def next_step_at(self, now: float) -> float:
        return max(self._due, self._not_before) if self._due > now else now + COMMIT_INTERVAL

    def positions(self, partitions: Iterable[Partition]) -> dict[TopicPartition, OffsetAndMetadata]:
        """What a commit of their progress would say."""
        return {p.name: offset for p in partitions if (offset := _position(p))}

    def commit(self, offsets: Offsets, deadline: float, then: Callable[[Commit], None]) -> None:
        """Commit any offsets. Where the metadata is empty, it gets what we keep there."""
        owned = {name: p for name in offsets if (p := self._partitions.get(name))}
        completed = dict(offsets)
        for name, partition in owned.items():
            partition.acknowledged = None
            if not offsets[name].metadata:
                progress = commit_metadata.Progress(offsets[name].offset)
                metadata = commit_metadata.write(progress, partition.original_count)
                completed[name] = offsets[name]._replace(metadata=metadata)
        ids = {name.topic: partition.topic_id for name, partition in owned.items()}
        self._member.commit(Commit(completed, deadline, partial(self._note, owned, then), ids))

    def _offset(self, partition: Partition) -> OffsetAndMetadata | None:
        if self.stored_only and not self.handled and partition.anchored:
            return partition.stored
        return _position(partition)

    def _commit(self, candidates: Iterable[Partition], now: float) -> None:
        partitions = set(candidates)
        if not partitions:
            return
        self._scheduler.advanced -= partitions
        partitions = {
            p for p in partitions if p.announced and p.exists and p.ending is not Ending.LOST
        }
        offsets = {p.name: offset for p in partitions if (offset := self._offset(p))}
        self.reservations.sent()
        unchanged = {p for p in partitions if offsets.get(p.name) in (None, p.acknowledged)}
        self.reservations.committed(unchanged)
        if changed := partitions - unchanged:
            self._in_flight = changed
            offsets = {p.name: offsets[p.name] for p in changed}
            deadline = now + self._member.settings.request_timeout
            self.commit(offsets, deadline, partial(self._on_answer, offsets, now))

    def _note(
        self,
        owned: Mapping[TopicPartition, Partition],
        then: Callable[[Commit], None],
        commit: Commit,
    ) -> None:
        for name, partition in owned.items():
            if name not in commit.refused and commit.topic_ids[name.topic] == partition.topic_id:
                partition.committed = commit.offsets[name].offset
        then(commit)

    def _on_answer(self, offsets: Offsets, sent_at: float, commit: Commit) -> None:
        sent, self._in_flight = self._in_flight, set()
        taken = {partition for partition in sent if partition.name not in commit.refused}
        self.reservations.committed(taken)
        self.refused = False
        for partition in taken:
            partition.acknowledged = offsets[partition.name]
            if not partition.anchored:
                partition.anchored = True
                self._scheduler.reopen(partition)
        for partition in sent - taken:
            error = commit.refused[partition.name]
            if isinstance(error, _TOPIC_GONE):
                self._member.metadata.refresh()
            elif not isinstance(error, errors.KafkaTimeoutError | errors.CommitFailedError):
                self.refused = True
                self._on_error(error)
            # Nothing else ends the wait of a partition whose commits are refused for good.
            if not partition.ending or isinstance(error, errors.KafkaTimeoutError):
                self._scheduler.advanced.add(partition)
            self._not_before = sent_at + COMMIT_INTERVAL
        self.on_commit(commit)


def _position(partition: Partition) -> OffsetAndMetadata | None:
    if (progress := partition.progress(ahead=True)) is None:
        return None
    metadata = commit_metadata.write(progress, partition.original_count)
    return OffsetAndMetadata(progress.offset, metadata, partition.leader_epoch)


def _is_waiting(partition: Partition) -> bool:
    """Whether a hand-over, or its first record, waits for its commit."""
    return bool(partition.ending and not partition.running) or not partition.anchored
