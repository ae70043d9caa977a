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

from assignors.clients.kafka_python.awaiting import AwaitableFuture, complete
from assignors.clients.kafka_python.config import DEFAULT_CONFIG, Config, connect, split
from assignors.clients.kafka_python.deserializers import deserializing
from assignors.clients.kafka_python.metrics import CoordinatorMetrics
from assignors.clients.kafka_python.reader import KafkaPythonReader
from assignors.clients.kafka_python.writer import KafkaPythonWriter
from assignors.clients.run_methods import RunMethods
from assignors.delivery.inspection import PartitionView
from assignors.delivery.policy import Delivery, Policy
from assignors.delivery.rebalances import Change
from assignors.membership.commits import Commit
from assignors.network.connections import Connections
from assignors.network.lookups import Ask
from assignors.network.messages import OffsetsToCommit
from assignors.network.settings import MemberSettings
from assignors.network.wire import Wire
from assignors.runtime.clock import Clock
from assignors.runtime.consumer import ConsumerOptions
from assignors.runtime.environment import Environment
from assignors.runtime.handler_threads import SyncHandling
from assignors.runtime.writer import Writer

if TYPE_CHECKING:
    from assignors.sql import ProcessedRecords

_ONE_WAY_ONLY = (
    "choose one of subscribe(topics), subscribe(pattern=...) and assign(), or unsubscribe() first"
)


