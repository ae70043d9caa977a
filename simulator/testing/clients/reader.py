"""Reads the simulated logs, as a client without a group would."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import TopicPartition

from assignors.delivery.records import KAFKA_PYTHON
from assignors.runtime.reader import Chunk, Read
from simulator.testing.brokers.log import PartitionLog
from simulator.testing.brokers.topics import Topics
from simulator.testing.clients.link import ProcessLink
from simulator.testing.virtual.threads import Threads, Wakeup, to_ms

_SIZES = attrgetter("serialized_key_size", "serialized_value_size", "serialized_header_size")
_NOTHING = Read([])


@dataclass(slots=True)
class _Position:
    offset: int
    epoch: int = -1
    """That of the last record, by which a client notices that the log was cut."""
    reading: bool = True
    log: PartitionLog | None = None
    end: int | None = None


class SimulatedReader:
    format = KAFKA_PYTHON
    records_per_read = 500

    def __init__(
        self,
        threads: Threads,
        link: ProcessLink,
        topics: Topics,
        read_committed: bool,
    ) -> None:
        self.on_move: Callable[[TopicPartition, int], None] = lambda partition, offset: None
        self.reads_committed = read_committed
        self._link, self._topics = link, topics
        self._wakeup = Wakeup(threads)
        self._positions: dict[TopicPartition, _Position] = {}
        self._numbers: dict[tuple[str, int], dict[int, int]] = {}  # By partition and offset.
        self._fetching = self._fetched = False
        topics.watchers[self._fetch] = None

    def prepare(self, topics: Collection[str]) -> None:
        """It needs no connections."""

    def read_committed(self) -> None:
        self.reads_committed = True

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        for partition in sorted({*remove, *add} & self._positions.keys()):
            self._watch(self._positions.pop(partition), None)
        for partition, offset in sorted(add.items()):
            self.on_move(partition, offset)
            self._positions[partition] = _Position(offset)
            self._fetch()

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        for partition in partitions:
            position = self._positions[partition]
            position.reading, position.end = False, None

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        for partition, offset in partitions.items():
            position = self._positions[partition]
            position.offset, position.reading = offset, True
            self._fetch()

    def read(self, seconds: float) -> Read:
        self._wakeup.wait(0 if self._fetched else to_ms(seconds))
        if not self._fetched:
            return _NOTHING
        self._fetched = False
        if not self._link.up:
            self._fetch()
            return _NOTHING
        return self._take()

    def wake(self) -> None:
        self._wakeup.set()

    def log_end_offsets(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        positions = ((each, self._positions.get(each)) for each in partitions)
        return {each: at.end for each, at in positions if at and at.end is not None}

    def high_watermark(self, partition: TopicPartition) -> int | None:
        position = self._positions.get(partition)
        return position.log.end() if position and position.log else None

    def positions(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return {p: self._positions[p].offset for p in partitions if p in self._positions}

    def close(self) -> None:
        self.move([*self._positions], {})
        self._topics.watchers.pop(self._fetch, None)

    def numbers(self, records: Sequence[Any]) -> list[int]:
        """The trace's numbers of records that it has returned."""
        form, numbers = self.format, []
        for record in records:
            of_partition = self._numbers[form.topic(record), form.partition(record)]
            numbers.append(of_partition[form.offset(record)])
        return numbers

    def unread(self) -> dict[TopicPartition, int]:
        """Where it stands in each partition that has more."""
        return {
            partition: position.offset
            for partition, position in self._positions.items()
            if (log := self._topics.find(partition))
            and position.offset < log.end(self.reads_committed)
        }

    def _records(self, records: list[ConsumerRecord]) -> list[Any]:
        """In the client's own type."""
        return records

    def _reached_end(self, partition: TopicPartition, offset: int) -> None:
        """Only confluent-kafka tells."""

    def _fetch(self) -> None:
        if not self._fetching:
            self._fetching = True
            self._link.deliver(self._on_fetched)

    def _on_fetched(self) -> None:
        self._fetching, self._fetched = False, True
        self._wakeup.set()

    def _watch(self, position: _Position, log: PartitionLog | None) -> None:
        if position.log is not None:
            del position.log.watchers[self._fetch]
        if log is not None:
            log.watchers[self._fetch] = None
        position.log = log

    def _take(self) -> Read:
        """It knows a topic by name alone: one that was made again is read from the old offset."""
        chunks, invalid, room = [], [], self.records_per_read
        for partition, position in [*self._positions.items()]:
            if (log := self._topics.find(partition)) is not position.log:
                self._watch(position, log)
            if log is None or not position.reading:
                continue
            has_new_leader = 0 <= position.epoch < log.epoch
            was_cut = has_new_leader and log.epoch_end(position.epoch) < position.offset
            if was_cut or not log.start <= position.offset <= log.end():
                position.reading = False
                invalid.append(partition)
                continue
            is_first_read = position.end is None
            position.end = end = log.end(self.reads_committed)
            offsets = range(position.offset, min(end, position.offset + room))
            if offsets:
                room -= len(offsets)
                position.offset = offsets.stop
                self._positions[partition] = self._positions.pop(partition)  # The others go next.
                if records := log.read(offsets, self.reads_committed):
                    position.epoch = records[-1].leader_epoch
                    chunks.append(self._chunk(log, offsets, records))
            if position.offset < end:
                self._fetched = True
            elif offsets or is_first_read:
                self._reached_end(partition, end)
        return Read(chunks, invalid)

    def _chunk(self, log: PartitionLog, offsets: range, records: list[ConsumerRecord]) -> Chunk:
        numbers = log.numbers[offsets.start : offsets.stop]
        self._numbers.setdefault(log.partition, {}).update(zip(offsets, numbers, strict=True))
        size = max(sum(map(sum, map(_SIZES, records))), 0)
        return Chunk(log.partition, self._records(records), size)
