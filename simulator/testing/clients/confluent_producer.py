"""The everyday part of confluent-kafka's `Producer`, on the simulated logs."""

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.error import KeySerializationError, ValueSerializationError
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka import errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.network.librdkafka_properties import Properties
from assignors.partitioners import KeyPartitioner
from assignors.runtime.writer import GroupIdentity
from simulator.testing.brokers.log import Payload
from simulator.testing.clients.send_queue import Field, SendQueue
from simulator.testing.cluster_state import ClusterState
from simulator.testing.virtual.threads import to_ms

_ANY_PARTITION = -1
_PARTITIONERS = ("consistent_random", "consistent", "murmur2_random", "murmur2")
_GROUP_METADATA = struct.Struct("=7si")


def message(record: ConsumerRecord) -> Message:
    return Message(
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        key=record.key,
        value=record.value,
        headers=[*record.headers] or None,
        timestamp=(confluent_kafka.TIMESTAMP_CREATE_TIME, record.timestamp),
        leader_epoch=record.leader_epoch,
    )


def group_metadata(identity: GroupIdentity) -> bytes:
    """Opaque to the application, as librdkafka's is."""
    names = identity.group_id, identity.member_id, identity.instance_id or ""
    return _GROUP_METADATA.pack(b"cluster", identity.generation) + "\0".join(names).encode()


def _identity(metadata: bytes) -> GroupIdentity:
    _, generation = _GROUP_METADATA.unpack_from(metadata)
    group, member_id, instance_id = metadata[_GROUP_METADATA.size :].decode().split("\0")
    return GroupIdentity(group, generation, member_id, instance_id or None)


class ConfluentProducer:
    def __init__(self, state: ClusterState, config: Mapping[str, Any], partitioner: Any) -> None:
        properties = Properties(config)
        if partitioner is None:
            as_java = properties.choice("partitioner", _PARTITIONERS).startswith("murmur2")
            partitioner = KeyPartitioner("murmur2" if as_java else "crc32")
        self._config, self._threads = dict(config), state.threads
        self._reports: list[Callable[[], object]] = []
        self._sender = SendQueue(
            state,
            partitioner,
            float(config.get("linger.ms", 5)),
            properties.text("transactional.id") or None,
            properties.number("transaction.timeout.ms", 60_000),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._sender.queue) + len(self._reports)

    def __bool__(self) -> bool:
        return True

    def produce(
        self,
        topic: str,
        value: Any = None,
        key: Any = None,
        partition: int = _ANY_PARTITION,
        callback: Callable[[KafkaError | None, Message], object] | None = None,
        on_delivery: Callable[[KafkaError | None, Message], object] | None = None,
        timestamp: int = 0,
        headers: Any = None,
    ) -> None:
        named = None if partition == _ANY_PARTITION else partition
        payload = self._payload(topic, value, key, headers, named, timestamp or None)
        report = callback or on_delivery or self._config.get("on_delivery")
        with _as_kafka_exceptions():
            self._sender.send(payload, partial(self._on_outcome, report, payload))

    def poll(self, timeout: float | None = -1) -> int:
        if timeout != 0 and not self._reports:
            if self._sender.queue:
                self._sender.flush()
            else:
                self._threads.block(to_ms(None if timeout is None or timeout < 0 else timeout))
        reports, self._reports = self._reports, []
        for report in reports:
            report()
        return len(reports)

    def flush(self, timeout: float | None = -1) -> int:
        while len(self):
            self._sender.flush()
            self.poll(0)
        return 0

    def close(self) -> bool:
        self.flush()
        return True

    def init_transactions(self, timeout: float = -1) -> None:
        with _as_kafka_exceptions():
            self._sender.init_transactions()

    def begin_transaction(self) -> None:
        with _as_kafka_exceptions():
            self._sender.begin()

    def send_offsets_to_transaction(
        self,
        positions: list[confluent_kafka.TopicPartition],
        group_metadata: bytes,
        timeout: float = -1,
    ) -> None:
        offsets = {
            TopicPartition(each.topic, each.partition): OffsetAndMetadata(
                each.offset,
                each.metadata or "",
                -1 if each.leader_epoch is None else each.leader_epoch,
            )
            for each in positions
            if each.offset >= 0
        }
        with _as_kafka_exceptions():
            self._sender.send_offsets(offsets, _identity(group_metadata))

    def commit_transaction(self, timeout: float = -1) -> None:
        self.flush()
        with _as_kafka_exceptions():
            self._sender.commit()

    def abort_transaction(self, timeout: float = -1) -> None:
        with _as_kafka_exceptions():
            self._sender.abort()
        self.poll(0)

    def _payload(
        self,
        topic: str,
        value: Any,
        key: Any,
        headers: Any,
        partition: int | None,
        timestamp: int | None = None,
    ) -> Payload:
        pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
        key_field = Field(key, self._serialized(MessageField.KEY, topic, headers, key))
        value_field = Field(value, self._serialized(MessageField.VALUE, topic, headers, value))
        listed = [(name, _bytes(data)) for name, data in pairs]
        with _as_kafka_exceptions():
            return self._sender.payload(topic, partition, key_field, value_field, listed, timestamp)

    def _serialized(self, field: Any, topic: str, headers: Any, data: Any) -> bytes | None:
        """As `SerializingProducer` does it."""
        is_key = field == MessageField.KEY
        if serializer := self._config.get("key.serializer" if is_key else "value.serializer"):
            try:
                data = serializer(data, SerializationContext(topic, field, headers))
            except Exception as error:
                error_type = KeySerializationError if is_key else ValueSerializationError
                raise error_type(error) from error
        return _bytes(data)

    def _on_outcome(
        self, report: Any, payload: Payload, outcome: ConsumerRecord | Exception
    ) -> None:
        if report is None:
            return
        if isinstance(outcome, Exception):
            error = _translated(outcome)
            topic, partition = payload.partition
            failed = Message(
                topic=topic, partition=partition, key=payload.key, value=payload.value, error=error
            )
            self._reports.append(partial(report, error, failed))
        else:
            self._reports.append(partial(report, None, message(outcome)))


def _bytes(data: object) -> bytes | None:
    if isinstance(data, str):
        return data.encode()
    if not isinstance(data, bytes | None):
        raise TypeError(f"a bytes-like object is required, not {type(data).__name__!r}")
    return data


def _translated(error: Exception) -> KafkaError:
    if isinstance(error, errors.ProducerFencedError):
        return KafkaError(KafkaError._FENCED, str(error), fatal=True)
    if isinstance(error, errors.BrokerResponseError):
        return KafkaError(error.errno or KafkaError.UNKNOWN, str(error), txn_requires_abort=True)
    purged = isinstance(error, errors.TransactionAbortedError)
    return KafkaError(KafkaError._PURGE_QUEUE if purged else KafkaError._STATE, str(error))


@contextmanager
def _as_kafka_exceptions() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise KafkaException(_translated(error)) from None
