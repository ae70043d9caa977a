"""kafka-python's `GroupConsumer` in a `Cluster`. No `KafkaConsumer` is started underneath."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from math import inf
from typing import Any

from kafka import errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndTimestamp, TopicPartition

from assignors.clients.kafka_python.config import Config
from assignors.clients.kafka_python.consumer import GroupConsumer
from assignors.network.settings import MemberSettings
from assignors.runtime.environment import Environment
from simulator.testing.brokers.log import PartitionLog
from simulator.testing.clients.consumer import SimulatedConsumer
from simulator.testing.clients.reader import SimulatedReader
from simulator.testing.virtual.threads import Wakeup


class KafkaPythonConsumer(SimulatedConsumer, GroupConsumer):
    def _connect(self, config: Config, settings: MemberSettings) -> Environment:
        self.config = config.values
        return self._environment(settings, SimulatedReader)

    def poll(
        self, timeout_ms: float = 0, max_records: int | None = None, update_offsets: bool = True
    ) -> dict[TopicPartition, list[ConsumerRecord]]:
        __tracebackhide__ = True
        poll = partial(super().poll, timeout_ms, max_records, update_offsets)
        return self._polled(poll, timeout_ms / 1_000, lambda found: list(chain(*found.values())))

    def __next__(self) -> ConsumerRecord:
        __tracebackhide__ = True
        seconds = self.config["consumer_timeout_ms"] / 1_000
        return self._polled(super().__next__, seconds, lambda record: [record])

    def run_once(self, handler: Any, *arguments: Any, **options: Any) -> int:
        __tracebackhide__ = True
        handler = self._prepare_handling(handler, arguments, options)
        run_once = partial(super().run_once, handler, *arguments, **options)
        return self._polled(run_once, 0, lambda count: [])

    def _complete(self, coroutine: Any) -> None:
        """An async listener's call, without a real thread to wait for it."""
        loop = self._runtime.run_loop.loop
        if loop is None or not loop.is_running() or loop is asyncio._get_running_loop():
            self._state.complete(coroutine)
            return
        future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        done = Wakeup(self._state.threads)
        future.add_done_callback(lambda _: done.set())
        done.wait(inf)
        future.result()

    # What `KafkaConsumer` would answer

    def topics(self) -> set[str]:
        return set(self._topics.logs)

    def partitions_for_topic(self, topic: str) -> set[int]:
        return set(range(len(self._topics.logs.get(topic, ()))))

    def beginning_offsets(
        self, partitions: Iterable[TopicPartition], timeout_ms: float | None = None
    ) -> dict[TopicPartition, int]:
        return {each: self._log(each).start for each in partitions}

    def end_offsets(
        self, partitions: Iterable[TopicPartition], timeout_ms: float | None = None
    ) -> dict[TopicPartition, int]:
        committed = self._observed.reader.reads_committed
        return {each: self._log(each).end(committed) for each in partitions}

    def offsets_for_times(
        self, timestamps: Mapping[TopicPartition, int], timeout_ms: float | None = None
    ) -> dict[TopicPartition, OffsetAndTimestamp | None]:
        committed = self._observed.reader.reads_committed
        found = {p: self._log(p).first_since(at, committed) for p, at in timestamps.items()}
        return {
            each: first and OffsetAndTimestamp(first.offset, first.timestamp, first.leader_epoch)
            for each, first in found.items()
        }

    def bootstrap(self, timeout_ms: float | None = None, refresh: bool = False) -> None:
        """There is nothing to connect to."""

    def bootstrap_connected(self) -> bool:
        return True

    def metrics(self, raw: bool = False) -> dict[str, Any]:
        return {}

    def _log(self, partition: TopicPartition) -> PartitionLog:
        if (log := self._topics.find(partition)) is None:
            raise errors.UnknownTopicOrPartitionError(partition)
        return log
