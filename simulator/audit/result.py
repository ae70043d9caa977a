"""What an audit finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from simulator.common.plain import plain
from simulator.importers.snapshot import State

Status: TypeAlias = Literal["healthy", "warning", "rebalancing", "broken"]
BEST_FIRST: tuple[Status, ...] = ("healthy", "warning", "rebalancing", "broken")


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    group: str
    message: str
    partitions: Mapping[str, Sequence[int]] = field(default_factory=dict)
    members: Sequence[str] = ()


class Move(NamedTuple):
    topic: str
    partition: int
    source: str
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


@dataclass(frozen=True, slots=True)
class Balance:
    """The fewest and the most partitions on a member: now, and at best."""

    fewest: int
    most: int
    best_fewest: int
    best_most: int
    moves: Sequence[Move]
    """The fewest moves that reach the best balance."""
    bottlenecks: Sequence[Bottleneck]


@dataclass(frozen=True, slots=True)
class GroupAudit:
    name: str
    state: State
    strategy: str | None
    subscriptions_inferred: bool
    topics: Mapping[str, int]
    """Topic -> partition count."""
    members: Mapping[str, MemberLoad]
    lag: Mapping[str, Mapping[int, int]]
    """Topic -> partition -> lag, where it is known."""
    balance: Balance | None
    """None unless the group is stable."""
    violations: Sequence[Finding]
    """The group is broken: `single-owner`, `coverage` or `subscribed`."""
    hazards: Sequence[Finding]
    """Warnings: `idle`, `imbalance`, `bottleneck`, `lumped`, `lag-skew` or `abandoned`."""

    @property
    def status(self) -> Status:
        if self.state == "rebalancing":
            return "rebalancing"
        return "broken" if self.violations else "warning" if self.hazards else "healthy"

    @property
    def total_lag(self) -> int | None:
        return sum(sum(lags.values()) for lags in self.lag.values()) if self.lag else None

    def to_json(self) -> dict[str, Any]:
        balance = self.balance and plain(self.balance) | {
            "moves": [move._asdict() for move in self.balance.moves],
            "bottlenecks": [plain(bottleneck) for bottleneck in self.balance.bottlenecks],
        }
        return {
            "status": self.status,
            "state": self.state,
            "strategy": self.strategy,
            "subscriptions_inferred": self.subscriptions_inferred,
            "topics": self.topics,
            "lag": self.total_lag,
            "members": {name: plain(member) for name, member in self.members.items()},
            "balance": balance,
        }


@dataclass(frozen=True, slots=True)
class Audit:
    groups: Mapping[str, GroupAudit]
    notes: Sequence[str]
    """What was inferred, and what could not be known."""

    @property
    def status(self) -> Status:
        """That of the worst group."""
        return max((group.status for group in self.groups.values()), key=BEST_FIRST.index)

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
            "violations": [{"at_ms": 0, **plain(finding)} for finding in self.violations],
            "hazards": [{"at_ms": 0, **plain(finding)} for finding in self.hazards],
            "groups": {name: group.to_json() for name, group in self.groups.items()},
            "notes": list(self.notes),
        }
