"""Where each partition is read from: its start, a log that has lost records, a topic made again."""

import logging
import math
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from kafka import errors
from kafka.structs import OffsetAndMetadata

from assignors.delivery import commit_metadata
from assignors.delivery.commit_metadata import Progress
from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import ENDING, FETCHED, HANDLED, KEPT, Cause, Partition, State
from assignors.network.lookups import Ask, Lookup, Lookups, Question
from assignors.network.metadata import Metadata

log = logging.getLogger("assignors.consumer")

_Step: TypeAlias = Callable[[float], None]
_Search: TypeAlias = Generator[Question, Any, _Step]
"""It ends in what to do with the partition, which takes the time."""

# Clients fetch by name. While records come, their topic's id is confirmed this often.
_ID_CHECK_INTERVAL = 2.0
# An id that is out of date only has the new topic read from its start a second time.
_RECENT_METADATA = 1.0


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


class Positions:
    def __init__(
        self,
        owned: OwnedPartitions,
        metadata: Metadata,
        lookups: Lookups,
        reset: OffsetReset,
        grouped: bool,
        topics_read_at: Mapping[str, float],
    ) -> None:
        self.failed: dict[Partition, Exception] = {}
        """Their search ended in an error, which the application has not seen yet."""
        self._owned, self._metadata, self._lookups = owned, metadata, lookups
        self._reset, self._grouped, self._topics_read_at = reset, grouped, topics_read_at
        self._searches: dict[Partition, tuple[Callable[[], _Search], Lookup]] = {}
        self._found: dict[Partition, _Step] = {}
        self._metadata_version = -1
        self._cluster_id: str | None = None
        self._ids_asked_at = -math.inf
        self._now = -math.inf
        owned.add_follower(self._follow)

    @property
    def has_answers(self) -> bool:
        """Whether a step would place a partition."""
        return bool(self._found)

    def seek(self, partition: Partition, to: int | Ask, now: float) -> None:
        if isinstance(to, Ask):
            self._owned.place(partition, None, now)
            if partition.state is State.LOCATING:
                self._search(partition, partial(self._find_edge, partition, to))
        else:
            self._owned.place(partition, Progress(to), now)
            self._follow_topic(partition, now)

    def take_error(self, partition: Partition) -> Exception:
        """The search begins again, unless the application now seeks."""
        error = self.failed[partition]
        self._search(partition, self._searches[partition][0])
        return error

    def step(self, now: float) -> None:
        self._now = now
        self._follow_topics(now)
        while self._found:
            partition = next(iter(self._found))
            self._found.pop(partition)(now)
            self._follow_topic(partition, now)
        if now >= self.next_step_at():
            self._ids_asked_at = now
            self._metadata.check_ids(self._unconfirmed(), now, now)

    def next_step_at(self) -> float:
        known_at = min(map(self._metadata.id_known_at, self._unconfirmed()), default=math.inf)
        return max(known_at, self._ids_asked_at) + _ID_CHECK_INTERVAL

    def _unconfirmed(self) -> list[str]:
        """The topics that have given records since their id was last confirmed."""
        metadata = self._metadata
        return [
            topic
            for topic, read_at in self._topics_read_at.items()
            if read_at > metadata.id_known_at(topic) and topic in metadata.subscribed
        ]

    # Following partitions and topics

    def _follow(self, partition: Partition, cause: Cause | None, moved: bool) -> None:
        if cause is None:
            return
        if partition.state is State.LOCATING:
            self._search(partition, partial(self._find_start, partition))
        elif partition.state is State.CHECKING:
            self._search(partition, partial(self._check_position, partition))
        else:
            self._cancel(partition)

    def _follow_topics(self, now: float) -> None:
        metadata = self._metadata
        if self._metadata_version == metadata.version:
            return
        self._metadata_version = metadata.version
        other_cluster = self._cluster_id not in (None, metadata.cluster_id)
        self._cluster_id = metadata.cluster_id
        made_again = set()
        for partition in self._owned:
            if self._is_replaced(partition) and partition.state is not State.ASSIGNED:
                made_again.add(partition.name.topic)
                self._start_over(partition, other_cluster, now)
            self._follow_topic(partition, now)
        for topic in sorted(made_again):
            if other_cluster:
                log.warning("Topic %s is now on another cluster: going on from its commits", topic)
            else:
                log.warning("Topic %s was deleted and made again: reading it from its start", topic)

    def _exists(self, partition: Partition) -> bool:
        return partition.name.partition in range(self._metadata.count(partition.name.topic))

    def _is_replaced(self, partition: Partition) -> bool:
        if not self._exists(partition):
            return False
        return partition.topic_id not in (None, self._metadata.id_of(partition.name.topic))

    def _start_over(self, partition: Partition, other_cluster: bool, now: float) -> None:
        """A commit for a topic that was made again may be our own, of the old one."""
        partition.identify(self._metadata.id_of(partition.name.topic))
        if other_cluster or partition.state in ENDING:
            self._owned.place(partition, None, now)
        else:
            partition.note_original_count(0 if self._reset.policy is Ask.LATEST else None)
            self.seek(partition, Ask.EARLIEST, now)

    def _follow_topic(self, partition: Partition, now: float) -> None:
        if partition.state not in KEPT or partition.state is State.LOCATING:
            return
        if not self._exists(partition):
            if partition.state in (*FETCHED, *HANDLED):
                self._owned.change(partition, Cause.TOPIC_GONE, now)
            return
        if partition.topic_id is None:
            partition.identify(self._metadata.id_of(partition.name.topic))
        if partition.state is State.MISSING:
            self._owned.change(partition, Cause.TOPIC_BACK, now)

    # Searches

    def _search(self, partition: Partition, begin: Callable[[], _Search]) -> None:
        def lookup() -> Lookup:
            try:
                self._found[partition] = yield from begin()
            except errors.KafkaError as error:
                self.failed[partition] = error

        self._cancel(partition)
        self._searches[partition] = begin, self._lookups.start(lookup())

    def _cancel(self, partition: Partition) -> None:
        self.failed.pop(partition, None)
        self._found.pop(partition, None)
        if search := self._searches.pop(partition, None):
            search[1].close()

    def _identify(self, partition: Partition) -> Generator[Question, Any, None]:
        """Wait for fresh metadata. If the topic is a new one, `step` ends the search."""
        yield Question(Ask.METADATA, partition.name)
        if partition.topic_id is None:
            partition.identify(self._metadata.id_of(partition.name.topic))

    def _find_start(self, partition: Partition) -> _Search:
        name = partition.name
        committed = yield from self._committed(partition)
        if committed is None:
            return (yield from self._find_first_start(partition))
        progress, original_count = commit_metadata.read(*committed[:2])
        partition.note_original_count(original_count)
        partition.note_committed(committed)
        epoch = committed.leader_epoch
        if (end := (yield from self._find_cut(partition, progress.horizon, epoch))) is not None:
            progress = progress.before(end)
        if self._exists(partition):
            partition.note_checked_epoch(self._metadata.topics[name.topic].leader_epochs[name[1]])
        return lambda now: self._owned.place(partition, progress, now, epoch)

    def _committed(
        self, partition: Partition
    ) -> Generator[Question, Any, OffsetAndMetadata | None]:
        """The commit, and the topic that it belongs to. Both are asked for at once."""
        metadata, name = self._metadata, partition.name
        if not self._grouped:
            yield from self._identify(partition)
            return None
        known, recent = metadata.topics.get(name.topic), self._now - _RECENT_METADATA
        if metadata.id_known_at(name.topic) <= recent:
            metadata.refresh()
        committed: OffsetAndMetadata | None = yield Question(Ask.COMMITTED, name)
        if self._exists(partition) and metadata.id_known_at(name.topic) > recent:
            if partition.topic_id is None:
                partition.identify(metadata.id_of(name.topic))
        else:
            yield from self._identify(partition)
        if known is None or known.id != partition.topic_id:
            committed = yield Question(Ask.COMMITTED, name)
        return committed

    def _find_first_start(self, partition: Partition) -> _Search:
        """`latest` skips what came before the group, not a new partition's first records."""
        name, edge = partition.name, self._reset.policy
        if edge is None:
            raise errors.NoOffsetForPartitionError({name})
        if edge is Ask.LATEST:
            commits = {}
            if self._grouped:
                commits = yield Question(Ask.TOPIC_COMMITS, name._replace(partition=0))
            seen_here = self._metadata.original_counts[name.topic]
            original_count = min(seen_here, _original_count(commits, seen_here))
            partition.note_original_count(original_count)
            if name.partition >= original_count:
                edge = Ask.EARLIEST
        progress = Progress((yield Question(edge, name)))
        cause = Cause.PLACED_AT_END if edge is Ask.LATEST else Cause.PLACED
        return lambda now: self._owned.place(partition, progress, now, cause=cause)

    def _find_edge(self, partition: Partition, edge: Ask) -> _Search:
        if partition.topic_id is None:
            yield from self._identify(partition)
        progress = Progress((yield Question(edge, partition.name)))
        return lambda now: self._owned.place(partition, progress, now)

    def _check_position(self, partition: Partition) -> _Search:
        name, buffer = partition.name, partition.buffer
        yield from self._identify(partition)
        end = yield from self._find_cut(partition, buffer.furthest, buffer.leader_epoch)
        if end is not None:
            return partial(self._go_on_from, partition, end, True)
        earliest = yield Question(Ask.EARLIEST, name)
        latest = yield Question(Ask.LATEST, name)
        position = buffer.fetched
        assert position is not None
        if earliest <= position <= latest:
            return partial(self._go_on_from, partition, position, False)
        behind = position < earliest
        if (policy := self._reset.fallen_behind if behind else self._reset.policy) is None:
            raise errors.OffsetOutOfRangeError({name: position})
        target = earliest if policy is Ask.EARLIEST else latest
        log.warning("%s-%d has no offset %d: going on from %d", *name, position, target)
        return partial(self._go_on_from, partition, target, not behind)

    def _go_on_from(self, partition: Partition, offset: int, cut: bool, now: float) -> None:
        """What is buffered below `offset` is still handled."""
        if cut:
            self._owned.cut_back(partition, offset, now)
        elif offset > (partition.buffer.fetched or 0):
            partition.buffer.skip_to(offset)
        self._owned.change(partition, Cause.PLACED, now)

    def _find_cut(
        self, partition: Partition, offset: int, epoch: int
    ) -> Generator[Question, Any, int | None]:
        """Where the log was cut, if an unclean election has removed records before `offset`."""
        name = partition.name
        if not self._exists(partition):
            return None
        current = self._metadata.topics[name.topic].leader_epochs[name.partition]
        if not 0 <= epoch < max(current, partition.checked_epoch):
            return None
        end: int = yield Question(Ask.EPOCH_END, name, epoch)
        if not 0 <= end < offset:
            return None
        if self._reset.policy is None:
            raise errors.LogTruncationError({name: OffsetAndMetadata(end)})
        log.warning("%s-%d was cut back from offset %d to %d", *name, offset, end)
        return end


def _original_count(commits: Mapping[int, OffsetAndMetadata], default: int) -> int:
    """How many partitions the topic had when the group began. Other clients do not say."""
    counts = [commit_metadata.read(offset, metadata)[1] for offset, metadata, _ in commits.values()]
    said = [count for count in counts if count is not None]
    return min(said) if said else max(commits, default=default - 1) + 1
