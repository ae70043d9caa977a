"""A real group's trace, read back as memberships and rebalances."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypeVar, cast

from simulator import trace

E = TypeVar("E", bound=trace.Event)
EntryKind: TypeAlias = Literal[
    "start", "join", "leave", "timeout", "restart", "subscription", "topic", "protocol", "rejoin",
    "rebalance", "stable", "stalled", "lag", "unreachable", "coordinator",
]  # fmt: skip

TOO_LATE = ("join timeout", "sync timeout", "rebalance timeout")
"""The removals of a member that has held up a rebalance."""
SUBSCRIPTION_CHANGED = "its subscription changed"
"""The reason of a `RejoinRequested`."""
CAUSED_ELSEWHERE = "another member asked for it"
"""The cause of a rebalance, for a member that only took part in it."""


class Entry(NamedTuple):
    """One line of the timeline."""

    at_ms: int
    kind: EntryKind
    text: str
    member: str | None = None


@dataclass(eq=False, slots=True)
class Membership:
    """One member id's time in the group. Its name outlives that."""

    name: str
    member_id: str
    joined_ms: int | None
    """None if it was there at the start."""
    left_ms: int | None = None
    removal: trace.Removal | None = None
    silent_ms: int = 0
    """For how long before its removal it had done nothing, if that is known."""
    committed: bool = False
    successor: "Membership | None" = None
    """The next of its name."""
    subscriptions: list[trace.Subscribed] = field(default_factory=list)
    delays: list[trace.HeldUp | trace.Stalled] = field(default_factory=list)

    @property
    def resumed(self) -> bool:
        """It left and came back as the same member id, so its process had kept running."""
        return bool(self.successor and self.successor.member_id == self.member_id)

    @property
    def overtaken(self) -> bool:
        """The next process of its name joined before this one was removed."""
        return bool(self.successor and (self.successor.joined_ms or 0) < (self.left_ms or 0))


@dataclass(slots=True)
class SeenRebalance:
    """From the group's last stable state to its next."""

    start_ms: int
    changed_ms: int
    """When its latest cause was seen."""
    end_ms: int | None = None
    causes: list[str] = field(default_factory=list)
    moves: int = 0
    held_up: list[trace.HeldUp] = field(default_factory=list)


class GroupHistory:
    def __init__(self, written: trace.Trace) -> None:
        self.end_ms = written.end_ms
        self.memberships: list[Membership] = []
        self.by_name: dict[str, list[Membership]] = {}
        self.rebalances: list[SeenRebalance] = []
        self._by_id: dict[str, Membership] = {}
        self._by_type: dict[type, list[trace.Event]] = defaultdict(list)
        for event in written.events:
            kind = type(event)
            self._by_type[kind].append(event)
            if kind is not trace.Logged and kind is not trace.Incident:  # These are most.
                self._read(event)

    def all(self, kind: type[E]) -> list[E]:
        """The events of one type."""
        return cast("list[E]", self._by_type[kind])

    @property
    def entries(self) -> list[Entry]:
        incidents = self.all(trace.Incident)
        return [Entry(e.at_ms, cast("EntryKind", e.kind), e.text, e.member) for e in incidents]

    def _read(self, event: trace.Event) -> None:
        if type(event) is trace.Joined:
            self._join(event)
        elif type(event) is trace.RebalanceStarted:
            self._add_cause(event)
        elif type(event) is trace.Rebalanced:
            self.rebalances[-1].end_ms, self.rebalances[-1].moves = event.at_ms, event.moves
        elif type(event) is trace.Removed:
            membership = self._by_id[event.member_id]
            membership.left_ms, membership.removal = event.at_ms, event.cause
        elif type(event) is trace.Silent:
            self._by_id[event.member_id].silent_ms = event.at_ms - event.since_ms
        elif type(event) is trace.Committed:
            self._by_id[event.member_id].committed = True
        elif type(event) is trace.Subscribed:
            self.by_name[event.member][-1].subscriptions.append(event)
        elif type(event) is trace.Stalled:
            self._by_id[event.member_id].delays.append(event)
        elif type(event) is trace.HeldUp:
            self._by_id[event.member_id].delays.append(event)
            self.rebalances[-1].held_up.append(event)

    def _join(self, event: trace.Joined) -> None:
        joined_ms = None if event.at_start else event.at_ms
        membership = Membership(event.member, event.member_id, joined_ms)
        namesakes = self.by_name.setdefault(event.member, [])
        if namesakes:
            namesakes[-1].successor = membership
        namesakes.append(membership)
        self.memberships.append(membership)
        self._by_id[event.member_id] = membership

    def _add_cause(self, event: trace.RebalanceStarted) -> None:
        if not self.rebalances or self.rebalances[-1].end_ms is not None:
            self.rebalances.append(SeenRebalance(event.at_ms, event.at_ms))
        rebalance = self.rebalances[-1]
        rebalance.changed_ms = event.at_ms
        if rebalance.causes == [CAUSED_ELSEWHERE]:
            rebalance.causes.clear()
        if event.reason:
            rebalance.causes.append(event.reason)
