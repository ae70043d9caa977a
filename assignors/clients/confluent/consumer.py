"""confluent-kafka's `Consumer`, with our group membership, positions and commits."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self, TypeAlias

import confluent_kafka
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    OFFSET_INVALID,
    OFFSET_STORED,
    KafkaError,
    KafkaException,
    Message,
)
from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.clients.confluent.config import Config, split
from assignors.clients.confluent.deserializers import deserializing
from assignors.clients.confluent.errors import as_kafka_exceptions, refusal, translated
from assignors.clients.confluent.group_metadata import group_metadata
from assignors.clients.confluent.patterns import subscription
from assignors.clients.confluent.reader import ConfluentReader
from assignors.clients.confluent.writer import ConfluentWriter
from assignors.clients.run_methods import RunMethods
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
from assignors.runtime.writer import Writer

Partitions: TypeAlias = list[confluent_kafka.TopicPartition]
Callback: TypeAlias = Callable[[Any, Partitions], object] | None

_EDGES = {OFFSET_BEGINNING: Ask.EARLIEST, OFFSET_END: Ask.LATEST}
_MOST_MESSAGES = 1_000_000


class GroupConsumer(RunMethods[Message]):
    """A `confluent_kafka.Consumer` that takes any assignor, and can run a handler for you.

    `config` is librdkafka's property dictionary. Without `assignors`, the strategies are those
    that `partition.assignment.strategy` names. docs/guides/confluent.md lists what differs.
    """

    _reader: ConfluentReader

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        assignors: Iterable[Any] | None = None,
        **more: Any,
    ) -> None:
        config = {**(config or {}), **more}
        try:
            self._config = parts = split(config, assignors)
            deserializers = config.get("key.deserializer"), config.get("value.deserializer")
            deserialize = deserializing(*deserializers)
        except ValueError as error:
            raise refusal(KafkaError._INVALID_ARG, str(error)) from None
        options = ConsumerOptions(
            parts.reset, parts.auto_commit_interval, not parts.auto_store, deserialize=deserialize
        )
        self._commit_interval = parts.commit_interval
        self._on_commit = config.get("on_commit")
        self._changing: set[TopicPartition] | None = None
        """What a rebalance callback that is running was given."""
        self._open(self._connect(parts, parts.member), parts.member, parts.assignors, options)
        self._polling.return_early_if(self._has_event)
        self._runtime.observe_commits(self._call_back)

    def _connect(self, config: Config, settings: MemberSettings) -> Environment:
        self._client = confluent_kafka.Consumer(config.reader)
        reader = ConfluentReader(self._client, keep_eof=config.partition_eof)
        return Environment(Clock(), Connections(config.connection, Wire(settings)), reader)

    def _disconnect(self) -> None:
        self._client.close()

    def _writer(self, producer: Any) -> Writer:
        return ConfluentWriter(producer)

    def _read_committed(self) -> None:
        if not self._runtime.settings.read_committed:
            reason = "exactly-once reads committed records only: drop isolation.level"
            raise refusal(KafkaError._INVALID_ARG, reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self, *, leave_group: bool = False) -> None:
        """With `leave_group`, a static member gives up its place, as a dynamic one always does."""
        with as_kafka_exceptions():
            seconds = self._runtime.settings.request_timeout
            self._close(seconds, commit=True, leave_group=leave_group)

    # Which partitions

    def subscribe(
        self,
        topics: list[str],
        on_assign: Callback = None,
        on_revoke: Callback = None,
        on_lost: Callback = None,
    ) -> None:
        """A name that starts with `^` is a pattern."""
        self._require_open()
        if not isinstance(topics, list) or not all(isinstance(each, str) for each in topics):
            raise TypeError("expected list of topic unicode strings")
        callbacks = {"assigned": on_assign, "revoked": on_revoke, "lost": on_lost or on_revoke}
        if not all(each is None or callable(each) for each in callbacks.values()):
            raise TypeError("on_assign, on_revoke and on_lost must be callable")
        try:
            named, matches = subscription(topics, self._config.blacklist)
        except ValueError as error:
            raise refusal(KafkaError._INVALID_ARG, f"Failed to set subscription: {error}") from None
        if self._runtime.manual:
            self.unassign()
        listener = partial(self._tell, callbacks) if any(callbacks.values()) else None
        self._runtime.subscribe(named, matches, listener)

    def unsubscribe(self) -> None:
        self._require_open()
        with as_kafka_exceptions():
            self._runtime.unsubscribe()

    def assign(self, partitions: Partitions) -> None:
        self._assign(partitions, set(_names(partitions)))

    def incremental_assign(self, partitions: Partitions) -> None:
        self._assign(partitions, {*self._runtime.assignment(), *_names(partitions)})

    def unassign(self) -> None:
        self._assign([], set())

    def incremental_unassign(self, partitions: Partitions) -> None:
        self._assign([], self._runtime.assignment().keys() - _names(partitions))

    def assignment(self) -> Partitions:
        self._require_open()
        return [
            confluent_kafka.TopicPartition(*name, OFFSET_STORED)
            for name in sorted(self._runtime.assignment())
        ]

    def memberid(self) -> str | None:
        self._require_open()
        return self._runtime.member.member_id or None

    def consumer_group_metadata(self) -> bytes:
        """For `send_offsets_to_transaction`. It has our generation, so a zombie is fenced."""
        self._require_open()
        settings, (generation, member_id, *_) = self._runtime.settings, self._runtime.identity()
        return group_metadata(settings.group_id or "", generation, member_id, settings.instance_id)

    # Records

    def poll(self, timeout: float | None = None) -> Message | None:
        message: Message | None = self._polling.at_hand()
        if message is None:
            self._require_open()
            with as_kafka_exceptions():
                message = self._polling.one(_seconds(timeout))
        return self._next_event() if message is None else message

    def consume(self, num_messages: int = 1, timeout: float | None = -1) -> list[Message]:
        self._require_open()
        if not 0 <= num_messages <= _MOST_MESSAGES:
            raise ValueError("num_messages must be between 0 and 1000000 (1M)")
        messages: list[Message] = []
        if num_messages:
            with as_kafka_exceptions():
                for _, records in self._polling.many(
                    num_messages, _seconds(timeout), wait_for_all=True
                ):
                    messages += records
        while len(messages) < num_messages and (event := self._next_event()) is not None:
            messages.append(event)
        return messages

    # Positions

    def position(self, partitions: Partitions) -> Partitions:
        self._require_open()
        consumed = self._consumed()
        return [_listed(name, consumed.get(name), metadata=False) for name in _names(partitions)]

    def seek(self, partition: confluent_kafka.TopicPartition) -> None:
        self._require_open()
        (name,) = _names([partition])
        if self._runtime.find(name) is None:
            raise refusal(
                KafkaError._UNKNOWN_PARTITION, f"Failed to seek to offset {partition.offset}"
            )
        if partition.offset < 0 and partition.offset not in _EDGES:
            raise refusal(
                KafkaError._INVALID_ARG, "seek to an offset, OFFSET_BEGINNING or OFFSET_END"
            )
        self._runtime.seek(name, _EDGES.get(partition.offset, partition.offset))

    def pause(self, partitions: Partitions) -> None:
        self._require_open()
        self._runtime.set_paused(_names(partitions), True)

    def resume(self, partitions: Partitions) -> None:
        self._require_open()
        self._runtime.set_paused(_names(partitions), False)

    # Commits

    def store_offsets(
        self, message: Message | None = None, offsets: Partitions | None = None
    ) -> None:
        given = self._given(message, offsets)
        if given is None:
            raise ValueError("expected either message or offsets")
        if self._config.auto_store:
            raise refusal(
                KafkaError._INVALID_ARG, "set enable.auto.offset.store=false to store offsets"
            )
        if given and not self._runtime.offsets.store(given):
            known = any(name.topic in self._runtime.member.metadata.topics for name in given)
            code = KafkaError._STATE if known else KafkaError._UNKNOWN_PARTITION
            raise refusal(code, "StoreOffsets failed: the partition is not assigned")

    def commit(
        self,
        message: Message | None = None,
        offsets: Partitions | None = None,
        asynchronous: bool = True,
    ) -> Partitions | None:
        runtime, given = self._runtime, self._given(message, offsets)
        seconds = runtime.settings.request_timeout
        also = []
        if given is None:
            given = self._uncommitted()
            also = [_listed(name, None) for name in runtime.assignment().keys() - given.keys()]
        if not given:
            nothing = KafkaError(KafkaError._NO_OFFSET)
            if not asynchronous:
                raise KafkaException(nothing)
            if self._on_commit:
                callback = partial(self._on_commit, nothing, self.assignment())
                runtime.call_on_application_thread(callback)
            return None
        if asynchronous:
            runtime.offsets.commit(given, seconds, self._call_back)
            return None
        with as_kafka_exceptions():
            commit = runtime.offsets.commit_and_wait(given, seconds)
        error, results = _results(commit)
        if error:
            raise KafkaException(error)
        return sorted(results + also) if also else results

    def committed(self, partitions: Partitions, timeout: float | None = None) -> Partitions:
        self._require_open()
        with as_kafka_exceptions():
            found = self._runtime.offsets.committed(_names(partitions), _seconds(timeout))
        return [_listed(name, found[name]) for name in _names(partitions)]

    # What librdkafka answers by itself

    def list_topics(self, *arguments: Any, **keywords: Any) -> Any:
        with self._reader.lent() as client:
            return client.list_topics(*arguments, **keywords)

    def get_watermark_offsets(self, *arguments: Any, **keywords: Any) -> Any:
        with self._reader.lent() as client:
            return client.get_watermark_offsets(*arguments, **keywords)

    def offsets_for_times(self, *arguments: Any, **keywords: Any) -> Any:
        with self._reader.lent() as client:
            return client.offsets_for_times(*arguments, **keywords)

    def cluster_id(self, *arguments: Any, **keywords: Any) -> Any:
        with self._reader.lent() as client:
            return client.cluster_id(*arguments, **keywords)

    # The rest

    def _assign(self, starts: Partitions, names: set[TopicPartition]) -> None:
        self._require_open()
        if not self._runtime.subscribed:
            with as_kafka_exceptions():
                self._runtime.assign(names)
        elif self._changing is None or (starts and set(_names(starts)) != self._changing):
            reason = (
                "a subscribed consumer reads what its group assigns: only on_assign may set offsets"
            )
            raise refusal(KafkaError._STATE, reason)
        for start in starts:
            if start.offset >= 0 or start.offset in _EDGES:
                self.seek(start)

    def _tell(
        self, callbacks: Mapping[str, Callback], change: Change, names: set[TopicPartition]
    ) -> None:
        if callback := callbacks[change]:
            self._changing = names
            try:
                callback(self, [confluent_kafka.TopicPartition(*name) for name in sorted(names)])
            finally:
                self._changing = None

    def _consumed(self) -> OffsetsToCommit:
        """The positions of the partitions that have given a record since they were placed."""
        positions, owned = self._runtime.offsets.positions(), self._runtime.assignment()
        return {
            name: at
            for name, at in positions.items()
            if name in owned and at.offset != owned[name].placed_at
        }

    def _uncommitted(self) -> OffsetsToCommit:
        if not self._runtime.offsets.positions_may_be_committed:
            return {}
        owned = self._runtime.assignment()
        stored = {name: each.stored for name, each in owned.items() if each.stored}
        offsets = self._consumed() if self._config.auto_store else stored
        return {
            name: at
            for name, at in offsets.items()
            if name in owned and at.offset != owned[name].committed
        }

    def _given(self, message: Any, offsets: Partitions | None) -> OffsetsToCommit | None:
        self._require_open()
        if message is not None and offsets is not None:
            raise ValueError("message and offsets are mutually exclusive")
        if offsets is not None:
            pairs = zip(_names(offsets), offsets, strict=True)
            return {
                name: _offset(p.offset, p.metadata, p.leader_epoch)
                for name, p in pairs
                if p.offset >= 0
            }
        if message is None:
            return None
        if not isinstance(message, Message):
            raise TypeError("expected confluent_kafka.cimpl.Message")
        if message.error():
            raise refusal(KafkaError._INVALID_ARG, "an event has no offset to commit or store")
        record: Any = message
        name = TopicPartition(record.topic(), record.partition())
        return {name: _offset(record.offset() + 1, None, record.leader_epoch())}

    def _call_back(self, commit: Commit) -> None:
        if self._on_commit:
            self._runtime.call_on_application_thread(partial(self._on_commit, *_results(commit)))

    def _has_event(self) -> bool:
        return bool(self._reader.ends_reached) and self._event_due() is not None

    def _event_due(self) -> TopicPartition | None:
        """The end of a partition is announced only after its last record."""
        for name in self._reader.ends_reached:
            if (partition := self._runtime.find(name)) and not partition.buffered:
                return name
        return None

    def _next_event(self) -> Message | None:
        return self._reader.ends_reached.pop(name) if (name := self._event_due()) else None

    def _require_open(self) -> None:
        if self._runtime.closed:
            raise RuntimeError("Consumer closed")

    def _own_errors(self) -> AbstractContextManager[None]:
        return as_kafka_exceptions()


def _seconds(timeout: float | None) -> float:
    return math.inf if timeout is None or timeout < 0 else timeout


def _names(partitions: Sequence[Any]) -> list[TopicPartition]:
    if not isinstance(partitions, list):
        raise TypeError("requires list of TopicPartition")
    if not all(isinstance(each, confluent_kafka.TopicPartition) for each in partitions):
        raise TypeError("expected confluent_kafka.TopicPartition")
    return [TopicPartition(each.topic, each.partition) for each in partitions]


def _offset(offset: int, metadata: str | None, epoch: int | None) -> OffsetAndMetadata:
    return OffsetAndMetadata(offset, metadata or "", -1 if epoch is None else epoch)


def _listed(name: TopicPartition, at: OffsetAndMetadata | None, *, metadata: bool = True) -> Any:
    if at is None:
        return confluent_kafka.TopicPartition(*name, OFFSET_INVALID)
    text = {"metadata": at.metadata} if metadata and at.metadata else {}
    return confluent_kafka.TopicPartition(*name, at.offset, leader_epoch=at.leader_epoch, **text)


def _results(commit: Commit) -> tuple[KafkaError | None, Partitions]:
    """A `TopicPartition` cannot be given an error from Python, so any refusal fails the whole."""
    error = translated(commit.error) if commit.error else None
    return error, [_listed(name, at) for name, at in commit.offsets.items()]
