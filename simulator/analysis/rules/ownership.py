"""`single-owner`, `handover` and the `overlap` hazard.

A member is in good standing unless the coordinator has removed it, or has formed a generation
without it. What it holds then is outside any assignor's control.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.tally import Tally
from simulator.common.wording import listing
from simulator.trace import (
    NOTHING,
    AssignmentSent,
    Event,
    GenerationFormed,
    Held,
    Partition,
    Removed,
    TargetComputed,
)


def check(events: Sequence[Event]) -> Iterator[Finding]:
    owners = _Owners()
    for event in events:
        if type(event) is Held:
            owners.on_held(event)
        elif type(event) is AssignmentSent:
            if owners.reconciling:
                owners.on_sent(event)
        elif type(event) is TargetComputed:
            owners.on_target(event)
        elif type(event) is Removed:
            owners.on_removed(event)
        elif type(event) is GenerationFormed:
            owners.on_generation(event)
    yield from owners.findings
    for (stale, why), (first, shared, successors) in owners.overlaps.items():
        message = (
            f"{name_partitions(shared)} went to {listing(sorted(successors))} while "
            f"{stale.member}, which was {why} and had yet to notice, could still work on it"
        )
        members = (stale.member, *sorted(successors))
        where = first.epoch, tuple(sorted(shared)), members
        yield Finding("overlap", first.at_ms, first.group, message, *where, hazard=True)


class _Owners:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.overlaps: dict[tuple[Held, str], tuple[Held, set[Partition], set[str]]] = {}
        self.reconciling = False
        """The coordinator leads members to the target in steps, so each step is judged."""
        self._rightful = Tally()
        self._latest: dict[str, Held] = {}
        self._excluded: dict[str, tuple[Held, str]] = {}  # What each still holds, and why not.
        self._removed_ids: dict[str, str] = {}
        self._missed: dict[str, int] = {}  # The latest generation that each was absent from.
        self._reported: set[Partition] = set()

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

    def _exclude(self, held: Held, why: str) -> None:
        self._rightful.put(held.member, NOTHING)
        if held.partitions:
            self._excluded[held.member] = held, why

    def on_held(self, held: Held) -> None:
        member = held.member
        self._latest[member] = held
        if self._excluded:
            self._excluded.pop(member, None)
        if held.member_id in self._removed_ids:
            self._exclude(held, self._removed_ids[held.member_id])
        elif held.epoch < self._missed.get(member, held.epoch):
            self._exclude(held, "absent from the join")
        elif (clash := self._rightful.put(member, held.partitions)) and clash - self._reported:
            members = self._rightful.holders(clash)
            message = f"{listing(members)} hold {name_partitions(clash)} at the same time"
            self._report("single-owner", held, message, clash, members)
        for stale, why in self._excluded.values():
            for other in self._rightful.by_member if stale is held else [member]:
                if shared := stale.partitions & self._rightful.by_member.get(other, NOTHING):
                    overlap = self.overlaps.setdefault((stale, why), (held, set(), set()))
                    overlap[1].update(shared)
                    overlap[2].add(other)

    def on_target(self, plan: TargetComputed) -> None:
        self._reported = set()
        given = [share.partitions for share in plan.assignments]
        if len(NOTHING.union(*given)) < sum(map(len, given)):
            counts = Counter(partition for partitions in given for partition in partitions)
            twice = frozenset(partition for partition, count in counts.items() if count > 1)
            members = sorted(share.member for share in plan.assignments if share.partitions & twice)
            message = (
                f"{plan.title} gives {name_partitions(twice)} to more than one "
                f"member: {listing(members)}"
            )
            self._report("single-owner", plan, message, twice, members)
        self.reconciling = plan.leader is None
        if self._rightful.taken and not self.reconciling:
            self._check_handover(plan)

    def on_sent(self, sent: AssignmentSent) -> None:
        rightful = self._rightful
        gained = sent.partitions - rightful.by_member.get(sent.member, NOTHING)
        if gained and (partitions := (gained & rightful.taken) - self._reported):
            holders = rightful.holders(partitions)
            message = (
                f"the coordinator gives {name_partitions(partitions)} to {sent.member} before "
                f"{listing(holders)} can revoke it"
            )
            self._report("handover", sent, message, partitions, sorted({*holders, sent.member}))

    def _check_handover(self, plan: TargetComputed) -> None:
        """Eager members let go before they join, so whatever is held now is held cooperatively."""
        rightful = self._rightful
        snatched: set[Partition] = set()
        takers = []
        for share in plan.assignments:
            gained = share.partitions - rightful.by_member.get(share.member, NOTHING)
            if gained and (taken := (gained & rightful.taken) - self._reported):
                snatched |= taken
                takers.append(share.member)
        if partitions := frozenset(snatched):
            holders = rightful.holders(partitions)
            message = (
                f"{plan.title} gives {name_partitions(partitions)} to "
                f"{listing(sorted(takers))} before {listing(holders)} can revoke it: a "
                "cooperative assignor must give a moving partition to nobody for one rebalance"
            )
            self._report("handover", plan, message, partitions, sorted({*holders, *takers}))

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
