"""What an audit finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias

from simulator.analysis.findings import Finding
from simulator.common.plain import plain
from simulator.importers.snapshot import GroupState, OldestUnread, Protocol

Health: TypeAlias = Literal["healthy", "warning", "rebalancing", "broken"]
BEST_FIRST: tuple[Health, ...] = ("healthy", "warning", "rebalancing", "broken")


class Move(NamedTuple):
    topic: str
    partition: int
    source: str | None
    target: str


@dataclass(frozen=True, slots=True)
class Bottleneck:
    """Members whose subscriptions keep them from an even share, whatever the assignor."""

    kind: Literal["overloaded", "starved"]
    """`overloaded`: nobody else reads these topics. `starved`: they read no other topics."""
    topics: Sequence[str]
    members: Sequence[str]
    partitions: int


@dataclass(frozen=True, slots=True)
class MemberLoad:
    id: str
    host: str
    instance_id: str | None
    rack: str | None
    owns: Mapping[str, Sequence[int]]
    partitions: int
    lag: int | None
    """None if none of its partitions has a known lag."""
    best: int | None
    """Its count in the best balance; None unless the group is stable."""
    client: str | None
    revoking: Mapping[str, Sequence[int]]
    """What it has been told to give up, and has yet to confirm."""
    epoch: int | None
    target: Mapping[str, Sequence[int]] | None
    """Like `epoch`, None unless the group is on the consumer protocol."""


@dataclass(frozen=True, slots=True)
class BestBalance:
    """The fewest and the most partitions on a member: now, and at best."""

    fewest: int
    most: int
    best_fewest: int
    best_most: int
    moves: Sequence[Move]
    """The fewest moves that reach the best balance."""
    bottlenecks: Sequence[Bottleneck]
    unread: Sequence[Move]
    """An owner for each partition that has none."""

    @property
    def steps(self) -> list[Move]:
        """All that it takes to reach the best balance."""
        return [*self.unread, *self.moves]


@dataclass(frozen=True, slots=True)
class GroupAudit:
    name: str
    state: GroupState
    strategy: str | None
    fixed_layout: bool
    """Its strategy would give this layout again, so only another one can make the moves."""
    protocol: Protocol
    epoch: int | None
    assignment_epoch: int | None
    subscriptions_inferred: bool
    topics: Mapping[str, int]
    """Topic -> partition count."""
    members: Mapping[str, MemberLoad]
    lag: Mapping[str, Mapping[int, int]]
    """Topic -> partition -> lag, where it is known."""
    uncommitted: int
    """The records on partitions with no commit, which `lag` leaves out."""
    oldest: OldestUnread | None
    """None if no record waits, or its age is unknown."""
    catch_up_s: float | None
    """Infinite if a member is not gaining. None if none is behind, or it could not be timed."""
    balance: BestBalance | None
    """None unless the group is stable."""
    violations: Sequence[Finding]
    """The group is broken."""
    hazards: Sequence[Finding]
    """Warnings."""

    @property
    def status(self) -> Health:
        if self.violations:
            return "broken"
        if self.state == "rebalancing":
            return "rebalancing"
        return "warning" if self.hazards else "healthy"

    @property
    def total_lag(self) -> int | None:
        return sum(sum(lags.values()) for lags in self.lag.values()) if self.lag else None

    @property
    def severity(self) -> tuple[int, bool, int]:
        """More is worse. A group with no members may have been stopped on purpose."""
        return BEST_FIRST.index(self.status), bool(self.members), self.total_lag or 0

    def to_json(self) -> dict[str, Any]:
        balance = self.balance and plain(self.balance) | {
            "moves": [move._asdict() for move in self.balance.moves],
            "unread": [move._asdict() for move in self.balance.unread],
            "bottlenecks": [plain(bottleneck) for bottleneck in self.balance.bottlenecks],
        }
        return {
            "status": self.status,
            "state": self.state,
            "strategy": self.strategy,
            "protocol": self.protocol,
            "epoch": self.epoch,
            "assignment_epoch": self.assignment_epoch,
            "subscriptions_inferred": self.subscriptions_inferred,
            "topics": self.topics,
            "lag": self.total_lag,
            "uncommitted": self.uncommitted,
            "oldest_unread": self.oldest and self.oldest._asdict(),
            "catching_up": None if self.catch_up_s is None else self.catch_up_s < inf,
            "catch_up_s": None if self.catch_up_s == inf else self.catch_up_s,
            "members": {name: plain(member) for name, member in self.members.items()},
            "balance": balance,
        }


@dataclass(frozen=True, slots=True)
class Audit:
    groups: Mapping[str, GroupAudit]
    notes: Sequence[str]
    """What was inferred, and what could not be known."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """Of a whole cluster's groups, those that could not be judged, and why."""

    @property
    def worst(self) -> GroupAudit:
        return max(self.groups.values(), key=lambda group: group.severity)

    def worst_first(self) -> "Audit":
        groups = sorted(self.groups.values(), key=lambda group: group.severity, reverse=True)
        return Audit({group.name: group for group in groups}, self.notes, self.skipped)

    @property
    def status(self) -> Health:
        return self.worst.status

    @property
    def ok(self) -> bool:
        return self.status != "broken"

    @property
    def violations(self) -> list[Finding]:
        return [finding for group in self.groups.values() for finding in group.violations]

    @property
    def hazards(self) -> list[Finding]:
        return [finding for group in self.groups.values() for finding in group.hazards]

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "status": self.status,
            "violations": [finding.to_json() for finding in self.violations],
            "hazards": [finding.to_json() for finding in self.hazards],
            "groups": {name: group.to_json() for name, group in self.groups.items()},
            "skipped": dict(self.skipped),
            "notes": list(self.notes),
        }
