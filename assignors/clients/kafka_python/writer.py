"""Writes through the application's `KafkaProducer`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from time import sleep
from typing import Any, NamedTuple

from kafka import KafkaProducer, errors
from kafka.partitioner import DefaultPartitioner, StickyPartitioner
from kafka.structs import ConsumerGroupMetadata

from assignors.internals.producer import (
    RAW,
    ProducerState,
    SerializedSender,
    keep_unsent_transactional_requests,
    serialize,
)
from assignors.network.messages import OffsetsToCommit
from assignors.runtime.writer import GroupIdentity, Headers, OnFailure, TransactionAbortedError

# kafka-python's own queue has no bound.
_MOST_MESSAGES, _MOST_BYTES = 50_000, 32 * 2**20
_CHECK_SECONDS = 0.05
_BAD_MESSAGE = (
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
)
_FOR_GOOD = (errors.AuthorizationError, errors.ProducerFencedError)
_OnError = Callable[[Exception], None]


class _Sent(NamedTuple):
    future: Any
    message: Any
    on_failure: _OnError


class KafkaPythonWriter:
    def __init__(self, producer: KafkaProducer) -> None:
        """Raises `ValueError` for a producer that may lose or reorder what it has acknowledged."""
        if not isinstance(producer, KafkaProducer):
            raise TypeError(
                f"output must be a kafka.KafkaProducer, not a {type(producer).__name__}."
                " confluent-kafka's goes with assignors.confluent.GroupConsumer"
            )
        config = producer.config
        _require_safe(config)
        self.transactional = bool(config["transactional_id"])
        if self.transactional:
            keep_unsent_transactional_requests(producer)
        self._producer: Any = producer
        self._sender: Any = SerializedSender(producer)
        self._state = ProducerState(producer)
        stock = type(config["partitioner"]) in (DefaultPartitioner, StickyPartitioner)
        self._keeps_originals = not stock
        self._unsettled: list[_Sent] = []
        self._unsettled_bytes = 0
        self._culprit: _Sent | None = None
        """kafka-python fails all that is queued with the error of the message that failed first."""
        self._abort_cause: Exception | None = None
        """Why the open transaction cannot commit."""

    def prepare(
        self, topic: str, value: Any, key: Any, headers: Any, partition: int | None
    ) -> tuple[Any, int]:
        headers = header_list(headers)
        key_bytes = _bytes(serialize(self._producer, "key", topic, headers, key), "key")
        value_bytes = _bytes(serialize(self._producer, "value", topic, headers, value), "value")
        if self._keeps_originals and partition is None:
            # The partitioner sees them later, when the handler may have changed them.
            key, value = deepcopy((key, value))
        else:
            key, value = key_bytes, value_bytes
        return _message(topic, (value, value_bytes), (key, key_bytes), headers, partition)

    def prepare_bytes(
        self, topic: str, value: bytes | None, key: bytes | None, headers: Headers
    ) -> tuple[Any, int]:
        return _message(topic, (RAW, value), (RAW, key), header_list(headers), None)

    def send(self, messages: Sequence[Any], on_failure: OnFailure) -> None:
        for index, message in enumerate(messages):
            self._send(message, partial(on_failure, index))

    def _send(self, message: Any, on_failure: _OnError) -> None:
        if len(self._unsettled) >= _MOST_MESSAGES or self._unsettled_bytes >= _MOST_BYTES:
            self.flush()
        arguments, size = message
        try:
            future = self._sender.send(*arguments)
        except Exception as error:  # The partitioner's too.
            if self._state.fatal_error:
                self.flush()  # It raises, or mends the producer.
                self._send(message, on_failure)
            elif self.transactional and not self._state.can_commit:
                on_failure(self._aborted(error))
            elif isinstance(error, errors.IllegalStateError):  # It is closed.
                raise
            else:
                on_failure(error)
        else:
            self._unsettled.append(sent := _Sent(future, message, on_failure))
            future.add_errback(self._note_failure, sent)
            self._unsettled_bytes += size

    def flush(self) -> None:
        while self._unsettled:
            sent, self._unsettled, self._unsettled_bytes = self._unsettled, [], 0
            # `KafkaProducer.flush` alone can return early, when a batch is split.
            for future, _, _ in sent:
                while not future.is_done:
                    if self.transactional:
                        self._state.drop_unsent()
                    with suppress(errors.KafkaTimeoutError):
                        self._producer.flush(_CHECK_SECONDS)
            if failed := [each for each in sent if each.future.exception is not None]:
                self._report(failed)
        self._raise_if_fatal()

    def init_transactions(self) -> None:
        while True:
            with suppress(errors.KafkaTimeoutError):
                self._producer.init_transactions()
                return

    def begin(self) -> None:
        self._raise_if_fatal()
        self._producer.begin_transaction()

    def commit(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        self.flush()
        if self._abort_cause or not self._state.can_commit:
            raise TransactionAbortedError("a message has failed") from self._abort_cause
        try:
            if offsets:
                self._send_offsets(offsets, identity)
            self._producer.commit_transaction()
        except errors.KafkaError as error:
            self._raise_if_fatal()
            if isinstance(error, _FOR_GOOD):
                raise
            raise TransactionAbortedError(str(error)) from error

    def abort(self) -> None:
        self._wait_for_epoch()
        if self._state.can_abort:
            self._producer.abort_transaction()
        self.flush()
        if self._abort_cause:
            self._state.bump_epoch()
            self._wait_for_epoch()
        self._state.drop_offsets()
        self._abort_cause = None

    def _wait_for_epoch(self) -> None:
        while self._state.is_bumping_epoch:
            sleep(_CHECK_SECONDS / 10)
        self._raise_if_fatal()

    def _send_offsets(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        try:
            self._producer.send_offsets_to_transaction(offsets, ConsumerGroupMetadata(*identity))
        except errors.KafkaError as error:
            if self._state.fatal_error is error and not isinstance(error, _FOR_GOOD):
                self._state.revive()
            if errors.OffsetMetadataTooLargeError.__name__ in str(error):  # It comes as text.
                raise errors.OffsetMetadataTooLargeError from error
            raise

    def _note_failure(self, sent: _Sent, error: Exception) -> None:
        if self._culprit is None and isinstance(error, _BAD_MESSAGE):
            self._culprit = sent

    def _report(self, failed: list[_Sent]) -> None:
        has_culprit = any(isinstance(each.future.exception, _BAD_MESSAGE) for each in failed)
        while has_culprit and self._culprit is None:
            sleep(0.001)  # A future is done just before its callbacks run.
        culprit = self._culprit
        mending = not self.transactional and isinstance(self._state.fatal_error, _BAD_MESSAGE)
        if mending:
            self._state.revive()
            self._state.bump_epoch()
        self._wait_for_epoch()
        self._culprit = None
        for sent in failed:
            error = sent.future.exception
            if self.transactional:
                if isinstance(error, errors.AuthorizationError):
                    raise error
                aborted = self._aborted(error)
                sent.on_failure(error if sent is culprit else aborted)
            elif mending and sent is not culprit:
                self._send(sent.message, sent.on_failure)
            else:
                sent.on_failure(error)

    def _aborted(self, cause: Exception) -> Exception:
        self._abort_cause = self._abort_cause or cause
        error = TransactionAbortedError(str(cause))
        error.__cause__ = cause
        return error

    def _raise_if_fatal(self) -> None:
        if error := self._state.fatal_error:
            raise error


def _require_safe(config: Mapping[str, Any]) -> None:
    if config["acks"] != -1:
        raise ValueError(
            f"with acks={config['acks']!r} an output can be lost after its record is committed:"
            " give the producer acks='all'"
        )
    in_order = config["max_in_flight_requests_per_connection"] == 1 or not config["retries"]
    if not (config["enable_idempotence"] or in_order):
        raise ValueError(
            "this producer's retries can reorder a key's outputs: give it enable_idempotence=True"
        )


def _message(
    topic: str, value: tuple[Any, Any], key: tuple[Any, Any], headers: list[Any], partition: Any
) -> tuple[Any, int]:
    size = len(value[1] or b"") + len(key[1] or b"")
    for name, content in headers:
        size += len(name) + len(content)
    return ((topic, value, key, headers, partition), size), size


def _bytes(data: Any, field: str) -> bytes | None:
    if data is None or type(data) is bytes:
        return data
    if isinstance(data, bytearray | memoryview):
        return bytes(data)
    raise TypeError(
        f"the {field} is a {type(data).__name__}: send bytes, or give the producer a"
        f" {field}_serializer"
    )


def header_list(headers: Any) -> list[tuple[str, bytes]]:
    """kafka-python cannot send a header whose value is None."""
    if not headers:
        return []
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    listed = [(name, b"" if value is None else value) for name, value in pairs]
    if not all(isinstance(name, str) and isinstance(value, bytes) for name, value in listed):
        raise TypeError("headers must be pairs of text and bytes")
    return listed
