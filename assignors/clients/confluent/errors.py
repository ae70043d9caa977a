"""Our errors, which are kafka-python's, as confluent-kafka's."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException
from kafka import errors

from assignors.delivery.errors import HandlerTimeoutError
from assignors.membership.errors import BrokerAssignsError

_CODES: dict[type, int] = {
    BrokerAssignsError: KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    HandlerTimeoutError: KafkaError._MAX_POLL_EXCEEDED,
    errors.CommitFailedError: KafkaError._ASSIGNMENT_LOST,
    errors.KafkaConnectionError: KafkaError._TRANSPORT,
    errors.KafkaTimeoutError: KafkaError._TIMED_OUT,
    errors.LogTruncationError: KafkaError._LOG_TRUNCATION,
    errors.NoOffsetForPartitionError: KafkaError._AUTO_OFFSET_RESET,
    errors.OffsetOutOfRangeError: KafkaError._AUTO_OFFSET_RESET,
    errors.SaslAuthenticationFailedError: KafkaError._AUTHENTICATION,
    errors.UnknownTopicIdError: KafkaError.UNKNOWN_TOPIC_OR_PART,
}


def translated(error: Exception) -> KafkaError:
    if isinstance(error, errors.CommitFailedError) and isinstance(
        cause := error.args[-1], Exception
    ):
        error = cause
    code = _CODES.get(type(error), getattr(error, "errno", None) or KafkaError._FAIL)
    fatal = isinstance(error, errors.FencedInstanceIdError)
    return KafkaError(
        code, str(error), fatal=fatal, retriable=isinstance(error, errors.RetriableError)
    )


def refusal(code: int, reason: str) -> KafkaException:
    return KafkaException(KafkaError(code, reason))


@contextmanager
def as_kafka_exceptions() -> Iterator[None]:
    """What a handler raises stays as it is."""
    try:
        yield
    except errors.KafkaError as error:
        position = getattr(error, "record_position", None)
        if position and not isinstance(error, HandlerTimeoutError):
            raise
        exception = KafkaException(translated(error))
        if position:
            vars(exception)["record_position"] = position
        raise exception from error
