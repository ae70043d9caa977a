"""What a Kafka client's producer must do for `run(output=...)`."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from assignors.delivery.errors import TransactionAbortedError
from assignors.delivery.outbox import GroupIdentity
from assignors.network.messages import OffsetsToCommit

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]
OnFailure: TypeAlias = Callable[[int, Exception], None]
"""It is given a message's index, and its error."""

__all__ = ["GroupIdentity", "Headers", "OnFailure", "TransactionAbortedError", "Writer"]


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

    def send(self, messages: Sequence[Any], on_failure: OnFailure) -> None:
        """Queue messages, waiting for room. `on_failure` is told of each that fails for good, on
        any thread, by the time that `flush` returns."""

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