class GroupConsumer(RunMethods[ConsumerRecord], KafkaConsumer):
    """A `KafkaConsumer` that rebalances beside the application, and can run a handler for it.

    It takes the same arguments. The default strategy is `CooperativeStickyAssignor`, which cannot
    join a running `range` or `roundrobin` group in one step: see docs/guides/migrating.md.
    """

    DEFAULT_CONFIG: dict[str, Any] = DEFAULT_CONFIG
    config: dict[str, Any]
    _reader: KafkaPythonReader

    def __init__(self, *topics: str, **configs: Any) -> None:
        config = split(configs)
        for topic in topics:  # Before there is a thread or a connection to leave behind.
            ensure_valid_topic_name(topic)
        values = config.values
        options = ConsumerOptions(
            config.reset,
            config.auto_commit_interval,
            idle_limit=values["consumer_timeout_ms"] / 1000,
            deserialize=deserializing(values["key_deserializer"], values["value_deserializer"]),
        )
        self._config, self._commit_interval = config, config.commit_interval
        self._way: str | None = None
        self._coordinator_metrics: CoordinatorMetrics | None = None
        self._open(self._connect(config, config.member), config.member, config.assignors, options)
        self._runtime.observe_commits(partial(self._call_back, None, None))
        if self._coordinator_metrics:
            self._runtime.observe_requests(self._coordinator_metrics.record)
        if topics:
            self.subscribe(topics)

    def _connect(self, config: Config, settings: MemberSettings) -> Environment:
        reader, metrics = connect(self, config)
        if metrics:
            prefix = config.values["metric_group_prefix"]
            self._coordinator_metrics = CoordinatorMetrics(metrics, prefix)
        return Environment(Clock(), Connections(config.values, Wire(settings)), reader)

    def _disconnect(self) -> None:
        KafkaConsumer.close(self, autocommit=False, timeout_ms=0)

    def _writer(self, producer: Any) -> Writer:
        return KafkaPythonWriter(producer)

    def _read_committed(self) -> None:
        """kafka-python's default is to read aborted records too."""
        if self._runtime.settings.read_committed:
            return
        if "isolation_level" in self._config.given:
            raise errors.KafkaConfigurationError(
                "exactly-once reads committed records only: drop isolation_level, or set it to"
                " 'read_committed'"
            )
        self._runtime.read_committed()

    @property
    def closed(self) -> bool:
        return self._runtime.closed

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
        self._runtime.subscribe(
            topics, matches, partial(self._tell, listener) if listener else None
        )

    def subscription(self) -> set[str] | None:
        runtime = self._runtime
        return set(runtime.member.metadata.subscribed) if runtime.subscribed else None

    def unsubscribe(self) -> None:
        """Commit, give up every partition, and leave the group."""
        self._way = None
        self._runtime.unsubscribe()

    def assign(self, partitions: Iterable[TopicPartition]) -> None:
        if not (names := _checked(partitions or ())):
            self.unsubscribe()
            return
        for name in names:
            ensure_valid_topic_name(name.topic)
        self._choose("assign")
        self._runtime.assign(names)

    def assignment(self) -> set[TopicPartition]:
        return set(self._runtime.assignment())

    def group_metadata(self) -> ConsumerGroupMetadata:
        """For a transaction of a `poll` loop's own. Under `run`, use `output=`."""
        generation, member_id, joined, stable = self._runtime.identity()
        state = MemberState.STABLE if stable else MemberState.REBALANCING
        settings = self._runtime.settings
        return ConsumerGroupMetadata(
            settings.group_id,
            generation,
            member_id,
            settings.instance_id,
            state if joined else MemberState.UNJOINED,
        )

    def close(
        self, autocommit: bool = True, timeout_ms: float | None = None, *, leave_group: bool = False
    ) -> None:
        """Commit what `run` has finished and, with `autocommit`, what `poll` has returned.

        With `leave_group`, a static member gives up its place, as a dynamic one always does.
        """
        self._close(self._seconds(timeout_ms), commit=autocommit, leave_group=leave_group)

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
            record = self._polling.next_unless_idle(self.config["consumer_timeout_ms"] / 1000)
        if record is None:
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
        policy = Policy(delivery, processed, commit_interval=self._commit_interval or None)
        handling = SyncHandling(handler, policy, self._prepare(policy), self._runtime.means)
        most = self.config["max_poll_records"]
        return self._runtime.run_loop.run_once(handling, most, timeout_ms / 1000)

    # Positions

    def position(self, partition: TopicPartition, timeout_ms: float | None = None) -> int | None:
        seconds = math.inf if timeout_ms is None else timeout_ms / 1000
        self._owned(partition, errors.IllegalStateError)
        return self._runtime.offsets.position(partition, seconds)

    def highwater(self, partition: TopicPartition) -> int | None:
        owned = self._owned(partition, errors.IllegalStateError)
        fetched = self._reader.high_watermark(partition)
        return max((end for end in (fetched, owned.log_end) if end is not None), default=None)

    def seek(self, partition: TopicPartition, offset: int) -> None:
        if not isinstance(offset, int) or offset < 0:
            raise ValueError("Offset must be int >= 0")
        self._owned(partition, ValueError)
        self._runtime.seek(partition, offset)

    def seek_to_beginning(self, *partitions: TopicPartition) -> None:
        self._seek_to(partitions, Ask.EARLIEST)

    def seek_to_end(self, *partitions: TopicPartition) -> None:
        self._seek_to(partitions, Ask.LATEST)

    def pause(self, *partitions: TopicPartition) -> None:
        self._runtime.set_paused(self._still_owned(partitions), True)

    def resume(self, *partitions: TopicPartition) -> None:
        self._runtime.set_paused(self._still_owned(partitions), False)

    def paused(self) -> set[TopicPartition]:
        return {name for name, partition in self._runtime.assignment().items() if partition.paused}

    # Commits

    def commit(
        self, offsets: OffsetsToCommit | None = None, timeout_ms: float | None = None
    ) -> None:
        if offsets := self._offsets(offsets):
            commit = self._runtime.offsets.commit_and_wait(offsets, self._seconds(timeout_ms))
            if commit.error:
                raise commit.error

    def commit_async(self, offsets: OffsetsToCommit | None = None, callback: Any = None) -> Future:
        future = AwaitableFuture()
        if offsets := self._offsets(offsets):
            self._runtime.offsets.commit(
                offsets, self._seconds(None), partial(self._call_back, callback, future)
            )
        else:
            self._call_back(callback, None, Commit({}, 0, lambda commit: None))
            future.success(None)
        return future

    def committed(
        self, partition: TopicPartition, metadata: bool = False, timeout_ms: float | None = None
    ) -> Any:
        self._require_group()
        commits = self._runtime.offsets.committed(_checked([partition]), self._seconds(timeout_ms))
        found = commits[partition]
        return found if metadata or found is None else found.offset

    # The rest

    def _choose(self, way: str) -> None:
        if self._way not in (None, way):
            raise errors.IllegalStateError(_ONE_WAY_ONLY)
        self._way = way

    def _tell(self, listener: Any, change: Change, partitions: set[TopicPartition]) -> None:
        if not partitions and self._runtime.member.cooperative:
            return
        try:
            result = getattr(listener, f"on_partitions_{change}")(partitions)
            if inspect.iscoroutine(result):
                self._complete(result)
        except Exception as error:
            raise errors.KafkaError("User rebalance callback throws an error") from error

    def _complete(self, coroutine: Any) -> None:
        complete(coroutine, self._runtime.run_loop.loop)

    def _call_back(self, callback: Any, future: Future | None, commit: Commit) -> None:
        callback = callback or self.config["default_offset_commit_callback"]
        self._runtime.call_on_application_thread(partial(callback, commit.offsets, commit.error))
        if future is not None:
            error = commit.error
            settle = partial(future.failure, error) if error else partial(future.success, None)
            self._runtime.call_in_background(settle)

    def _offsets(self, offsets: OffsetsToCommit | None) -> OffsetsToCommit:
        self._require_group()
        self._runtime.run_callbacks()
        if offsets is None:
            calls = self._runtime.offsets
            return calls.positions() if calls.positions_may_be_committed else {}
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
        if not (partitions := names or sorted(self.assignment())):
            raise ValueError("No partitions are currently assigned")
        for partition in partitions:
            self._owned(partition, ValueError)
        for partition in partitions:
            self._runtime.seek(partition, edge)

    def _owned(self, name: TopicPartition, error: type[Exception]) -> PartitionView:
        if (partition := self._runtime.find(*_checked([name]))) is None:
            raise error(f"{name} is not assigned")
        return partition

    def _still_owned(self, names: Sequence[TopicPartition]) -> list[TopicPartition]:
        """Under `run`, a partition may go at any moment, without its handlers knowing."""
        if not self._runtime.handled:
            for name in names:
                self._owned(name, KeyError)
        return _checked(names)

    def _require_group(self) -> None:
        self._require_open()
        if self.config["group_id"] is None:
            raise errors.IllegalStateError("Requires group_id")

    def _seconds(self, timeout_ms: float | None) -> float:
        return self._runtime.settings.request_timeout if timeout_ms is None else timeout_ms / 1000


def _checked(partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
    listed = list(partitions)
    if not all(isinstance(each, TopicPartition) for each in listed):
        raise TypeError("a partition must be a TopicPartition namedtuple")
    return listed
