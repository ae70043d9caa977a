"""A simulated producer as `run(output=...)`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from kafka import errors

from assignors.network.messages import OffsetsToCommit
from assignors.runtime.writer import GroupIdentity, Headers, OnFailure, TransactionAbortedError
from simulator.testing.brokers.log import Payload
from simulator.testing.clients.link import ProcessLink
from simulator.testing.clients.send_queue import Field, SendQueue

_TRANSACTION_ERRORS = (
    errors.InvalidProducerEpochError,
    errors.ProducerFencedError,
    errors.TransactionAbortedError,
)


class SimulatedProducer(Protocol):
    _sender: SendQueue

    def _payload(
        self, topic: str, value: Any, key: Any, headers: Any, partition: int | None
    ) -> Payload: ...


class SimulatedWriter:
    def __init__(self, producer: SimulatedProducer, link: ProcessLink) -> None:
        self._producer, self._sender, self._link = producer, producer._sender, link
        self._unacknowledged = False

    @property
    def transactional(self) -> bool:
        return self._sender.transactional_id is not None

    def prepare(
        self, topic: str, value: Any, key: Any, headers: Any, partition: int | None
    ) -> tuple[Payload, int]:
        return _sized(self._producer._payload(topic, value, key, headers, partition))

    def prepare_bytes(
        self, topic: str, value: bytes | None, key: bytes | None, headers: Headers
    ) -> tuple[Payload, int]:
        payload = self._sender.payload(topic, None, Field(key, key), Field(value, value), headers)
        return _sized(payload)

    def send(self, messages: Sequence[Payload], on_failure: OnFailure) -> None:
        for index, message in enumerate(messages):
            self._send(message, partial(on_failure, index))

    def _send(self, message: Payload, on_failure: Callable[[Exception], None]) -> None:
        def on_outcome(outcome: object) -> None:
            if isinstance(outcome, _TRANSACTION_ERRORS):
                on_failure(TransactionAbortedError(outcome))
            elif isinstance(outcome, Exception):
                on_failure(outcome)

        self._unacknowledged = True
        self._sender.send(message, on_outcome)

    def flush(self) -> None:
        """Unlike the producer's own, it takes a round trip, in which anything may happen."""
        if self._unacknowledged:
            self._unacknowledged = False
            self._link.cross()
            self._sender.flush()
            self._link.cross()

    def init_transactions(self) -> None:
        self._sender.init_transactions()

    def begin(self) -> None:
        self._sender.begin()

    def commit(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        with _abortable():
            if offsets:
                self._sender.send_offsets(offsets, identity)
            self._sender.commit()

    def abort(self) -> None:
        if self._sender.in_transaction:
            self._sender.abort()


def _sized(payload: Payload) -> tuple[Payload, int]:
    return payload, len(payload.key or b"") + len(payload.value or b"")


@contextmanager
def _abortable() -> Iterator[None]:
    try:
        yield
    except errors.ProducerFencedError:
        raise
    except errors.BrokerResponseError as error:
        raise TransactionAbortedError(error) from error
