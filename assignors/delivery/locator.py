"""Where each partition is read from: its start, its end, and which topic its name stands for."""

import logging
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple, TypeAlias

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery import commit_metadata
from assignors.delivery.commit_metadata import Progress
from assignors.delivery.committer import Committer
from assignors.delivery.partition import Partition
from assignors.delivery.scheduler import Scheduler
from assignors.membership.classic import ClassicMember
from assignors.network.lookups import Ask, Lookup, Lookups, Question

log = logging.getLogger("assignors.consumer")

_Search: TypeAlias = Generator[Question, Any, None]


class OffsetReset(NamedTuple):
    """`Ask.EARLIEST`, `Ask.LATEST`, or None for an error."""

    policy: Ask | None
    """For a partition without a commit, or a position past its end."""
    fallen_behind: Ask | None
    """For a position that retention has overtaken."""

    @classmethod
    def of(cls, name: str | None) -> "OffsetReset":
        """Unless the user has named a policy, falling behind skips nothing that is still there."""
        if name is None:
            return cls(Ask.LATEST, Ask.EARLIEST)
        policy = {"earliest": Ask.EARLIEST, "latest": Ask.LATEST}.get(name.lower())
        return cls(policy, policy)


class Locator:
    def __init__(
        self,
        member: ClassicMember,
        lookups: Lookups,
        scheduler: Scheduler,
        committer: Committer,
        partitions: Mapping[TopicPartition, Partition],
        reset: OffsetReset,
        on_error: Callable[[Exception], None],
    ) -> None:
        self.moved: set[TopicPartition] = set()
        """Those for which the reader may have to start, stop, seek, pause or resume."""
        self.failed: set[Partition] = set()
        """Their search ended in an error. `try_again` repeats it."""
        self._metadata, self._grouped = member.metadata, member.settings.group_id is not None
        self._lookups, self._scheduler, self._committer = lookups, scheduler, committer
        self._partitions, self._reset, self._on_error = partitions, reset, on_error
        self._metadata_version = -1

    def start(self, partition: Partition) -> None:
        self._metadata_version = -1
        self._search(partition, self._find_start(partition))

    def seek(self, partition: Partition, progress: Progress, epoch: int = -1) -> None:
        self.cancel(partition)
        self._move(partition, progress, epoch)

    def seek_to(self, partition: Partition, edge: Ask) -> None:
        self._move(partition, None)
        self._search(partition, self._find_edge(partition, edge))

    def recover(self, partition: Partition) -> None:
        """The reader found nothing at its position."""
        self._search(partition, self._find_valid_position(partition))

    def try_again(self) -> None:
        for partition in [*self.failed]:
            (self.start if partition.fetched is None else self.recover)(partition)

    def cancel(self, partition: Partition) -> None:
        self.failed.discard(partition)
        if partition.lookup is not None:
            partition.lookup.close()
            partition.lookup = None

    def step(self) -> bool:
        """Follow topics that are deleted or made again. False if there is no new metadata."""
        if self._metadata_version == self._metadata.version:
            return False
        self._metadata_version = self._metadata.version
        made_again = set()
        for name, partition in self._partitions.items():
            exists = 0 <= name.partition < self._metadata.count(name.topic)
            topic_id = self._metadata.topics[name.topic].id if exists else partition.topic_id
            replaced = partition.topic_id not in (None, topic_id)
            partition.topic_id = topic_id
            if replaced and not partition.ending:
                made_again.add(name.topic)
                partition.committed = partition.acknowledged = partition.stored = partition.end = (
                    None
                )
                partition.original_count = 0 if self._reset.policy is Ask.LATEST else None
                self.seek_to(partition, Ask.EARLIEST)
            elif replaced:
                self._move(partition, None)
            if exists != partition.exists:
                partition.exists = exists
                partition.version += 1
                self.moved.add(name)
                self._scheduler.halt(partition)
                self._scheduler.reopen(partition)
        for topic in sorted(made_again):
            log.warning("Topic %s was deleted and made again: reading it from its start", topic)
        return True

    def _move(self, partition: Partition, progress: Progress | None, epoch: int = -1) -> None:
        self._scheduler.restart(partition, progress, epoch)
        self.moved.add(partition.name)

    def _search(self, partition: Partition, search: _Search) -> None:
        def guarded() -> Lookup:
            try:
                yield from search
            except errors.KafkaError as error:
                self.failed.add(partition)
                self._on_error(error)
            else:
                partition.lookup = None
                partition.version += 1
                self.moved.add(partition.name)

        self.cancel(partition)
        self.moved.add(partition.name)
        partition.lookup = self._lookups.start(guarded())

    def _find_start(self, partition: Partition) -> _Search:
        name = partition.name
        yield Question(Ask.METADATA, name)
        committed = (yield Question(Ask.COMMITTED, name)) if self._grouped else None
        if committed is None:
            yield from self._find_first_start(partition)
            return
        progress, partition.original_count = commit_metadata.read(*committed[:2])
        partition.committed = committed.offset
        furthest = committed._replace(offset=progress.horizon)
        if (end := (yield from self._truncation(name, furthest))) is not None:
            self._move(partition, progress.before(end))
        else:
            self._move(partition, progress, committed.leader_epoch)
            # Not to be sent again: a commit of the same offset would only erase its metadata.
            partition.acknowledged = self._committer.positions([partition]).get(name)

    def _find_first_start(self, partition: Partition) -> _Search:
        """`latest` skips what came before the group, not a new partition's first records."""
        name, edge = partition.name, self._reset.policy
        if edge is None:
            raise errors.NoOffsetForPartitionError({name})
        if edge is Ask.LATEST:
            commits = (
                (yield Question(Ask.TOPIC_COMMITS, name._replace(partition=0)))
                if self._grouped
                else {}
            )
            seen_here = self._metadata.original_counts[name.topic]
            partition.original_count = min(seen_here, _original_count(commits, seen_here))
            if name.partition >= partition.original_count:
                edge = Ask.EARLIEST
        yield from self._find_edge(partition, edge)
        partition.anchored = edge is Ask.EARLIEST or not self._committer.automatic

    def _find_edge(self, partition: Partition, edge: Ask) -> _Search:
        self._move(partition, Progress((yield Question(edge, partition.name))))

    def _find_valid_position(self, partition: Partition) -> _Search:
        name, position = partition.name, partition.fetched
        assert position is not None
        yield Question(Ask.METADATA, name)  # If the topic is a new one, `step` ends this search.
        read = OffsetAndMetadata(position, "", partition.leader_epoch)
        if (target := (yield from self._truncation(name, read))) is None:
            edges = {}
            for edge in (Ask.EARLIEST, Ask.LATEST):
                edges[edge] = yield Question(edge, name)
            if edges[Ask.EARLIEST] <= position <= edges[Ask.LATEST]:
                return
            behind = position < edges[Ask.EARLIEST]
            if (policy := self._reset.fallen_behind if behind else self._reset.policy) is None:
                raise errors.OffsetOutOfRangeError({name: position})
            target = edges[policy]
            log.warning("%s-%d has no offset %d: going on from %d", *name, position, target)
        if target < position:
            progress = partition.progress(ahead=True)
            self._move(partition, progress and progress.before(target))
        else:
            partition.skip_to(target)
            self._scheduler.advanced.add(partition)

    def _truncation(
        self, name: TopicPartition, position: OffsetAndMetadata
    ) -> Generator[Question, Any, int | None]:
        """Where the log was cut, if an unclean election has removed records before `position`."""
        if not 0 <= name.partition < self._metadata.count(name.topic):
            return None
        if (
            not 0
            <= position.leader_epoch
            < self._metadata.topics[name.topic].leader_epochs[name.partition]
        ):
            return None
        end: int = yield Question(Ask.EPOCH_END, name, position.leader_epoch)
        if not 0 <= end < position.offset:
            return None
        if self._reset.policy is None:
            raise errors.LogTruncationError({name: OffsetAndMetadata(end)})
        log.warning("%s-%d was cut back from offset %d to %d", *name, position.offset, end)
        return end


def _original_count(commits: Mapping[int, OffsetAndMetadata], default: int) -> int:
    """How many partitions the topic had when the group began. Other clients do not say."""
    counts = [commit_metadata.read(offset, metadata)[1] for offset, metadata, _ in commits.values()]
    said = [count for count in counts if count is not None]
    return min(said) if said else max(commits, default=default - 1) + 1
