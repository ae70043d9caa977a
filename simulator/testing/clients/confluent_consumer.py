"""confluent-kafka's `GroupConsumer` in a `Cluster`. No librdkafka client is made underneath."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import BrokerMetadata, ClusterMetadata, PartitionMetadata, TopicMetadata  # type: ignore[attr-defined]
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import TopicPartition

from assignors.clients.confluent.config import Config
from assignors.clients.confluent.consumer import GroupConsumer
from assignors.clients.confluent.reader import ConfluentReader
from assignors.network.settings import MemberSettings
from assignors.runtime.environment import Environment
from assignors.runtime.writer import GroupIdentity
from simulator.testing.brokers.log import PartitionLog
from simulator.testing.brokers.topics import ADDRESS, BROKER_ID, CLUSTER_ID
from simulator.testing.clients.confluent_producer import group_metadata, message
from simulator.testing.clients.consumer import SimulatedConsumer
from simulator.testing.clients.reader import SimulatedReader


class MessageReader(SimulatedReader):
    format = ConfluentReader.format
    keeps_eof = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.ends_reached: dict[TopicPartition, Message] = {}

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        """As ours on librdkafka does, it starts afresh, and so cannot tell that a log was cut."""
        self.move(partitions, partitions)

    def _records(self, records: list[ConsumerRecord]) -> list[Message]:
        return [message(record) for record in records]

    def _reached_end(self, partition: TopicPartition, offset: int) -> None:
        if self.keeps_eof:
            topic, number = partition
            error = KafkaError(KafkaError._PARTITION_EOF)
            event = Message(topic=topic, partition=number, offset=offset, error=error)
            self.ends_reached[partition] = event


class ConfluentConsumer(SimulatedConsumer, GroupConsumer):
    def _connect(self, config: Config, settings: MemberSettings) -> Environment:
        environment = self._environment(settings, MessageReader)
        assert isinstance(environment.reader, MessageReader)
        environment.reader.keeps_eof = config.partition_eof
        return environment

    def poll(self, timeout: float | None = None) -> Message | None:
        __tracebackhide__ = True
        poll = partial(super().poll, timeout)
        return self._polled(poll, _seconds(timeout), lambda found: _records([found]))

    def consume(self, num_messages: int = 1, timeout: float | None = -1) -> list[Message]:
        __tracebackhide__ = True
        consume = partial(super().consume, num_messages, timeout)
        return self._polled(consume, _seconds(timeout), _records)

    def consumer_group_metadata(self) -> bytes:
        self._require_open()
        identity, settings = self._runtime.identity(), self._runtime.settings
        group, instance_id = settings.group_id or "", settings.instance_id
        return group_metadata(
            GroupIdentity(group, identity.generation, identity.member_id, instance_id)
        )

    # What librdkafka would answer

    def cluster_id(self, timeout: float = -1) -> str:
        return CLUSTER_ID

    def list_topics(self, topic: str | None = None, timeout: float = -1) -> ClusterMetadata:
        broker: Any = BrokerMetadata()
        broker.id, (broker.host, broker.port) = BROKER_ID, ADDRESS
        found: Any = ClusterMetadata()
        found.cluster_id, found.brokers = CLUSTER_ID, {BROKER_ID: broker}
        names = self._topics.logs if topic is None else [topic]
        found.topics = {name: self._describe(name) for name in names}
        return found  # type: ignore[no-any-return]

    def get_watermark_offsets(
        self, partition: confluent_kafka.TopicPartition, timeout: float = -1, cached: bool = False
    ) -> tuple[int, int]:
        log = self._log(partition)
        return log.start, log.end(self._observed.reader.reads_committed)

    def offsets_for_times(
        self, partitions: list[confluent_kafka.TopicPartition], timeout: float = -1
    ) -> list[confluent_kafka.TopicPartition]:
        def look_up(asked: confluent_kafka.TopicPartition) -> confluent_kafka.TopicPartition:
            first = self._log(asked).first_since(
                asked.offset, self._observed.reader.reads_committed
            )
            offset = first.offset if first else confluent_kafka.OFFSET_END
            return confluent_kafka.TopicPartition(asked.topic, asked.partition, offset)

        return [look_up(each) for each in partitions]

    def _describe(self, name: str) -> Any:
        topic: Any = TopicMetadata()
        topic.topic = name
        if name not in self._topics.logs:
            topic.error = KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)
        for number in range(len(self._topics.logs.get(name, ()))):
            partition: Any = PartitionMetadata()
            partition.id, partition.leader = number, BROKER_ID
            partition.replicas, partition.isrs = [BROKER_ID], [BROKER_ID]
            topic.partitions[number] = partition
        return topic

    def _log(self, partition: confluent_kafka.TopicPartition) -> PartitionLog:
        if (log := self._topics.find(TopicPartition(partition.topic, partition.partition))) is None:
            raise KafkaException(KafkaError(KafkaError._UNKNOWN_PARTITION))
        return log


def _seconds(timeout: float | None) -> float:
    return math.inf if timeout is None or timeout < 0 else timeout


def _records(messages: Iterable[Message | None]) -> list[Message]:
    return [each for each in messages if each is not None and each.error() is None]
