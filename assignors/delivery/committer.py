"""When progress is committed, and what follows from the broker's answer."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from kafka import errors
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery import commit_metadata
from assignors.delivery.commit_metadata import Progress
from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.guarantees.with_output import NotCommittedError
from assignors.delivery.partition import COMMITTED, ENDING, Cause, Partition, State
from assignors.delivery.partition_buffer import BufferTotals
from assignors.membership.commits import Commit
from assignors.network.messages import OffsetsToCommit

log = logging.getLogger("assignors.consumer")

_AFTER_A_FAILURE = 0.1
# The broker lets the commits of a group without members expire, after a minute at the soonest.
_REPEAT_INTERVAL = 20.0
_TOPIC_GONE = (errors.UnknownTopicIdError, errors.UnknownTopicOrPartitionError)
_WORTH_REPEATING = (errors.KafkaTimeoutError, NotCommittedError)


class Committer:
    """One automatic commit is in flight at a time. A hand-over's goes at once."""

    _guarantee: AtLeastOnce

    def __init__(self, parts: Parts, totals: BufferTotals, now: float) -> None:
        self.refused = False
        """The last automatic commit failed in a way that no retry will mend."""
        self._member, self._owned, self._scheduler = parts.member, parts.owned, parts.scheduler
        self._report, self._totals = parts.report, totals
        self._observer: Callable[[Commit], None] = lambda commit: None
        self._in_flight: dict[Partition, Progress] | None = None
        self._unsure: set[Partition] = set()
        """The broker may hold another commit than `committed`."""
        self._announcing: set[Partition] = set()
        self._last_at = self._repeated_at = now
        self._not_before = -math.inf
        self._is_due_now = False
        self._longest_metadata: int | None = None

    def use(self, guarantee: AtLeastOnce) -> None:
        self._guarantee, self._is_due_now = guarantee, False

    def observe(self, observer: Callable[[Commit], None]) -> None:
        """Show `observer` the outcome of every automatic commit."""
        self._observer = observer

    def wait_for_listener(self, partitions: Iterable[Partition]) -> None:
        """Leave these alone until the next call: the listener may read their commits, or seek."""
        self._announcing = set(partitions)

    def commit_now(self) -> None:
        """Whatever the interval."""
        self._is_due_now = self._guarantee.commits_in_background

    @property
    def automatic(self) -> bool:
        return self._member.settings.group_id is not None and self._guarantee.commits_automatically

    def is_committed(self, partition: Partition) -> bool:
        """Whether no commit of it is on its way or to come."""
        if self._member.commits and self._member.commits.concern({partition.name}):
            return False
        behind = partition in self._totals.progressed or partition in (self._in_flight or ())
        return not (behind and self.automatic)

    def is_all_committed(self) -> bool:
        if self._member.commits:
            return False
        progressed = self._totals.progressed.keys() - self._announcing
        behind = progressed or self._in_flight is not None or self._is_due_now
        return not (self.automatic and (behind or self._guarantee.has_unsettled_outputs))

    # Automatic commits

    def next_step_at(self) -> float:
        guarantee = self._guarantee
        if self._in_flight is not None or not (self.automatic and guarantee.may_commit):
            return math.inf
        due = guarantee.commit_wanted_at()
        if self._totals.progressed and self._awaited():
            due = -math.inf
        elif guarantee.commits_in_background:
            if self._is_due_now:
                due = -math.inf
            elif self._totals.progressed or self._scheduler.running:
                due = min(due, self._last_at + guarantee.commit_interval)
        if not self._member.joined and len(self._owned):
            due = min(due, self._repeated_at + _REPEAT_INTERVAL)
        return max(due, self._not_before)

    def step(self, now: float) -> None:
        if not self.automatic:
            self._let_start(self._owned.all_in(State.COMMITTING_START), now)
        elif now >= self.next_step_at():
            if not self._member.joined and now >= self._repeated_at + _REPEAT_INTERVAL:
                self._repeat(now)
            if self._guarantee.commits_in_background:
                self._commit_progress(now)
            else:
                self._commit(self._awaited(), now)

    def commit_if_due(self, now: float) -> bool:
        """From inside `poll`, where the application has finished with all that it was given."""
        if is_due := now >= self.polled_commit_at():
            self._commit_progress(now)
        return is_due

    def polled_commit_at(self) -> float:
        if not (self.automatic and self._totals.progressed and self._in_flight is None):
            return math.inf
        return self._last_at + self._guarantee.commit_interval

    def _awaited(self) -> list[Partition]:
        """Those whose hand-over, or first record, waits for a commit."""
        owned, progressed = self._owned, self._totals.progressed
        if not (owned.any_in(State.REVOKED) or owned.any_in(State.COMMITTING_START)):
            return []
        waiting = owned.all_in(State.REVOKED, State.COMMITTING_START)
        return [each for each in waiting if each in progressed and each not in self._announcing]

    def _commit_progress(self, now: float) -> None:
        self._last_at, self._is_due_now = now, False
        self._scheduler.count_all_done(now)
        self._guarantee.prepare_commit(now)
        self._commit(
            [each for each in self._totals.progressed if each not in self._announcing], now
        )

    def _commit(self, partitions: Iterable[Partition], now: float) -> None:
        offsets, sent, unchanged = {}, {}, {}
        for partition in partitions:
            self._totals.take_progressed(partition)
            if partition.state in COMMITTED and (offset := self._offset(partition)):
                progress = commit_metadata.read(offset.offset, offset.metadata)[0]
                if self._is_held(partition, offset):
                    unchanged[partition] = progress
                else:
                    offsets[partition.name], sent[partition] = offset, progress
        self._on_held(unchanged, now)
        if offsets or self._guarantee.has_unsettled_outputs:
            self._in_flight = sent
            deadline = now + self._member.settings.request_timeout
            commit = self._new_commit(offsets, deadline, partial(self._on_answer, now))
            self._guarantee.send(commit, self._send)
        elif now >= self._guarantee.commit_wanted_at():
            self._not_before = now + _AFTER_A_FAILURE  # It wants what no commit can hold yet.

    def _repeat(self, now: float) -> None:
        self._repeated_at = now
        held = {
            each.name: each.committed
            for each in self._owned.all_in(State.READING)
            if each.committed and each not in self._unsure
        }
        if held and not self._guarantee.commits_exactly:
            self.commit(held, now + self._member.settings.request_timeout, lambda commit: None)

    def _offset(self, partition: Partition) -> OffsetAndMetadata | None:
        if self._guarantee.commits_stored(partition):
            return partition.stored and self._completed(partition, partition.stored)
        return self._position(partition)

    def _is_held(self, partition: Partition, offset: OffsetAndMetadata) -> bool:
        """Committing the same offset again would only erase what another client wrote with it."""
        held = partition.committed
        if held is None or held.offset != offset.offset or partition in self._unsure:
            return False
        ours = commit_metadata.write(*commit_metadata.read(held.offset, held.metadata))
        return offset.metadata in (held.metadata, ours)

    def _on_answer(self, now: float, commit: Commit) -> None:
        """`now` is when it was made."""
        sent, self._in_flight = self._in_flight or {}, None
        self.refused = False
        self._on_held({p: at for p, at in sent.items() if p.name not in commit.refused}, now)
        refused = [partition for partition in sent if partition.name in commit.refused]
        # A transaction is refused whole, for the longest of its metadata.
        longest = max((commit.offsets[p.name] for p in refused), key=_length, default=None)
        for partition in refused:
            assert longest is not None
            self._on_refusal(partition, longest, commit.refused[partition.name], now)
        if commit.offsets and not isinstance(commit.error, NotCommittedError):
            self._observer(commit)

    def _on_held(self, progress: Mapping[Partition, Progress], now: float) -> None:
        self._guarantee.committed(progress)
        starts = [each for each in progress if each.state is State.COMMITTING_START]
        self._let_start([p for p in starts if progress[p].offset >= (p.placed_at or 0)], now)

    def _let_start(self, partitions: list[Partition], now: float) -> None:
        for partition in partitions:
            self._owned.change(partition, Cause.START_COMMITTED, now)

    def _on_refusal(
        self, partition: Partition, longest: OffsetAndMetadata, error: Exception, now: float
    ) -> None:
        self._not_before = now + _AFTER_A_FAILURE
        again = isinstance(error, _WORTH_REPEATING)
        if isinstance(error, _TOPIC_GONE):
            self._member.metadata.refresh()
        elif isinstance(error, errors.OffsetMetadataTooLargeError) and self._shorten(longest):
            again = True
            self.commit_now()
        elif not (again or isinstance(error, errors.CommitFailedError)):
            self.refused = True
            self._report(error)
        # Nothing else ends the wait of a partition whose commits are refused for good.
        if partition.state is not State.RELEASED and (again or partition.state not in ENDING):
            partition.buffer.note_progress()

    def _shorten(self, refused: OffsetAndMetadata) -> bool:
        """Keep to half the length that the broker has refused. False if the text is not ours."""
        if commit_metadata.write(*commit_metadata.read(*refused[:2])) != refused.metadata:
            return False
        if self._longest_metadata is None:
            log.warning(
                "The broker's offset.metadata.max.bytes is below %d, so fewer records of a"
                " partition may be unfinished at once",
                len(refused.metadata),
            )
        length = len(refused.metadata) // 2
        if self._longest_metadata is None or length < self._longest_metadata:
            self._longest_metadata = length
            self._totals.narrow_window(commit_metadata.room_for_unfinished(length))
        return bool(refused.metadata)

    # Any commit

    def positions(
        self, partitions: Iterable[Partition], now: float
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """What a commit of their progress would say."""
        self._scheduler.count_all_done(now)
        return {each.name: offset for each in partitions if (offset := self._position(each))}

    def commit(
        self, offsets: OffsetsToCommit, deadline: float, then: Callable[[Commit], None]
    ) -> None:
        self._send(self._new_commit(offsets, deadline, then))

    def _position(self, partition: Partition) -> OffsetAndMetadata | None:
        if (progress := self._guarantee.progress(partition)) is None:
            return None
        count, longest = partition.original_count, self._longest_metadata
        if longest is None or self._guarantee.commits_exactly:
            metadata = commit_metadata.write(progress, count)
        else:
            progress, metadata = commit_metadata.shortened(progress, count, longest)
        return OffsetAndMetadata(progress.offset, metadata, partition.buffer.leader_epoch)

    def _completed(self, partition: Partition, offset: OffsetAndMetadata) -> OffsetAndMetadata:
        """Where the metadata is empty, it gets what we keep there."""
        if offset.metadata or self._longest_metadata is not None:
            return offset
        metadata = commit_metadata.write(Progress(offset.offset), partition.original_count)
        return offset._replace(metadata=metadata)

    def _new_commit(
        self, offsets: OffsetsToCommit, deadline: float, then: Callable[[Commit], None]
    ) -> Commit:
        owned = [partition for name in offsets if (partition := self._owned.get(name))]
        self._unsure.update(owned)
        completed = {each.name: self._completed(each, offsets[each.name]) for each in owned}
        return Commit(
            {**offsets, **completed},
            deadline,
            partial(self._note_outcome, owned, then),
            {each.name.topic: each.topic_id for each in owned},
            read_at=max((each.read_at for each in owned), default=-math.inf),
        )

    def _send(self, commit: Commit) -> None:
        for name, offset in commit.offsets.items():
            partition = self._owned.get(name)
            if partition and partition.topic_id == commit.topic_ids.get(name.topic):
                partition.note_commit_sent(commit_metadata.read(*offset[:2])[0])
        if commit.offsets:
            self._member.commit(commit)
        else:
            commit.then(commit)

    def _note_outcome(
        self, owned: list[Partition], then: Callable[[Commit], None], commit: Commit
    ) -> None:
        for partition in owned:
            name = partition.name
            if name not in commit.refused and commit.topic_ids[name.topic] == partition.topic_id:
                partition.note_committed(commit.offsets[name])
                self._unsure.discard(partition)
        if self._unsure:
            self._unsure = {each for each in self._unsure if each.state is not State.RELEASED}
        then(commit)


def _length(offset: OffsetAndMetadata) -> int:
    return len(offset.metadata or "")
