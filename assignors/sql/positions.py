"""Marks by position: one row for each partition, with the last offset that was applied."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

from assignors.delivery.errors import ProcessedRecordsError
from assignors.delivery.records import PartitionRecords
from assignors.sql.tables import POSITIONS, TOPICS, require_exact_names

_NO_OFFSET = -1


def _of_topic(table: sa.Table) -> sa.ColumnElement[bool]:
    group = sa.bindparam("of_group", type_=sa.String)
    topic = sa.bindparam("of_topic", type_=sa.String)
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


def mark(connection: sa.Connection, parts: Sequence[PartitionRecords]) -> list[Any]:
    """Mark the records in a transaction that stays open, and return those not yet applied."""
    # Every member locks rows in the same order, so that no two deadlock.
    order = sorted(range(len(parts)), key=lambda index: parts[index].partition)
    unseen = [part.records for part in parts]
    if not all(_move_mark(connection, _MOVE_MARK_OF_SAME_TOPIC, parts[index]) for index in order):
        # MySQL has locked the gap where a row would be. Two such locks and two inserts deadlock.
        connection.rollback()
        for part in parts:
            _prepare(connection, part)
            connection.commit()
        for index in order:
            unseen[index] = _mark_unseen(connection, parts[index])
    return [*chain.from_iterable(unseen)]


def _move_mark(connection: sa.Connection, statement: sa.Update, part: PartitionRecords) -> bool:
    """Whether all of the records were new."""
    move = {
        "first": part.format.offset(part.records[0]),
        "last": part.format.offset(part.records[-1]),
        "newest": _newest(part, part.records),
        "of_id": _topic_id(part),
    }
    return bool(connection.execute(statement, _key(part) | move).rowcount)


def _mark_unseen(connection: sa.Connection, part: PartitionRecords) -> Sequence[Any]:
    if _move_mark(connection, _MOVE_MARK, part):  # Even if not, SQLite now has its lock.
        return part.records
    row = connection.execute(_READ_MARK.with_for_update(), _key(part)).one()
    seen = [record for record in part.records if part.format.offset(record) <= row.last_offset]
    if seen and _newest(part, seen) > row.newest_timestamp_ms:
        topic, number = part.partition
        raise _stale_marks(
            part,
            f"partition {number} of {topic} is marked as processed up to offset {row.last_offset},"
            " but holds a newer record there than any that was processed",
        )
    if unseen := part.records[len(seen) :]:
        _move_mark(connection, _MOVE_MARK, part._replace(records=unseen))
    return unseen


def _prepare(connection: sa.Connection, part: PartitionRecords) -> None:
    """See that the partition has a row, and that the rows are of this very topic."""
    topic, number = part.partition
    key, topic_id = _key(part), _topic_id(part)
    if row := connection.execute(_READ_MARK, key).first():
        require_exact_names(POSITIONS, row, part.group, topic)
    else:
        connection.execute(POSITIONS.insert().values((part.group, topic, number, _NO_OFFSET, -1)))
    known = connection.scalar(_READ_TOPIC_ID, key)
    if known is None:
        connection.execute(TOPICS.insert().values((part.group, topic, topic_id)))
    elif topic_id and known != topic_id:
        if known and connection.execute(_READ_ANY_MARK, key).first():
            raise _stale_marks(
                part,
                f"the marks for {topic} were made for topic id {known}, but it now has {topic_id}."
                " If two clusters share this database, give their groups different names",
            )
        connection.execute(TOPICS.update().where(_of_topic(TOPICS)).values(topic_id=topic_id), key)


def _key(part: PartitionRecords) -> dict[str, Any]:
    topic, number = part.partition
    return {"of_group": part.group, "of_topic": topic, "of_partition": number}


def _topic_id(part: PartitionRecords) -> str:
    return part.topic_id.hex if part.topic_id else ""


def _stale_marks(part: PartitionRecords, problem: str) -> ProcessedRecordsError:
    return ProcessedRecordsError(
        f"{problem}. If the topic was made again or truncated, call"
        f" forget({part.group!r}, {part.partition.topic!r})"
    )


def _newest(part: PartitionRecords, records: Sequence[Any]) -> int:
    return max(filter(None, map(part.format.timestamp, records)), default=-1)
