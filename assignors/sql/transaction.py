"""Watches the transaction that a handler works in, and says whose fault its failure is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from assignors.delivery.errors import DatabaseBusyError, ProcessedRecordsError, RecordFailedError

_SQLITE_BUSY = 5
_MYSQL_LOCK_ERRORS = (1205, 1213, 3572)
_POSTGRESQL_LOCK_ERRORS = ("40001", "40P01", "55P03")
_POSTGRESQL_ABORTED = "25P02"
_MYSQL_COMMITS = re.compile(
    r"\s*((create|drop)\s+(?!(or\s+replace\s+)?temporary\b)|(alter|rename|truncate|lock)\b)", re.I
)
_ERRORS = "assignors_errors"
_MUST_NOT_END = (
    "the handler must neither commit nor roll back its connection:"
    " raise to undo a record, or use connection.begin_nested()"
)


class HandlerTransaction:
    """Made once the marks are written. They must be committed with all of the handler's work."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._transaction = connection, connection.get_transaction()
        self._errors: list[sa.exc.DBAPIError] = []
        connection.execution_options(**{_ERRORS: self._errors})
        self._mysql = connection.dialect.name in ("mysql", "mariadb")
        if self._mysql:
            sa.event.listen(connection, "before_cursor_execute", _refuse_implicit_commit)
        # These two go on in a new transaction when one ends by itself. A savepoint ends with it.
        self._savepoint = self._mysql or connection.dialect.name == "sqlite"
        if self._savepoint:
            connection.exec_driver_sql("SAVEPOINT assignors_marks")

    def commit(self) -> None:
        """For when the handler has returned."""
        if self._has_ended():
            self._raise_if_busy()
            if self._errors and not self._mysql:
                raise RecordFailedError("the handler caught an error") from self._errors[-1]
            raise ProcessedRecordsError(_MUST_NOT_END)
        try:
            self._connection.commit()
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                # SQLite keeps the transaction open, and SQLAlchemy would pool it like that.
                self._connection.connection.rollback()
            if is_busy(error):
                raise DatabaseBusyError from error
            if isinstance(error, sa.exc.OperationalError):
                raise
            raise RecordFailedError("the database refused to commit") from error

    def blame(self, error: Exception) -> None:
        """For when the handler has raised `error`. Returns if that is the handler's own fault."""
        for cause in _causes(error):
            ours = cause in self._errors or isinstance(cause, sa.exc.TimeoutError)
            if ours and is_busy(cause):
                raise DatabaseBusyError from cause
        if self._has_ended():
            self._raise_if_busy()
            if self._mysql or not self._errors:
                raise ProcessedRecordsError(_MUST_NOT_END) from error

    def _has_ended(self) -> bool:
        if self._connection.invalidated or not (self._transaction and self._transaction.is_active):
            return True
        # After an error, PostgreSQL's COMMIT would silently roll back. Any other statement says so.
        probe = "RELEASE SAVEPOINT assignors_marks" if self._savepoint else "SELECT 1"
        noted = len(self._errors)
        try:
            self._connection.exec_driver_sql(probe).close()
        except sa.exc.DBAPIError as error:
            if not is_busy(error):
                del self._errors[noted:]
            return True
        return False

    def _raise_if_busy(self) -> None:
        for error in self._errors:
            if is_busy(error):
                raise DatabaseBusyError from error


def note_errors(engine: sa.Engine) -> None:
    """Let a `HandlerTransaction` on this engine see the errors that its handler catches."""
    if not sa.event.contains(engine, "handle_error", _note_error):
        sa.event.listen(engine, "handle_error", _note_error)


def is_busy(error: BaseException) -> bool:
    """A full pool, a lock that was not granted, a deadlock or a lost connection."""
    if not isinstance(error, sa.exc.DBAPIError):
        return isinstance(error, sa.exc.TimeoutError)
    cause: Any = error.orig
    return (
        error.connection_invalidated
        or getattr(cause, "sqlite_errorcode", 0) & 0xFF == _SQLITE_BUSY
        or next(iter(cause.args), None) in _MYSQL_LOCK_ERRORS
        or _sqlstate(error) in _POSTGRESQL_LOCK_ERRORS
    )


@contextmanager
def telling_busy() -> Iterator[None]:
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        if is_busy(error):
            raise DatabaseBusyError from error
        raise


def _note_error(context: sa.engine.ExceptionContext) -> None:
    error = context.sqlalchemy_exception
    if context.connection and isinstance(error, sa.exc.DBAPIError):
        errors = context.connection.get_execution_options().get(_ERRORS)
        if errors is not None and _sqlstate(error) != _POSTGRESQL_ABORTED:
            errors.append(error)


def _refuse_implicit_commit(_connection: Any, _cursor: Any, statement: str, *_: Any) -> None:
    if found := _MYSQL_COMMITS.match(statement):
        raise ProcessedRecordsError(
            f"MySQL commits before {found[0].strip().upper()}, which would mark records as done"
            " before they are: run that statement outside the handler"
        )


def _sqlstate(error: sa.exc.DBAPIError) -> object:
    return getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that it was raised `from`."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__
