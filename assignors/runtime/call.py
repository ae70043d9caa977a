"""What an `around=` function is told of a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from assignors.delivery.records import RecordFormat
from assignors.delivery.status import Status


@dataclass(frozen=True, slots=True)
class Call:
    """One call of the handler, or one dead letter."""

    records: Sequence[Any]
    """One, or those of a batch."""
    attempt: int
    """From 1."""
    group: str
    format: RecordFormat
    """Functions that read a record of either client, such as `format.topic(record)`."""
    status: Callable[[], Status]
    """The consumer's `status`."""
    error: BaseException | None = None
    """Why the record is a dead letter. None in a call of the handler."""
    output_headers: list[tuple[str, bytes]] = field(default_factory=list)
    """Add to it, and every message that the call sends through `out` gets these headers too."""
