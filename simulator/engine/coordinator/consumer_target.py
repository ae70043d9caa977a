"""A consumer-protocol group's epoch, and the target assignment that the broker computes for it."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import TypeAlias

from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.coordinator.consumer_members import ConsumerGroupMember
from simulator.engine.coordinator.effects import Step
from simulator.engine.interfaces import Amendments, GroupSpec, MemberSpec
from simulator.engine.metadata import Metadata, Snapshot
from simulator.trace import NOTHING, MemberTarget, Partitions
from simulator.trace.versions import VersionedTable

DEFAULT_ASSIGNOR = "uniform"

Assign: TypeAlias = Callable[[str, int, GroupSpec], tuple[str, Mapping[str, Partitions]]]
"""From the assignor that was voted for and the group epoch, to who really ran and its result."""


class Target:
    """Kept up to date member by member, so that one change to a large group costs little."""

    def __init__(
        self,
        group: str,
        step: Step,
        choices: Choices,
        assign: Assign,
        snapshot: Snapshot,
        interval_ms: int,
    ) -> None:
        self.group_epoch = self.assignment_epoch = 1
        self.due_ms = 0
        """When the assignment interval allows the next one."""
        self.snapshot = snapshot
        self.changed_topic: str | None = None
        """A subscribed topic that is no longer as it was in the group epoch."""
        self._group = group
        self._step = step
        self._choices = choices
        self._assign = assign
        self._interval_ms = interval_ms
        self._members: dict[str, ConsumerGroupMember] = {}
        self._specs: dict[str, MemberSpec] = {}
        self._partitions: dict[str, Partitions] = {}
        self._ranks: dict[str, int] = {}  # In order of arrival.
        self._arrivals = count()
        self._author: str | None = None  # The assignor whose result the latest target is.
        self._traced = VersionedTable[MemberTarget]()
        self._touched: dict[str, None] = {}  # The ids whose entry in `_traced` is out of date.
        self._votes: Counter[str] = Counter()
        self._subscriptions: Counter[tuple[str, ...]] = Counter()
        self._metadata: Metadata | None = None  # For the subscribed topics, if worked out.
        self._counts: Mapping[str, int] = {}
        self._epoch_snapshot = snapshot
        self._topic_ids = dict(snapshot.topic_ids)  # As of the latest target, deleted ones too.

    @property
    def outdated(self) -> bool:
        return self.group_epoch > self.assignment_epoch

    @property
    def assignor(self) -> str:
        """The one that most members ask for."""
        most = max(self._votes.values(), default=0)
        winners = sorted(name for name, votes in self._votes.items() if votes and votes == most)
        if len(winners) > 1:
            return self._choices.break_tie(self._group, self.group_epoch, winners)
        return winners[0] if winners else DEFAULT_ASSIGNOR

    def add(self, member: ConsumerGroupMember) -> None:
        """To change a member's subscription or vote, `remove` it first and add it again."""
        self._members[member.member_id] = member
        self._ranks[member.member_id] = next(self._arrivals)
        self._describe(member)
        if member.remote_assignor:
            self._votes[member.remote_assignor] += 1
        if member.topics not in self._subscriptions:
            self._metadata = None
        self._subscriptions[member.topics] += 1

    def remove(self, member: ConsumerGroupMember) -> None:
        member_id = member.member_id
        del self._members[member_id], self._specs[member_id], self._partitions[member_id]
        del self._ranks[member_id]
        self._touched[member_id] = None
        if member.remote_assignor:
            self._votes[member.remote_assignor] -= 1
        self._subscriptions[member.topics] -= 1
        if not self._subscriptions[member.topics]:
            del self._subscriptions[member.topics]
            self._metadata = None

    def _describe(self, member: ConsumerGroupMember) -> None:
        member_id = member.member_id
        self._specs[member_id] = MemberSpec(
            member.topics, member.instance_id, member.rack, member.target
        )
        self._partitions[member_id] = member.target
        self._touched[member_id] = None

    def on_metadata(self, snapshot: Snapshot) -> None:
        before, self.snapshot, self._metadata = self._epoch_snapshot, snapshot, None
        topics = sorted(self._subscribed().topics)
        then, now = before.counts(topics), snapshot.counts(topics)
        self.changed_topic = None
        for topic in topics:
            made_anew = before.topic_ids.get(topic) != snapshot.topic_ids.get(topic)
            if made_anew or then[topic] != now[topic]:
                self.changed_topic = topic
                break

    def _subscribed(self) -> Metadata:
        if self._metadata is None:
            self._metadata = Metadata(self.snapshot, frozenset[str]().union(*self._subscriptions))
            self._counts = self.snapshot.existing(sorted(self._metadata.topics))
        return self._metadata

    def raise_epoch(self, reason: str) -> None:
        step = self._step
        if self._members and not self.outdated:
            step.emit(trace.RebalanceStarted(step.now, self._group, reason))
        self.group_epoch += 1
        self._epoch_snapshot, self.changed_topic = self.snapshot, None
        step.emit(trace.GroupEpochRaised(step.now, self._group, self.group_epoch))
        if not self._members:
            self.assignment_epoch, self.due_ms = self.group_epoch, 0

    def take_over(self, epoch: int, assignor: str) -> None:
        """What the members that were added have is the target of this epoch."""
        self.group_epoch = self.assignment_epoch = epoch
        self._note(assignor, computed=False)

    def compute(self) -> list[ConsumerGroupMember]:
        """Returns the members whose part is new."""
        metadata = self._subscribed()
        if metadata.snapshot.topic_ids.items() - self._topic_ids.items():
            self._forget_namesakes()
        voted = self.assignor
        changed = self._touched if voted == self._author else None
        spec = GroupSpec(self._specs, metadata, self._topic_ids, changed)
        assignor, result = self._assign(voted, self.group_epoch, spec)
        computed = result
        if isinstance(result, Amendments):
            computed = ChainMap(result, self._partitions)
        chosen = self._choices.target(self._group, self.group_epoch, computed)
        self._author = voted if chosen is computed else None
        concerned: Iterable[str] = self._members
        if self._author and isinstance(result, Amendments):
            concerned = sorted(result, key=self._ranks.__getitem__)
        for member_id in concerned:
            member = self._members[member_id]
            if (target := chosen.get(member_id, NOTHING)) != member.target:
                member.target = target
                self._describe(member)
        self.assignment_epoch = self.group_epoch
        self.due_ms = self._step.now + self._interval_ms
        return self._note(assignor, computed=True)

    def _forget_namesakes(self) -> None:
        """A target names topics by id, so nobody has any of a topic that was made anew."""
        ids, known = self.snapshot.topic_ids, self._topic_ids
        if anew := {topic for topic in ids.keys() & known.keys() if ids[topic] != known[topic]}:
            for member in self._members.values():
                member.target = frozenset(p for p in member.target if p[0] not in anew)
                self._describe(member)
        known.update(ids)

    def _note(self, assignor: str, *, computed: bool) -> list[ConsumerGroupMember]:
        first = not self._traced.rows
        changes: dict[str, MemberTarget | None] = dict.fromkeys(self._touched)
        present = [self._members[key] for key in changes if key in self._members]
        for member in present:
            part = MemberTarget(member.name, member.member_id, member.topics, member.target)
            changes[member.member_id] = part
        for member_id, changed in changes.items():
            self._traced.put(member_id, changed)
        self._touched = {}
        self._step.emit(
            trace.TargetComputed(
                self._step.now,
                self._group,
                self.assignment_epoch,
                assignor,
                None,
                self._traced.version(),
                self._counts if computed else None,
                self.snapshot.brokers,
                None if first else changes,
            )
        )
        return present
