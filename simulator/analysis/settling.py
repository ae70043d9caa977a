"""When a group has settled: every member holds its part of the latest target, and is content."""

from collections.abc import Mapping, Sequence

from simulator.trace import (
    AssignorFailed,
    Diverged,
    Event,
    GroupLoaded,
    Held,
    Incident,
    Inherited,
    MemberTarget,
    RebalanceStarted,
    Refused,
    RejoinRequested,
    Removed,
    Settled,
    Spinning,
    Started,
    Stopped,
    TargetComputed,
)


def marked(events: Sequence[Event], end_ms: int) -> list[Event]:
    """One group's events, with a `Settled` wherever it came to rest, and a final one at the end.

    A state that ends within its millisecond does not count, unless the scenario itself ended it.
    """
    group, result = _Progress(), []
    settled, pending = False, None
    for event in events:
        if pending and (event.at_ms > pending.at_ms or type(event) is Incident):
            result.append(pending)
            pending = None
        result.append(event)
        if group.follow(event):
            if not group.settled:
                settled, pending = False, None
            elif not settled:
                settled, pending = True, Settled(event.at_ms, group.name, final=False)
    if pending:
        result.append(pending)
    if settled:
        result.append(Settled(end_ms, group.name, final=True))
    return result


class _Progress:
    def __init__(self) -> None:
        self.name = ""
        self._running: set[str] = set()
        self._targets: dict[str, MemberTarget] = {}  # By member id.
        self._outdated = True  # The coordinator is at work on the next target.
        self._least_epoch = 0
        self._content: dict[str, Held] = {}  # What each holds, unless it wants something else.
        self._ready: set[str] = set()  # Those whose part of the target that is.
        self._replaced_id = ""

    @property
    def settled(self) -> bool:
        return not self._outdated and len(self._ready) == len(self._running) == len(self._targets)

    def follow(self, event: Event) -> bool:
        """Returns whether the event can have made a difference."""
        if type(event) is Held:
            if event.cause == "assigned":
                self._content[event.member] = event
                self._compare(event)
            else:
                self._unsettle(event.member)
        elif type(event) is RejoinRequested or type(event) is Refused:
            self._unsettle(event.member)
        elif type(event) is TargetComputed:
            self._aim_at(event)
        elif type(event) is Removed and event.cause == "replaced":
            self._replaced_id = event.member_id
        elif type(event) in (RebalanceStarted, Removed, AssignorFailed, Diverged):
            self._outdated = True
        elif type(event) is Started:
            self._running.add(event.member)
        elif type(event) is Stopped:
            self._running.discard(event.member)
            self._unsettle(event.member)
        elif type(event) is Inherited:
            self._unsettle(event.predecessor)
            if target := self._targets.pop(self._replaced_id, None):
                self._targets[event.member_id] = target._replace(member=event.member)
        elif type(event) is Spinning:  # It will never get anything better.
            if event.member_id in self._targets and event.epoch >= self._least_epoch:
                self._ready.add(event.member)
        elif type(event) is GroupLoaded:
            self._outdated = not self._targets
        else:
            return False
        return True

    def _aim_at(self, target: TargetComputed) -> None:
        self.name, self._outdated = target.group, False
        if target.changes is not None:
            self._apply(target.changes)
            return
        self._targets = {each.member_id: each for each in target.assignments}
        self._ready = set()
        if target.leader is not None:  # Every member must sync, whatever it holds.
            self._least_epoch = target.epoch
            return
        self._least_epoch = 0
        for member, held in self._content.items():
            part = self._targets.get(held.member_id)
            if part and part.partitions == held.partitions:
                self._ready.add(member)

    def _apply(self, changes: Mapping[str, MemberTarget | None]) -> None:
        members = []
        for member_id, part in changes.items():
            if before := self._targets.pop(member_id, None):
                members.append(before.member)
            if part:
                self._targets[member_id] = part
                members.append(part.member)
        for member in members:
            self._ready.discard(member)
            if held := self._content.get(member):
                self._compare(held)

    def _compare(self, held: Held) -> None:
        target = self._targets.get(held.member_id)
        if target and held.epoch >= self._least_epoch and held.partitions == target.partitions:
            self._ready.add(held.member)
        else:
            self._ready.discard(held.member)

    def _unsettle(self, member: str) -> None:
        self._content.pop(member, None)
        self._ready.discard(member)
