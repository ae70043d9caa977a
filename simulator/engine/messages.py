"""What members and their coordinator say to each other. They meet in no other way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from assignors.protocol.codec import Assignment, read_assignment, write_assignment
from simulator.trace import Partition, Partitions, Removal, by_topic

NO_MEMBER_ID = ""
JOIN_EPOCH, LEAVE_EPOCH, STATIC_LEAVE_EPOCH = 0, -1, -2
_SMALL_BYTES = 512


@dataclass(slots=True, eq=False)
class Address:
    """Where a request came from. A process that restarts has a new one."""

    client_id: str
    """The member's name in the scenario."""


class Request:
    """Anything that a member sends."""

    __slots__ = ()


class Error(Enum):
    """Kafka's error codes. `NONE` is the whole reply to a heartbeat or commit that succeeds."""

    NONE = auto()
    REBALANCE_IN_PROGRESS = auto()
    NOT_COORDINATOR = auto()
    UNKNOWN_MEMBER_ID = auto()
    ILLEGAL_GENERATION = auto()
    FENCED_INSTANCE_ID = auto()
    INCONSISTENT_GROUP_PROTOCOL = auto()
    FENCED_MEMBER_EPOCH = auto()
    STALE_MEMBER_EPOCH = auto()
    UNRELEASED_INSTANCE_ID = auto()
    GROUP_ID_NOT_FOUND = auto()


@dataclass(slots=True)
class MemberRequest(Request):
    """A request that speaks for a member of the group."""

    member_id: str
    instance_id: str | None
    epoch: int
    """Its generation, or its member epoch."""


# Under either protocol


@dataclass(slots=True)
class OffsetCommit(MemberRequest):
    offsets: Mapping[Partition, int]


@dataclass(slots=True)
class CommitsMade(Request):
    """Stands for a series of commits that would have succeeded, so that a backlog costs nothing.

    It is sent, with the last of them, as soon as the member is alerted or loses its coordinator.
    """

    member_id: str
    offsets: Mapping[Partition, int]
    last_at_ms: int


@dataclass(slots=True)
class OffsetFetch(Request):
    """The reply maps those of the partitions that have a commit to their offsets."""

    partitions: Collection[Partition]


@dataclass(slots=True)
class HeartbeatsStarted(Request):
    """Stands for all the heartbeats that would succeed, so that quiet time costs nothing.

    The coordinator keeps the session alive until `HeartbeatsStopped`. When it has something
    else to answer, it alerts the member, whose next heartbeat is then really sent.
    """

    heartbeat: MemberRequest


@dataclass(slots=True)
class HeartbeatsStopped(Request):
    member_id: str
    last_at_ms: int


# Under the classic protocol


@dataclass(slots=True)
class JoinGroup(Request):
    member_id: str
    instance_id: str | None
    protocols: Mapping[str, bytes]
    """Each assignor's encoded subscription, in order of preference."""
    topics: tuple[str, ...]
    """The topics in those bytes, which saves everybody decoding them."""
    session_timeout_ms: int
    rebalance_timeout_ms: int


@dataclass(slots=True)
class MemberIdRequired:
    member_id: str


@dataclass(slots=True)
class Joined:
    member_id: str
    generation: int
    protocol: str
    leader: str
    members: list[tuple[str, JoinGroup]] | None = None
    """For the leader: each member's id and request."""
    skip_assignment: bool = False
    """The leader is a static member that has returned, and the group keeps its assignment."""


@dataclass(slots=True)
class MemberAssignment:
    """What a leader gives one member: the bytes, and the partitions in them."""

    encoded: bytes
    partitions: Partitions
    topics: frozenset[str]

    @staticmethod
    def decode(encoded: bytes) -> "MemberAssignment":
        return shared_assignment(encoded)[1]

    @classmethod
    def of(cls, partitions: Mapping[str, Sequence[int]]) -> "MemberAssignment":
        """An assignment that no client-side assignor made, so it has no user data."""
        return cls.decode(write_assignment(Assignment(partitions, b"")))

    def with_partitions(self, partitions: Partitions) -> "MemberAssignment":
        changed = read_assignment(self.encoded)._replace(assigned_partitions=by_topic(partitions))
        return self.decode(write_assignment(changed))


def shared_assignment(encoded: bytes) -> tuple[Assignment, MemberAssignment]:
    """What the bytes say, in both forms. Neither may be changed: small ones recur in many runs."""
    return _decode_small(encoded) if len(encoded) <= _SMALL_BYTES else _decode(encoded)


def _decode(encoded: bytes) -> tuple[Assignment, MemberAssignment]:
    assignment = read_assignment(encoded)
    assigned = assignment.assigned_partitions
    partitions = frozenset([(topic, n) for topic in assigned for n in assigned[topic]])
    return assignment, MemberAssignment(encoded, partitions, frozenset(assigned))


_decode_small = lru_cache(maxsize=2_048)(_decode)


@dataclass(slots=True)
class SyncGroup(MemberRequest):
    """The reply is a `MemberAssignment`."""

    assignments: Mapping[str, MemberAssignment] | None = None
    """From the leader, by member id."""
    known: Mapping[str, int] | None = None
    racks: Mapping[int, str | None] | None = None
    """For the trace alone: the partition counts and the brokers that the leader saw."""


@dataclass(slots=True)
class Heartbeat(MemberRequest):
    pass


@dataclass(slots=True)
class LeaveGroup(Request):
    member_id: str
    reason: Removal
    instance_id: str | None = None
    """Without a member id, whoever has this instance id is removed."""


@dataclass(slots=True)
class DescribeGroups(Request):
    """The reply is a stable group's protocol, this member's subscription, and all assignments."""

    instance_id: str | None


# Under the consumer protocol


@dataclass(slots=True)
class ConsumerGroupHeartbeat(MemberRequest):
    """With its own epoch a member stays, and with one of the three special ones joins or leaves."""

    topics: tuple[str, ...]
    owned: Partitions | None
    """None if it has taken up no assignment since it last said."""
    rack: str | None
    remote_assignor: str | None
    rebalance_timeout_ms: int
    reason: Removal = "leave"
    """For the trace alone: why it leaves."""


@dataclass(slots=True)
class ConsumerGroupHeartbeatReply:
    epoch: int
    assignment: Partitions | None
    """None if it is unchanged."""
