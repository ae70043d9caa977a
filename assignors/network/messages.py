"""A member's requests and their replies, as plain values.

Whoever carries a request must hand back exactly one outcome: the reply that its docstring names,
or an exception. That is a `kafka.errors` class for an error code, a lost connection or a timeout.
Only a `Join` or `Sync` may go without one, when a later one takes its place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from kafka.structs import OffsetAndMetadata, TopicPartition

Address: TypeAlias = tuple[str, int]
OffsetsToCommit: TypeAlias = Mapping[TopicPartition, OffsetAndMetadata]
PartitionsById: TypeAlias = frozenset[tuple[UUID, int]]
"""Each is a topic's id and a partition's number."""

EARLIEST, LATEST = -2, -1
JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH = 0, -1, -2


@dataclass(eq=False)
class Request:
    """`Route.send` fills in these fields."""

    to: Address = field(init=False)
    sent_at: float = field(init=False)
    timeout: float = field(init=False)
    then: Callable[[Any, Any, float], None] = field(init=False, repr=False)
    throttle: float = field(init=False, default=0.0)
    """Whoever carries the request sets this to the seconds for which the reply asks us to wait."""


@dataclass(eq=False)
class AssignorCall(Request):
    """No request to a broker, but a user's code, which may be slow. The reply is its result."""

    function: Callable[[], object]


@dataclass(eq=False)
class FindCoordinator(Request):
    """Replied to with an `Address`."""

    group: str | None = None
    """None for the member's own."""


@dataclass(eq=False)
class DescribeGroup(Request):
    """Replied to with `Described`."""


class Described(NamedTuple):
    protocol: str
    """Empty unless the group is stable."""
    static_members: Mapping[str, bytes]
    """Their subscriptions under `protocol`, by instance id."""
    assignments: Sequence[bytes] = ()
    """Every member's."""
    subscriptions: Sequence[bytes] = ()
    """Every member's."""


@dataclass(eq=False)
class Join(Request):
    """Replied to with `Joined`. `MemberIdRequiredError` has the issued id as its argument."""

    member_id: str
    protocols: Mapping[str, bytes]
    reason: str


class Joined(NamedTuple):
    generation: int
    member_id: str
    leader: str
    """Empty in a group that the broker assigns for (KIP-848)."""
    protocol: str
    members: Sequence[tuple[str, str | None, bytes]] = ()
    """For the leader: each member's id, instance id and subscription."""
    skip_assignment: bool = False


@dataclass(eq=False)
class Sync(Request):
    """Replied to with the bytes of the member's assignment."""

    generation: int
    member_id: str
    protocol: str
    assignments: Mapping[str, bytes]


@dataclass(eq=False)
class Heartbeat(Request):
    """Replied to with None."""

    generation: int
    member_id: str


@dataclass(eq=False)
class Leave(Request):
    """Replied to with None. Without a member id, it removes whoever has our instance id."""

    member_id: str
    reason: str = ""
    """For the broker's log."""


@dataclass(eq=False)
class ConsumerHeartbeat(Request):
    """ConsumerGroupHeartbeat, replied to with `ConsumerHeartbeatReply`.

    A full one has `topics` and `owned`, and carries the member's settings too. In any other, both
    are None, which means that nothing has changed.
    """

    member_id: str
    epoch: int
    """The member's own, or `JOIN_EPOCH`, `LEAVE_EPOCH` or `STATIC_LEAVE_EPOCH`."""
    topics: frozenset[str] | None = None
    owned: PartitionsById | None = None


class ConsumerHeartbeatReply(NamedTuple):
    epoch: int
    heartbeat_interval: float
    assignment: PartitionsById | None
    """All that the member may have. None if that is unchanged, but never after a full request."""


@dataclass(eq=False)
class DescribeConsumerGroup(Request):
    """ConsumerGroupDescribe, replied to with `ConsumerGroupDescription`."""


class MemberDescription(NamedTuple):
    epoch: int
    topics: frozenset[str]
    assignment: PartitionsById
    target: PartitionsById
    is_classic: bool = False


class ConsumerGroupDescription(NamedTuple):
    group_epoch: int
    assignment_epoch: int
    members: Mapping[str, MemberDescription]
    """By member id."""


@dataclass(eq=False)
class CommitOffsets(Request):
    """Replied to with `Committed`. An error that concerns the group is the outcome instead."""

    generation: int
    member_id: str
    offsets: OffsetsToCommit
    topic_ids: Mapping[str, UUID | None]
    by_topic_id: bool = False
    """Only the broker checks the ids. If it cannot, the outcome is `IncompatibleBrokerVersion`."""


class Committed(NamedTuple):
    refused: Mapping[TopicPartition, Exception]
    by_topic_id: bool = False
    """The broker checked the topic ids, as it does from Kafka 4.2 on."""


@dataclass(eq=False)
class FetchOffsets(Request):
    """Replied to with an `OffsetAndMetadata`, None or an exception for each partition."""

    partitions: Sequence[TopicPartition]


@dataclass(eq=False)
class ListOffsets(Request):
    """Replied to with an offset or an exception for each partition."""

    partitions: Sequence[TopicPartition]
    which: int
    """`EARLIEST` or `LATEST`."""


@dataclass(eq=False)
class FindEpochEnds(Request):
    """Replied to with the offset at which each leader epoch ended (-1: unknown) or an exception."""

    partitions: Sequence[TopicPartition]
    epoch: int


@dataclass(eq=False)
class FetchMetadata(Request):
    """Replied to with a `MetadataReply`."""

    topics: frozenset[str] | None
    """None asks for all."""
    create: bool = False


class TopicMetadata(NamedTuple):
    """Its sequences are indexed by partition."""

    id: UUID | None
    leaders: Sequence[int]
    leader_epochs: Sequence[int]
    replicas: Sequence[Sequence[int]]
    internal: bool = False


class MetadataReply(NamedTuple):
    brokers: Mapping[int, Address]
    racks: Mapping[int, str]
    topics: Mapping[str, TopicMetadata | Exception]
    cluster: Callable[[], Any]
    """Makes what assignors take: kafka-python's `ClusterMetadata`."""
    cluster_id: str | None = None
