"""What the reader is to fetch, so that every partition has records and the buffer stays bounded."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kafka.structs import TopicPartition

from assignors.delivery.owned_partitions import OwnedPartitions
from assignors.delivery.partition import FETCHED, Cause, Partition
from assignors.delivery.partition_buffer import BufferTotals
from assignors.delivery.records import Fetched
from assignors.delivery.scheduler import Scheduler

# A partition is full at its own limit, or at its share once the whole is. At twice the whole,
# partitions give back what is over their share before anything more is read.
PARTITION_RECORDS = 20_000
RECORDS = 100_000
BYTES = 32 * 2**20
STARVING = 100
"""A partition with fewer records than this, and more in its log, is worth pausing others for."""
FAST_RATE = 10_000
"""Pausing makes librdkafka fetch again. Handlers as fast as this empty the buffer soon enough."""
_FAST_RATE_HOLDS_FOR = 0.5


class ReaderOrders(NamedTuple):
    remove: list[TopicPartition]
    add: dict[TopicPartition, int]
    pause: list[TopicPartition]
    resume: dict[TopicPartition, int]
    has_room: bool


class FetchBuffer:
    """Only one thread takes orders and brings records, so no record crosses an order."""

    def __init__(self, owned: OwnedPartitions, totals: BufferTotals, scheduler: Scheduler) -> None:
        self.blocked = False
        """Nothing is read, for want of room."""
        self.topics_read_at: dict[str, float] = {}
        self._owned, self._totals, self._scheduler = owned, totals, scheduler
        self._reading: dict[TopicPartition, Partition] = {}
        self._paused: set[TopicPartition] = set()
        self._full: dict[Partition, None] = {}
        """Paused for want of room."""
        self._changed: dict[TopicPartition, None] = {}
        self._moved: set[TopicPartition] = set()
        """What the reader returns of these is from their old position."""
        self._unproven: set[TopicPartition] = set()
        """No record has come since the reader was given their offset, so it cannot notice a cut."""
        self._plan_again_below = -1.0
        self._log_ends_seen: dict[TopicPartition, int] = {}
        owned.add_follower(self._follow)

    @property
    def has_orders(self) -> bool:
        return bool(self._changed) or self._totals.records < self._plan_again_below

    @property
    def is_reading(self) -> bool:
        return len(self._paused) < len(self._reading)

    def reading(self) -> list[TopicPartition]:
        return [name for name in self._reading if name not in self._paused]

    def is_draining_fast(self, now: float) -> bool:
        scheduler = self._scheduler
        return scheduler.rate >= FAST_RATE and now < scheduler.progress_at + _FAST_RATE_HOLDS_FOR

    def may_be_starving(self) -> list[Partition]:
        return [each for each in self._flowing() if each.buffer.count < STARVING]

    def plan_again(self) -> None:
        if self.blocked:
            self._plan_again_below = math.inf

    def orders(self, now: float) -> ReaderOrders:
        """How the reader must change. It must have done so before it brings more records."""
        was_full = self._full
        self.blocked = not self._make_room(now)
        changed, moved, self._changed, self._moved = self._changed, self._moved, {}, set()
        orders = ReaderOrders([], {}, [], {}, not self.blocked)
        for name in changed:
            self._follow_position(name, name in moved, orders)
        for name in {**changed, **{each.name: None for each in (*was_full, *self._full)}}:
            self._follow_pause(name, orders)
        return orders

    # What the reader brings

    def add(self, fetched: Fetched, now: float) -> None:
        if (partition := self._current(fetched.partition)) is None:
            return
        if (epoch := self._epoch_to_check(partition, fetched)) is not None:
            partition.note_checked_epoch(epoch)
            self._owned.change(partition, Cause.POSITION_DOUBTED, now)
            return
        self._unproven.discard(partition.name)
        partition.note_read(now)
        self.topics_read_at[partition.name.topic] = now
        self._scheduler.add(partition, fetched, now)

    def doubt(self, names: Collection[TopicPartition], now: float) -> None:
        """The reader found nothing at these partitions' positions."""
        for name in sorted(names):
            if partition := self._current(name):
                self._owned.change(partition, Cause.POSITION_DOUBTED, now)

    def read_again(self) -> None:
        """The reader may have moved past records that never came here."""
        self._changed |= dict.fromkeys(self._reading)
        self._moved.update(self._reading)

    def note_log_ends(self, ends: Mapping[TopicPartition, int]) -> None:
        """From fetches. One that has not changed may be older than the answer to a look-up."""
        for name, end in ends.items():
            if self._log_ends_seen.get(name) != end and (partition := self._current(name)):
                self._log_ends_seen[name] = end
                partition.note_log_end(end)

    def short_of_their_end(self) -> list[TopicPartition]:
        """Those that may have only transaction markers or aborted records left."""
        return [each.name for each in self._flowing() if each.unfetched]

    def skip_to(self, positions: Mapping[TopicPartition, int]) -> None:
        """Or a commit would stop short of a marker, and the lag never reach 0."""
        for name, position in positions.items():
            partition = self._current(name)
            if partition and position > (partition.buffer.fetched or 0):
                partition.buffer.skip_to(position)

    # Following the partitions

    def _follow(self, partition: Partition, cause: Cause | None, moved: bool) -> None:
        self._changed[partition.name] = None
        if moved or partition.state not in FETCHED:
            self._moved.add(partition.name)

    def _current(self, name: TopicPartition) -> Partition | None:
        return None if name in self._moved else self._reading.get(name)

    def _follow_position(self, name: TopicPartition, moved: bool, orders: ReaderOrders) -> None:
        if moved and name in self._reading:
            orders.remove.append(name)
            del self._reading[name]
            self._paused.discard(name)
            self._log_ends_seen.pop(name, None)
        partition = self._owned.get(name)
        if partition and partition.state in FETCHED and name not in self._reading:
            assert partition.buffer.fetched is not None
            self._reading[name], orders.add[name] = partition, partition.buffer.fetched
            self._unproven.add(name)

    def _follow_pause(self, name: TopicPartition, orders: ReaderOrders) -> None:
        if (partition := self._reading.get(name)) is None:
            return
        stopped = partition.paused or partition in self._full
        if stopped and name not in self._paused:
            self._paused.add(name)
            orders.pause.append(name)
        elif not stopped and name in self._paused:
            self._paused.remove(name)
            self._unproven.add(name)
            orders.resume[name] = partition.buffer.fetched or 0

    def _epoch_to_check(self, partition: Partition, fetched: Fetched) -> int | None:
        """A new leader may have cut the log and filled it again, where the reader cannot tell."""
        buffer = partition.buffer
        if buffer.furthest > (buffer.fetched or 0):
            epoch = buffer.format.leader_epoch(fetched.records[-1])
        elif partition.name in self._unproven:
            epoch = buffer.format.leader_epoch(fetched.records[0])
        else:
            return None
        known = max(buffer.leader_epoch, partition.checked_epoch)
        return epoch if epoch is not None and buffer.leader_epoch >= 0 and epoch > known else None

    # Staying bounded

    def _flowing(self) -> Iterable[Partition]:
        return (each for each in self._reading.values() if not (each.paused or each in self._full))

    def _load(self) -> float:
        return max(self._totals.records / RECORDS, self._totals.size / BYTES)

    def _fullness(self, partition: Partition) -> float:
        """1 is full."""
        buffer = partition.buffer
        of_its_share = max(buffer.count / RECORDS, buffer.size / BYTES) * len(self._owned)
        return max(buffer.count / PARTITION_RECORDS, min(self._load(), of_its_share))

    def _make_room(self, now: float) -> bool:
        """Pause full partitions if that lets a starving one through. Says whether there is room."""
        self._plan_again_below = -1.0
        self._full = {each: None for each in self._full if self._fullness(each) >= 0.5}
        if self._load() < 1 and self._totals.records < PARTITION_RECORDS:
            self._plan_again_when_drained(self._full)
            return True
        over = [each for each in self._flowing() if self._fullness(each) >= 1]
        if not over and self._load() < 2:
            self._plan_again_when_drained(self._full)
            return True
        starving = any(e.unfetched and self._fullness(e) < 1 for e in self.may_be_starving())
        if not starving or self.is_draining_fast(now):
            self._plan_again_when_drained([*self._full, *(over or self._owned)])
            return False
        self._full |= dict.fromkeys(over)
        if self._load() >= 2:
            self._trim_to_shares(now)
        self._plan_again_when_drained(self._full)
        return True

    def _trim_to_shares(self, now: float) -> None:
        for partition in self._owned:
            fitting = min(RECORDS, BYTES / max(partition.buffer.record_size, 1))
            self._owned.trim(partition, int(fitting / len(self._owned)) + 1, now)

    def _plan_again_when_drained(self, partitions: Iterable[Partition]) -> None:
        counts = [each.buffer.count for each in partitions if each.buffer.count]
        if counts:
            self._plan_again_below = self._totals.records - min(counts) / 50
