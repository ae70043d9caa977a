"""The everyday part of `KafkaProducer`, on the simulated logs."""

from collections.abc import Mapping
from typing import Any, Self

from kafka import KafkaProducer, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.future import Future
from kafka.producer.future import RecordMetadata
from kafka.serializer.abstract import Serializer
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition

from assignors.clients.kafka_python.writer import header_list
from assignors.protocol.client import NO_GENERATION
from assignors.runtime.writer import GroupIdentity
from simulator.testing.brokers.log import Payload
from simulator.testing.clients.send_queue import Field, SendQueue
from simulator.testing.cluster_state import ClusterState


class SendFuture(Future):
    def __init__(self, sender: SendQueue) -> None:
        super().__init__()
        self._sender = sender

    def get(self, timeout: float | None = None) -> Any:
        if not self.is_done:
            self._sender.flush()
        if self.exception is not None:
            raise self.exception
        return self.value

    def settle(self, outcome: ConsumerRecord | Exception) -> None:
        if isinstance(outcome, Exception):
            self.failure(outcome)
            return
        partition = TopicPartition(outcome.topic, outcome.partition)
        metadata = RecordMetadata(
            outcome.topic,
            outcome.partition,
            partition,
            outcome.offset,
            outcome.timestamp,
            *outcome[-4:],  # The checksum and the three sizes.
        )
        self.success(metadata)


class KafkaPythonProducer:
    def __init__(self, state: ClusterState, configs: Mapping[str, Any]) -> None:
        if unknown := configs.keys() - KafkaProducer.DEFAULT_CONFIG.keys():
            raise errors.KafkaConfigurationError(f"Unrecognized configs: {unknown}")
        config: dict[str, Any] = {**KafkaProducer.DEFAULT_CONFIG, **configs}
        self.config = config
        self._topics = state.brokers.topics
        self._closed = False
        self._sender = SendQueue(
            state,
            config["partitioner"],
            config["linger_ms"],
            config["transactional_id"],
            config["transaction_timeout_ms"],
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send(
        self,
        topic: str,
        value: Any = None,
        key: Any = None,
        headers: list[tuple[str, bytes]] | None = None,
        partition: int | None = None,
        timestamp_ms: int | None = None,
    ) -> SendFuture:
        if self._closed:
            raise errors.IllegalStateError("KafkaProducer already closed!")
        if value is None and key is None:
            raise ValueError("Need at least one: key or value")
        if not (headers is None or (isinstance(headers, list) and all(map(_is_header, headers)))):
            raise TypeError("headers must be a list of (str, bytes) tuples")
        future = SendFuture(self._sender)
        payload = self._payload(topic, value, key, headers, partition, timestamp_ms)
        self._sender.send(payload, future.settle)
        return future

    def flush(self, timeout: float | None = None) -> None:
        self._sender.flush()

    def close(self, timeout: float | None = None) -> None:
        self._closed = True
        self._sender.flush()

    def partitions_for(self, topic: str) -> set[int]:
        return set(range(len(self._topics.logs_of(topic))))

    def bootstrap_connected(self) -> bool:
        return True

    def init_transactions(self) -> None:
        self._sender.init_transactions()

    def begin_transaction(self) -> None:
        self._sender.begin()

    def send_offsets_to_transaction(
        self,
        offsets: Mapping[TopicPartition, OffsetAndMetadata],
        group_metadata: ConsumerGroupMetadata | str,
    ) -> None:
        if isinstance(group_metadata, str):
            identity = GroupIdentity(group_metadata, NO_GENERATION, "", None)
        else:
            identity = GroupIdentity(*group_metadata[:4])
        self._sender.send_offsets(offsets, identity)

    def commit_transaction(self) -> None:
        self._sender.commit()

    def abort_transaction(self) -> None:
        self._sender.abort()

    def _payload(
        self,
        topic: str,
        value: Any,
        key: Any,
        headers: Any,
        partition: int | None,
        timestamp_ms: int | None = None,
    ) -> Payload:
        """It takes all that `out.send` takes, which is more than `send` does."""
        headers = header_list(headers)
        if partition is not None and topic in self._topics.logs:
            self._topics.log(topic, partition)
        key_field = self._serialized("key", topic, headers, key)
        value_field = self._serialized("value", topic, headers, value)
        return self._sender.payload(topic, partition, key_field, value_field, headers, timestamp_ms)

    def _serialized(self, part: str, topic: str, headers: Any, given: Any) -> Field:
        serializer: Any = self.config[f"{part}_serializer"]
        data = given
        if isinstance(serializer, Serializer):
            data = serializer.serialize(topic, headers, data)
        elif serializer is not None:
            data = serializer(data)
        if not isinstance(data, bytes | bytearray | memoryview | None):
            raise TypeError(f"Unsupported type for serialized {part}: {type(data)}")
        return Field(given, None if data is None else bytes(data))


def _is_header(header: object) -> bool:
    return isinstance(header, tuple) and [*map(type, header)] == [str, bytes]
