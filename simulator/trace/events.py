"""The events of a run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Literal, NamedTuple, TypeAlias

from simulator.trace.observed import Observed

Partition: TypeAlias = tuple[str, int]
Partitions: TypeAlias = frozenset[Partition]
Change: TypeAlias = Literal["assigned", "revoked", "lost", "stopped"]
Pause: TypeAlias = Literal["rebalance", "stall", "slow poll", "cut"]
Removal: TypeAlias = Literal[
    "leave",
    "poll timeout",
    "session timeout",
    "join timeout",
    "sync timeout",
    "rebalance timeout",
    "replaced",
    "timeout",  # Of a real group, where it is not known which.
]
MemberState: TypeAlias = Literal["STABLE", "UNREVOKED_PARTITIONS", "UNRELEASED_PARTITIONS"]
Truncation: TypeAlias = Literal["election", "unclean election", "dead leader", "deletion"]

NOTHING: Partitions = frozenset()


def by_topic(partitions: Iterable[Partition]) -> dict[str, list[int]]:
    topics: dict[str, list[int]] = {}
    for topic, number in sorted(partitions):
        topics.setdefault(topic, []).append(number)
    return topics


def from_topics(numbers: Mapping[str, Iterable[int]]) -> Partitions:
    """The reverse of `by_topic`."""
    return frozenset((topic, number) for topic in numbers for number in numbers[topic])


def groups_by_topic(subscriptions: Iterable[tuple[str, tuple[str, ...]]]) -> dict[str, set[str]]:
    """From pairs of a group and a subscription, the groups that read any given topic."""
    readers = defaultdict(set)
    for group, topics in set(subscriptions):
        for topic in topics:
            readers[topic].add(group)
    return readers


class Incident(NamedTuple):
    """One of the scenario's events took place. `group` is None if it concerns the cluster."""

    at_ms: int
    group: str | None
    member: str | None
    kind: str
    text: str


class TopicChanged(NamedTuple):
    """A topic has this many partitions from now on: none if it was deleted."""

    at_ms: int
    group: None
    topic: str
    partitions: int
    placement: Sequence[Sequence[int]] = ()
    """The brokers of each partition's replicas, repeated if shorter than the topic."""


class Truncated(NamedTuple):
    """Records vanished from a partition, from `offset` on, or never reached it."""

    at_ms: int
    group: None
    partition: Partition
    offset: int
    records: Sequence[int]
    cause: Truncation
    broker: int | None
    counted: int = 0
    """How many counted records vanished too. They lay before `offset`."""


class Started(NamedTuple):
    """A consumer process started."""

    at_ms: int
    group: str
    member: str
    topics: tuple[str, ...]
    instance_id: str | None
    rack: str | None
    cooperative: bool
    delivery: str
    rate: float = inf
    """The records a second that one of its handlers can take."""
    concurrency: int = 1
    handlers_per_partition: int = 1
    """How many of them may work on one partition at once. Above 1, they keep each key in order."""


class Stopped(NamedTuple):
    """A consumer process ended: by `leave`, by `crash`, or with a fatal error of this name."""

    at_ms: int
    group: str
    member: str
    cause: str


class Subscribed(NamedTuple):
    at_ms: int
    group: str
    member: str
    topics: tuple[str, ...]


class Refused(NamedTuple):
    """A member learnt of an error that costs it its partitions, or its life."""

    at_ms: int
    group: str
    member: str
    error: str


class RejoinRequested(NamedTuple):
    """A member wants another assignment than it holds, for a reason of its own."""

    at_ms: int
    group: str
    member: str
    reason: str


class Removed(NamedTuple):
    """The coordinator forgot a member id."""

    at_ms: int
    group: str
    member: str
    member_id: str
    cause: Removal


class Inherited(NamedTuple):
    """A static member took over its predecessor's assignment, with no rebalance."""

    at_ms: int
    group: str
    member: str
    member_id: str
    predecessor: str


class RebalanceStarted(NamedTuple):
    """The latest target no longer fits the group."""

    at_ms: int
    group: str
    reason: str


class GroupLoaded(NamedTuple):
    """A new coordinator has the group as of its latest target: any rebalance since is forgotten."""

    at_ms: int
    group: str


class GenerationFormed(NamedTuple):
    """A classic join phase ended. `absent` static members missed it, and stay in the group."""

    at_ms: int
    group: str
    generation: int
    protocol: str
    leader: str
    absent: tuple[str, ...]


class MemberTarget(NamedTuple):
    """One member's part of a target, and the subscription for which it was computed."""

    member: str
    member_id: str
    topics: tuple[str, ...]
    partitions: Partitions


