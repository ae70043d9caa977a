"""Reads bytes through a `KafkaConsumer` that has no group, by manual assignment."""

from collections.abc import Callable, Collection, Mapping
from inspect import signature
from operator import attrgetter
from typing import Any

from kafka import errors
from kafka.cluster import ClusterMetadata
from kafka.consumer.fetcher import ConsumerRecord
from kafka.serializer.abstract import Deserializer
from kafka.structs import TopicPartition

from assignors.delivery.records import KAFKA_PYTHON
from assignors.runtime.reader import LONGEST_READ, Chunk, Read

# Each poll costs two trips to kafka-python's I/O thread, whatever it returns.
_RECORDS_PER_READ = 2_000
_VALUE_SIZE = attrgetter("serialized_value_size")
_Decode = Callable[[str, Any, Any], Any]


class KafkaPythonReader:
    format = KAFKA_PYTHON

    def __init__(self, consumer: Any, cluster: ClusterMetadata, keys: Any, values: Any) -> None:
        """`consumer` must raise on an offset that is out of range, and have no deserializers."""
        self._consumer, self._cluster = consumer, cluster
        self._assigned: set[TopicPartition] = set()
        self._topics: set[str] = set()
        self._error: errors.KafkaError | None = None
        self._dropped: list[TopicPartition] = []
        self._key, self._value = _decoder(keys), _decoder(values)

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        if remove:
            self._assign(self._assigned.difference(remove))
        if add:
            self._assign(self._assigned.union(add))
        for partition, offset in add.items():
            self._consumer.seek(partition, offset)

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        self._consumer.pause(*partitions)

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        self._consumer.resume(*partitions)

    def read(self, seconds: float) -> Read:
        seconds = min(seconds, LONGEST_READ)
        # kafka-python never stops asking about a topic, and logs a deleted one ten times a second.
        # Asking about all topics is the one way to leave it out.
        leaders = map(self._cluster.leader_for_partition, self._dropped)
        self._cluster.need_all_topic_metadata = None in leaders
        if error := self._error:
            self._error = None
            return self._trouble(error)
        try:
            polled = self._consumer.poll(seconds * 1000, _RECORDS_PER_READ)
        except errors.KafkaError as raised:
            return self._trouble(raised)
        return Read(
            [Chunk(p, records, sum(map(_VALUE_SIZE, records))) for p, records in polled.items()]
        )

    def wake(self) -> None:
        """The client has no way to end a poll."""

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        return {}

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        try:
            return {each: self._consumer.position(each, 0) or 0 for each in partitions}
        except errors.KafkaError as error:  # It is raised once, by whichever call comes next.
            self._error = error
            return {}

    def deserialize(self, records: list[Any]) -> tuple[list[Any], dict[int, Exception]]:
        key, value = self._key, self._value
        if not (key or value):
            return records, {}
        decoded, rejected = [], {}
        for record in records:
            fields = [*record]
            try:
                if key:
                    fields[6] = key(record.topic, record.headers, record.key)
                if value:
                    fields[7] = value(record.topic, record.headers, record.value)
            except Exception as error:
                rejected[record.offset] = error
                decoded.append(record)
            else:
                decoded.append(tuple.__new__(ConsumerRecord, fields))
        return decoded, rejected

    def _trouble(self, error: errors.KafkaError) -> Read:
        if isinstance(error, errors.LogTruncationError):
            return Read([], error.divergent_offsets)
        if isinstance(error, errors.OffsetOutOfRangeError):
            return Read([], error.args[0])
        # It may have been left in the middle of a batch, on which the next poll would spin.
        return Read([], tuple(self._assigned), error)

    def _assign(self, partitions: set[TopicPartition]) -> None:
        self._assigned = partitions
        if partitions:
            self._consumer.assign([*partitions])
        else:
            self._consumer.unsubscribe()
        topics = {partition.topic for partition in partitions}
        if not topics <= self._topics:
            self._topics = topics
        self._dropped = [TopicPartition(topic, 0) for topic in self._topics - topics]


def _decoder(deserializer: Any) -> _Decode | None:
    if deserializer is None:
        return None
    if not isinstance(deserializer, Deserializer):
        return lambda topic, headers, data: deserializer(data)
    method: Any = deserializer.deserialize
    try:
        signature(method).bind("topic", [], b"")
    except TypeError:  # As kafka-python 2 called it.
        return lambda topic, headers, data: method(topic, data)
    return deserializer.deserialize
