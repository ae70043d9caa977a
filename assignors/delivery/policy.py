"""The arguments of `run`, checked, and what they say about a failure."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

if TYPE_CHECKING:
    from assignors.sql import ProcessedRecords

Delivery: TypeAlias = Literal["at-most-once", "at-least-once", "effectively-once"]
OrderBy: TypeAlias = Literal["key"] | Callable[[Any], Hashable] | None

MAX_CONCURRENCY = 10_000
MAX_BATCH = 10_000


@dataclass(frozen=True)
class Retry:
    """Call the handler again after it raises one of `on`, up to `attempts` calls in all.

    The wait starts at `backoff` seconds and doubles up to `max_backoff`. Jitter shortens each by
    up to a half. With `attempts=None` it never gives up.
    """

    attempts: int | None = None
    backoff: float = 0.1
    max_backoff: float = 30.0
    on: type[Exception] | tuple[type[Exception], ...] = Exception

    def __post_init__(self) -> None:
        if self.attempts is not None:
            _require_count("attempts", self.attempts, math.inf)
        for name, seconds in (("backoff", self.backoff), ("max_backoff", self.max_backoff)):
            if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
                raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")
        kinds = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise TypeError(f"on must be an exception class or a tuple of them, not {self.on!r}")

    def wait(self, failures: int, chance: float) -> float:
        """The seconds to wait after so many failures. `chance` is from 0 to 1."""
        return min(self.backoff * 2.0 ** min(failures - 1, 64), self.max_backoff) * (1 - chance / 2)


class Verdict(Enum):
    """What becomes of records whose handler has not returned normally."""

    RETRY = auto()
    SPLIT = auto()
    """Try them one by one, so that only a bad one goes to the dead letters."""
    DEAD_LETTER = auto()
    RAISE = auto()
    POSTPONE = auto()
    """They were never begun."""


@dataclass(frozen=True)
class Policy:
    delivery: Delivery = "at-least-once"
    processed: "ProcessedRecords | None" = None
    concurrency: int = 1
    order_by: OrderBy = None
    batch: int | None = None
    retry: Retry | None = None
    dead_letter: Callable[[Any, Exception], object] | None = None

    def __post_init__(self) -> None:
        if self.delivery not in get_args(Delivery):
            raise ValueError(f"delivery must be one of {get_args(Delivery)}, not {self.delivery!r}")
        if (self.delivery == "effectively-once") != (self.processed is not None):
            raise ValueError(
                "delivery='effectively-once' and processed=assignors.sql.ProcessedRecords(engine)"
                " go together: pass both or neither"
            )
        _require_count("concurrency", self.concurrency, MAX_CONCURRENCY)
        if self.batch is not None:
            _require_count("batch", self.batch, MAX_BATCH)
        if not (self.order_by in (None, "key") or callable(self.order_by)):
            raise ValueError(
                "order_by must be None (by partition), 'key' or a function of a record,"
                f" not {self.order_by!r}"
            )
        if not isinstance(self.retry, Retry | None):
            raise TypeError(f"retry must be an assignors.Retry(...) object, not {self.retry!r}")
        if not (self.dead_letter is None or callable(self.dead_letter)):
            raise TypeError("dead_letter must be a function of a record and an error")
        self._refuse_contradictions()

    @property
    def commits_ahead(self) -> bool:
        return self.delivery == "at-most-once"

    @property
    def unit(self) -> int:
        """The most records that succeed or fail together."""
        return self.batch or (self.processed.records_per_transaction if self.processed else 1)

    def buffers_like(self, other: "Policy") -> bool:
        """Whether records that were lined up for one policy can serve the other."""
        ordered = self.order_by is None and other.order_by is None
        return self.commits_ahead == other.commits_ahead and (ordered or self is other)

    def verdict(self, error: Exception, attempts: int, records: int, *, handler: bool) -> Verdict:
        """`handler`: it raised the error itself. A failing database condemns no record."""
        retry = self.retry
        if retry and isinstance(error, retry.on) and attempts < (retry.attempts or math.inf):
            return Verdict.RETRY
        if not (self.dead_letter and handler):
            return Verdict.RAISE
        return Verdict.SPLIT if records > 1 and not self.commits_ahead else Verdict.DEAD_LETTER

    def _refuse_contradictions(self) -> None:
        if self.commits_ahead and self.retry and self.retry.attempts != 1:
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


def _require_count(name: str, value: object, most: float) -> None:
    if type(value) is not int or not 1 <= value <= most:
        limit = "1 or more" if most == math.inf else f"from 1 to {most:,}"
        raise ValueError(f"{name} must be a whole number, {limit}, not {value!r}")
