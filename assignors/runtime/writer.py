"""What a Kafka client's producer must do for `run(output=...)`."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from assignors.delivery.errors import TransactionAbortedError
from assignors.delivery.outbox import GroupIdentity
from assignors.network.messages import OffsetsToCommit

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]


__all__ = ["GroupIdentity", "Headers", "TransactionAbortedError", "Writer"]


class Writer(Protocol):
    """Any thread may call `prepare`. Only one at a time calls the rest.

    An error other than `TransactionAbortedError` means that the producer can do no more, as when
    it is fenced.
    """

    @property
    def transactional(self) -> bool: ...

    def prepare(
        self, topic: str, value: Any, key: Any, headers: Any, partition: int | None
    ) -> tuple[Any, int]:
        """Serialize on the handler's thread, without waiting. Returns a message and its size."""

    def prepare_bytes(
        self, topic: str, value: bytes | None, key: bytes | None, headers: Headers
    ) -> tuple[Any, int]:
        """The same without the producer's serializers, for a dead letter."""

    def send(self, message: Any, on_failure: Callable[[Exception], None]) -> None:
        """Queue a message, waiting for room. If it fails for good, `on_failure` is told, on any
        thread, by the time that `flush` returns."""

    def flush(self) -> None:
        """Wait until everything that was sent is acknowledged or has failed."""

    def init_transactions(self) -> None:
        """Fence the last process with this transactional id. It may be called again."""

    def begin(self) -> None: ...

    def commit(self, offsets: OffsetsToCommit, identity: GroupIdentity) -> None:
        """Commit the open transaction with these offsets, metadata and leader epochs.

        confluent-kafka ends each metadata text with a NUL.
        """

    def abort(self) -> None:
        """End the open transaction, if there is one. A commit that was begun may still win."""
