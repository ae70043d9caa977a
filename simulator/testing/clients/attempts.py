"""Spends virtual time on each handler call, and writes it into the trace."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from assignors.runtime.call import Call
from simulator.testing.clients.session import ConsumerSession

_DATABASE_WAIT_MS = 2


class Attempt:
    """The time passes first, so that the call itself is atomic."""

    __slots__ = ("_numbers", "_records", "_session", "_world")

    def __init__(self, session: ConsumerSession, records: Sequence[Any]) -> None:
        self._session, self._world, self._records = session, session.world, records
        self._numbers = session.numbers(records)

    def __enter__(self) -> None:
        duration_ms = self._begin()
        try:
            self._world.threads.sleep(duration_ms)
        except BaseException:
            self._session.calls_in_hand -= 1
            raise

    async def __aenter__(self) -> None:
        duration_ms = self._begin()
        try:
            await asyncio.sleep(duration_ms / 1_000)
        except BaseException:
            self._session.calls_in_hand -= 1
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        session = self._session
        session.calls_in_hand -= 1
        if error is None:
            session.handled(self._records, self._numbers)
            session.reach("handled")
        else:
            session.failed(self._records[0], error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self) -> int:
        duration_ms = self._world.handler_ms(self._records[0], self._numbers[0])
        self._session.reach("handling")
        self._session.calls_in_hand += 1
        return duration_ms


class DatabaseAttempt(Attempt):
    """Under effectively-once. The database is real, so its transactions must take turns: one that
    waited for another's lock would stop the only real thread."""

    __slots__ = ("_applied", "_transaction")

    def __init__(
        self, session: ConsumerSession, records: Sequence[Any], applied: list[Any]
    ) -> None:
        """The handler adds to `applied` the records that the table lets through."""
        super().__init__(session, records)
        self._applied = applied
        self._transaction = ExitStack()

    def __enter__(self) -> None:
        super().__enter__()
        while self._world.database_is_busy:
            self._world.threads.sleep(_DATABASE_WAIT_MS)
        self._take_database()

    async def __aenter__(self) -> None:
        await super().__aenter__()
        try:
            while self._world.database_is_busy:
                await asyncio.sleep(_DATABASE_WAIT_MS / 1_000)
        except BaseException:
            self._session.calls_in_hand -= 1
            raise
        self._take_database()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            applied = set(self._session.numbers(self._applied))
            fresh = self._world.recording.first_seen(self._session.group or "", self._numbers)
            self._world.recording.passed_over |= fresh - applied
            pairs = zip(self._records, self._numbers, strict=True)
            done = [(record, n) for record, n in pairs if n in applied or n in fresh]
            self._records, self._numbers = [each for each, _ in done], [n for _, n in done]
        self._world.database_is_busy = False
        self._transaction.close()
        super().__exit__(kind, error, traceback)
        self._session.stop_if_frozen()

    def _take_database(self) -> None:
        self._world.database_is_busy = True
        self._applied.clear()
        self._transaction.enter_context(self._session.process.in_database_transaction())


class DeadLetter:
    """An `around`: to the trace, a record that has been given to `dead_letter` is handled."""

    def __init__(self, session: ConsumerSession, call: Call) -> None:
        self._session, self._call = session, call

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._call.error is not None and error is None:
            self._session.handled(self._call.records, self._session.numbers(self._call.records))
            self._session.reach("handled")
