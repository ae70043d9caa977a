"""Writes a real group's trace, and gives its members names that outlive a restart."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, count
from operator import attrgetter

from simulator import trace
from simulator.common.wording import listing
from simulator.diagnosis.history import SUBSCRIPTION_CHANGED, Entry, EntryKind
from simulator.importers.snapshot import SeenMember, spellings


@dataclass(eq=False, slots=True)
class RecordedMember:
    """One member id, from its join to its removal."""

    name: str
    seen: SeenMember
    joined_ms: int | None
    """None if it was there at the start."""
    first_event: int
    """Where in the trace it joined."""
    holds: trace.Partitions = trace.NOTHING
    topics: frozenset[str] | None = None

    @property
    def origin(self) -> tuple[str, str]:
        return _origin(self.seen)


def _origin(seen: SeenMember) -> tuple[str, str]:
    """What stays the same when a process restarts."""
    if seen.instance_id:
        return seen.instance_id, ""
    return (seen.client_id, seen.host) if seen.client_id or seen.host else (seen.id, "")


class Recorder:
    """Everything happens at `now_ms`, which the caller moves on."""

    def __init__(self, group: str, tell: Callable[[Entry], None] | None = None) -> None:
        self.group, self._tell = group, tell
        self.now_ms = 0
        self.events: list[trace.Event] = []
        self.present: dict[str, RecordedMember] = {}
        self.everyone: dict[str, RecordedMember] = {}
        """Like `present`, by member id."""
        self.rebalancing_since: int | None = None
        self.causes: list[str] = []
        """What has happened that no rebalance has taken up yet."""
        self._found: list[trace.Event] = []
        self._names: set[str] = set()
        self._free_names: dict[tuple[str, str], list[str]] = {}
        """By origin, the names of members that have gone."""
        self._stable_owners: dict[trace.Partition, RecordedMember] = {}
        self._reassigned: dict[RecordedMember, None] = {}
        self._awaited: dict[str, None] = {}

    def finish(self) -> trace.Trace:
        later = sorted(self.events, key=attrgetter("at_ms"))
        return trace.Trace([*self._found, *later], self.now_ms)

    def say(self, kind: EntryKind, text: str, member: RecordedMember | None = None) -> None:
        """Add a line to the timeline."""
        name = member.name if member else None
        self.events.append(trace.Incident(self.now_ms, self.group, name, kind, text))
        if self._tell:
            self._tell(Entry(self.now_ms, kind, text, name))

    def cause(
        self, kind: EntryKind, text: str, member: RecordedMember | None = None, detail: str = ""
    ) -> None:
        """Say something that makes the group rebalance."""
        self.causes.append(text)
        self.say(kind, text + detail, member)

    def find(self, seen: SeenMember, name: str | None = None) -> RecordedMember:
        """Add a member that has been there from the start."""
        return self._add(seen, self._new_name(seen, name), None)

    def admit(self, seen: SeenMember, name: str | None = None) -> tuple[RecordedMember, bool]:
        """Add a member that joins now, and say whether it has been in the group before."""
        free = self._free_names.get(_origin(seen))
        again, name = bool(free), free.pop() if free else self._new_name(seen, name)
        return self._add(seen, name, self.now_ms), again

    def _add(self, seen: SeenMember, name: str, joined_ms: int | None) -> RecordedMember:
        member = RecordedMember(name, seen, joined_ms, len(self.events))
        self.present[seen.id] = self.everyone[seen.id] = member
        self._names.add(name)
        joined = trace.Joined(joined_ms or 0, self.group, name, seen.id, joined_ms is None)
        (self._found if joined.at_start else self.events).append(joined)
        return member

    def _new_name(self, seen: SeenMember, wanted: str | None) -> str:
        names = chain([wanted], spellings(seen), (f"{seen.id}-{number}" for number in count(2)))
        return next(name for name in names if name and name not in self._names)

    def remove(self, member: RecordedMember, cause: trace.Removal) -> None:
        self.hold(member, trace.NOTHING)
        del self.present[member.seen.id]
        self._free_names.setdefault(member.origin, []).append(member.name)
        removed = trace.Removed(self.now_ms, self.group, member.name, member.seen.id, cause)
        self.events.append(removed)

    def replace(
        self, member: RecordedMember, seen: SeenMember, cause: trace.Removal = "leave"
    ) -> RecordedMember:
        """A static member's next process takes its place, and its partitions, at once."""
        holds = member.holds
        self.remove(member, cause)
        successor, _ = self.admit(replace(seen, instance_id=member.seen.instance_id))
        self.hold(successor, holds)
        self.say("restart", f"{member.name} restarted, as a static member", successor)
        return successor

    def pass_name_on(self, removed: RecordedMember, since_ms: int) -> str:
        """If its next process has joined since then, rename that. Returns the words for it."""
        for heir in self.present.values():
            newer = heir.joined_ms is not None and heir.joined_ms >= since_ms
            if newer and heir.origin == removed.origin:
                break
        else:
            return ""
        name, heir.name = heir.name, removed.name
        self._free_names[removed.origin].remove(removed.name)
        for place in range(heir.first_event, len(self.events)):
            event = self.events[place]
            if getattr(event, "member", None) == name:
                self.events[place] = event._replace(member=heir.name)  # type: ignore[call-arg]
        self._write_holdings(heir, None)
        return f"; {name} is its next process, and takes its name"

    def subscribe(self, member: RecordedMember, topics: frozenset[str]) -> None:
        before, member.topics = member.topics, topics
        if topics == before:
            return
        event = trace.Subscribed(self.now_ms, self.group, member.name, tuple(sorted(topics)))
        self.events.append(event)
        if before is not None:
            text = f"{member.name} subscribed to {listing(event.topics) or 'nothing'}"
            self.ask_to_rejoin(member, SUBSCRIPTION_CHANGED)
            self.cause("subscription", text, member)

    def ask_to_rejoin(self, member: RecordedMember, reason: str) -> None:
        self.events.append(trace.RejoinRequested(self.now_ms, self.group, member.name, reason))

    def hold(
        self, member: RecordedMember, partitions: trace.Partitions, epoch: int | None = None
    ) -> None:
        if partitions != member.holds:
            member.holds, self._reassigned[member] = partitions, None
            self._write_holdings(member, epoch)

    def _write_holdings(self, member: RecordedMember, epoch: int | None) -> None:
        who = self.group, member.name, member.seen.id
        known = -1 if epoch is None else epoch
        self.events.append(trace.Held(self.now_ms, *who, known, member.holds, "assigned"))

    def rebalance(self) -> None:
        """Start a rebalance, unless one is going on, and put the latest causes down to it."""
        if self.rebalancing_since is None:
            self.rebalancing_since, self.causes = self.now_ms, self.causes or [""]
        self.events += [trace.RebalanceStarted(self.now_ms, self.group, why) for why in self.causes]
        self.causes = []

    def held_up(self, member: RecordedMember, since_ms: int, until_ms: int) -> None:
        who = self.group, member.name, member.seen.id
        self.events.append(trace.HeldUp(self.now_ms, *who, since_ms, until_ms))
        if self.rebalancing_since is not None:
            self._awaited[member.name] = None

    def count_moves(self) -> int:
        """How many partitions have changed owner since the last call."""
        moves = 0
        for member in self._reassigned:
            for partition in member.holds:
                moves += self._stable_owners.get(partition, member).name != member.name
                self._stable_owners[partition] = member
        self._reassigned.clear()
        return moves

    def end_rebalance(self, moves: int, outcome: str) -> None:
        self.events.append(trace.Rebalanced(self.now_ms, self.group, moves))
        if outcome and self._awaited:
            outcome += f"; it waited for {listing(self._awaited)}"
        self.rebalancing_since, self._awaited = None, {}
        if outcome:
            self.say("stable", outcome)
