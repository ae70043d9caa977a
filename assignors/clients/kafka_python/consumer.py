"""A `KafkaConsumer` whose group membership, positions and commits are our own."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from kafka import AsyncConsumerRebalanceListener, ConsumerRebalanceListener, KafkaConsumer, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.future import Future
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata, TopicPartition
from kafka.util import ensure_valid_topic_name

from assignors.clients.core import TICK, Core
from assignors.clients.idleness import Idleness
from assignors.clients.kafka_python.awaiting import AwaitableFuture, complete
from assignors.clients.kafka_python.config import DEFAULT_CONFIG, Config, connect, split
from assignors.clients.kafka_python.metrics import CoordinatorMetrics
from assignors.clients.listener import Change
from assignors.clients.polling import Polling
from assignors.clients.running import Running
from assignors.clients.service import Service
from assignors.delivery.handling import SyncHandling
from assignors.delivery.locator import OffsetReset
from assignors.delivery.partition import Partition
from assignors.delivery.policy import Delivery, Policy
from assignors.membership.classic import State
from assignors.membership.commits import Commit
from assignors.network.lookups import Ask
from assignors.network.messages import Offsets

if TYPE_CHECKING:
    from assignors.sql import ProcessedRecords

_ONE_WAY_ONLY = (
    "choose one of subscribe(topics), subscribe(pattern=...) and assign(), or unsubscribe() first"
)


class GroupConsumer(Service[ConsumerRecord], KafkaConsumer):
    """A `KafkaConsumer` that rebalances beside the application, and can run a handler for it.

    It takes the same arguments. The default strategy is `CooperativeStickyAssignor`, which cannot
    join a running `range` or `roundrobin` group in one step: see docs/guides/migrating.md.
    """

    DEFAULT_CONFIG: dict[str, Any] = DEFAULT_CONFIG
    config: dict[str, Any]

    def __init__(self, *topics: str, **configs: Any) -> None:
        config = split(configs)
        for topic in topics:  # Before there is a thread or a connection to leave behind.
            ensure_valid_topic_name(topic)
        self._reader, metrics = connect(self, config)
        try:
            self._start(config, metrics)
        except BaseException:
            super().close()
            raise
        if topics:
            self.subscribe(topics)

    def _start(self, config: Config, metrics: Any) -> None:
        reset, values = OffsetReset.of(config.reset), config.values
        core = self._core = Core(self._reader, config.member, values, config.assignors, reset)
        self._polling = Polling(core, config.auto_commit_interval)
        self._running = Running(core, values["consumer_timeout_ms"] / 1000)
        self._way: str | None = None
        core.committer.on_commit = partial(self._call_back, None, None)
        if metrics:
            core.on_outcome = CoordinatorMetrics(metrics, values["metric_group_prefix"]).record

    @property
    def closed(self) -> bool:
        return self._core.closed

    # Which partitions

    def subscribe(
        self, topics: Sequence[str] = (), pattern: Any = None, listener: Any = None
    ) -> None:
        if not (topics or pattern):
            raise ValueError("Must provide topics or pattern")
        if topics and pattern:
            raise errors.IllegalStateError(_ONE_WAY_ONLY)
        if isinstance(topics, str) or not isinstance(topics, Sequence):
            raise TypeError("Topics must be a list (or non-str sequence)")
        if not isinstance(
            listener, ConsumerRebalanceListener | AsyncConsumerRebalanceListener | None
        ):
            raise TypeError("listener must be a ConsumerRebalanceListener or its async form")
        for topic in topics:
            ensure_valid_topic_name(topic)
        matches = re.compile(pattern).match if pattern else None
        self._choose("pattern" if pattern else "topics")
        self._core.subscribe(topics, matches, partial(self._tell, listener) if listener else None)

    def subscription(self) -> set[str] | None:
        return set(self._core.member.metadata.subscribed) if self._core.subscribed else None

    def unsubscribe(self) -> None:
        """Commit, give up every partition, and leave the group."""
        self._way = None
        self._polling.end_turn()
        self._core.unsubscribe(self._seconds(None))

    def assign(self, partitions: Iterable[TopicPartition]) -> None:
        if not (names := _checked(partitions or ())):
            self.unsubscribe()
            return
        for name in names:
            ensure_valid_topic_name(name.topic)
        self._choose("assign")
        self._polling.end_turn()
        self._core.assign(names)

    def assignment(self) -> set[TopicPartition]:
        return set(self._core.visible())

    def group_metadata(self) -> ConsumerGroupMetadata:
        member, settings = self._core.member, self._core.settings
        with self._core.lock:
            state = MemberState.STABLE if member.state is State.STABLE else MemberState.REBALANCING
            return ConsumerGroupMetadata(
                settings.group_id,
                *member.identity,
                settings.instance_id,
                MemberState.UNJOINED if member.state is State.UNJOINED else state,
            )

    def close(self, autocommit: bool = True, timeout_ms: float | None = None) -> None:
        """Commit what `run` has finished and, with `autocommit`, what `poll` has returned."""
        if not self.closed:
            try:
                self._close(self._seconds(timeout_ms), commit=autocommit)
            finally:
                super().close(autocommit=False, timeout_ms=0)

    # Records

    def poll(
        self, timeout_ms: float = 0, max_records: int | None = None, update_offsets: bool = True
    ) -> dict[TopicPartition, list[ConsumerRecord]]:
        """As in `KafkaConsumer`, and with records from kept partitions during a rebalance."""
        most = self.config["max_poll_records"] if max_records is None else max_records
        if timeout_ms < 0:
            raise ValueError("Timeout must not be negative")
        if not isinstance(most, int):
            raise TypeError("max_records must be an integer")
        if most <= 0:
            raise ValueError("max_records must be positive")
        if not update_offsets:
            raise ValueError("update_offsets is internal to kafka-python: seek() back instead")
        self._require_open()
        return dict(self._polling.many(most, timeout_ms / 1000))

    def __next__(self) -> ConsumerRecord:
        record: ConsumerRecord | None = self._polling.at_hand()
        if record is None:
            idleness = Idleness(self._core, self.config["consumer_timeout_ms"] / 1000)
            while record is None:
                record = None if self.closed else self._polling.one(TICK)
                if record is None and (self.closed or idleness.expired()):
                    raise StopIteration
        return record

    def run_once(
        self,
        handler: Callable[..., object],
        delivery: Delivery = "at-least-once",
        *,
        processed: "ProcessedRecords | None" = None,
        timeout_ms: float = 100,
    ) -> int:
        """A moment of `run`, for a loop of your own. Returns how many records it handled."""
        policy = Policy(delivery, processed)
        handling = SyncHandling(handler, policy, self._prepare())
        most = self.config["max_poll_records"]
        return self._running.run_once(handling, policy, most, timeout_ms / 1000)

    # Positions

    def position(self, partition: TopicPartition, timeout_ms: float | None = None) -> int | None:
        seconds = math.inf if timeout_ms is None else timeout_ms / 1000
        return self._core.position(self._owned(partition, errors.IllegalStateError), seconds)

    def highwater(self, partition: TopicPartition) -> int | None:
        owned = self._owned(partition, errors.IllegalStateError)
        fetched = self._reader.high_watermark(partition)
        return max((end for end in (fetched, owned.end) if end is not None), default=None)

    def seek(self, partition: TopicPartition, offset: int) -> None:
        if not isinstance(offset, int) or offset < 0:
            raise ValueError("Offset must be int >= 0")
        self._core.seek(self._owned(partition, ValueError), offset)

    def seek_to_beginning(self, *partitions: TopicPartition) -> None:
        self._seek_to(partitions, Ask.EARLIEST)

    def seek_to_end(self, *partitions: TopicPartition) -> None:
        self._seek_to(partitions, Ask.LATEST)

    def pause(self, *partitions: TopicPartition) -> None:
        self._core.set_paused(self._still_owned(partitions), True)

    def resume(self, *partitions: TopicPartition) -> None:
        self._core.set_paused(self._still_owned(partitions), False)

    def paused(self) -> set[TopicPartition]:
        return {name for name, partition in self._core.visible().items() if partition.paused}

    # Commits

    def commit(self, offsets: Offsets | None = None, timeout_ms: float | None = None) -> None:
        offsets = self._offsets(offsets)
        if offsets and (
            error := self._core.commit_and_wait(offsets, self._seconds(timeout_ms)).error
        ):
            raise error

    def commit_async(self, offsets: Offsets | None = None, callback: Any = None) -> Future:
        future = AwaitableFuture()
        if offsets := self._offsets(offsets):
            self._core.commit(
                offsets, self._seconds(None), partial(self._call_back, callback, future)
            )
        else:
            self._call_back(callback, future, Commit({}, 0, lambda commit: None))
        return future

    def committed(
        self, partition: TopicPartition, metadata: bool = False, timeout_ms: float | None = None
    ) -> Any:
        self._require_group()
        found = self._core.committed(_checked([partition]), self._seconds(timeout_ms))[partition]
        return found if metadata or found is None else found.offset

    # The rest

    def _choose(self, way: str) -> None:
        if self._way not in (None, way):
            raise errors.IllegalStateError(_ONE_WAY_ONLY)
        self._way = way

    def _tell(self, listener: Any, change: Change, partitions: set[TopicPartition]) -> None:
        if not partitions and self._core.member.cooperative:
            return
        try:
            result = getattr(listener, f"on_partitions_{change}")(partitions)
            if inspect.iscoroutine(result):
                complete(result, self._running.loop)
        except Exception as error:
            raise errors.KafkaError("User rebalance callback throws an error") from error

    def _call_back(self, callback: Any, future: Future | None, commit: Commit) -> None:
        callback = callback or self.config["default_offset_commit_callback"]
        self._core.callbacks.append(partial(callback, commit.offsets, commit.error))
        if future is not None:
            future.failure(commit.error) if commit.error else future.success(None)

    def _offsets(self, offsets: Offsets | None) -> Offsets:
        self._require_group()
        self._core.run_callbacks()
        if offsets is None:
            return self._core.positions()
        for name, offset in offsets.items():
            if not (isinstance(name, TopicPartition) and isinstance(offset, OffsetAndMetadata)):
                raise TypeError("offsets must be dict[TopicPartition, OffsetAndMetadata]")
            if not (
                isinstance(offset.offset, int)
                and isinstance(offset.leader_epoch, int)
                and isinstance(offset.metadata, str | None)
            ):
                raise TypeError(f"{name}: offset and leader epoch must be integers, metadata text")
        return offsets

    def _seek_to(self, names: Sequence[TopicPartition], edge: Ask) -> None:
        partitions = [self._owned(name, ValueError) for name in names or self.assignment()]
        if not partitions:
            raise ValueError("No partitions are currently assigned")
        for partition in partitions:
            self._core.seek(partition, edge)

    def _owned(self, name: TopicPartition, error: type[Exception]) -> Partition:
        if (partition := self._core.find(*_checked([name]))) is None:
            raise error(f"{name} is not assigned")
        return partition

    def _still_owned(self, names: Sequence[TopicPartition]) -> list[Partition]:
        """Under `run`, a partition may go at any moment, without its handlers knowing."""
        if self._core.committer.handled:
            return [*filter(None, map(self._core.find, _checked(names)))]
        return [self._owned(name, KeyError) for name in names]

    def _require_group(self) -> None:
        self._require_open()
        if self.config["group_id"] is None:
            raise errors.IllegalStateError("Requires group_id")

    def _seconds(self, timeout_ms: float | None) -> float:
        return self._core.settings.request_timeout if timeout_ms is None else timeout_ms / 1000


def _checked(partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
    listed = list(partitions)
    if not all(isinstance(each, TopicPartition) for each in listed):
        raise TypeError("a partition must be a TopicPartition namedtuple")
    return listed
