"""Reads through librdkafka, by incremental assignment."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message
from kafka.structs import TopicPartition

from assignors.delivery.records import RecordFormat
from assignors.runtime.reader import LONGEST_READ, Chunk, Read

_RECORDS_PER_READ, _BYTES_PER_READ = 500, 2**21
_SAMPLE_STEP = 13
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
        _message.offset, _message.leader_epoch, lambda m: m.timestamp()[1], _message.key
    )

    def __init__(self, consumer: confluent_kafka.Consumer) -> None:
        self.ends_reached: dict[TopicPartition, Message] = {}
        """The events of `enable.partition.eof`, for `poll` to pass on."""
        self._consumer = consumer
        self._assigned: set[TopicPartition] = set()
        self._begun: set[TopicPartition] = set()
        self._only_topic: str | None = None
        self._read_size = 16

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        for name in remove:
            self.ends_reached.pop(name, None)
        self.pause(remove)
        self.resume(add)

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        """librdkafka's own pause drops what it has fetched too, and may forget where it was."""
        if assigned := self._assigned.intersection(partitions):
            self._consumer.incremental_unassign(
                [confluent_kafka.TopicPartition(*p) for p in assigned]
            )
            self._assigned -= assigned
            self._begun -= assigned

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        if partitions:
            starts = [
                confluent_kafka.TopicPartition(*p, offset) for p, offset in partitions.items()
            ]
            self._consumer.incremental_assign(starts)
            self._assigned.update(partitions)
            topics = {partition.topic for partition in self._assigned}
            self._only_topic = topics.pop() if len(topics) == 1 else None

    def read(self, seconds: float) -> Read:
        seconds = min(seconds, LONGEST_READ)
        messages = self._consumer.consume(self._read_size, 0)
        # `consume` would wait for all that it was asked for.
        if not messages and seconds and (message := self._consumer.poll(seconds)) is not None:
            messages = [message, *self._consumer.consume(self._read_size, 0)]
        if any(map(_message.error, messages)):
            return self._with_events(messages)
        return Read(self._chunks(messages))

    def wake(self) -> None:
        """The client has no way to end a poll."""

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        return {}

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        # Before a partition's first record, librdkafka may still have its position before a seek.
        asked = [confluent_kafka.TopicPartition(*p) for p in self._begun.intersection(partitions)]
        return {
            TopicPartition(p.topic, p.partition): p.offset for p in self._consumer.position(asked)
        }

    def deserialize(self, records: list[Any]) -> tuple[list[Any], dict[int, Exception]]:
        return records, {}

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
        self._begun.update(chunk.partition for chunk in chunks)
        if messages:
            fitting = _BYTES_PER_READ * len(messages) // (sum(chunk.size for chunk in chunks) + 1)
            self._read_size = min(max(fitting, 1), _RECORDS_PER_READ)
        return chunks

    def _with_events(self, messages: list[Any]) -> Read:
        records, invalid, failure = [], set(), None
        for message in messages:
            name = TopicPartition(message.topic(), message.partition())
            if not (error := message.error()):
                if name not in invalid:
                    records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self.ends_reached[name] = message
            elif error.code() not in _PASSING:
                # After a batch that it cannot read, librdkafka would go on with the next.
                invalid.add(name)
                if error.code() not in _INVALID_POSITION:
                    failure = failure or KafkaException(error)
                    failure.add_note(f"Raised while reading {name.topic}-{name.partition}.")
        return Read(self._chunks(records), invalid, failure)


def _size(messages: list[Message]) -> int:
    """An estimate is enough to bound the buffer, and saves a pass."""
    sample = messages[::_SAMPLE_STEP]
    return sum(map(len, sample)) * len(messages) // len(sample)
