"""The members of a consumer-protocol group, and the steps that take each to its target."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from assignors.network.messages import STATIC_LEAVE_EPOCH, Join
from simulator import trace
from simulator.engine.coordinator.effects import Step
from simulator.engine.coordinator.members import MemberIndex
from simulator.engine.messages import Connection
from simulator.engine.metadata import topic_set
from simulator.trace import NOTHING, MemberState, Partition, Partitions


@dataclass(slots=True, eq=False)
class ConsumerGroupMember:
    member_id: str
    connection: Connection
    instance_id: str | None
    topics: tuple[str, ...] = ()
    rack: str | None = None
    remote_assignor: str | None = None
    rebalance_timeout_ms: int = 0
    join: Join | None = None
    """Its latest request, if it speaks the classic protocol."""
    epoch: int = 0
    previous_epoch: int = 0
    state: MemberState = "STABLE"
    target: Partitions = NOTHING
    assigned: Partitions = NOTHING
    revoking: Partitions = NOTHING
    deadlines: dict[trace.Removal, object] = field(default_factory=dict)
    """The timers that are running, by what they would remove it for."""

    @property
    def name(self) -> str:
        return self.connection.client_id


class ConsumerMembers(MemberIndex[ConsumerGroupMember]):
    """Who is in the group, and who has which partition. No partition goes out while it has one."""

    def __init__(self, group: str, step: Step) -> None:
        super().__init__()
        self.classic: dict[ConsumerGroupMember, None] = {}
        self.short_of_target: dict[ConsumerGroupMember, None] = {}
        self._group = group
        self._step = step
        self._owners: dict[
            Partition, tuple[ConsumerGroupMember, int]
        ] = {}  # And since which epoch.
        self._waiting: dict[Partition, dict[ConsumerGroupMember, None]] = defaultdict(dict)

    def add(self, member: ConsumerGroupMember) -> None:
        super().add(member)
        if member.join:
            self.classic[member] = None
        self._owners |= dict.fromkeys(member.assigned | member.revoking, (member, member.epoch))

    def remove(self, member: ConsumerGroupMember) -> None:
        super().remove(member)
        self.classic.pop(member, None)
        self.short_of_target.pop(member, None)
        self._release(member, member.assigned | member.revoking)

    def reconcile(
        self,
        member: ConsumerGroupMember,
        assignment_epoch: int,
        existing: Container[str],
        owned: Partitions | None,
        *,
        resubscribed: bool,
    ) -> bool:
        """Take one step towards the target, and say whether the member changed.

        `owned` is what it has just reported. None means that nothing is new since the last report.
        """
        revoking = member.state == "UNREVOKED_PARTITIONS" and _owns_any(owned, member.revoking)
        if revoking or (member.state == "STABLE" and member.epoch == assignment_epoch):
            return resubscribed and self._drop_topics(member, existing, owned)
        wanted = _of_topics(member.target, member.topics, existing)
        surplus = member.assigned - wanted
        if surplus and _owns_any(owned, surplus):
            kept = member.assigned - surplus
            return self._become(member, member.epoch, "UNREVOKED_PARTITIONS", kept, surplus)
        unreleased = [p for p in wanted - member.assigned - member.revoking if p in self._owners]
        if not unreleased:
            return self._become(member, assignment_epoch, "STABLE", wanted, NOTHING)
        for partition in unreleased:
            self._waiting[partition][member] = None
        free = wanted.difference(unreleased)
        return self._become(member, assignment_epoch, "UNRELEASED_PARTITIONS", free, NOTHING)

    def _drop_topics(
        self, member: ConsumerGroupMember, existing: Container[str], owned: Partitions | None
    ) -> bool:
        """What it no longer subscribes to is revoked without waiting for a target."""
        kept = _of_topics(member.assigned, member.topics, existing)
        revoking = member.revoking | (member.assigned - kept)
        if kept != member.assigned and _owns_any(owned, revoking):
            return self._become(member, member.epoch, "UNREVOKED_PARTITIONS", kept, revoking)
        return self._become(member, member.epoch, member.state, kept, member.revoking)

    def set_aside(self, member: ConsumerGroupMember) -> None:
        """A static member has left. What it was assigned waits for its successor."""
        self._become(member, STATIC_LEAVE_EPOCH, member.state, member.assigned, NOTHING)

    def _become(
        self,
        member: ConsumerGroupMember,
        epoch: int,
        state: MemberState,
        assigned: Partitions,
        revoking: Partitions,
    ) -> bool:
        if assigned == member.target:
            self.short_of_target.pop(member, None)
        else:
            self.short_of_target[member] = None
        before = member.epoch, member.state, member.assigned, member.revoking
        if (epoch, state, assigned, revoking) == before:
            return False
        had = member.assigned | member.revoking
        self._release(member, had - assigned - revoking)
        self._owners |= dict.fromkeys(assigned - had, (member, epoch))
        if epoch != member.epoch:
            member.previous_epoch = member.epoch
        member.epoch, member.state = epoch, state
        member.assigned, member.revoking = assigned, revoking
        self.note(member)
        return True

    def note(self, member: ConsumerGroupMember) -> None:
        """Tell the trace what the coordinator now stores of the member."""
        stored = member.epoch, member.state, member.assigned, member.revoking
        step, name, member_id = self._step, member.name, member.member_id
        step.emit(trace.MemberReconciled(step.now, self._group, name, member_id, *stored))

    def _release(self, member: ConsumerGroupMember, partitions: Partitions) -> None:
        waiting: dict[ConsumerGroupMember, None] = {}
        for partition in sorted(partitions):
            # A classic leader may have given it to two members before the group was converted.
            if partition in self._owners and self._owners[partition][0] is member:
                del self._owners[partition]
                waiting |= self._waiting.pop(partition, {})
        if waiting:
            self._step.alert([each.connection for each in waiting])

    def awaits_release(self, member: ConsumerGroupMember) -> bool:
        """Whether anybody still has a partition of its target."""
        return any(partition in self._owners for partition in member.target - member.assigned)

    def had_since(self, member: ConsumerGroupMember, partition: Partition, epoch: int) -> bool:
        """Whether it has had the partition, or been revoking it, from that epoch on."""
        owner, since = self._owners.get(partition, (None, 0))
        return owner is member and since <= epoch


def _owns_any(owned: Partitions | None, partitions: Partitions) -> bool:
    return owned is None or not owned.isdisjoint(partitions)


def _of_topics(
    partitions: Partitions, topics: tuple[str, ...], existing: Container[str]
) -> Partitions:
    """The same object if all are of topics that exist and are subscribed, as is usual."""
    subscribed = topic_set(topics)
    others = [p for p in partitions if p[0] not in subscribed or p[0] not in existing]
    return partitions.difference(others) if others else partitions