class TargetComputed(NamedTuple):
    """The coordinator stored what each member is to have."""

    at_ms: int
    group: str
    epoch: int
    assignor: str
    leader: str | None
    """The member that computed it, in which case every member is sent its part as it stands.

    None if the broker did, which then moves the members towards it step by step.
    """
    assignments: Sequence[MemberTarget]
    known: Mapping[str, int] | None
    """Partition counts as the assignor saw them. None for the scenario's starting assignment."""
    racks: Mapping[int, str | None] | None = None
    """The rack of each broker that the assignor saw."""
    changes: Mapping[str, MemberTarget | None] | None = None
    """If given, all that differs from the target before, by member id. None: it is gone."""

    @property
    def new_parts(self) -> Sequence[MemberTarget]:
        """Those that are news to a reader that has seen the target before."""
        return self.assignments if self.changes is None else [*filter(None, self.changes.values())]

    @property
    def title(self) -> str:
        return f"{'assignment epoch' if self.leader is None else 'generation'} {self.epoch}"


class GroupEpochRaised(NamedTuple):
    """Under the consumer protocol: the members, their subscriptions or their topics changed."""

    at_ms: int
    group: str
    epoch: int


class MemberReconciled(NamedTuple):
    """Under the consumer protocol: what the coordinator stores of a member from now on.

    In a large group, a change of nothing but the epoch may be left out.
    """

    at_ms: int
    group: str
    member: str
    member_id: str
    epoch: int
    """-2 for a static member that has left, and whose partitions wait for it."""
    state: MemberState
    assigned: Partitions
    revoking: Partitions


class GroupConverted(NamedTuple):
    """The group runs another protocol from now on, starting from this epoch or generation."""

    at_ms: int
    group: str
    protocol: Literal["classic", "consumer"]
    epoch: int
    members: int
    """How many it had. An empty group starts afresh."""


class ConversionRefused(NamedTuple):
    """A member could not join a group that runs the other protocol."""

    at_ms: int
    group: str
    member: str
    reason: str


class AssignmentSent(NamedTuple):
    """The coordinator told a member what to hold."""

    at_ms: int
    group: str
    member: str
    member_id: str
    epoch: int
    partitions: Partitions


class Held(NamedTuple):
    """All that a member really holds from now on, and its epoch at the time."""

    at_ms: int
    group: str
    member: str
    member_id: str
    epoch: int
    partitions: Partitions
    cause: Change


class Paused(NamedTuple):
    """A member reads nothing of what it holds, until `Resumed`."""

    at_ms: int
    group: str
    member: str
    cause: Pause


class Resumed(NamedTuple):
    at_ms: int
    group: str
    member: str


class Settled(NamedTuple):
    """Every member holds its part of the target, and wants no other.

    The engine never says so: `simulator.analysis.settling` works it out from the other events.
    """

    at_ms: int
    group: str
    final: bool
    """Nothing more will happen: every member has refreshed its metadata."""


class Spinning(NamedTuple):
    """A member rejoins without end, and the coordinator sees no reason to rebalance."""

    at_ms: int
    group: str
    member: str
    member_id: str
    epoch: int
    reason: str


class Diverged(NamedTuple):
    """The group went round in circles, and was simulated no further."""

    at_ms: int
    group: str
    epoch: int
    rebalances: int
    reason: str


class AssignorFailed(NamedTuple):
    """A call into an assignor went wrong, and the group was simulated no further."""

    at_ms: int
    group: str
    member: str
    epoch: int
    call: str
    problem: str
    """Such as `raised KeyError: 'x'`, `did not return within 10s` or `left out b`."""
    where: str | None
    """The innermost line of the assignor's own code: `file.py:12 in assign: source`."""
    exception: BaseException | None


class Skipped(NamedTuple):
    """A member moved past these offsets without handling them."""

    at_ms: int
    group: str
    member: str
    partition: Partition
    offsets: range
    cause: Literal["stopped", "offset reset"]


Event: TypeAlias = (
    Incident
    | TopicChanged
    | Truncated
    | Started
    | Stopped
    | Subscribed
    | Refused
    | RejoinRequested
    | Removed
    | GroupLoaded
    | GroupEpochRaised
    | MemberReconciled
    | GroupConverted
    | ConversionRefused
    | AssignmentSent
    | Inherited
    | RebalanceStarted
    | GenerationFormed
    | TargetComputed
    | Held
    | Paused
    | Resumed
    | Settled
    | Spinning
    | Diverged
    | AssignorFailed
    | Skipped
    | Observed
)
