"""One partition's records, with their leader epochs and transactions."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndMetadata, TopicPartition

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]


class Payload(NamedTuple):
    """A record before it has an offset."""

    partition: TopicPartition
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp: int


class Transaction:
    def __init__(self) -> None:
        self.state: Literal["open", "committed", "aborted"] = "open"
        self.logs: dict[PartitionLog, None] = {}
        self.offsets: dict[str, dict[TopicPartition, OffsetAndMetadata]] = {}
        """By group, what it is to commit."""


class PartitionLog:
    def __init__(self, partition: TopicPartition) -> None:
        self.partition = partition
        self.start = 0
        self.epoch = 0
        self.records: list[ConsumerRecord | None] = []
        """By offset, from 0 on. None is a transaction's marker."""
        self.numbers: list[int] = []
        """By offset, each record's number in the trace. A marker repeats the one before."""
        self.watchers: dict[Callable[[], None], None] = {}
        """They are told of every change."""
        self._epoch_starts = [0]
        self._transactions: dict[int, Transaction] = {}
        self._open_since: dict[Transaction, int] = {}

    def end(self, read_committed: bool = False) -> int:
        """The high watermark, or the last stable offset."""
        if read_committed and self._open_since:
            return max(min(self._open_since.values()), self.start)
        return len(self.records)

    def epoch_end(self, epoch: int) -> int:
        """The offset after an epoch's last record: -1 for an epoch that is yet to come."""
        if epoch >= self.epoch:
            return self.end() if epoch == self.epoch else -1
        return self._epoch_starts[epoch + 1]

    def read(self, offsets: range, read_committed: bool) -> list[ConsumerRecord]:
        """Those of these offsets that a consumer gets to see."""
        records = [each for each in self.records[offsets.start : offsets.stop] if each is not None]
        if read_committed and self._transactions:
            return [record for record in records if self.is_committed(record.offset)]
        return records

    def is_committed(self, offset: int) -> bool:
        transaction = self._transactions.get(offset)
        return transaction is None or transaction.state == "committed"

    def is_aborted(self, offset: int) -> bool:
        return offset in self._transactions and self._transactions[offset].state == "aborted"

    def next_offset(self, start: int, read_committed: bool) -> int | None:
        """Of the first record from `start` on that a consumer will see, now or after its commit."""
        for offset in range(max(start, self.start), self.end()):
            if self.records[offset] and not (read_committed and self.is_aborted(offset)):
                return offset
        return None

    def first_since(self, timestamp: int, read_committed: bool) -> ConsumerRecord | None:
        """The first record from that time on."""
        records = self.read(range(self.start, self.end(read_committed)), read_committed=False)
        return next((each for each in records if each.timestamp >= timestamp), None)

    def append(
        self, payload: Payload, number: int, transaction: Transaction | None = None
    ) -> ConsumerRecord:
        (topic, partition), key, value, headers, timestamp = payload
        offset = len(self.records)
        record = ConsumerRecord(
            topic,
            partition,
            self.epoch,
            offset,
            timestamp,
            0,
            key,
            value,
            [*headers],
            None,
            -1 if key is None else len(key),
            -1 if value is None else len(value),
            sum(len(name.encode()) + len(data or b"") for name, data in headers) if headers else -1,
        )
        self.records.append(record)
        self.numbers.append(number)
        if transaction is not None:
            transaction.logs[self] = None
            self._transactions[offset] = transaction
            self._open_since.setdefault(transaction, offset)
        self.announce()
        return record

    def write_marker(self, transaction: Transaction) -> None:
        if self._open_since.pop(transaction, None) is not None:
            self.records.append(None)
            self.numbers.append(self.numbers[-1])
            self.announce()

    def elect(self, length: int) -> None:
        """A new leader has only this much of the log."""
        del self.records[length:], self.numbers[length:]
        self._transactions = {at: each for at, each in self._transactions.items() if at < length}
        self._open_since = {each: at for each, at in self._open_since.items() if at < length}
        self._epoch_starts = [min(start, length) for start in self._epoch_starts] + [length]
        self.epoch += 1
        self.announce()

    def expire(self, before: int) -> None:
        self.start = before
        self.announce()

    def announce(self) -> None:
        for watcher in self.watchers:
            watcher()
