"""What both clients' simulated producers share: a queue, a thread that sends it, transactions."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from kafka import errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import TopicPartition

from assignors.network.messages import OffsetsToCommit
from assignors.runtime.writer import GroupIdentity
from simulator.testing.brokers.log import Headers, Payload
from simulator.testing.brokers.transactions import ProducerSession
from simulator.testing.cluster_state import ClusterState
from simulator.testing.isolation import seeded_random
from simulator.testing.virtual.clock import START_OF_TIME_MS


class Field(NamedTuple):
    """A key or a value. A partitioner is given both forms."""

    given: Any
    serialized: bytes | None


OnOutcome: TypeAlias = Callable[[ConsumerRecord | Exception], None]

_LARGEST_RECORD = 1_048_576


class SendQueue:
    """It raises kafka-python's errors. What is still queued when its process crashes is lost."""

    def __init__(
        self,
        state: ClusterState,
        partitioner: Any,
        linger_ms: float,
        transactional_id: str | None,
        transaction_timeout_ms: int,
    ) -> None:
        self.transactional_id = transactional_id
        self.queue: list[tuple[Payload, OnOutcome]] = []
        self.in_transaction = False
        self._state, self._process, self._link = state, state.process, state.process.link
        self._topics = state.brokers.topics
        self._partitioner, self._linger_ms = partitioner, round(linger_ms)
        self._timeout_ms = transaction_timeout_ms
        self._session: ProducerSession | None = None
        self._failure: Exception | None = None
        self._sending = False
        self._process.send_queues.append(self.queue)

    def payload(
        self,
        topic: str,
        partition: int | None,
        key: Field,
        value: Field,
        headers: Headers,
        timestamp: int | None = None,
    ) -> Payload:
        if len(key.serialized or b"") + len(value.serialized or b"") > _LARGEST_RECORD:
            raise errors.MessageSizeTooLargeError(f"a record may have {_LARGEST_RECORD:,} bytes")
        if partition is None:
            partition = self._place(topic, key, value) if topic in self._topics.logs else 0
        if timestamp is None:
            timestamp = START_OF_TIME_MS + self._state.clock.now
        return Payload(
            TopicPartition(topic, partition), key.serialized, value.serialized, headers, timestamp
        )

    def send(self, payload: Payload, on_outcome: OnOutcome) -> None:
        if self.transactional_id is not None and not self.in_transaction:
            raise errors.IllegalStateError("a transactional producer sends only in a transaction")
        self.queue.append((payload, on_outcome))
        if not self._sending:
            self._sending = True
            self._state.threads.start(self._send_soon, "producer", self._process.threads)

    def flush(self) -> None:
        """It takes no time, so that a handler that calls it stays atomic, unless it is cut off."""
        if self.queue:
            self._link.wait_until_up()
        while self.queue:
            batch = self.queue[:]
            self.queue.clear()
            outcomes = [self._write(payload) for payload, _ in batch]
            for (_, on_outcome), outcome in zip(batch, outcomes, strict=True):
                on_outcome(outcome)

    # Transactions

    def init_transactions(self) -> None:
        if (name := self.transactional_id) is None:
            raise errors.IllegalStateError("transactions need a transactional id")
        init = self._state.brokers.transactions.init
        self._session = self._request(lambda: init(name, self._timeout_ms))
        self.in_transaction = False

    def begin(self) -> None:
        if self._session is None or self.in_transaction:
            raise errors.IllegalStateError("init_transactions() comes first, and one at a time")
        self.in_transaction, self._failure = True, None

    def send_offsets(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        session = self._open_session()
        try:
            self._request(lambda: session.add_offsets(offsets, identity))
        except errors.KafkaError as error:
            self._failure = error
            raise

    def commit(self) -> None:
        session = self._open_session()
        self.flush()
        if self._failure is not None:
            raise self._failure

        def end() -> None:
            session.commit()
            self._state.note_commit(self._process)

        self._request(end)
        self.in_transaction = False

    def abort(self) -> None:
        session, unsent = self._open_session(), self.queue[:]
        self.queue.clear()
        for _, on_outcome in unsent:
            on_outcome(errors.TransactionAbortedError())
        self._request(session.abort)
        self.in_transaction = False

    def _open_session(self) -> ProducerSession:
        if self._session is None or not self.in_transaction:
            raise errors.IllegalStateError("no transaction is open")
        return self._session

    def _request(self, function: Callable[[], Any]) -> Any:
        self._link.cross()
        try:
            return function()
        finally:
            self._state.threads.give_way()  # The process may just have been crashed.
            self._link.cross()

    def _place(self, topic: str, key: Field, value: Field) -> int:
        arguments = topic, *key, *value, self._topics.for_partitioners()
        if key.serialized is not None:
            return int(self._partitioner.partition(*arguments))
        with seeded_random(self._state.chance.random()):  # Partitioners scatter these by it.
            return int(self._partitioner.partition(*arguments))

    def _send_soon(self) -> None:
        self._state.threads.sleep(self._linger_ms)
        self._link.cross()
        self._sending = False
        self.flush()

    def _write(self, payload: Payload) -> ConsumerRecord | Exception:
        try:
            transaction = self._session.transaction() if self._session else None
            return self._topics.append(payload, self._process.name, transaction)
        except errors.KafkaError as error:
            self._failure = self._failure or error
            return error
