"""Real consumer groups as they were read, from a cluster or from a paste."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from assignors.network.messages import STATIC_LEAVE_EPOCH
from simulator.scenario.settings import ClientKind

GroupState: TypeAlias = Literal["stable", "rebalancing", "empty"]
Protocol: TypeAlias = Literal["classic", "consumer"]
PartitionsByTopic: TypeAlias = dict[str, list[int]]
"""Topic -> ascending partition numbers."""
OffsetsByTopic: TypeAlias = dict[str, dict[int, int]]
"""Topic -> partition -> an offset or a count, where it is known."""
Advance: TypeAlias = Callable[[float], None]
"""Told of progress, in parts of the whole job."""

UNNAMED = "unnamed-"
"""How the id of a member begins that a group counts and no table lists."""
NEAR_RETENTION = 0.8
"""An unread record that has used up this share of its topic's retention is about to go."""

CLASSIC_ID = re.compile(r"(.+)-([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.DOTALL)
CONSUMER_PROTOCOL_ID = re.compile(r"[\w+/-]{21}[AQgw]", re.ASCII)
"""Sixteen bytes in either kind of base64."""


@dataclass(slots=True)
class SeenMember:
    id: str
    host: str = ""
    instance_id: str | None = None
    rack: str | None = None
    topics: frozenset[str] = frozenset()
    """Its subscription, among the topics that exist. Inferred, if the source was a paste."""
    owns: PartitionsByTopic = field(default_factory=dict)
    """Nothing stops two members from owning the same partition."""
    count: int | None = None
    """How many partitions it owns, if a paste says that and not which."""
    revoking: PartitionsByTopic = field(default_factory=dict)
    """What it has been told to give up, and has yet to confirm."""
    client_id: str = ""
    client: ClientKind | None = None
    slot: int | None = None
    slots: int | None = None
    weight: float | None = None
    """Like `slot` and `slots`, an argument of its assignor. Only a live cluster tells them."""
    epoch: int | None = None
    target: PartitionsByTopic | None = None
    """Like `epoch`, only in a group on the consumer protocol."""
    classic: bool = False
    """It still speaks the classic protocol, in a group that has been converted."""

    @property
    def away(self) -> bool:
        """A static member that has left for now, and keeps its partitions."""
        return self.epoch == STATIC_LEAVE_EPOCH

    def set_target(self, target: PartitionsByTopic) -> None:
        self.target, self.revoking = target, without(self.owns, target)


@dataclass(slots=True)
class SeenTopic:
    partitions: int
    replicas: int = 1
    placement: list[tuple[int, ...]] = field(default_factory=list)
    """Each partition's brokers; empty unless all are known."""
    leaderless: list[int] = field(default_factory=list)


class Retention(NamedTuple):
    ms: int | None
    """None if the topic deletes nothing for its age."""
    by_size: bool


class OldestUnread(NamedTuple):
    """Where a group's oldest unread record waits, and about how old its timestamp says it is."""

    topic: str
    partition: int
    age_s: float


class Sample(NamedTuple):
    """A group's committed offsets and the log-end offsets, at one moment."""

    committed: OffsetsByTopic
    log_ends: OffsetsByTopic
    at_s: float | None = None

    def lacks_commits(self) -> bool:
        """Whether a partition has records and no commit, so that `lag` leaves it out."""
        return any(
            end and number not in self.committed.get(topic, ())
            for topic, log_ends in self.log_ends.items()
            for number, end in log_ends.items()
        )

    def lag(self) -> OffsetsByTopic:
        lags = {
            topic: {
                p: max(0, log_ends[p] - offset) for p, offset in offsets.items() if p in log_ends
            }
            for topic, offsets in self.committed.items()
            if (log_ends := self.log_ends.get(topic))
        }
        return {topic: each for topic, each in lags.items() if each}


class Pace(NamedTuple):
    """How a member got through records."""

    handled: float
    """Records a second over the whole time, busy or not."""
    capacity: float | None
    """Records a second while it had a backlog; None if it had none for long enough."""
    sure: bool
    """`capacity` rests on enough commits that one which came late or early cannot have misled."""
    commit_interval_s: float | None
    """The usual time between the samples that showed a commit."""
    largest_batch: int | None
    """The fewest records that one of its commits covered while many more waited."""


@dataclass(slots=True)
class Rates:
    seconds: float
    traffic: dict[str, dict[int, float]]
    """Topic -> partition -> records written a second."""
    members: dict[str, Pace]
    """By member id."""
    backlog: OffsetsByTopic
    """The lag just after each partition's last commit, which leaves out what is handled and
    not yet committed."""

    def arriving(self, partitions: PartitionsByTopic) -> float:
        return sum(self.traffic.get(t, {}).get(n, 0) for t in partitions for n in partitions[t])


@dataclass(slots=True)
class SeenGroup:
    name: str
    state: GroupState
    members: dict[str, SeenMember]
    """By a short name: the instance id, the client id, or the start of the member id."""
    topics: list[str]
    """Those that it subscribes to or has commits for, in order."""
    lag: OffsetsByTopic
    """Where an offset is committed."""
    strategy: str | None = None
    subscriptions_inferred: bool = False
    protocol: Protocol = "classic"
    protocol_assumed: bool = False
    epoch: int | None = None
    """The group epoch or, where the members of a classic group tell it, the generation."""
    assignment_epoch: int | None = None
    unknown_owners: str | None = None
    """If a paste has only the members' counts: what to add to it."""
    earlier: Sample | None = None
    latest: Sample | None = None
    starts: OffsetsByTopic = field(default_factory=dict)
    """The first offset that each log still holds."""
    rates: Rates | None = None
    oldest: OldestUnread | None = None
    expiring: OffsetsByTopic = field(default_factory=dict)
    """How many unread records are near their topic's retention time. Like `oldest`, only live."""

    @property
    def client(self) -> ClientKind | None:
        """The one that most members run, as far as is known."""
        known = Counter(member.client for member in self.members.values() if member.client)
        return max(known, key=known.__getitem__, default=None)

    @property
    def slots(self) -> int | None:
        """id-mod's. Where members disagree, the largest holds."""
        return max((member.slots or 0 for member in self.members.values()), default=0) or None

    @property
    def unused(self) -> bool:
        return not self.members and not self.topics

    def uncommitted(self) -> OffsetsByTopic:
        """The records on each partition that has some and no commit, which `lag` leaves out."""
        found: OffsetsByTopic = {}
        committed, log_ends, _ = self.latest or Sample({}, {})
        for topic, each in log_ends.items():
            starts = self.starts.get(topic, {})
            for number in each.keys() - committed.get(topic, {}).keys():
                if (count := each[number] - starts.get(number, 0)) > 0:
                    found.setdefault(topic, {})[number] = count
        return found

    def discount_absences(self) -> None:
        """The broker says `Reconciling` while a static member is away, though nothing moves."""
        members = self.members.values()
        if (
            any(member.away for member in members)
            and self.epoch == self.assignment_epoch
            and all(member.owns == member.target for member in members)
        ):
            self.state = "stable"


@dataclass(slots=True)
class Snapshot:
    groups: dict[str, SeenGroup]
    topics: dict[str, SeenTopic]
    broker_racks: dict[int, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was inferred, and what could not be known."""
    retention: dict[str, Retention] = field(default_factory=dict)
    """Of the topics with lag whose configs could be read."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Of a whole cluster's groups, those that cannot be judged, and why."""


def ascending(listed: Iterable[tuple[str, Iterable[int]]]) -> PartitionsByTopic:
    """Sorted, with no repeats and no empty topic."""
    owned: dict[str, set[int]] = {}
    for topic, partitions in listed:
        owned.setdefault(topic, set()).update(partitions)
    return {topic: sorted(held) for topic, held in sorted(owned.items()) if held}


def without(partitions: PartitionsByTopic, others: PartitionsByTopic) -> PartitionsByTopic:
    left = (
        (topic, sorted({*numbers}.difference(others.get(topic, ()))))
        for topic, numbers in partitions.items()
        if numbers != others.get(topic)
    )
    return {topic: numbers for topic, numbers in left if numbers}


def state_named(text: str) -> GroupState:
    """Kafka's name for a group's state, in either protocol, as one of ours."""
    if text.lower() in ("empty", "dead"):
        return "empty"
    return "stable" if text.lower() == "stable" else "rebalancing"


def by_short_name(members: Iterable[SeenMember]) -> dict[str, SeenMember]:
    """Name each member as briefly as still tells it from the others."""
    spelt = [(spellings(member), member) for member in members]
    uses = Counter(name for names, _ in spelt for name in set(names))
    named = {
        next((name for name in names if uses[name] == 1), member.id): member
        for names, member in spelt
    }
    return {name: named[name] for name in sorted(named, key=_natural_order)}


def spellings(member: SeenMember) -> list[str]:
    """Names for a member, the shortest first."""
    short = []
    if match := CLASSIC_ID.fullmatch(member.id):
        short = [match[1], f"{match[1]}-{match[2]}"]
    elif member.client_id and CONSUMER_PROTOCOL_ID.fullmatch(member.id):
        short = [member.client_id, f"{member.client_id}-{member.id[:8]}"]
    names = [member.instance_id, *short, member.id]
    return [name for name in names if name]


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name), name
