"""`single-owner`, `handover` and the `overlap` hazard.

A member counts as in the group unless the coordinator has removed it, or has formed a generation
without it. What it holds then is outside any assignor's control.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.tally import Tally
from simulator.common.wording import listing
from simulator.trace import (
    NOTHING,
    AssignmentSent,
    Event,
    GenerationFormed,
    GroupConverted,
    Held,
    MemberReconciled,
    Partition,
    Removed,
    TargetComputed,
)

_UNACCOUNTED = "in mid-rebalance when the group changed its protocol"


def check(events: Sequence[Event]) -> Iterator[Finding]:
    owners = _Owners()
    for event in events:
        if type(event) is Held:
            owners.on_held(event)
        elif type(event) is AssignmentSent:
            owners.on_sent(event)
        elif type(event) is TargetComputed:
            owners.on_target(event)
        elif type(event) is Removed:
            owners.on_removed(event)
        elif type(event) is GenerationFormed:
            owners.on_generation(event)
        elif type(event) is MemberReconciled:
            owners.on_reconciled(event)
        elif type(event) is GroupConverted:
            owners.on_converted(event)
    yield from owners.findings
    for (stale, why), (first, shared, successors) in owners.overlaps.items():
        message = (
            f"{name_partitions(shared)} went to {listing(sorted(successors))} while "
            f"{stale.member}, which was {why} and had yet to notice, could still work on it"
        )
        members = (stale.member, *sorted(successors))
        where = first.epoch, tuple(sorted(shared)), members
        yield Finding("overlap", first.at_ms, first.group, message, *where, hazard=True)


class _Overlap(NamedTuple):
    first: Held
    partitions: set[Partition]
    successors: set[str]


class _Owners:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.overlaps: dict[tuple[Held, str], _Overlap] = {}
        self._reconciling = False
        """The coordinator leads members to the target in steps, so each step is judged."""
        self._rightful = Tally()
        self._latest: dict[str, Held] = {}
        self._excluded: dict[str, tuple[Held, str]] = {}  # What each still holds, and why not.
        self._removed_ids: dict[str, str] = {}
        self._missed: dict[str, int] = {}  # The latest generation that each was absent from.
        self._reported: set[Partition] = set()
        self._sent: dict[str, AssignmentSent] = {}
        self._unaccounted: dict[str, AssignmentSent | None] = {}  # By id, with what it was sent.
        self._targeted = Tally()  # By member id. Kept for a broker's targets, which change little.

    def on_removed(self, event: Removed) -> None:
        why = "replaced" if event.cause == "replaced" else f"removed from the group ({event.cause})"
        self._removed_ids[event.member_id] = why
        held = self._latest.get(event.member)
        if held and held.member_id == event.member_id:
            self._exclude(held, why)

    def on_generation(self, event: GenerationFormed) -> None:
        for member in event.absent:
            self._missed[member] = event.generation
            if member in self._latest:
                self._exclude(self._latest[member], "absent from the join")

    def on_reconciled(self, event: MemberReconciled) -> None:
        """A member of the consumer protocol keeps its id when it is removed and joins again."""
        held = self._latest.get(event.member)
        if event.epoch < 0:
            self._removed_ids[event.member_id] = why = "away from the group"
            if held and held.member_id == event.member_id:
                self._exclude(held, why)
        else:
            self._removed_ids.pop(event.member_id, None)

    def on_converted(self, event: GroupConverted) -> None:
        self._missed.clear()
        if event.protocol == "classic":
            self._note_unaccounted()

    def _note_unaccounted(self) -> None:
        """A conversion takes each member to have its part of the target. It may have more."""
        for member, held in self._latest.items():
            sent = self._sent.get(member)
            member_id = sent.member_id if sent else held.member_id
            has = held.partitions | sent.partitions if sent else held.partitions
            if not has <= self._targeted.by_member.get(member_id, NOTHING):
                self._unaccounted[member_id] = sent
                if member not in self._excluded:
                    self._exclude(held, _UNACCOUNTED)

    def _exclude(self, held: Held, why: str) -> None:
        self._rightful.put(held.member, NOTHING)
        if held.partitions:
            self._excluded[held.member] = held, why

    def on_held(self, held: Held) -> None:
        member = held.member
        self._latest[member] = held
        self._excluded.pop(member, None)
        if held.member_id in self._removed_ids:
            self._exclude(held, self._removed_ids[held.member_id])
        elif self._is_unaccounted(held):
            self._exclude(held, _UNACCOUNTED)
        elif held.epoch < self._missed.get(member, held.epoch):
            self._exclude(held, "absent from the join")
        elif (clash := self._rightful.put(member, held.partitions)) and clash - self._reported:
            members = self._rightful.holders(clash)
            message = f"{listing(members)} hold {name_partitions(clash)} at the same time"
            self._report("single-owner", held, message, clash, members)
        for stale, why in self._excluded.values():
            others = self._rightful.by_member if stale is held else [member]
            for other in others:
                if shared := stale.partitions & self._rightful.by_member.get(other, NOTHING):
                    overlap = self.overlaps.setdefault((stale, why), _Overlap(held, set(), set()))
                    overlap.partitions.update(shared)
                    overlap.successors.add(other)

    def _is_unaccounted(self, held: Held) -> bool:
        """Until it holds what it was sent after the conversion."""
        latest = self._sent.get(held.member)
        if held.cause == "assigned" and self._unaccounted.get(held.member_id, latest) is not latest:
            del self._unaccounted[held.member_id]
        return held.member_id in self._unaccounted

    def on_target(self, target: TargetComputed) -> None:
        self._reported = set()
        if self._gives_twice(target):
            given = [part.partitions for part in target.assignments]
            counts = Counter(partition for partitions in given for partition in partitions)
            twice = frozenset(partition for partition, count in counts.items() if count > 1)
            members = sorted(part.member for part in target.assignments if part.partitions & twice)
            message = (
                f"{target.title} gives {name_partitions(twice)} to more than one "
                f"member: {listing(members)}"
            )
            self._report("single-owner", target, message, twice, members)
        self._reconciling = target.leader is None
        if self._reconciling and target.known is None:
            self._note_unaccounted()
        if self._rightful.taken and not self._reconciling:
            self._check_handover(target)

    def _gives_twice(self, target: TargetComputed) -> bool:
        """Whether it gives a partition to two members, and the target before did not."""
        if target.leader is not None:
            given = [part.partitions for part in target.assignments]
            return len(NOTHING.union(*given)) < sum(map(len, given))
        if target.changes is None:
            self._targeted = Tally()
        for member_id in target.changes or ():
            self._targeted.put(member_id, NOTHING)
        clashes = [self._targeted.put(part.member_id, part.partitions) for part in target.new_parts]
        return any(clashes)

    def on_sent(self, sent: AssignmentSent) -> None:
        self._sent[sent.member] = sent
        if not self._reconciling:
            return
        rightful = self._rightful
        gained = sent.partitions - rightful.by_member.get(sent.member, NOTHING)
        if gained and (partitions := (gained & rightful.taken) - self._reported):
            holders = rightful.holders(partitions)
            message = (
                f"the coordinator gives {name_partitions(partitions)} to {sent.member} before "
                f"{listing(holders)} can revoke it"
            )
            self._report("handover", sent, message, partitions, sorted({*holders, sent.member}))

    def _check_handover(self, target: TargetComputed) -> None:
        """Eager members let go before they join, so whatever is held now is held cooperatively."""
        rightful = self._rightful
        snatched: set[Partition] = set()
        takers = []
        for part in target.assignments:
            gained = part.partitions - rightful.by_member.get(part.member, NOTHING)
            if gained and (taken := (gained & rightful.taken) - self._reported):
                snatched |= taken
                takers.append(part.member)
        if partitions := frozenset(snatched):
            holders = rightful.holders(partitions)
            message = (
                f"{target.title} gives {name_partitions(partitions)} to "
                f"{listing(sorted(takers))} before {listing(holders)} can revoke it: a "
                "cooperative assignor must give a moving partition to nobody for one rebalance"
            )
            self._report("handover", target, message, partitions, sorted({*holders, *takers}))

    def _report(
        self,
        rule: str,
        event: Held | TargetComputed | AssignmentSent,
        message: str,
        partitions: frozenset[Partition],
        members: Sequence[str],
    ) -> None:
        self._reported |= partitions
        self.findings.append(
            Finding(
                rule,
                event.at_ms,
                event.group,
                message,
                event.epoch,
                tuple(sorted(partitions)),
                tuple(members),
            )
        )
