"""Snapshots of groups on a running cluster."""

import time
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TypeVar

from kafka import errors

from assignors.network.messages import EARLIEST, LATEST
from simulator.common.wording import listing
from simulator.importers.cluster import (
    GroupDescription,
    LiveCluster,
    NoSuchGroupError,
    NotConsumersError,
)
from simulator.importers.described import classic_group, consumer_group
from simulator.importers.snapshot import (
    OffsetsByTopic,
    Sample,
    SeenGroup,
    SeenTopic,
    Snapshot,
)

T = TypeVar("T")

UNUSED = "no members and no commits"
"""Why a group is not judged among a whole cluster's."""
_METADATA_AGE_S = 30.0


@dataclass
class _Known:
    """What the cluster last said of one group."""

    description: GroupDescription
    decoded: SeenGroup
    notes: list[str]
    committed_topics: set[str] = field(default_factory=set)

    @property
    def topics(self) -> set[str]:
        return self.committed_topics.union(self.decoded.topics)


class GroupReader:
    """Describes some groups again and again, and decodes only what has changed.

    With no `names` it reads all, and puts one that it cannot read in `skipped` instead of raising.
    """

    def __init__(self, cluster: LiveCluster, names: Collection[str] | None) -> None:
        self._cluster = cluster
        self._all = names is None
        self._names = None if names is None else dict.fromkeys(names)
        self._known: dict[str, _Known] = {}
        self._changed: set[str] = set()
        self._wanted: set[str] = set()
        self._unreadable_topics: dict[str, Exception] = {}
        self._looked_up_at = -_METADATA_AGE_S
        self.topics: dict[str, SeenTopic] = {}
        self.groups: dict[str, SeenGroup] = {}
        """A group is the same object for as long as the broker describes it the same."""
        self.skipped: dict[str, Exception] = {}

    def list_again(self) -> None:
        """Have the next `describe` find new groups, and try those that were skipped."""
        if self._all:
            self._names = None

    def describe(self) -> None:
        if self._names is None:
            listed = self._cluster.groups()
            self.skipped = {name: error for name, error in listed.items() if error}
            # A group that was deleted is no longer listed, and is still asked for once.
            self._names = dict.fromkeys(sorted({*listed, *self._known} - {*self.skipped}))
        for name, description in self._answered(self._cluster.describe(self._names)):
            known = self._known.get(name)
            if known is None or description != known.description:
                self._changed.add(name)
                notes: list[str] = []
                if description.consumer_protocol:
                    decoded = consumer_group(description.reply)
                else:
                    decoded = classic_group(description.reply, notes)
                committed = known.committed_topics if known else set()
                self._known[name] = _Known(description, decoded, notes, committed)
        self._refresh()

    def sample(self, names: Collection[str] | None = None) -> dict[str, Sample]:
        """Of these groups, or of all."""
        # In this order, a commit lies past the end only if it really does.
        commits = dict(self._answered(self._cluster.admin.commits(names or self.groups)))
        at_s = time.monotonic()
        for name, offsets in commits.items():
            if offsets.keys() != self._known[name].committed_topics:
                self._known[name].committed_topics = set(offsets)
                self._changed.add(name)
        self._refresh()
        groups = {name: self.groups[name] for name in commits if name in self.groups}
        topics = {topic: self.topics[topic] for group in groups.values() for topic in group.topics}
        log_ends = self._cluster.offsets(topics, LATEST)
        return {
            name: Sample(_only(commits[name], group.topics), _only(log_ends, group.topics), at_s)
            for name, group in groups.items()
        }

    def snapshot(self, samples: dict[str, Sample]) -> Snapshot:
        starts, groups, notes = self._cluster.offsets(self.topics, EARLIEST), {}, []
        missing = self._wanted - self.topics.keys() - self._unreadable_topics.keys()
        if missing:
            notes.append(f"left out topics that do not exist: {listing(sorted(missing))}")
        for name, group in self.groups.items():
            notes += self._known[name].notes
            latest = samples[name]
            group = groups[name] = replace(group, lag=latest.lag(), latest=latest)
            group.starts = _only(starts, group.topics)
            if group.state == "rebalancing" and group.subscriptions_inferred:
                notes.append(
                    f"{name} is rebalancing, so the broker does not say what its members subscribe "
                    "to: took the topics that it has commits for"
                )
        snapshot = Snapshot(groups, self.topics, dict(self._cluster.admin.racks), notes)
        snapshot.skipped = {name: why_skipped(error) for name, error in self.skipped.items()}
        return snapshot

    def unowned(self, group: SeenGroup) -> set[tuple[str, int]]:
        members = group.members.values()
        subscribed = frozenset[str]().union(*{member.topics for member in members})
        wanted = {(t, n) for t in subscribed for n in range(self.topics[t].partitions)}
        return wanted.difference(
            (t, n) for m in members for t, held in m.owns.items() for n in held
        )

    def _answered(self, answers: Mapping[str, T | Exception]) -> Iterator[tuple[str, T]]:
        failures = [each for each in answers.values() if isinstance(each, errors.RetriableError)]
        if failures and len(failures) == len(answers):
            raise failures[0]  # It is the cluster that fails, and not some groups.
        for name, answer in answers.items():
            if isinstance(answer, Exception):
                self._skip(name, answer)
            else:
                yield name, answer

    def _skip(self, name: str, error: Exception) -> None:
        if not self._all:
            raise self._cluster.not_found(name) if isinstance(error, NoSuchGroupError) else error
        self.skipped[name] = error
        self._known.pop(name, None)
        self.groups.pop(name, None)
        if self._names:
            self._names.pop(name, None)

    def _refresh(self) -> None:
        """Bring `topics` and `groups` up to date."""
        now, changed = time.monotonic(), self._changed & self._known.keys()
        stale = now - self._looked_up_at > _METADATA_AGE_S
        if stale or any(self._outgrown(self._known[name]) for name in changed):
            wanted = set[str]().union(*(known.topics for known in self._known.values()))
            found, before = self._cluster.topics(wanted), self.topics
            self._wanted, self._looked_up_at = wanted, now
            self.topics = {t: each for t, each in found.items() if isinstance(each, SeenTopic)}
            self._unreadable_topics = {t: e for t, e in found.items() if isinstance(e, Exception)}
            differing = {t for t in wanted if self.topics.get(t) != before.get(t)}
            changed |= {name for name, known in self._known.items() if known.topics & differing}
        for name in sorted(changed):
            known = self._known[name]
            if unreadable := sorted(self._unreadable_topics.keys() & known.topics):
                self._skip(name, self._unreadable_topics[unreadable[0]])
            else:
                self.groups[name] = self._completed(known)
        self._changed.clear()

    def _outgrown(self, known: _Known) -> bool:
        """Whether a group has a topic or a partition that is newer than our metadata."""
        return not known.topics <= self._wanted or any(
            topic not in self.topics or held[-1] >= self.topics[topic].partitions
            for member in known.decoded.members.values()
            for topic, held in member.owns.items()
        )

    def _completed(self, known: _Known) -> SeenGroup:
        """With the topics that have commits, and without those that do not exist."""
        topics = {topic for topic in known.topics if topic in self.topics}
        members = {name: copy(member) for name, member in known.decoded.members.items()}
        group = replace(known.decoded, topics=sorted(topics), members=members)
        hidden = group.state == "rebalancing" and group.protocol == "classic"
        subscriptions = {member.topics for member in members.values()}
        existing = {each: frozenset(topics if hidden else topics & each) for each in subscriptions}
        for member in members.values():
            member.topics = existing[member.topics]
        if group.state == "stable" and self._handing_over(group):
            group.state = "rebalancing"
        return group

    def _handing_over(self, group: SeenGroup) -> bool:
        """Between the two rebalances of a cooperative hand-over, the broker says `Stable`."""
        revoked = [
            (topic, number)
            for member in group.members.values()
            for topic, numbers in member.revoking.items()
            for number in numbers
        ]
        return bool(revoked) and not self.unowned(group).isdisjoint(revoked)


def why_skipped(error: Exception) -> str:
    if isinstance(error, NotConsumersError):
        return f"{error.kind} group"
    if isinstance(error, NoSuchGroupError):
        return "deleted"
    if isinstance(error, errors.AuthorizationError):
        return "not authorized"
    return f"unreadable ({type(error).__name__})"


def _only(offsets: OffsetsByTopic, topics: list[str]) -> OffsetsByTopic:
    return {topic: offsets[topic] for topic in topics if topic in offsets}
