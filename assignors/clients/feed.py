"""Moves records from a client's reader into the buffer, and keeps that buffer bounded."""

import math
import threading
from collections.abc import Collection, Hashable
from time import monotonic

from kafka.structs import TopicPartition

from assignors.delivery.consumption import Consumption
from assignors.delivery.partition import ALONE, Partition
from assignors.delivery.policy import Policy
from assignors.delivery.records import Fetched, RecordPosition, locate
from assignors.runtime.membership_thread import MembershipThread
from assignors.runtime.reader import Chunk, Reader

# The buffer. A partition is full at its own limit, or at its share once the whole is. At twice
# the whole, nothing is read at all, and full partitions give back what is over their share.
_PARTITION_RECORDS = 20_000
_RECORDS = 100_000
_BYTES = 32 * 2**20
_STARVING = 100
# Pausing makes librdkafka fetch again. Faster handlers than this empty the buffer soon enough.
_SLOW_RATE = 10_000
_READ_AHEAD_SECONDS = 0.025
_POSITIONS_AT_ONCE = 4
# Clients fetch by name. Records count only if their topic had the same id this shortly before.
_SHORTEST_LEASE, _LONGEST_LEASE, _LEASE_PER_PARTITION = 0.25, 1.0, 0.001
# After this part of a lease without records, the id is checked anew. A new topic takes as long.
_SILENCE = 0.4


