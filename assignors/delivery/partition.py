"""One owned partition: its fetched records, lined up in lanes, and how far it has got."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from typing import Any
from uuid import UUID

from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery.commit_metadata import MAX_UNFINISHED, Progress
from assignors.delivery.policy import Verdict
from assignors.delivery.records import Fetched, RecordFormat, RecordPosition
from assignors.network.lookups import Lookup

Ending = Enum("Ending", "REVOKED LOST")

ALONE = object()
"""The key of a record that may belong to any lane. It waits for all before it, and holds up all."""


class Lane:
    """Records that must be handled in order: a whole partition's, or one key's."""

    __slots__ = (
        "asked",
        "failures",
        "in_commit",
        "in_line",
        "key",
        "partition",
        "records",
        "reserved",
        "singly",
        "turn",
    )

    def __init__(self, partition: "Partition", key: Hashable) -> None:
        self.partition, self.key = partition, key
        self.records: list[Any] = []
        self.turn: Turn | None = None
        self.in_line = False
        """The scheduler has it in one of its queues."""
        self.failures = 0
        """Of its next record."""
        self.singly = 0
        """So many records failed together, and are now tried one by one."""
        # At-most-once, in leading records: to be committed, in the commit in flight, committed.
        self.asked = self.in_commit = self.reserved = 0


class Turn:
    """A run of one lane's records, which one worker handles without taking the lock.

    The worker sets `done` and then looks at `deadline` before each record. Any thread may lower
    `deadline`, and then knows that no record after `records[done]` will begin.
    """

    __slots__ = (
        "began",
        "calls",
        "deadline",
        "done",
        "error",
        "lane",
        "records",
        "seen",
        "topic_id",
        "unit",
        "verdict",
        "worker",
    )

    def __init__(self, lane: Lane, records: list[Any], unit: int, now: float) -> None:
        self.lane, self.records, self.unit = lane, records, unit
        self.topic_id = lane.partition.topic_id
        self.began = self.deadline = now
        self.done = 0
        self.calls = 0
        """Of the handler, where one call is not one record."""
        self.seen = (0, 0, now)
        """`done` and `calls`, and since when they have stood still."""
        self.error: BaseException | None = None
        self.verdict: Verdict | None = None
        self.worker: int | None = None

    def halt(self) -> None:
        self.deadline = -math.inf

    def position(self, record: Any = None) -> RecordPosition:
        """Of `record`, or else of the one in hand."""
        partition = self.lane.partition
        if record is None:
            record = self.records[min(self.done, len(self.records) - 1)]
        return RecordPosition(*partition.name, partition.format.offset(record))


class Partition:
    def __init__(self, name: TopicPartition, record_format: RecordFormat) -> None:
        self.name, self.format = name, record_format

        # Where it is read
        self.topic_id: UUID | None = None
        self.exists = False
        self.fetched: int | None = None
        """The offset that the reader must return next. None while it is being looked up."""
        self.started_at: int | None = None
        """Where it was last placed."""
        self.leader_epoch = -1
        self.end: int | None = None
        self.version = 0
        """Rises when the reader must move. What it read under an older version is dropped."""
        self.lookup: Lookup | None = None
        self.original_count: int | None = None

        # Whether it may be handled
        self.visible = self.announced = False
        """The application is being told that it owns it; and has been, and may have sought."""
        self.paused = False
        self.anchored = True
        """False while its start is known to this process alone, and would be lost with it."""
        self.ending: Ending | None = None
        self.surrendered = False
        """The application has finished with what `poll` returned of it."""
        self.running = self.orphans = 0
        """Its turns, and those of them that began before a seek."""

        # What is committed
        self.committed: int | None = None
        self.acknowledged: OffsetAndMetadata | None = None
        """Our last automatic commit, if the broker is known to hold it."""
        self.stored: OffsetAndMetadata | None = None
        """For an application that says itself what may be committed."""

        # What is waiting
        self.lanes: dict[Hashable, Lane] = {}
        self.rejected: dict[int, Exception] = {}
        self.buffered = 0
        self.record_size = 0.0
        self._overflow: deque[tuple[Hashable, Any]] = deque()
        self._horizon = 0
        """One more than the highest offset that is done."""
        self._inherited: list[int] = []
        """Offsets below the horizon that are unfinished, and not yet fetched."""

    @property
    def readable(self) -> bool:
        located = self.fetched is not None and self.lookup is None
        return located and self.exists and self.announced and not self.ending

    @property
    def open(self) -> bool:
        blocked = self.paused or self.ending or self.orphans
        return self.exists and self.announced and self.anchored and not blocked

    @property
    def in_lanes(self) -> int:
        return self.buffered - len(self._overflow)

    @property
    def unfetched(self) -> int:
        return 0 if self.end is None or self.fetched is None else max(self.end - self.fetched, 0)

    def restart(self, progress: Progress | None, leader_epoch: int = -1) -> None:
        """Drop what is buffered, and read on from `progress`."""
        for lane in self.lanes.values():
            lane.records, lane.asked, lane.in_commit, lane.reserved = [], 0, 0, 0
        self.lanes, self.rejected, self._overflow = {}, {}, deque()
        self.buffered, self.orphans = 0, self.running
        self.fetched = self.started_at = progress and progress.offset
        self._horizon, self._inherited = (
            (progress.horizon, [*progress.unfinished]) if progress else (0, [])
        )
        self.leader_epoch = leader_epoch
        self.version += 1

    def add(self, fetched: Fetched) -> Iterable[Lane]:
        """Buffer records, and return the lanes that got some."""
        assert self.fetched is not None
        records, keys, offset_of = fetched.records, fetched.keys, self.format.offset
        last = records[-1]
        self.record_size += (fetched.size / len(records) - self.record_size) * (
            len(records) / (len(records) + self.buffered)
        )
        if offset_of(records[0]) < (fresh := max(self.fetched, self._horizon)):
            owed = set(self._inherited)
            wanted = [i for i, o in enumerate(map(offset_of, records)) if o >= fresh or o in owed]
            records = [records[i] for i in wanted]
            keys = keys and [keys[i] for i in wanted]
        if fetched.rejected:
            offsets = filter(fetched.rejected.__contains__, map(offset_of, records))
            self.rejected |= {offset: fetched.rejected[offset] for offset in offsets}
        epoch = self.format.leader_epoch(last)
        self.leader_epoch = -1 if epoch is None else epoch
        if keys is not None:
            self._overflow.extend(zip(keys, records, strict=True))
        elif records:
            self._lane(None).records += records
        self.buffered += len(records)
        # Only now: after an interrupt, a commit must not pass records that are in no lane.
        self.skip_to(offset_of(last) + 1)
        return self._admit() if keys is not None else self.lanes.values()

    def trim(self, keep: int) -> int:
        """Drop the newest records, but none that is begun or passed. Its turns must be halted."""
        offset_of = self.format.offset
        lined_up = sorted(
            offset_of(record) for lane in self.lanes.values() for record in lane.records
        )
        offsets = [*lined_up, *(offset_of(record) for _, record in self._overflow)]
        cut = max(offsets[keep], self._horizon)
        for lane in self.lanes.values():
            if begun := max(
                lane.asked, lane.in_commit, lane.turn.done + lane.turn.unit if lane.turn else 0
            ):
                cut = max(cut, offset_of(lane.records[min(begun, len(lane.records)) - 1]) + 1)
        if not (dropped := len(offsets) - bisect_left(offsets, cut)):
            return 0
        for lane in [*self.lanes.values()]:
            kept = bisect_left(lane.records, cut, key=offset_of)
            del lane.records[kept:]
            if lane.turn:
                del lane.turn.records[kept:]
            if not kept:
                del self.lanes[lane.key]
        self._overflow = deque(entry for entry in self._overflow if offset_of(entry[1]) < cut)
        self.rejected = {offset: error for offset, error in self.rejected.items() if offset < cut}
        self.buffered -= dropped
        self.fetched = cut
        self.version += 1
        return dropped

    def skip_to(self, offset: int) -> None:
        """The reader has nothing more below `offset`."""
        assert self.fetched is not None
        self.fetched = max(self.fetched, offset)
        if self._inherited:
            del self._inherited[: bisect_left(self._inherited, offset)]

    def complete(self, lane: Lane, count: int) -> Iterator[Lane]:
        """Take `count` leading records of `lane` as done, and yield the lanes that got more."""
        self._horizon = max(self._horizon, self.format.offset(lane.records[count - 1]) + 1)
        if self.rejected:
            self.rejected.pop(self.format.offset(lane.records[0]), None)
        del lane.records[:count]
        self.buffered -= count
        lane.failures = 0
        if lane.singly or lane.asked or lane.in_commit:
            counts = (lane.singly, lane.asked, lane.in_commit, lane.reserved)
            lane.singly, lane.asked, lane.in_commit, lane.reserved = (
                max(n - count, 0) for n in counts
            )
        if not lane.records:
            del self.lanes[lane.key]
        if self._overflow:
            yield from self._admit()

    def progress(self, *, ahead: bool = False) -> Progress | None:
        """What is done. `ahead` counts what at-most-once is about to begin as well."""
        if self.fetched is None:
            return None
        offset_of, horizon = self.format.offset, self._horizon
        rests = []
        for lane in self.lanes.values():
            done = max(lane.turn.done if lane.turn else 0, lane.asked if ahead else 0)
            if done:
                horizon = max(horizon, offset_of(lane.records[done - 1]) + 1)
            if done < len(lane.records):
                rests.append((lane.records, done))
        unfinished = [*self._inherited]
        lowest = max(self.fetched, horizon)
        for records, done in rests:
            lowest = min(lowest, first := offset_of(records[done]))
            if first < horizon:
                end = bisect_left(records, horizon, done, key=offset_of)
                unfinished += map(offset_of, records[done:end])
        for _, record in self._overflow:
            lowest = min(lowest, offset := offset_of(record))
            if offset >= horizon:
                break
            unfinished.append(offset)
        return Progress(horizon, sorted(unfinished)) if unfinished else Progress(lowest)

    def _admit(self) -> Iterator[Lane]:
        """Only so many records are in lanes at once, so that a commit can list the unfinished."""
        overflow, lanes = self._overflow, self.lanes
        while overflow and self.in_lanes < MAX_UNFINISHED:
            if ALONE in lanes or (overflow[0][0] is ALONE and lanes):
                return
            key, record = overflow.popleft()
            lane = self._lane(key)
            lane.records.append(record)
            if len(lane.records) == 1:
                yield lane

    def _lane(self, key: Hashable) -> Lane:
        if (lane := self.lanes.get(key)) is None:
            lane = self.lanes[key] = Lane(self, key)
        return lane
