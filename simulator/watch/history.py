"""What a watched group did. Times are milliseconds since the first look."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from simulator.importers.snapshot import Pace, PartitionsByTopic, SeenMember

Kind: TypeAlias = Literal[
    "start", "join", "leave", "timeout", "restart", "subscription", "topic", "protocol",
    "rebalance", "stable", "stalled", "lag", "unreachable",
]  # fmt: skip

_MOST_LAG_POINTS = 1_000


class Entry(NamedTuple):
    """One line of the story."""

    at_ms: int
    kind: Kind
    text: str
    member: str | None = None


@dataclass(eq=False, slots=True)
class Stay:
    """One member's time in the group, from a join to a departure. Its name outlives that."""

    name: str
    member: SeenMember
    """As last described in full."""
    joined_ms: int | None
    """None if it was there at the first look."""
    joined_with: frozenset[str] | None = None
    """Its first subscription, once that has been seen."""
    left_ms: int | None = None
    commits: int = 0
    """The samples in which it had committed."""
    committed_ms: int | None = None
    waiting_ms: int | None = None
    """Since when records have waited for it, with no commit."""
    silent_ms: int = 0
    """If it timed out: for how long it had committed nothing."""
    overtaken: bool = False
    """The next process of its name joined before this one timed out."""
    pace: Pace | None = None


class Ownership(NamedTuple):
    at_ms: int
    stay: Stay
    partitions: PartitionsByTopic
    epoch: int | None


class Resubscription(NamedTuple):
    at_ms: int
    stay: Stay
    topics: frozenset[str]


class Growth(NamedTuple):
    at_ms: int
    topic: str
    partitions: int


@dataclass(slots=True)
class Delay:
    """A time in which a member held up a rebalance, or committed nothing of some partitions."""

    stay: Stay
    start_ms: int
    end_ms: int
    partitions: PartitionsByTopic = field(default_factory=dict)
    reads_others: bool = False


@dataclass(slots=True)
class Rebalance:
    """From the group's last stable state to its next. A cooperative hand-over is one."""

    start_ms: int
    end_ms: int | None = None
    causes: list[str] = field(default_factory=list)
    changed_ms: int = 0
    """When its latest cause was seen."""
    moves: int = 0
    held_up: list[Delay] = field(default_factory=list)


@dataclass(slots=True)
class LagSeries:
    """Keeps the highest point of each stretch, and lengthens the stretches as time passes."""

    points: list[tuple[int, int]] = field(default_factory=list)
    _stretch_ms: int = 1

    def add(self, at_ms: int, lag: int) -> None:
        points, stretch = self.points, self._stretch_ms
        if points and points[-1][0] // stretch == at_ms // stretch:
            points[-1] = max(points[-1], (at_ms, lag), key=lambda point: point[1])
        else:
            points.append((at_ms, lag))
        if len(points) > _MOST_LAG_POINTS:
            self.points, self._stretch_ms = [], 4 * at_ms // _MOST_LAG_POINTS + 1
            for point in points:
                self.add(*point)


@dataclass(slots=True)
class History:
    entries: list[Entry] = field(default_factory=list)
    """All but the lines on lag, which would go on growing in a calm group."""
    stays: list[Stay] = field(default_factory=list)
    ownerships: list[Ownership] = field(default_factory=list)
    resubscriptions: list[Resubscription] = field(default_factory=list)
    growths: list[Growth] = field(default_factory=list)
    rebalances: list[Rebalance] = field(default_factory=list)
    stalls: list[Delay] = field(default_factory=list)
    unseen: list[tuple[int, int]] = field(default_factory=list)
    """The times in which the cluster did not answer."""
    lag: LagSeries = field(default_factory=LagSeries)
    end_ms: int = 0
