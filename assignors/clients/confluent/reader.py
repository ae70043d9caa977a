"""Reads through librdkafka, by incremental assignment."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse, groupby
from time import monotonic, sleep
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message
from kafka.structs import TopicPartition

from assignors.delivery.records import RecordFormat
from assignors.internals.message import headers_of
from assignors.runtime.reader import Chunk, Read

# Fewer than the 700 new objects at which Python's garbage collector runs.
_RECORDS_PER_READ = 640
_BYTES_PER_READ = 2**21
# No other thread can end a poll, so `wake` takes up to this long.
_POLL_SECONDS = 0.01
_SAMPLE_STEP = 127
_INVALID_POSITION = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
# librdkafka goes on trying, and our own metadata shows what has become of the topic.
_PASSING = (
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_message: Any = Message  # Its stubs say that every field may be None, as it is in an error.


class ConfluentReader:
    format = RecordFormat(
        _message.topic,
        _message.partition,
        _message.offset,
        _message.leader_epoch,
        lambda message: message.timestamp()[1],
        _message.key,
        _message.value,
        headers_of,
    )

    def __init__(self, consumer: confluent_kafka.Consumer, *, keep_eof: bool = False) -> None:
        """`consumer` must have `enable.partition.eof`. `keep_eof` says that the user has, too."""
        self.ends_reached: dict[TopicPartition, Message] = {}
        """With `keep_eof`, those events, for `poll` to pass on."""
        self._consumer, self._keep_eof = consumer, keep_eof
        self._assigned: dict[TopicPartition, confluent_kafka.TopicPartition] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._only_topic: str | None = None
        self._read_size = 16
        self._woken = False
        self._borrowers: list[None] = []

    @contextmanager
    def lent(self) -> Iterator[confluent_kafka.Consumer]:
        """The client, for another thread. From 2.16 a poll shuts out every other call."""
        self._borrowers.append(None)
        try:
            yield self._consumer
        finally:
            self._borrowers.pop()

    def prepare(self, topics: Collection[str]) -> None:
        """Naming a topic makes librdkafka look up its leaders."""
        with self.lent() as consumer:
            for topic in topics:
                consumer.get_watermark_offsets(
                    confluent_kafka.TopicPartition(topic, 0), cached=True
                )

    def read_committed(self) -> None:
        """librdkafka does, unless the user has told it not to."""

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        for name in remove:
            self.ends_reached.pop(name, None)
        self.pause(remove)
        self.resume(add)

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """librdkafka's own pause drops what it has fetched too, and may forget where it was."""
        if assigned := self._assigned.keys() & partitions:
            self._consumer.incremental_unassign([self._assigned.pop(name) for name in assigned])
            for name in assigned:
                self._ends.pop(name, None)
                self._positions.pop(name, None)

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        if partitions:
            starts = {p: confluent_kafka.TopicPartition(*p, at) for p, at in partitions.items()}
            self._consumer.incremental_assign([*starts.values()])
            self._assigned |= starts
            topics = {partition.topic for partition in self._assigned}
            self._only_topic = topics.pop() if len(topics) == 1 else None

    def read(self, seconds: float) -> Read:
        messages = self._consumer.consume(self._read_size, 0) or self._wait(seconds)
        self._woken = False
        if any(map(_message.error, messages)):
            return self._with_events(messages)
        return Read(self._chunks(messages))

    def wake(self) -> None:
        self._woken = True

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        """librdkafka shows the last stable offset only on reaching it. Until then, this is the
        high watermark, which is further by any open transaction."""
        ends = self._ends.copy()
        return {name: ends[name] for name in partitions if name in ends}

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        # Not librdkafka's `position`, which may still be the one from before a move.
        return {name: self._positions[name] for name in partitions if name in self._positions}

    def _wait(self, seconds: float) -> list[Message]:
        deadline = monotonic() + seconds
        while not self._woken and (left := min(deadline - monotonic(), _POLL_SECONDS)) > 0:
            timeout = max(left, 0.001)  # librdkafka counts in whole milliseconds.
            if self._borrowers:
                sleep(left)
                timeout = 0
            # `consume` would wait for all that it was asked for.
            if (message := self._consumer.poll(timeout)) is not None:
                return [message, *self._consumer.consume(self._read_size, 0)]
        return []

    def _chunks(self, messages: list[Message]) -> list[Chunk]:
        """Every pass over the messages runs in C."""
        runs: dict[tuple[str, int], list[Message]] = defaultdict(list)
        by_topic = (
            [(self._only_topic, messages)]
            if self._only_topic
            else groupby(messages, _message.topic)
        )
        for topic, of_topic in by_topic:
            for number, run in groupby(of_topic, _message.partition):
                runs[topic, number] += run
        chunks = [Chunk(TopicPartition(*key), run, _size(run)) for key, run in runs.items()]
        for chunk in chunks:
            if assigned := self._assigned.get(chunk.partition):
                _, end = self._consumer.get_watermark_offsets(assigned, cached=True)
                self._ends[chunk.partition] = end
        if messages:
            fitting = _BYTES_PER_READ * len(messages) // (sum(chunk.size for chunk in chunks) + 1)
            self._read_size = min(max(fitting, 1), _RECORDS_PER_READ)
        return chunks

    def _with_events(self, messages: list[Any]) -> Read:
        reached, invalid, failure = {}, set(), None
        for event in filter(_message.error, messages):
            name, error = _name(event), event.error()
            if error.code() == KafkaError._PARTITION_EOF:
                if name not in invalid:
                    reached[name] = event
            elif error.code() not in _PASSING:
                invalid.add(name)
                if error.code() not in _INVALID_POSITION:
                    failure = failure or KafkaException(error)
                    failure.add_note(f"Raised while reading {name.topic}-{name.partition}.")
        records = _before_failures(messages) if invalid else filterfalse(_message.error, messages)
        chunks = self._chunks([*records])
        last = {chunk.partition: chunk.records[-1].offset() for chunk in chunks}
        for name, event in reached.items():
            if name in self._assigned and event.offset() > last.get(name, -1):
                self._ends[name] = self._positions[name] = event.offset()
                if self._keep_eof:
                    self.ends_reached[name] = event
        return Read(chunks, invalid, failure)


def _before_failures(messages: list[Any]) -> list[Message]:
    """After a batch that it cannot read, librdkafka would go on with the next."""
    records, failed = [], set()
    for message in messages:
        if not (error := message.error()):
            if _name(message) not in failed:
                records.append(message)
        elif error.code() not in (*_PASSING, KafkaError._PARTITION_EOF):
            failed.add(_name(message))
    return records


def _name(message: Any) -> TopicPartition:
    return TopicPartition(message.topic(), message.partition())


def _size(messages: list[Any]) -> int:
    """Keys and headers are estimated from a sample, as reading every header would be slow."""
    sample = messages[::_SAMPLE_STEP]
    keys = filter(None, map(_message.key, sample))
    rest = (sum(map(len, keys)) + sum(map(_header_bytes, sample))) * len(messages) // len(sample)
    return sum(map(len, messages)) + rest


def _header_bytes(message: Message) -> int:
    return sum(len(name) + len(value or b"") for name, value in headers_of(message))
