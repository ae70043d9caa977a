"""The arguments of `run`, checked."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from kafka.util import ensure_valid_topic_name

from assignors.delivery.retry import Retry, RetryAfter, require_count, require_seconds

if TYPE_CHECKING:
    from assignors.sql import ProcessedRecords

Delivery: TypeAlias = Literal["at-most-once", "at-least-once", "effectively-once", "exactly-once"]
OrderBy: TypeAlias = Literal["key"] | Callable[[Any], Hashable] | None

MAX_CONCURRENCY = 10_000
MAX_BATCH = 10_000
MAX_DEAD_LETTERS = 100
_FOR_EVER = Retry()


@dataclass(frozen=True)
class Batch:
    """Give the handler lists of records, collected across keys and partitions.

    A list goes when it has `max_records`, when one more would take its keys and values past
    `max_bytes`, or when a record has waited for `max_wait` seconds.
    """

    max_records: int
    max_wait: float = 0.0
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        require_count("max_records", self.max_records, MAX_BATCH)
        require_seconds("max_wait", self.max_wait)
        if self.max_bytes is not None:
            require_count("max_bytes", self.max_bytes, math.inf)


@dataclass(frozen=True)
class Policy:
    delivery: Delivery = "at-least-once"
    processed: "ProcessedRecords | None" = None
    output: Any = None
    concurrency: int = 1
    order_by: OrderBy = None
    batch: int | Batch | None = None
    retry: Retry | Sequence[Retry] | None = None
    dead_letter: Callable[[Any, Exception], object] | str | None = None
    max_dead_letters: int | None = MAX_DEAD_LETTERS
    rate_limit: float | None = None
    around: Sequence[Callable[[Any], Any]] = ()
    commit_interval: float | None = None

    def __post_init__(self) -> None:
        self._check_each_argument()
        self._refuse_contradictions()

    @cached_property
    def retries(self) -> tuple[Retry, ...]:
        if isinstance(self.retry, list | tuple):
            return tuple(self.retry)
        return () if self.retry is None else (self.retry,)  # type: ignore[return-value]

    @cached_property
    def unit(self) -> int:
        """The most records that succeed or fail together."""
        if isinstance(self.batch, Batch):
            return self.batch.max_records
        if self.processed and not (self.batch or self.rate_limit):  # The limit spaces each call.
            return self.processed.records_per_transaction
        return self.batch or 1

    @property
    def needs_original_bytes(self) -> bool:
        """Whether a record's key and value must be kept beside what they were deserialized to."""
        counts_bytes = isinstance(self.batch, Batch) and self.batch.max_bytes is not None
        return counts_bytes or isinstance(self.dead_letter, str)

    def retry_for(self, error: BaseException) -> Retry | None:
        for retry in self.retries:
            if isinstance(error, retry.on):
                return retry
        return _FOR_EVER if isinstance(error, RetryAfter) else None

    def buffers_like(self, other: "Policy") -> bool:
        """Whether records that were lined up for one policy can serve the other."""
        by_partition = self.order_by is None and other.order_by is None
        alike = (
            self.delivery == other.delivery
            and self.needs_original_bytes == other.needs_original_bytes
        )
        return self is other or (by_partition and alike)

    def _check_each_argument(self) -> None:
        if self.delivery not in get_args(Delivery):
            raise ValueError(f"delivery must be one of {get_args(Delivery)}, not {self.delivery!r}")
        require_count("concurrency", self.concurrency, MAX_CONCURRENCY)
        if not isinstance(self.batch, Batch | None):
            require_count("batch", self.batch, MAX_BATCH)
        if not (self.order_by in (None, "key") or callable(self.order_by)):
            raise ValueError(
                "order_by must be None (by partition), 'key' or a function of a record,"
                f" not {self.order_by!r}"
            )
        if not all(isinstance(retry, Retry) for retry in self.retries):
            raise TypeError(
                f"retry must be an assignors.Retry(...) or a list of them, not {self.retry!r}"
            )
        if isinstance(self.dead_letter, str):
            ensure_valid_topic_name(self.dead_letter)
        elif not (self.dead_letter is None or callable(self.dead_letter)):
            raise TypeError("dead_letter must be a topic, or a function of a record and an error")
        if self.max_dead_letters is not None:
            require_count("max_dead_letters", self.max_dead_letters, math.inf)
        for name in ("rate_limit", "commit_interval"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise ValueError(f"{name} must be a number above 0, not {value!r}")
        if not (isinstance(self.around, list | tuple) and all(map(callable, self.around))):
            raise TypeError("around must be a list of functions from a Call to a context manager")

    def _refuse_contradictions(self) -> None:
        if (self.delivery == "effectively-once") != (self.processed is not None):
            raise ValueError(
                "delivery='effectively-once' and processed=assignors.sql.ProcessedRecords(engine)"
                " go together: pass both or neither"
            )
        if self.delivery == "exactly-once" and self.output is None:
            raise ValueError(
                "delivery='exactly-once' needs output=, a producer with a transactional id. For a"
                " handler that writes to a database, use 'effectively-once'"
            )
        if isinstance(self.dead_letter, str) and self.output is None:
            raise ValueError("dead_letter= names a topic, so it needs a producer as output=")
        if self.delivery == "at-most-once" and any(each.attempts != 1 for each in self.retries):
            raise ValueError(
                "retry= calls the handler again, which delivery='at-most-once' forbids:"
                " drop retry=, or use 'at-least-once'"
            )
        if self.processed and self.order_by is not None and not self.processed.by_message_id:
            raise ValueError(
                "with order_by=, a partition's records finish out of order, so one mark for each"
                " partition cannot say which are done: give ProcessedRecords a message_id="
                " function, or drop order_by="
            )
