"""What our writers need of each client's producer that it does not offer."""

from time import sleep
from typing import Any

from kafka import KafkaProducer, errors
from kafka.partitioner import DefaultPartitioner
from kafka.producer.transaction_manager import TransactionState

_BY_KEY = DefaultPartitioner()
_BETWEEN_TRANSACTIONS = (TransactionState.BUMPING_PRODUCER_EPOCH, TransactionState.READY)
RAW = object()
"""In place of an original: these bytes never were an object of the application's."""


def confluent_serializers(producer: Any) -> tuple[Any, Any]:
    """Those of a `SerializingProducer`, for the key and the value."""
    return producer._key_serializer, producer._value_serializer


def serialize(producer: Any, field: str, topic: str, headers: list[Any], data: object) -> Any:
    """`field` is "key" or "value"."""
    return producer._serialize(producer.config[f"{field}_serializer"], topic, headers, data)


def keep_unsent_transactional_requests(producer: Any) -> None:
    """If a coordinator refuses the connection, kafka-python drops the request that was for it,
    and its caller waits for ever. It keeps the request if `await_ready` returns False instead."""
    client, backoff = producer._sender._client, producer.config["retry_backoff_ms"] / 1_000

    def await_ready(node_id: object, timeout_ms: int) -> bool:
        try:
            return bool(type(client).await_ready(client, node_id, timeout_ms))
        except errors.KafkaConnectionError:
            sleep(backoff)  # The cluster goes on naming a dead coordinator for seconds.
            return False

    client.await_ready = await_ready


class SerializedSender(KafkaProducer):
    """The same producer, whose `send` takes the key and the value as (original, bytes)."""

    def __init__(self, producer: KafkaProducer) -> None:
        self.__dict__ = producer.__dict__

    def __del__(self) -> None:
        """The producer is its owner's to close."""

    def _serialize(self, serializer: Any, topic: str, headers: Any, data: Any) -> Any:
        return data[1]

    def _partition(self, topic: str, partition: Any, key: Any, value: Any, *serialized: Any) -> Any:
        if value[0] is RAW:  # The application's partitioner may be unable to read it.
            return _BY_KEY.partition(topic, key[1], key[1], value[1], value[1], self._metadata)
        return super()._partition(topic, partition, key[0], value[0], *serialized)


class ProducerState:
    """Where an idempotent or transactional `KafkaProducer` stands."""

    def __init__(self, producer: Any) -> None:
        self._manager, self._accumulator = producer._transaction_manager, producer._accumulator
        self._sender = producer._sender

    @property
    def fatal_error(self) -> Exception | None:
        manager = self._manager
        return manager.last_error if manager and manager.has_fatal_error() else None

    @property
    def can_commit(self) -> bool:
        return self._manager._current_state is TransactionState.IN_TRANSACTION

    @property
    def can_abort(self) -> bool:
        return self.can_commit or self._manager.has_abortable_error()

    @property
    def is_bumping_epoch(self) -> bool:
        return bool(self._manager.is_bumping_epoch())

    def drop_unsent(self) -> None:
        """After a new epoch, kafka-python would send them in the next transaction."""
        if self._manager._current_state in _BETWEEN_TRANSACTIONS:
            self._accumulator.abort_undrained_batches(errors.TransactionAbortedError())

    def bump_epoch(self) -> None:
        """A failed batch leaves a gap in the sequence numbers, for which the next would fail."""
        self._manager.bump_producer_id_and_epoch()
        self._sender.wakeup()

    def drop_offsets(self) -> None:
        """kafka-python would add the offsets of an aborted transaction to the next one's."""
        self._manager._pending_txn_offset_commits.clear()

    def revive(self) -> None:
        """kafka-python gives up for good after a refused message or an unknown error."""
        with self._manager._lock:
            self._manager._current_state = TransactionState.ABORTABLE_ERROR
