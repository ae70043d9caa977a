"""Snapshots of groups on a running cluster."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from simulator.common.wording import listing
from simulator.importers.cluster import LiveCluster
from simulator.importers.described import classic_group, consumer_group
from simulator.importers.snapshot import OffsetsByTopic, Sample, SeenGroup, SeenTopic, Snapshot

_METADATA_AGE_S = 30.0


class GroupReader:
    """Looks at some groups again and again, and decodes only what has changed."""

    def __init__(self, cluster: LiveCluster, names: Sequence[str]) -> None:
        self._cluster = cluster
        self._names = names
        self._described: dict[str, Any] = {}
        self._decoded: dict[str, SeenGroup] = {}
        self._notes: dict[str, list[str]] = {}
        self._committed_topics: dict[str, set[str]] = {name: set() for name in names}
        self._wanted: set[str] = set()
        self._looked_up_at = -_METADATA_AGE_S
        self.topics: dict[str, SeenTopic] = {}
        self.groups: dict[str, SeenGroup] = {}
        """A group is the same object for as long as the broker describes it the same."""

    def describe(self) -> None:
        changed = False
        for name in self._names:
            converted, described = self._cluster.describe(name)
            if described != self._described.get(name):
                changed, self._described[name] = True, described
                notes: list[str] = []
                decoded = (
                    consumer_group(described) if converted else classic_group(described, notes)
                )
                self._decoded[name], self._notes[name] = decoded, notes
        self._refresh(changed)

    def sample(self) -> dict[str, Sample]:
        # In this order, a commit lies past the end only if it really does.
        commits = {name: self._cluster.commits(name) for name in self._names}
        at_s = time.monotonic()
        topics = {name: set(offsets) for name, offsets in commits.items()}
        changed, self._committed_topics = topics != self._committed_topics, topics
        self._refresh(changed)
        ends = self._cluster.ends()
        return {
            name: Sample(_only(commits[name], group.topics), _only(ends, group.topics), at_s)
            for name, group in self.groups.items()
        }

    def snapshot(self, samples: dict[str, Sample]) -> Snapshot:
        starts, groups = self._cluster.starts(), {}
        notes = [note for each in self._notes.values() for note in each]
        if missing := sorted(self._wanted - self.topics.keys()):
            notes.append(f"left out topics that do not exist: {listing(missing)}")
        for name, group in self.groups.items():
            latest = samples[name]
            group = groups[name] = replace(group, lag=latest.lag(), latest=latest)
            group.starts = _only(starts, group.topics)
            if group.state == "rebalancing" and group.subscriptions_inferred:
                notes.append(
                    f"{name} is rebalancing, so the broker does not say what its members subscribe "
                    "to: took the topics that it has commits for"
                )
        return Snapshot(groups, self.topics, self._cluster.racks(), notes)

    def _refresh(self, changed: bool) -> None:
        named = {name: {*group.topics} for name, group in self._decoded.items()} if changed else {}
        wanted = set[str]().union(*named.values(), *self._committed_topics.values())
        stale = time.monotonic() - self._looked_up_at > _METADATA_AGE_S
        if stale or not wanted <= self._wanted or (changed and self._outgrown()):
            self._wanted = wanted if changed else self._wanted
            topics = self._cluster.topics(self._wanted)
            self._looked_up_at = time.monotonic()
            changed |= topics != self.topics
            self.topics = topics
        if changed:
            self.groups = {name: self._completed(group) for name, group in self._decoded.items()}

    def _outgrown(self) -> bool:
        """Whether a member owns a partition that is newer than our metadata."""
        return any(
            topic not in self.topics or held[-1] >= self.topics[topic].partitions
            for group in self._decoded.values()
            for member in group.members.values()
            for topic, held in member.owns.items()
        )

    def _completed(self, decoded: SeenGroup) -> SeenGroup:
        """With the topics that have commits, and without those that do not exist."""
        topics = self._committed_topics[decoded.name].union(decoded.topics) & self.topics.keys()
        members = {name: copy(member) for name, member in decoded.members.items()}
        group = replace(decoded, topics=sorted(topics), members=members)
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

    def unowned(self, group: SeenGroup) -> set[tuple[str, int]]:
        members = group.members.values()
        subscribed = frozenset[str]().union(*{member.topics for member in members})
        wanted = {(t, n) for t in subscribed for n in range(self.topics[t].partitions)}
        return wanted.difference(
            (t, n) for m in members for t, held in m.owns.items() for n in held
        )


def _only(offsets: OffsetsByTopic, topics: list[str]) -> OffsetsByTopic:
    return {topic: offsets[topic] for topic in topics if topic in offsets}
