"""The transaction in which records are marked and applied together."""

import math
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from assignors.delivery.errors import DatabaseBusyError, ProcessedRecordsError
from assignors.delivery.records import PartitionRecords
from assignors.sql import message_ids, positions
from assignors.sql.message_ids import MessageIds
from assignors.sql.tables import MESSAGES, POSITIONS, TOPICS
from assignors.sql.transaction import HandlerTransaction, is_busy, note_errors, telling_busy

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

_PRUNE_EVERY = 60.0
# A mark clashes again only if another consumer has marked more of the same records meanwhile.
_ATTEMPTS = 1000


class ProcessedRecords:
    """Which records a database has applied, kept in that database.

    A record is known by its position, which takes one row a partition. With `message_id`, a
    function from a record to an id that no other message of its topic has, a message that was
    sent twice is applied once too. That takes one row a message, deleted after `keep`.

    Up to `records_per_transaction` records of one partition succeed or fail together.
    `run` needs an `Engine`, and `run_async` an `AsyncEngine`.
    """

    def __init__(
        self,
        engine: "sa.Engine | AsyncEngine",
        *,
        message_id: message_ids.MessageId | None = None,
        keep: timedelta | None = timedelta(days=30),
        records_per_transaction: int = 1,
    ) -> None:
        if not isinstance(getattr(engine, "sync_engine", engine), sa.Engine):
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
        self.by_message_id = message_id is not None
        self.is_async = not isinstance(engine, sa.Engine)
        self._engine: Any = engine
        self._message_id, self._keep = message_id, keep
        self._tables = [MESSAGES] if self.by_message_id else [POSITIONS, TOPICS]
        self._pruned_at: dict[str, float] = {}
        self._ready = False
        note_errors(engine if isinstance(engine, sa.Engine) else engine.sync_engine)
        if isinstance(engine, sa.Engine):
            with suppress(DatabaseBusyError), telling_busy(), engine.connect() as connection:
                self._set_up(connection)

    @contextmanager
    def claim(
        self, parts: Sequence[PartitionRecords], now: float | None = None
    ) -> Iterator[tuple[sa.Connection, list[Any]]]:
        """Open a transaction that marks the records, and yield those not yet applied, in order.

        The marks are written first, so a second consumer with the same records waits its turn.
        `now` stands in for `time.time()`. It raises `DatabaseBusyError` for what is no record's
        fault, and `RecordFailedError` for a record's fault that the handler did not raise.
        """
        ids = self._ids(parts)
        with self._connecting():
            connection = self._engine.connect()
        with connection:
            transaction, unseen = self._begin(connection, parts, ids, now)
            try:
                yield connection, unseen
            except Exception as error:
                transaction.blame(error)
                raise
            transaction.commit()

    @asynccontextmanager
    async def claim_async(
        self, parts: Sequence[PartitionRecords], now: float | None = None
    ) -> AsyncIterator[tuple["AsyncConnection", list[Any]]]:
        ids = self._ids(parts)
        with self._connecting():
            connection = await self._engine.connect()
        try:
            transaction, unseen = await connection.run_sync(self._begin, parts, ids, now)
            try:
                yield connection, unseen
            except Exception as error:
                await connection.run_sync(lambda _, raised: transaction.blame(raised), error)
                raise
            await connection.run_sync(lambda _: transaction.commit())
        finally:
            await connection.close()

    def prune(self, group: str) -> int:
        """Delete the message ids older than `keep`. Consuming does this once a minute."""
        if self.is_async:
            raise TypeError("prune() needs an Engine; with an AsyncEngine, run_async() prunes")
        with self._engine.begin() as connection:
            return self._prune(connection, group, time.time())

    def forget(self, group: str, topic: str) -> None:
        """Treat every record of `topic` as new: for a replay, or a topic that was made again."""
        if self.is_async:
            raise TypeError("with an async engine, await forget_async()")
        with self._engine.connect() as connection:
            self._forget(connection, group, topic)

    async def forget_async(self, group: str, topic: str) -> None:
        """`forget`, for an async engine."""
        if not self.is_async:
            raise TypeError("with an engine that is not async, call forget()")
        async with self._engine.connect() as connection:
            await connection.run_sync(self._forget, group, topic)

    def _ids(self, parts: Sequence[PartitionRecords]) -> MessageIds | None:
        return None if self._message_id is None else MessageIds(parts, self._message_id)

    @contextmanager
    def _connecting(self) -> Iterator[None]:
        """A database that has answered before will be back. Else the URL may well be wrong."""
        try:
            yield
        except Exception as error:  # asyncpg's errors come unwrapped here.
            if self._ready or is_busy(error):
                raise DatabaseBusyError from error
            raise

    def _begin(
        self,
        connection: sa.Connection,
        parts: Sequence[PartitionRecords],
        ids: MessageIds | None,
        now: float | None,
    ) -> tuple[HandlerTransaction, list[Any]]:
        group, now = parts[0].group, time.time() if now is None else now
        with telling_busy():
            self._set_up(connection)
            if abs(now - self._pruned_at.get(group, -math.inf)) >= _PRUNE_EVERY:
                self._prune(connection, group, now)
                connection.commit()
            for attempt in range(_ATTEMPTS):
                try:
                    if ids is None:
                        unseen = positions.mark(connection, parts)
                    else:
                        unseen = ids.mark(connection, int(now * 1000), check=attempt > 0)
                except sa.exc.IntegrityError:
                    connection.rollback()  # Some are marked already: check which.
                else:
                    return HandlerTransaction(connection), unseen
        raise ProcessedRecordsError(f"could not mark records of {parts[0].partition} as processed")

    def _prune(self, connection: sa.Connection, group: str, now: float) -> int:
        self._pruned_at[group] = now
        if not self.by_message_id or self._keep is None:
            return 0
        return message_ids.prune(connection, group, int((now - self._keep.total_seconds()) * 1000))

    def _forget(self, connection: sa.Connection, group: str, topic: str) -> None:
        self._set_up(connection)
        for table in self._tables:
            connection.execute(
                table.delete().where(table.c.group_id == group, table.c.topic == topic)
            )
        connection.commit()

    def _set_up(self, connection: sa.Connection) -> None:
        if not self._ready:
            for table in self._tables:
                _create(connection, table)
            _require_transactions(connection, self._tables[0])
            self._ready = True


def _create(connection: sa.Connection, table: sa.Table) -> None:
    try:
        table.create(connection, checkfirst=True)
        connection.commit()
    except sa.exc.DBAPIError:
        connection.rollback()
        if not sa.inspect(connection).has_table(table.name):  # Consumers race to create it.
            raise
        connection.rollback()


def _require_transactions(connection: sa.Connection, table: sa.Table) -> None:
    """Under autocommit, a mark would outlive a failed handler and its record would be lost."""
    probe = uuid.uuid4().hex
    row = {c.name: probe if c.type.python_type is str else 0 for c in table.columns}
    connection.execute(table.insert(), row)
    connection.rollback()
    by_key = (column == row[column.name] for column in table.primary_key)
    survived = connection.execute(table.delete().where(*by_key)).rowcount
    connection.rollback()
    if survived:
        raise ProcessedRecordsError(
            "this engine does not roll back: create it without isolation_level='AUTOCOMMIT'"
        )
