"""A `KafkaConsumer` on the mended coordinator, whose positions can wait for a handler."""

from typing import Any, cast

from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.internals.coordinator import MendedCoordinator
from assignors.internals.watching import ConsumerClient

Records = dict[TopicPartition, list[ConsumerRecord]]


class Batch:
    """One partition's polled records. Its position moves only by `advance`.

    So whatever interrupts a handler, and whoever commits, no unhandled record is passed over.
    """

    def __init__(
        self,
        partition: TopicPartition,
        records: list[ConsumerRecord],
        coordinator: MendedCoordinator,
    ) -> None:
        self.partition = partition
        self.records = records
        self._in_session = coordinator.in_session
        self._state = coordinator._subscription.assignment[partition]
        self._expected = self._state.position

    def current(self) -> bool:
        """Whether to go on: not after a seek, a pause, or the end of the member's session."""
        state = self._state
        return state._position is self._expected and not state.paused and self._in_session()

    def advance(self, record: ConsumerRecord) -> None:
        """Move past `record`, unless the handler has sought elsewhere."""
        if self._state._position is self._expected:
            self._state._position = self._expected = after(record)


def after(record: ConsumerRecord) -> OffsetAndMetadata:
    # Once for every record, and the named tuple's own constructor takes three times as long.
    return tuple.__new__(OffsetAndMetadata, (record.offset + 1, "", record.leader_epoch))


class MendedConsumer(KafkaConsumer):
    """The part of `GroupConsumer` that reaches into kafka-python."""

    config: dict[str, Any]

    def __init__(self, *topics: str, **configs: Any) -> None:
        super().__init__(*topics, **configs)
        # kafka-python has no hook for this, and a second coordinator would clash on its metrics.
        self._coordinator.__class__ = MendedCoordinator
        self._membership = cast(MendedCoordinator, self._coordinator)
        rack = self.config["client_rack"] or None
        self._for_assignors = ConsumerClient(self._membership, self._fetcher, rack)
        for assignor in self._coordinator._assignors.values():
            if attach := getattr(assignor, "attach", None):
                attach(self._for_assignors)

    @property
    def closed(self) -> bool:
        return self._closed

    def poll(
        self, timeout_ms: float = 0, max_records: int | None = None, update_offsets: bool = True
    ) -> Records:
        """As in `KafkaConsumer`, and with records from kept partitions during a rebalance."""
        self._membership.positions_are_handled = False
        return self._poll_records(timeout_ms, max_records, update_offsets)

    def unsubscribe(self) -> None:
        """Commit, give up every partition, and leave the group."""
        try:
            self._membership.hand_back(timeout_ms=self.config["request_timeout_ms"])
        finally:
            super().unsubscribe()

    def _poll_batches(self, timeout_ms: float) -> list[Batch]:
        self._membership.positions_are_handled = True
        polled = self._poll_records(timeout_ms, None, update_offsets=False)
        if not self._membership.unanchored.isdisjoint(polled):
            self._membership.commit_positions()  # Or a crash in the handler would lose these.
        return [Batch(*entry, self._membership) for entry in polled.items()]

    def _poll_records(
        self, timeout_ms: float, max_records: int | None, update_offsets: bool
    ) -> Records:
        try:
            records = cast(Records, super().poll(timeout_ms, max_records, update_offsets))
        except BaseException:
            self._drop_unread()
            raise
        if self._fetcher._next_in_line_exception_metadata:  # Kept for a poll that may not raise it.
            self._drop_unread()
        return records

    def _drop_unread(self) -> None:
        """A deserializer's error kills the generator behind these records, and kafka-python's
        next poll would wait on it for ever. Dropped, they are fetched again."""
        if unread := self._fetcher._next_partition_records:
            unread.drain()

    def _poll_once(self, timer: Any, max_records: int, update_offsets: bool = True) -> Any:
        self._for_assignors.tend_watches()
        return super()._poll_once(timer, max_records, update_offsets)

    def _positions(self) -> dict[TopicPartition, OffsetAndMetadata]:
        return dict(self._subscription.all_consumed_offsets())
