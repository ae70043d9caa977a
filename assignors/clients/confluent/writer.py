"""Writes through the application's `confluent_kafka.Producer`."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, SerializingProducer
from confluent_kafka.error import KeySerializationError, ValueSerializationError
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka import errors

from assignors.clients.confluent.group_metadata import group_metadata
from assignors.clients.confluent.producer import ANY_PARTITION, Producer
from assignors.internals.producer import confluent_serializers
from assignors.network.librdkafka_properties import Properties
from assignors.network.messages import OffsetsToCommit
from assignors.runtime.writer import GroupIdentity, Headers, OnFailure, TransactionAbortedError

_ROOM_SECONDS = 0.01
_OFFSETS_SECONDS = 60  # By default the transaction has timed out by then.
_WATCHED_AFTER_AN_ABORT = 100
_BAD_BATCH = (
    KafkaError._INVALID_DIFFERENT_RECORD,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
)
_BAD_MESSAGE = (
    KafkaError._INVALID_ARG,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_GIVEN_UP = (KafkaError._FATAL, KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
_NOT_ALL_ACKS = "an output can be lost after its record is committed: give the producer acks=all"
_OnError = Callable[[Exception], None]


class ConfluentWriter:
    def __init__(self, producer: confluent_kafka.Producer) -> None:
        """Raises `ValueError` for a producer of ours that may lose or reorder what it acknowledges.

        confluent-kafka's own does not show its settings. Its `acks=0` shows in the first report.
        """
        if not isinstance(producer, confluent_kafka.Producer):
            kind = type(producer).__name__
            raise TypeError(
                f"output must be a confluent_kafka.Producer, not a {kind}. A KafkaProducer goes"
                " with assignors.GroupConsumer"
            )
        self.transactional = _is_transactional(producer)
        if isinstance(producer, Producer) and not self.transactional:
            _require_safe(producer.properties)
        self._producer: Any = producer
        self._produce_bytes = partial(confluent_kafka.Producer.produce, producer)
        serializing = isinstance(producer, SerializingProducer)
        self._produce = self._produce_bytes if serializing else producer.produce
        self._serializers = confluent_serializers(producer) if serializing else None
        self._acknowledges = self.transactional
        self._suspects: list[tuple[Any, _OnError, KafkaError]] = []
        """The broker refuses a whole batch for one message, and librdkafka may not say which."""
        self._commits_to_watch = 0 if self.transactional else 1
        """Reports are costly, and a transaction fails without them too. They name the message."""
        self._open = self._one_by_one = False
        self._fatal: Exception | None = None

    def prepare(
        self, topic: str, value: Any, key: Any, headers: Any, partition: int | None
    ) -> tuple[Any, int]:
        if self._serializers:
            headers = _header_list(headers)
            key, value = _serialized(self._serializers, topic, key, value, headers)
        size = 0
        if value is not None:
            size = len(value if type(value) is bytes else (value := _bytes(value, "value")))
        if key is not None:
            size += len(key if type(key) is bytes else (key := _bytes(key, "key")))
        if headers:
            headers = _header_list(headers)
            size += sum(len(name) + len(content or b"") for name, content in headers)
        place = ANY_PARTITION if partition is None else partition
        return (False, topic, value, key, place, headers), size

    def prepare_bytes(
        self, topic: str, value: bytes | None, key: bytes | None, headers: Headers
    ) -> tuple[Any, int]:
        """librdkafka places it: the application's partitioner may be unable to read it."""
        size = sum(len(each or b"") for pair in ((key, value), *headers) for each in pair)
        return (True, topic, value, key, ANY_PARTITION, [*headers]), size

    def send(self, messages: Sequence[Any], on_failure: OnFailure) -> None:
        produce_bytes, produce_placed = self._produce_bytes, self._produce
        on_report = partial(self._report, messages, on_failure) if self._commits_to_watch else None
        for index, (is_raw, topic, value, key, partition, headers) in enumerate(messages):
            produce = produce_bytes if is_raw else produce_placed
            report = on_report and partial(on_report, index)
            while True:
                try:
                    if headers:
                        produce(topic, value, key, partition, report, headers=headers)
                    else:
                        produce(topic, value, key, partition, report)
                except BufferError:
                    self._serve(self._producer.poll, _ROOM_SECONDS)
                    continue
                except Exception as error:
                    self._on_refusal(_failure_of(messages, index, on_failure), error)
                break
            if self._one_by_one:
                self.flush()
        # Reports that wait for the next commit would keep the garbage collector busy.
        self._serve(self._producer.poll, 0)

    def flush(self) -> None:
        while self._serve(self._producer.flush):
            pass
        self._raise_if_fatal()
        if self._suspects:
            self._find_culprit()

    def init_transactions(self) -> None:
        try:
            _until_settled(self._producer.init_transactions)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._STATE:  # Else that was done before.
                raise

    def begin(self) -> None:
        self._producer.begin_transaction()
        self._open = True

    def commit(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        listed = [
            confluent_kafka.TopicPartition(*name, at.offset, at.metadata or "", at.leader_epoch)
            for name, at in offsets.items()
        ]
        self.flush()
        try:
            if listed:
                self._send_offsets(listed, identity)
            _until_settled(self._producer.commit_transaction)
        except KafkaException as raised:
            error = raised.args[0]
            # The offsets' error is retriable when the transaction's time is spent.
            may_go_on = error.txn_requires_abort() or error.retriable()
            if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED or not may_go_on:
                raise
            too_large = error.code() == KafkaError.OFFSET_METADATA_TOO_LARGE
            cause = errors.OffsetMetadataTooLargeError() if too_large else raised
            raise TransactionAbortedError(error.str()) from cause
        self._open = self._one_by_one = False
        self._commits_to_watch = max(self._commits_to_watch - 1, 0)

    def abort(self) -> None:
        if self._open:
            _until_settled(self._producer.abort_transaction)
            self._open, self._suspects = False, []
            self._commits_to_watch = _WATCHED_AFTER_AN_ABORT

    def _send_offsets(
        self, offsets: list[confluent_kafka.TopicPartition], identity: GroupIdentity
    ) -> None:
        """librdkafka ignores any timeout here, and may wait for a broker that is gone for good.

        See its issues 5456 and 5511. Only another thread lets us give up.
        """
        sent: Future[None] = Future()

        def send() -> None:
            try:
                self._producer.send_offsets_to_transaction(offsets, group_metadata(*identity))
            except BaseException as error:
                sent.set_exception(error)
            else:
                sent.set_result(None)

        threading.Thread(target=send, name="kafka-group-offsets", daemon=True).start()
        if not wait([sent], _OFFSETS_SECONDS).done:
            self._open = False  # librdkafka allows no abort while that call lasts.
            reason = (
                f"the producer has not reached the coordinator of group {identity.group_id} for"
                f" {_OFFSETS_SECONDS} s, so make a new one. With connections.max.idle.ms=10000 it"
                " finds a coordinator that has moved"
            )
            self._fatal = KafkaException(KafkaError(KafkaError._FATAL, reason, fatal=True))
            raise self._fatal
        sent.result()

    def _serve(self, call: Callable[..., int], *arguments: float) -> int:
        """confluent-kafka garbles a fatal error if a delivery report follows it."""
        try:
            return call(*arguments)
        except SystemError as error:
            if self.transactional:
                self._producer.abort_transaction()  # It raises the fatal error again.
            fatal = KafkaError(KafkaError._FATAL, "the producer has failed for good", fatal=True)
            raise KafkaException(fatal) from error

    def _on_refusal(self, on_error: _OnError, error: Exception) -> None:
        if isinstance(error, KafkaException):
            self._fail(on_error, error.args[0])
            self._raise_if_fatal()
        else:  # The partitioner's.
            self._producer.poll(0)  # It raises if the producer is closed.
            on_error(error)

    def _report(
        self,
        messages: Sequence[Any],
        on_failure: OnFailure,
        index: int,
        error: KafkaError | None,
        delivered: Any,
    ) -> None:
        if error is None:
            if not self._acknowledges:
                self._acknowledges = delivered.offset() is not None
                if not self._acknowledges:
                    self._fatal = ValueError(f"with acks=0 {_NOT_ALL_ACKS}")
        elif error.code() in _BAD_BATCH:
            self._suspects.append(
                (messages[index], _failure_of(messages, index, on_failure), error)
            )
        else:
            self._fail(_failure_of(messages, index, on_failure), error)

    def _find_culprit(self) -> None:
        """They are sent again one by one: now, or when the aborted transaction is repeated."""
        suspects, self._suspects = self._suspects, []
        self._one_by_one = self.transactional and len(suspects) > 1
        for message, on_error, error in suspects:
            if len(suspects) == 1:
                on_error(KafkaException(error))
            elif self.transactional:
                on_error(TransactionAbortedError(error.str()))
            else:
                self._send_alone(message, on_error)

    def _send_alone(self, message: Any, on_error: _OnError) -> None:
        self.send([message], lambda index, error: on_error(error))
        self.flush()

    def _fail(self, on_error: _OnError, error: KafkaError) -> None:
        code = error.code()
        if code == KafkaError._FATAL or (code in _GIVEN_UP and not self.transactional):
            self._fatal = self._fatal or KafkaException(error)
        elif self.transactional and code not in _BAD_MESSAGE:
            on_error(TransactionAbortedError(error.str()))
        else:
            on_error(KafkaException(error))

    def _raise_if_fatal(self) -> None:
        if self._fatal:
            raise self._fatal


def _failure_of(messages: Sequence[Any], index: int, on_failure: OnFailure) -> _OnError:
    """librdkafka's errors do not name the topic."""

    def on_error(error: Exception) -> None:
        _, topic, *_ = messages[index]
        error.add_note(f"Raised for a message to topic {topic}.")
        on_failure(index, error)

    return on_error


def _is_transactional(producer: Any) -> bool:
    """With no offsets, this call sends nothing."""
    try:
        producer.send_offsets_to_transaction([], group_metadata("unused", -1, "", None), 0)
    except KafkaException as error:
        if error.args[0].code() == KafkaError._NOT_CONFIGURED:
            return False
        raise
    return True


def _require_safe(properties: Properties) -> None:
    if (acks := properties.text("acks", "all")) not in ("all", "-1"):
        raise ValueError(f"with acks={acks} {_NOT_ALL_ACKS}")
    in_order = properties.number("max.in.flight", 2) == 1 or properties.number("retries", 1) == 0
    if not (properties.flag("enable.idempotence", False) or in_order):
        raise ValueError(
            "this producer's retries can reorder a key's outputs: give it enable.idempotence=true"
        )


def _until_settled(call: Callable[..., object], *arguments: Any) -> None:
    """After a timeout, librdkafka allows only the same call again."""
    while True:
        try:
            call(*arguments)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise
        else:
            return


def _serialized(
    serializers: tuple[Any, Any], topic: str, key: Any, value: Any, headers: list[Any]
) -> tuple[Any, Any]:
    """As `SerializingProducer.produce` does it. A serializer may add headers."""
    of_key, of_value = serializers
    try:
        key = of_key(key, SerializationContext(topic, MessageField.KEY, headers)) if of_key else key
    except Exception as error:
        raise KeySerializationError(error) from error
    try:
        if of_value:
            value = of_value(value, SerializationContext(topic, MessageField.VALUE, headers))
    except Exception as error:
        raise ValueSerializationError(error) from error
    return key, value


def _bytes(data: Any, field: str) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(
        f"the {field} is a {type(data).__name__}: send bytes or text, or use a SerializingProducer"
    )


def _header_list(headers: Any) -> list[tuple[str, Any]]:
    pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
    return [(name, value if value is None else _bytes(value, "header")) for name, value in pairs]
