"""The transaction coordinator: who holds each transactional id, and what it has open."""

from collections.abc import Callable

from kafka import errors

from assignors.network.messages import OffsetsToCommit
from assignors.runtime.writer import GroupIdentity
from simulator.engine.clock import Clock
from simulator.testing.brokers.group import BrokerGroup
from simulator.testing.brokers.log import Transaction


class ProducerSession:
    """One producer's hold on a transactional id."""

    def __init__(self, clock: Clock, timeout_ms: int, group: Callable[[str], BrokerGroup]) -> None:
        self._clock, self._timeout_ms, self._group = clock, timeout_ms, group
        self._open: Transaction | None = None
        self._fenced = self._timed_out = False

    def transaction(self) -> Transaction:
        """The open one. As in Kafka, it and its timeout begin with its first write."""
        self._check()
        if self._open is None:
            self._open = Transaction()
            self._clock.after(self._timeout_ms, self._time_out, self._open)
        return self._open

    def add_offsets(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        transaction = self.transaction()
        self._group(identity.group_id).commit_in(transaction, offsets, identity)

    def commit(self) -> None:
        self._check()
        self._end(committed=True)

    def abort(self) -> None:
        self._timed_out = False
        self._check()
        self._end(committed=False)

    def fence(self) -> None:
        self._fenced = True
        self._end(committed=False)

    def _check(self) -> None:
        if self._fenced:
            raise errors.ProducerFencedError("a newer producer has the same transactional id")
        if self._timed_out:
            raise errors.InvalidProducerEpochError("the transaction timed out, and was aborted")

    def _time_out(self, transaction: Transaction) -> None:
        if transaction is self._open:
            self._timed_out = True
            self._end(committed=False)

    def _end(self, *, committed: bool) -> None:
        transaction, self._open = self._open, None
        if transaction is not None:
            transaction.state = "committed" if committed else "aborted"
            for log in transaction.logs:
                log.write_marker(transaction)
            for group in transaction.offsets:
                self._group(group).end(transaction)


class Transactions:
    def __init__(self, clock: Clock, group: Callable[[str], BrokerGroup]) -> None:
        self._clock, self._group = clock, group
        self._sessions: dict[str, ProducerSession] = {}

    def init(self, transactional_id: str, timeout_ms: int) -> ProducerSession:
        """Fence whoever had the id, and abort what it had open."""
        if last := self._sessions.get(transactional_id):
            last.fence()
        self._sessions[transactional_id] = session = ProducerSession(
            self._clock, timeout_ms, self._group
        )
        return session
