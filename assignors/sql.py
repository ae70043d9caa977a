"""The processed-records tables behind effectively-once delivery. Needs the `sql` extra."""

import hashlib
import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from kafka.consumer.fetcher import ConsumerRecord

try:
    import sqlalchemy as sa
except ImportError as error:
    raise ImportError("effectively-once needs SQLAlchemy: pip install sqlalchemy") from error

# A released table never changes. Another layout gets another name, and reads this one too.
METADATA = sa.MetaData()
POSITIONS = sa.Table(
    "kafka_processed_positions_v1",
    METADATA,
    sa.Column("group_id", sa.String(255), primary_key=True),
    sa.Column("topic", sa.String(249), primary_key=True),
    sa.Column("partition_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("last_offset", sa.BigInteger, nullable=False),
    sa.Column("newest_timestamp_ms", sa.BigInteger, nullable=False),
)
MESSAGES = sa.Table(
    "kafka_processed_messages_v1",
    METADATA,
    # No index starts with the group: until PostgreSQL has statistics, it would look ids up by
    # reading all of the group's rows.
    sa.Column("id_sha256", sa.String(64), primary_key=True),
    sa.Column("group_id", sa.String(255), primary_key=True),
    sa.Column("topic", sa.String(249), primary_key=True),
    sa.Column("processed_at_ms", sa.BigInteger, nullable=False),
    sa.Index("kafka_processed_messages_v1_age", "processed_at_ms"),
)

_PRUNE_EVERY = 60.0
# A mark clashes again only if another consumer has marked more of the same records meanwhile.
_ATTEMPTS = 1000
_STILL_OPEN = sa.select(sa.literal_column("1", sa.Integer))
_THIS_PARTITION = sa.and_(
    POSITIONS.c.group_id == sa.bindparam("of_group"),
    POSITIONS.c.topic == sa.bindparam("of_topic"),
    POSITIONS.c.partition_id == sa.bindparam("of_partition"),
)
_NEWEST = sa.bindparam("newest", type_=sa.BigInteger)
_READ_MARK = (
    sa.select(POSITIONS.c.last_offset, POSITIONS.c.newest_timestamp_ms)
    .where(_THIS_PARTITION)
    .with_for_update()
)
_MOVE_MARK = (
    POSITIONS.update()
    .where(_THIS_PARTITION, POSITIONS.c.last_offset < sa.bindparam("first"))
    .values(
        last_offset=sa.bindparam("last"),
        newest_timestamp_ms=sa.case(
            (POSITIONS.c.newest_timestamp_ms < _NEWEST, _NEWEST),
            else_=POSITIONS.c.newest_timestamp_ms,
        ),
    )
)
_SEEN_IDS = sa.select(MESSAGES.c.id_sha256).where(
    MESSAGES.c.group_id == sa.bindparam("group_id"),
    MESSAGES.c.topic == sa.bindparam("topic"),
    MESSAGES.c.id_sha256.in_(sa.bindparam("ids", expanding=True)),
)


class ProcessedRecordsError(RuntimeError):
    """Going on would lose or repeat a record."""


class ProcessedRecords:
    """Which records a database has applied, kept in that database.

    A record is known by its position, which takes one row a partition. With `message_id`, a
    function from a record to an id that no other message of its topic has, a message that was
    sent twice is applied once too. That takes one row a message, deleted after `keep`.

    Up to `records_per_transaction` records of one partition succeed or fail together.
    """

    def __init__(
        self,
        engine: sa.Engine,
        *,
        message_id: Callable[[ConsumerRecord], str | bytes | int | uuid.UUID] | None = None,
        keep: timedelta | None = timedelta(days=30),
        records_per_transaction: int = 1,
    ) -> None:
        if not isinstance(engine, sa.Engine):
            # Not its repr: a URL may hold a password.
            raise TypeError(
                f"expected sqlalchemy.create_engine(url), not a {type(engine).__name__}"
            )
        if message_id is not None and not callable(message_id):
            raise TypeError("message_id must be a function, such as lambda r: r.value['event_id']")
        if keep is not None and not (isinstance(keep, timedelta) and keep > timedelta(0)):
            raise ValueError(f"keep must be a positive timedelta or None, not {keep!r}")
        if type(records_per_transaction) is not int or not 1 <= records_per_transaction <= 10_000:
            raise ValueError(
                f"records_per_transaction must be 1 to 10,000, not {records_per_transaction!r}"
            )
        self.records_per_transaction = records_per_transaction
        self._engine = engine
        self._message_id = message_id
        self._keep = keep
        self._next_prune: dict[str, float] = {}
        self._table = POSITIONS if message_id is None else MESSAGES
        self._create_table()
        self._require_transactions()

    @contextmanager
    def claim(
        self, group: str, records: Sequence[ConsumerRecord]
    ) -> Iterator[tuple[sa.Connection, Sequence[ConsumerRecord]]]:
        """Open a transaction that marks one partition's `records`, and yield those not yet applied.

        The marks are written first, so a second consumer with the same records waits its turn.
        """
        if time.monotonic() >= self._next_prune.get(group, -math.inf):
            self.prune(group)
        with self._engine.connect() as connection:
            for attempt in range(1, _ATTEMPTS + 1):
                with connection.begin() as transaction:
                    try:
                        if self._message_id is None:
                            unseen = self._mark_positions(connection, group, records)
                        else:
                            unseen = self._mark_messages(connection, group, records, attempt > 1)
                    except sa.exc.IntegrityError:
                        if attempt == _ATTEMPTS:
                            raise
                        transaction.rollback()  # Some are marked already: look which.
                        continue
                    yield connection, unseen
                    if not transaction.is_active:
                        raise ProcessedRecordsError(
                            "the handler must neither commit nor roll back its connection:"
                            " raise to undo a record, or use connection.begin_nested()"
                        )
                    # After an error that the handler caught, PostgreSQL's COMMIT would silently
                    # roll back. Any other statement says so.
                    connection.execute(_STILL_OPEN).close()
                    return

    def prune(self, group: str) -> int:
        """Delete the message ids older than `keep`. Consuming does this once a minute."""
        self._next_prune[group] = time.monotonic() + _PRUNE_EVERY
        if self._table is not MESSAGES or self._keep is None:
            return 0
        oldest = _now_ms() - self._keep // timedelta(milliseconds=1)
        expired = (MESSAGES.c.group_id == group, MESSAGES.c.processed_at_ms < oldest)
        with self._engine.begin() as connection:
            return connection.execute(MESSAGES.delete().where(*expired)).rowcount

    def forget(self, group: str, topic: str) -> None:
        """Treat every record of `topic` as new: for a replay, or a topic that was made again."""
        table = self._table
        with self._engine.begin() as connection:
            connection.execute(
                table.delete().where(table.c.group_id == group, table.c.topic == topic)
            )

    def _mark_positions(
        self, connection: sa.Connection, group: str, records: Sequence[ConsumerRecord]
    ) -> Sequence[ConsumerRecord]:
        first, last = records[0], records[-1]
        newest = max(map(_timestamp, records))
        key = {"of_group": group, "of_topic": first.topic, "of_partition": first.partition}
        move = key | {"first": first.offset, "last": last.offset, "newest": newest}
        if connection.execute(_MOVE_MARK, move).rowcount:
            return records
        mark = connection.execute(_READ_MARK, key).first()
        if mark is None:
            row = (group, first.topic, first.partition, last.offset, newest)
            connection.execute(POSITIONS.insert().values(row))
            return records
        seen = [record for record in records if record.offset <= mark.last_offset]
        if any(_timestamp(record) > mark.newest_timestamp_ms for record in seen):
            raise ProcessedRecordsError(
                f"partition {first.partition} of {first.topic} is marked as processed up to offset"
                f" {mark.last_offset}, but holds a newer record there than any that was processed."
                " If the topic was made again or truncated, call"
                f" forget({group!r}, {first.topic!r})"
            )
        if unseen := records[len(seen) :]:
            connection.execute(_MOVE_MARK, move | {"first": unseen[0].offset})
        return unseen

    def _mark_messages(
        self, connection: sa.Connection, group: str, records: Sequence[ConsumerRecord], look: bool
    ) -> Sequence[ConsumerRecord]:
        unseen: dict[str, ConsumerRecord] = {}
        for record in records:
            unseen.setdefault(self._digest(record), record)
        key = {"group_id": group, "topic": records[0].topic}
        if look:
            for digest in connection.scalars(_SEEN_IDS, key | {"ids": list(unseen)}):
                del unseen[digest]
        if unseen:
            row = key | {"processed_at_ms": _now_ms()}
            connection.execute(MESSAGES.insert(), [row | {"id_sha256": each} for each in unseen])
        return list(unseen.values())

    def _digest(self, record: ConsumerRecord) -> str:
        """A digest fits any id into a column, and no collation can make two ids equal."""
        assert self._message_id is not None
        found: Any = self._message_id(record)
        if type(found) is int or isinstance(found, str | uuid.UUID):
            found = str(found).encode(errors="surrogatepass")
        if not (found and isinstance(found, bytes)):
            raise ProcessedRecordsError(
                f"the message id at offset {record.offset} of partition {record.partition} of"
                f" {record.topic} must be an integer, a UUID, or text or bytes that are not empty,"
                f" but is {found!r:.80}"
            )
        return hashlib.sha256(found).hexdigest()

    def _create_table(self) -> None:
        try:
            self._table.create(self._engine, checkfirst=True)
        except sa.exc.DBAPIError:
            # Consumers that start together race to create it.
            if not sa.inspect(self._engine).has_table(self._table.name):
                raise

    def _require_transactions(self) -> None:
        """Under autocommit, a mark would outlive a failed handler and its record would be lost."""
        table, probe = self._table, uuid.uuid4().hex
        row = {c.name: probe if c.type.python_type is str else 0 for c in table.columns}
        with self._engine.connect() as connection:
            connection.execute(table.insert(), row)
            connection.rollback()
            survived = connection.execute(table.delete().where(table.c.group_id == probe)).rowcount
        if survived:
            raise ProcessedRecordsError(
                "this engine does not roll back: create it without isolation_level='AUTOCOMMIT'"
            )


def _timestamp(record: ConsumerRecord) -> int:
    return int(record.timestamp or -1)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
