"""What members and their coordinator say to each other, beyond `assignors.network.messages`.

Members send the requests of that module, and get its replies and kafka-python's errors. Here are
the connection that they come over, and the short cuts that make quiet time cost nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from assignors.network.messages import Heartbeat, Join, Request
from assignors.protocol.codec import Assignment, read_assignment, read_topics, write_assignment
from simulator.trace import Partition, Partitions, Removal, by_topic, from_topics

NO_MEMBER_ID = ""


@dataclass(slots=True, eq=False)
class Connection:
    """Who sends a request, with the settings that go on the wire. A restart makes a new one."""

    client_id: str
    """The member's name in the scenario."""
    instance_id: str | None = None
    session_timeout_ms: int = 0
    rebalance_timeout_ms: int = 0
    rack: str | None = None
    remote_assignor: str | None = None
    # For the trace alone:
    leaves_for: Removal = "leave"
    known: Mapping[str, int] | None = None
    """The partition counts from which it last assigned as leader."""
    racks: Mapping[int, str | None] | None = None
    """Likewise, the brokers."""


@dataclass(eq=False)
class SubscribedJoin(Join):
    """Tells the trace what the application subscribes to, whatever its assignor has advertised."""

    topics: tuple[str, ...]


@dataclass(slots=True)
class HeartbeatByName:
    """A `ConsumerHeartbeat` once its topic ids are looked up. The reply is a `ReplyByName`."""

    member_id: str
    epoch: int
    topics: tuple[str, ...]
    owned: Partitions | None
    """None if it has taken up no assignment since it last said."""


class ReplyByName(NamedTuple):
    epoch: int
    assignment: Partitions | None
    """None if it is unchanged."""


@dataclass(slots=True)
class CommitsMade:
    """Stands for a series of commits that would have succeeded, so that a backlog costs nothing.

    It is sent, with the last of them, as soon as the member is alerted or loses its coordinator.
    """

    member_id: str
    offsets: Mapping[Partition, int]
    last_at_ms: int


@dataclass(slots=True)
class HeartbeatsStarted:
    """Stands for all the heartbeats that would succeed, so that quiet time costs nothing.

    The coordinator keeps the session alive until `HeartbeatsStopped`. When it has something
    else to answer, it alerts the member, whose next heartbeat is then really sent.
    """

    heartbeat: Heartbeat | HeartbeatByName


@dataclass(slots=True)
class HeartbeatsStopped:
    member_id: str
    last_at_ms: int


Message: TypeAlias = Request | HeartbeatByName | CommitsMade | HeartbeatsStarted | HeartbeatsStopped


def error_name(error: Exception) -> str:
    """Kafka's name for an error code, such as `UNKNOWN_MEMBER_ID`."""
    return getattr(error, "message", None) or type(error).__name__


def subscribed_topics(join: Join) -> tuple[str, ...]:
    """Sorted, and one object for equal subscriptions. A broker reads the first assignor's."""
    if isinstance(join, SubscribedJoin):
        return join.topics
    return _sorted(read_topics(next(iter(join.protocols.values()))))


@lru_cache(maxsize=1_024)
def _sorted(topics: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(topics)))


@dataclass(slots=True)
class MemberAssignment:
    """What a leader gives one member: the bytes, and the partitions in them."""

    encoded: bytes
    partitions: Partitions
    topics: frozenset[str]

    @classmethod
    def decode(cls, encoded: bytes) -> "MemberAssignment":
        assigned = read_assignment(encoded).assigned_partitions
        return cls(encoded, from_topics(assigned), frozenset(assigned))

    @classmethod
    def of(cls, partitions: Mapping[str, Sequence[int]]) -> "MemberAssignment":
        """An assignment that no client-side assignor made, so it has no user data."""
        return cls.decode(write_assignment(Assignment(partitions, b"")))

    def with_partitions(self, partitions: Partitions) -> "MemberAssignment":
        changed = read_assignment(self.encoded)._replace(assigned_partitions=by_topic(partitions))
        return self.decode(write_assignment(changed))
