"""Measures a consumer's partitions for its assignors, without ever holding up a poll."""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.protocol.consumer import OffsetSpec
from kafka.structs import TopicPartition

from assignors.internals.assignor import CoordinatorClient
from assignors.internals.coordinator import MendedCoordinator
from assignors.protocol.client import Observer, Offsets

log = logging.getLogger("assignors.consumer")


@dataclass
class _Watch:
    seconds: float
    observer: Observer
    due: float = -math.inf
    lookup: Future | None = None


class ConsumerClient(CoordinatorClient):
    """The `WatchingClient` of a `GroupConsumer`."""

    def __init__(self, coordinator: MendedCoordinator, fetcher: Any, rack: str | None) -> None:
        super().__init__(coordinator, rack)
        self._fetcher = fetcher
        self._watches: list[_Watch] = []

    def watch(self, seconds: float, observer: Observer) -> None:
        self._watches.append(_Watch(seconds, observer))

    def tend_watches(self) -> None:
        """On the polling thread: pass on the answers that have come, and ask again when due."""
        coordinator = self._coordinator
        for watch in self._watches:
            if coordinator.in_round or coordinator.rejoin_needed:
                watch.lookup = None
            elif watch.lookup is None:
                if (now := time.monotonic()) >= watch.due:
                    watch.due = now + watch.seconds
                    watch.lookup = coordinator._manager.call_soon(self._look_up)
            elif watch.lookup.is_done:
                answer, watch.lookup = watch.lookup.value, None
                if answer is not None:
                    watch.observer(*answer)

    async def _look_up(self) -> tuple[float, dict[TopicPartition, Offsets]] | None:
        """Ask for the ends: those in fetch responses go stale just when a consumer falls behind."""
        subscription = self._coordinator._subscription
        latest = dict.fromkeys(subscription.assigned_partitions(), OffsetSpec.LATEST)
        patience = self._coordinator.config["request_timeout_ms"]
        try:
            ends = await self._fetcher._fetch_offsets_by_times_async(latest, patience)
        except errors.KafkaError as error:
            log.warning("Could not measure the partitions: %r", error)
            return None
        return time.monotonic(), {
            partition: Offsets(position.offset, end.offset)
            for partition, position in subscription.all_consumed_offsets().items()
            if (end := ends.get(partition))
        }
