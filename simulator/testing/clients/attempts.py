"""Spends virtual time on each handler call, and writes it into the trace."""

import asyncio
from collections.abc import Sequence
from typing import Any

from simulator.testing.clients.observed_consumer import ObservedConsumer
from simulator.testing.cluster_state import ClusterState

_DATABASE_WAIT_MS = 2


class Attempt:
    """The time passes first, so that the call itself is atomic."""

    def __init__(
        self, state: ClusterState, consumer: ObservedConsumer, records: Sequence[Any]
    ) -> None:
        self._state, self._consumer, self._records = state, consumer, records
        self._numbers = consumer.reader.numbers(records)

    def __enter__(self) -> None:
        wait_ms = self._begin()
        try:
            self._state.threads.sleep(wait_ms)
            while not self._take_database():
                self._state.threads.sleep(_DATABASE_WAIT_MS)
        except BaseException:
            self._consumer.calls_in_hand -= 1
            raise

    async def __aenter__(self) -> None:
        wait_ms = self._begin()
        try:
            await asyncio.sleep(wait_ms / 1_000)
            while not self._take_database():
                await asyncio.sleep(_DATABASE_WAIT_MS / 1_000)
        except BaseException:
            self._consumer.calls_in_hand -= 1
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._consumer.calls_in_hand -= 1
        if error is None:
            self._consumer.handled(self._records, self._numbers)
            self._state.reach("handled")
        else:
            self._consumer.failed(self._records[0], error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self) -> int:
        duration_ms = self._state.handler_ms(self._records[0], self._numbers[0])
        self._state.reach("handling")
        self._consumer.calls_in_hand += 1
        return duration_ms

    def _take_database(self) -> bool:
        """False while another call has it. A plain attempt needs none."""
        return True


class DatabaseAttempt(Attempt):
    """Under effectively-once. The database is real, so its transactions must take turns: one that
    waited for another's lock would stop the only real thread."""

    def __init__(
        self,
        state: ClusterState,
        consumer: ObservedConsumer,
        records: Sequence[Any],
        applied: list[Any],
    ) -> None:
        """The handler adds to `applied` the records that the table lets through."""
        super().__init__(state, consumer, records)
        self._applied, self._process = applied, state.process

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._leave_out_repeats()
        self._state.database_is_busy = False
        self._process.end_database_transaction()
        super().__exit__(kind, error, traceback)
        if self._process.threads.frozen:
            self._state.threads.give_way()

    def _take_database(self) -> bool:
        if self._state.database_is_busy:
            return False
        self._state.database_is_busy = True
        self._applied.clear()
        self._process.begin_database_transaction()
        return True

    def _leave_out_repeats(self) -> None:
        """To the trace, a record that the table has rightly kept back is not handled again."""
        recording, reader = self._state.recording, self._consumer.reader
        applied = set(reader.numbers(self._applied))
        fresh = recording.first_seen(self._consumer.group or "", self._numbers)
        recording.passed_over |= fresh - applied
        counted = applied | fresh
        pairs = zip(self._records, self._numbers, strict=True)
        self._records = [record for record, number in pairs if number in counted]
        self._numbers = [number for number in self._numbers if number in counted]
