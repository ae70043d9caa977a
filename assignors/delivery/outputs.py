"""What a handler's calls have sent, and for which records.

It is kept in a few long lists. An object for each message would cost more than sending it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from assignors.delivery.records import RecordFormat, RecordPosition


class Output:
    """Messages of successful calls, in order. Of their records it keeps only the positions."""

    def __init__(
        self,
        messages: list[Any],
        size: int,
        firsts: list[int],
        unit: int,
        records: Sequence[Any],
        form: RecordFormat,
        is_dead_letter: bool = False,
    ) -> None:
        """Message `n` is of the call that was given `unit` of `records`, from `firsts[n]` on."""
        self.messages, self.size, self.is_dead_letter = messages, size, is_dead_letter
        self._firsts, self._unit = firsts, unit
        records = records[firsts[0] : firsts[-1] + unit]
        self._topics = [*map(form.topic, records)]
        self._partitions = [*map(form.partition, records)]
        self._offsets = [*map(form.offset, records)]

    def positions(self, message: int) -> list[RecordPosition]:
        """Of the records for which the message at this index was sent."""
        first = self._firsts[message] - self._firsts[0]
        call = slice(first, first + self._unit)
        return [
            *map(RecordPosition, self._topics[call], self._partitions[call], self._offsets[call])
        ]


class FailedOutput(NamedTuple):
    output: Output
    message: int
    error: Exception

    @property
    def positions(self) -> list[RecordPosition]:
        return self.output.positions(self.message)


class TurnOutputs:
    """The worker adds a call's messages without the lock, before the turn's `done` passes it."""

    def __init__(self, unit: int, *, is_dead_letter: bool = False) -> None:
        self.size = 0
        """Of all that was added."""
        self._unit, self._is_dead_letter = unit, is_dead_letter
        self._messages: list[Any] = []
        self._firsts: list[int] = []
        self._taken = self._taken_size = 0

    def add(self, first: int, messages: list[Any], size: int) -> None:
        """`first` is where the call's records begin in the turn."""
        self.size += size
        for message in messages:
            self._messages.append(message)
            self._firsts.append(first)

    def take(self, records: list[Any], done: int, form: RecordFormat) -> Output | None:
        """What the calls for the turn's `done` leading records have sent since the last time."""
        new = slice(self._taken, bisect_left(self._firsts, done, self._taken))
        if not (messages := self._messages[new]):
            return None
        size = self.size - self._taken_size
        self._taken, self._taken_size = new.stop, self._taken_size + size
        firsts = self._firsts[new]
        return Output(messages, size, firsts, self._unit, records, form, self._is_dead_letter)