class Feed:
    """The reader is called only here, by the application's thread and without the lock."""

    def __init__(
        self,
        reader: Reader,
        consumption: Consumption,
        changed: threading.Condition,
        thread: MembershipThread,
    ) -> None:
        self._reader, self._consumption = reader, consumption
        self._changed, self._thread = changed, thread
        self._reading: dict[TopicPartition, tuple[Partition, int]] = {}
        """With the partition's version."""
        self._paused: set[Partition] = set()
        self._full: set[Partition] = set()
        """Paused for want of room."""
        self._unconfirmed: list[tuple[Partition, int, Fetched]] = []
        self._read_at = self._compared_at = self._admitted_at = -math.inf
        self._markers_from = 0

    @property
    def holds_records(self) -> bool:
        return bool(self._unconfirmed)

    def drop_unconfirmed(self) -> None:
        """Call this when the policy changes: their lanes were chosen under the old one."""
        if self._unconfirmed:
            self._unconfirmed = []
            self._read_again()

    def fill(self, seconds: float, *, ahead: bool) -> bool:
        """Buffer what there is, waiting up to `seconds` for it. Says whether anything came.

        With `ahead`, slow handlers get records of every partition, not only of the one in front.
        """
        try:
            filled = self._fill(seconds)
            if filled and ahead and self._consumption.scheduler.rate < _SLOW_RATE:
                deadline = monotonic() + _READ_AHEAD_SECONDS
                while self._fill(0) and monotonic() < deadline:
                    pass
        except BaseException:
            self._read_again()  # The reader may have moved past records that were dropped.
            raise
        return filled

    def _fill(self, seconds: float) -> bool:
        if not self._unconfirmed:
            if not self._steer():
                return self._wait(seconds)
            flowing = len(self._paused) < len(self._reading)
            self._read(seconds if flowing else 0)  # librdkafka calls its callbacks from here.
            if not flowing:
                return self._wait(seconds)
            if not self._unconfirmed:
                return False
        with self._changed:
            return self._admit() or (self._changed.wait(seconds) and self._admit())

    def _wait(self, seconds: float) -> bool:
        with self._changed:
            if seconds and not self._consumption.locator.moved:
                self._changed.wait(seconds)
        return False

    def _steer(self) -> bool:
        """Bring the reader in line with the partitions. Says whether to read."""
        with self._changed:
            consumption = self._consumption
            moved, consumption.locator.moved = consumption.locator.moved, set()
            remove, add = [], {}
            for name in moved:
                partition = consumption.partitions.get(name)
                wanted = (
                    (partition, partition.version) if partition and partition.readable else None
                )
                if (before := self._reading.get(name)) == wanted:
                    continue
                if before:
                    remove.append(name)
                    del self._reading[name]
                    self._paused.discard(before[0])
                    self._full.discard(before[0])
                if wanted and wanted[0].fetched is not None:
                    self._reading[name], add[name] = wanted, wanted[0].fetched
            candidates = {self._reading[name][0] for name in moved if name in self._reading}
            candidates |= self._full
            room = self._make_room()
            candidates |= self._full
            stopped = {each for each in candidates if each.paused or each in self._full}
            pause = [each.name for each in stopped - self._paused]
            resume = {
                each.name: each.fetched or 0 for each in (candidates - stopped) & self._paused
            }
            self._paused = (self._paused - candidates) | stopped
            consumption.ends.reader_blocked = not room
        if remove or add:
            self._reader.move(remove, add)
        if pause:
            self._reader.pause(pause)
        if resume:
            self._reader.resume(resume)
        return room

    def _make_room(self) -> bool:
        """Pause full partitions if that lets a starving one through. Says whether there is room."""
        scheduler = self._consumption.scheduler
        if not (scheduler.buffered or self._full):
            return True
        partitions = [partition for partition, _ in self._reading.values()]
        size = sum(each.buffered * each.record_size for each in partitions)
        load = max(scheduler.buffered / _RECORDS, size / _BYTES)

        def fullness(partition: Partition) -> float:
            own = max(
                partition.buffered / _RECORDS, partition.buffered * partition.record_size / _BYTES
            )
            return max(partition.buffered / _PARTITION_RECORDS, min(load, own * len(partitions)))

        self._full = {each for each in self._full if fullness(each) >= 0.5}
        if load < 1 and scheduler.buffered < _PARTITION_RECORDS:
            return True
        flowing = [each for each in partitions if not (each.paused or each in self._full)]
        starving = any(
            each.buffered < _STARVING and each.unfetched and fullness(each) < 1 for each in flowing
        )
        if over := [each for each in flowing if fullness(each) >= 1]:
            draining_fast = scheduler.rate >= _SLOW_RATE and (scheduler.ready or scheduler.running)
            if draining_fast or not starving:
                return False
            self._full.update(over)
        if load >= 2 and starving:
            for each in partitions:
                if each.paused or each in self._full:
                    share = min(_RECORDS, _BYTES / max(each.record_size, 1)) / len(partitions)
                    self._consumption.trim(each, int(share) + 1)
        return load < 2

    def _read(self, seconds: float) -> None:
        chunks, invalid, error = self._reader.read(seconds)
        self._read_at = monotonic()
        policy = self._consumption.scheduler.policy
        for chunk in chunks:
            if reading := self._reading.get(chunk.partition):
                self._unconfirmed.append((*reading, self._prepare(chunk, policy)))
        if invalid or error:
            with self._changed:
                self._on_trouble(invalid, error)
            self._thread.wake()
        elif not chunks and seconds:
            self._pass_markers()

    def _read_again(self) -> None:
        with self._changed:
            for partition, _ in self._reading.values():
                partition.version += 1
            self._consumption.locator.moved.update(self._reading)

    def _on_trouble(self, invalid: Collection[TopicPartition], error: Exception | None) -> None:
        for name in self._reading.keys() & invalid:
            partition, version = self._reading[name]
            if partition.version == version and partition.fetched is not None:
                partition.version += 1  # What came with the error is read again.
                self._consumption.locator.recover(partition)
        if error:
            self._consumption.report(error)

    def _pass_markers(self) -> None:
        """Or a commit would stop short of a transaction's marker, and the lag never reach 0."""
        waiting = [
            at for at in self._reading.values() if at[0].unfetched and at[0] not in self._paused
        ]
        # A few at a time: for each position, kafka-python looks at every partition.
        start = self._markers_from % len(waiting) if waiting else 0
        self._markers_from = start + _POSITIONS_AT_ONCE
        behind = {at[0].name: at for at in waiting[start : self._markers_from]}
        positions = self._reader.positions(behind) if behind else {}
        with self._changed:
            for name, position in positions.items():
                partition, version = behind[name]
                if partition.version == version and position > (partition.fetched or 0):
                    partition.skip_to(position)
                    self._consumption.scheduler.advanced.add(partition)

    def _prepare(self, chunk: Chunk, policy: Policy) -> Fetched:
        name, raw, size, unparsed = chunk
        records, rejected = self._reader.deserialize(raw)
        rejected |= unparsed
        for offset, error in rejected.items():
            locate(error, RecordPosition(*name, offset), "deserializing")
        if policy.order_by is None:
            return Fetched(records, size, None, rejected)
        order_by, offset_of = policy.order_by, self._reader.format.offset
        if order_by == "key":
            keys: list[Hashable] = [*map(self._reader.format.key, raw)]
        else:
            keys = [None] * len(records)
            for index, record in enumerate(records):
                try:
                    if offset_of(record) not in rejected:
                        keys[index] = key = order_by(record)
                        hash(key)
                except Exception as error:
                    locate(error, RecordPosition(*name, offset_of(record)), "calling order_by for")
                    rejected[offset_of(record)] = error
        for index, record in enumerate(records) if rejected else ():
            if offset_of(record) in rejected:
                # Its error must come when all before it is done: the cure is to seek past it.
                keys[index] = object() if policy.dead_letter else ALONE
        return Fetched(records, size, keys, rejected)

    def _admit(self) -> bool:
        consumption = self._consumption
        metadata, waiting = consumption.member.metadata, self._unconfirmed
        wanted = [each for each in waiting if each[0].version == each[1] and not each[0].ending]
        slack, shortest = math.inf, _SHORTEST_LEASE
        for topic in {partition.name.topic for partition, _, _ in wanted if partition.topic_id}:
            lease = max(
                _SHORTEST_LEASE, min(metadata.count(topic) * _LEASE_PER_PARTITION, _LONGEST_LEASE)
            )
            if self._read_at - self._admitted_at > lease * _SILENCE:
                lease = shortest = 0
            slack = min(slack, metadata.id_known_at(topic) + lease - self._read_at)
        if slack < shortest / 5 and self._compared_at < self._read_at:
            self._compared_at = self._read_at
            metadata.refresh_unless_asked_since(self._read_at - shortest / 2)
            self._thread.wake()
        if slack < 0:
            return False
        self._unconfirmed, self._admitted_at = [], monotonic()
        for partition, _, fetched in wanted:
            consumption.scheduler.add(partition, fetched, self._read_at)
        return True
