"""The bytes of subscriptions and assignments, as Java's `ConsumerProtocol` lays them out.

`read_` and `write_` work on plain values. `decode_` and `encode_` work on kafka-python's objects,
which are what assignors take and return. Unreadable bytes raise `GarbledError`.
"""

from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.group import PartitionsByTopic
from assignors.protocol import wire
from assignors.protocol.client import NO_GENERATION

NEWEST_VERSION = 3
"""A later version only appends fields, so it is read as this one."""

_BYTES = (bytes, bytearray, memoryview)
_VERSION_SIZE = 2


class Subscription(NamedTuple):
    """What a member joins with. The fields have the names of kafka-python's."""

    topics: Sequence[str]
    user_data: bytes | None = None
    owned_partitions: PartitionsByTopic = MappingProxyType({})
    generation_id: int = NO_GENERATION
    rack_id: str | None = None
    version: int = NEWEST_VERSION


class Assignment(NamedTuple):
    """What a member gets from its leader."""

    assigned_partitions: PartitionsByTopic
    user_data: bytes | None = None
    version: int = 0


class _LatestTopics:
    """Most members subscribe as the one before did, and then share its tuple of names.

    Without this, a group on 300 topics takes half as long again to simulate.
    """

    def __init__(self) -> None:
        self._latest: tuple[bytes, tuple[str, ...]] = wire.strings(()), ()

    def read(self, data: bytes, reader: wire.FieldReader) -> tuple[str, ...]:
        start = reader.position
        encoded, topics = self._latest
        if data.startswith(encoded, start):
            reader.take(len(encoded))
        else:
            topics = tuple(reader.strings())
            self._latest = data[start : reader.position], topics
        return topics


_topics = _LatestTopics()


def read_subscription(data: bytes) -> Subscription:
    reader = wire.FieldReader(data)
    version = _read_version(reader)
    return Subscription(
        _topics.read(data, reader),
        reader.nullable_bytes(),
        reader.partitions() if version >= 1 else {},
        reader.integer() if version >= 2 else NO_GENERATION,
        reader.nullable_string() if version >= 3 else None,
        version,
    )


def read_topics(subscription: bytes) -> tuple[str, ...]:
    reader = wire.FieldReader(subscription)
    _read_version(reader)
    return _topics.read(subscription, reader)


def read_assignment(data: bytes) -> Assignment:
    reader = wire.FieldReader(data)
    version = _read_version(reader)
    return Assignment(reader.partitions(), reader.nullable_bytes(), version)


def write_subscription(subscription: Subscription) -> bytes:
    topics, user_data, owned, generation, rack, version = subscription
    fields = [
        wire.integer(version, _VERSION_SIZE) + wire.strings(topics),
        wire.nullable_bytes(user_data),
        wire.partitions(owned.items()),
        wire.integer(generation),
        wire.nullable_string(rack),
    ]
    return b"".join(fields[: 2 + version])


def write_assignment(assignment: Assignment) -> bytes:
    assigned, user_data, version = assignment
    head = wire.integer(version, _VERSION_SIZE)
    return head + wire.partitions(assigned.items()) + wire.nullable_bytes(user_data)


def decode_assignment(data: bytes) -> ConsumerProtocolAssignment:
    """The zero bytes of a member that its leader left out are garbled."""
    return assignment_object(read_assignment(data))


def encode_subscription(subscription: Any) -> bytes:
    """The bytes for whatever an assignor's `metadata()` may return."""
    if type(subscription) is not ConsumerProtocolSubscription or subscription.version is None:
        return _bytes_of(subscription)
    return write_subscription(_plain_subscription(subscription))


def encode_assignment(assignment: Any) -> bytes:
    """The bytes for whatever an assignor's `assign()` may return for a member."""
    if type(assignment) is not ConsumerProtocolAssignment or assignment.version is None:
        return _bytes_of(assignment)
    fields: Any = assignment
    assigned = by_topic(fields.assigned_partitions)
    return write_assignment(Assignment(assigned, _user_data(fields.user_data), fields.version))


def subscription_object(subscription: Subscription) -> ConsumerProtocolSubscription:
    topics, user_data, owned, generation, rack, version = subscription
    return ConsumerProtocolSubscription(
        version=version,
        topics=list(topics),
        user_data=user_data,
        owned_partitions=_entries(ConsumerProtocolSubscription, owned, version),
        generation_id=generation,
        rack_id=rack,
    )


def assignment_object(assignment: Assignment) -> ConsumerProtocolAssignment:
    assigned, user_data, version = assignment
    entries = _entries(ConsumerProtocolAssignment, assigned, version)
    return ConsumerProtocolAssignment(version, entries, user_data)


def _entries(message: Any, partitions: PartitionsByTopic, version: int) -> list[Any]:
    """The array of topics and partitions, as kafka-python's own decoder gives it."""
    return [
        message.TopicPartition(topic=topic, partitions=list(numbers), version=version)
        for topic, numbers in partitions.items()
    ]


def _plain_subscription(subscription: Any) -> Subscription:
    # Reading a field that the object's version lacks is slow.
    version = subscription.version
    return Subscription(
        subscription.topics or (),
        _user_data(subscription.user_data),
        by_topic(subscription.owned_partitions) if version >= 1 else {},
        subscription.generation_id if version >= 2 else NO_GENERATION,
        subscription.rack_id if version >= 3 else None,
        version,
    )


def by_topic(entries: Iterable[Any] | None) -> dict[str, Sequence[int]]:
    """Read kafka-python's array of topics and partitions, in which anything may be null.

    It shares the lists. Copying them sets off the garbage collector, and makes a large
    copartitioned rebalance take five times as long.
    """
    found: dict[str, Sequence[int]] = {}
    repeated: dict[str, list[int]] = {}
    for entry in entries or ():
        topic, numbers = entry if isinstance(entry, tuple) else (entry.topic, entry.partitions)
        if not (topic and numbers):
            continue
        if type(numbers) is not list:
            numbers = [*numbers]
        if topic not in found:
            found[topic] = numbers
        elif topic in repeated:
            repeated[topic] += numbers
        else:
            found[topic] = repeated[topic] = [*found[topic], *numbers]
    return found


def _read_version(reader: wire.FieldReader) -> int:
    if (version := reader.integer(_VERSION_SIZE)) < 0:
        raise wire.GarbledError(f"version {version} does not exist")
    return min(version, NEWEST_VERSION)


def _user_data(value: Any) -> bytes | None:
    """kafka-python also takes text here, and anything else that can encode itself."""
    if value is None:
        return None
    return bytes(value if isinstance(value, _BYTES) else value.encode())


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, _BYTES):
        return bytes(value)
    if isinstance(value, str) or not hasattr(value, "encode"):
        raise TypeError(f"{value!r:.100} is neither bytes nor one of kafka-python's messages")
    return bytes(value.encode())
