"""Marks by message id: one row for each message that was applied."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa

from assignors.delivery.errors import RecordFailedError
from assignors.delivery.records import PartitionRecords, RecordPosition, locate
from assignors.sql.tables import MESSAGES, require_exact_names

MessageId: TypeAlias = Callable[[Any], str | bytes | int | uuid.UUID]

_IDS_PER_QUERY = 1000
_SEEN = sa.select(MESSAGES).where(
    MESSAGES.c.group_id == sa.bindparam("group_id"),
    MESSAGES.c.topic == sa.bindparam("topic"),
    MESSAGES.c.id_sha256.in_(sa.bindparam("ids", expanding=True)),
)
# PostgreSQL's drivers would send a statement for each row.
_INSERT_ALL = MESSAGES.insert().from_select(
    [*MESSAGES.c],
    sa.select(
        sa.func.unnest(sa.func.string_to_array(sa.bindparam("ids", type_=sa.Text), ",")),
        sa.bindparam("of_group", type_=sa.String),
        sa.bindparam("of_topic", type_=sa.String),
        sa.bindparam("now_ms", type_=sa.BigInteger),
    ),
)


class MessageIds:
    """The ids of some records. Raises `RecordFailedError` if a record has none."""

    def __init__(self, parts: Sequence[PartitionRecords], message_id: MessageId) -> None:
        self._records = [record for part in parts for record in part.records]
        # By group and topic, then by digest: the index of the earliest record with that id.
        self._indexes: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        start = 0
        for part in parts:
            indexes = self._indexes[part.group, part.partition.topic]
            for index, record in enumerate(part.records, start):
                try:
                    indexes.setdefault(_digest(message_id(record)), index)
                except Exception as error:
                    position = RecordPosition(*part.partition, part.format.offset(record))
                    locate(error, position, "finding the message id of")
                    raise RecordFailedError(f"the record at {position} has no id") from error
            start += len(part.records)

    def mark(self, connection: sa.Connection, now_ms: int, *, check: bool) -> list[Any]:
        """Mark the records in a transaction that stays open, and return those not yet applied.

        Without `check` it takes all for new, and raises `IntegrityError` if one is not.
        """
        unseen: list[int] = []
        # Every member locks rows in the same order, so that no two deadlock.
        for (group, topic), indexes in sorted(self._indexes.items()):
            ids = sorted(indexes)
            if check:
                seen = _seen(connection, group, topic, ids)
                ids = [each for each in ids if each not in seen]
            if ids:
                _insert(connection, group, topic, ids, now_ms)
            unseen += (indexes[each] for each in ids)
        return [self._records[index] for index in sorted(unseen)]


def prune(connection: sa.Connection, group: str, oldest_ms: int) -> int:
    expired = (MESSAGES.c.group_id == group, MESSAGES.c.processed_at_ms < oldest_ms)
    return connection.execute(MESSAGES.delete().where(*expired)).rowcount


def _seen(connection: sa.Connection, group: str, topic: str, ids: list[str]) -> Collection[str]:
    seen = set()
    for start in range(0, len(ids), _IDS_PER_QUERY):
        asked = {"group_id": group, "topic": topic, "ids": ids[start : start + _IDS_PER_QUERY]}
        for row in connection.execute(_SEEN, asked).all():
            require_exact_names(MESSAGES, row, group, topic)
            seen.add(row.id_sha256)
    return seen


def _insert(connection: sa.Connection, group: str, topic: str, ids: list[str], now_ms: int) -> None:
    if connection.dialect.name == "postgresql":
        values = {"ids": ",".join(ids), "of_group": group, "of_topic": topic, "now_ms": now_ms}
        connection.execute(_INSERT_ALL, values)
    else:
        fields = {"group_id": group, "topic": topic, "processed_at_ms": now_ms}
        connection.execute(MESSAGES.insert(), [fields | {"id_sha256": each} for each in ids])


def _digest(found: object) -> str:
    """A digest fits any id into a column, and no collation can make two ids equal."""
    if type(found) is int or isinstance(found, str | uuid.UUID):
        found = str(found).encode(errors="surrogatepass")
    if not (found and isinstance(found, bytes)):
        raise ValueError(
            "a message id must be an integer, a UUID, or text or bytes that are not empty,"
            f" but this is {'empty' if found == b'' else 'of type ' + type(found).__name__}"
        )
    return hashlib.sha256(found).hexdigest()
