"""Marks by position: one row for each partition, with the last offset that was applied."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from assignors.delivery.errors import ProcessedRecordsError
from assignors.delivery.records import Batch
from assignors.sql.tables import POSITIONS, TOPICS, require_exact_names

_NO_OFFSET = -1


def _of_topic(table: sa.Table) -> sa.ColumnElement[bool]:
    group, topic = (
        sa.bindparam("of_group", type_=sa.String),
        sa.bindparam("of_topic", type_=sa.String),
    )
    return sa.and_(table.c.group_id == group, table.c.topic == topic)


_OF_PARTITION = sa.and_(
    _of_topic(POSITIONS), POSITIONS.c.partition_id == sa.bindparam("of_partition")
)
_NEWEST = sa.bindparam("newest", type_=sa.BigInteger)
_MOVE_MARK = (
    POSITIONS.update()
    .where(_OF_PARTITION, POSITIONS.c.last_offset < sa.bindparam("first"))
    .values(
        last_offset=sa.bindparam("last"),
        newest_timestamp_ms=sa.case(
            (POSITIONS.c.newest_timestamp_ms < _NEWEST, _NEWEST),
            else_=POSITIONS.c.newest_timestamp_ms,
        ),
    )
)
_MOVE_MARK_OF_SAME_TOPIC = _MOVE_MARK.where(
    sa.exists().where(_of_topic(TOPICS), TOPICS.c.topic_id == sa.bindparam("of_id"))
)
_READ_MARK = sa.select(POSITIONS).where(_OF_PARTITION)
_READ_ANY_MARK = (
    sa.select(POSITIONS).where(_of_topic(POSITIONS), POSITIONS.c.last_offset > _NO_OFFSET).limit(1)
)
_READ_TOPIC_ID = sa.select(TOPICS.c.topic_id).where(_of_topic(TOPICS))


def mark(connection: sa.Connection, batch: Batch) -> Sequence[Any]:
    """Mark the records in a transaction that stays open, and return those not yet applied."""
    records, offset_of = batch.records, batch.format.offset
    topic, number = batch.partition
    key = {"of_group": batch.group, "of_topic": topic, "of_partition": number}
    topic_id = batch.topic_id.hex if batch.topic_id else ""
    move = key | {
        "first": offset_of(records[0]),
        "last": offset_of(records[-1]),
        "newest": _newest(batch, records),
    }
    if connection.execute(_MOVE_MARK_OF_SAME_TOPIC, move | {"of_id": topic_id}).rowcount:
        return records
    # MySQL has locked the gap where the row would be. Two such locks and two inserts deadlock.
    connection.rollback()
    _prepare(connection, batch, key, topic_id)
    connection.commit()

    if connection.execute(_MOVE_MARK, move).rowcount:  # Even if not, SQLite now has its lock.
        return records
    row = connection.execute(_READ_MARK.with_for_update(), key).one()
    seen = [record for record in records if offset_of(record) <= row.last_offset]
    if seen and _newest(batch, seen) > row.newest_timestamp_ms:
        raise _stale_marks(
            batch,
            f"partition {number} of {topic} is marked as processed up to offset {row.last_offset},"
            " but holds a newer record there than any that was processed",
        )
    if unseen := records[len(seen) :]:
        connection.execute(_MOVE_MARK, move | {"first": offset_of(unseen[0])})
    return unseen


def _prepare(connection: sa.Connection, batch: Batch, key: dict[str, Any], topic_id: str) -> None:
    """See that the partition has a row, and that the rows are of this very topic."""
    topic, number = batch.partition
    if row := connection.execute(_READ_MARK, key).first():
        require_exact_names(POSITIONS, row, batch)
    else:
        connection.execute(POSITIONS.insert().values((batch.group, topic, number, _NO_OFFSET, -1)))
    known = connection.scalar(_READ_TOPIC_ID, key)
    if known is None:
        connection.execute(TOPICS.insert().values((batch.group, topic, topic_id)))
    elif topic_id and known != topic_id:
        if known and connection.execute(_READ_ANY_MARK, key).first():
            raise _stale_marks(
                batch,
                f"the marks for {topic} were made for topic id {known}, but it now has {topic_id}."
                " If two clusters share this database, give their groups different names",
            )
        connection.execute(TOPICS.update().where(_of_topic(TOPICS)).values(topic_id=topic_id), key)


def _stale_marks(batch: Batch, problem: str) -> ProcessedRecordsError:
    return ProcessedRecordsError(
        f"{problem}. If the topic was made again or truncated, call"
        f" forget({batch.group!r}, {batch.partition.topic!r})"
    )


def _newest(batch: Batch, records: Sequence[Any]) -> int:
    return max(int(timestamp or -1) for timestamp in map(batch.format.timestamp, records))
