"""What members and their coordinator say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from assignors.protocol.codec import read_assignment
from simulator.trace import Partitions

NO_MEMBER_ID = ""


class Error(Enum):
    MEMBER_ID_REQUIRED = auto()
    REBALANCE_IN_PROGRESS = auto()
    NOT_COORDINATOR = auto()
    UNKNOWN_MEMBER_ID = auto()
    ILLEGAL_GENERATION = auto()
    FENCED_INSTANCE_ID = auto()
    INCONSISTENT_GROUP_PROTOCOL = auto()


@dataclass(slots=True)
class Join:
    member_id: str
    instance_id: str | None
    protocols: Mapping[str, bytes]
    """Each assignor's encoded subscription, in order of preference."""
    topics: tuple[str, ...]
    """For the trace alone: a coordinator does not read subscriptions."""
    session_timeout_ms: int
    rebalance_timeout_ms: int


@dataclass(slots=True)
class Joined:
    member_id: str
    generation: int
    protocol: str
    leads: bool
    members: list[tuple[str, Join]] | None
    """For a leader that is to assign: each member's id and request."""


@dataclass(slots=True)
class Grant:
    """One member's assignment, after a trip through the codec."""

    encoded: bytes
    partitions: Partitions
    topics: frozenset[str]

    @classmethod
    def of(cls, encoded: bytes) -> "Grant":
        assigned = read_assignment(encoded).assigned_partitions
        partitions = frozenset([(topic, n) for topic in assigned for n in assigned[topic]])
        return cls(encoded, partitions, frozenset(assigned))


@dataclass(slots=True)
class Plan:
    grants: Mapping[str, Grant]
    """By member id."""
    known: Mapping[str, int] | None
    """For the trace alone: the partition counts that the leader saw."""


class Peer(Protocol):
    """A consumer process, as the coordinator reaches it."""

    name: str
    beating_as: str | None
    """The member id under which its heartbeats arrive at present."""

    def last_heartbeat(self, member_id: str) -> int:
        """When the latest heartbeat under this id arrived."""

    def nudge(self) -> None:
        """Its next heartbeat will get an error, so that one must really be sent."""

    def answer(self, reply: Joined | Grant | Error, member_id: str = NO_MEMBER_ID) -> None:
        """Answer the one request that it has outstanding."""
