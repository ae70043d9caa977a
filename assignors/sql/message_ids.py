"""Marks by message id: one row for each message that was applied."""

import hashlib
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

import sqlalchemy as sa

from assignors.delivery.errors import ProcessedRecordsError
from assignors.delivery.records import Batch, RecordPosition
from assignors.sql.tables import MESSAGES, require_exact_names

MessageId: TypeAlias = Callable[[Any], str | bytes | int | uuid.UUID]

_SEEN = sa.select(MESSAGES).where(
    MESSAGES.c.group_id == sa.bindparam("group_id"),
    MESSAGES.c.topic == sa.bindparam("topic"),
    MESSAGES.c.id_sha256.in_(sa.bindparam("ids", expanding=True)),
)


def mark(
    connection: sa.Connection, batch: Batch, message_id: MessageId, *, look: bool
) -> Sequence[Any]:
    """Mark the records in a transaction that stays open, and return those not yet applied.

    Without `look` it takes all for new, and raises `IntegrityError` if one is not.
    """
    unseen: dict[str, Any] = {}
    for record in batch.records:
        unseen.setdefault(_digest(message_id(record), batch, record), record)
    key = {"group_id": batch.group, "topic": batch.partition.topic}
    if look:
        for row in connection.execute(_SEEN, key | {"ids": list(unseen)}).all():
            require_exact_names(MESSAGES, row, batch)
            del unseen[row.id_sha256]
    if unseen:
        fields = key | {"processed_at_ms": _now_ms()}
        connection.execute(MESSAGES.insert(), [fields | {"id_sha256": each} for each in unseen])
    return list(unseen.values())


def prune(connection: sa.Connection, group: str, keep: timedelta) -> int:
    oldest = _now_ms() - keep // timedelta(milliseconds=1)
    expired = (MESSAGES.c.group_id == group, MESSAGES.c.processed_at_ms < oldest)
    return connection.execute(MESSAGES.delete().where(*expired)).rowcount


def _digest(found: object, batch: Batch, record: Any) -> str:
    """A digest fits any id into a column, and no collation can make two ids equal."""
    if type(found) is int or isinstance(found, str | uuid.UUID):
        found = str(found).encode(errors="surrogatepass")
    if not (found and isinstance(found, bytes)):
        raise ProcessedRecordsError(
            f"the message id at {RecordPosition(*batch.partition, batch.format.offset(record))}"
            " must be an integer, a UUID, or text or bytes that are not empty,"
            f" but is {'empty' if found == b'' else 'of type ' + type(found).__name__}"
        )
    return hashlib.sha256(found).hexdigest()


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
