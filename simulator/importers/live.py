"""Snapshots of groups on a running cluster."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from simulator.common.wording import listing
from simulator.importers.cluster import Cluster
from simulator.importers.described import classic_group, consumer_group
from simulator.importers.rates import Meter
from simulator.importers.snapshot import Advance, Offsets, Sample, SeenGroup, SeenTopic, Snapshot

SECOND_LOOK_S = 6.0
"""Longer than the 5 seconds between a client's automatic commits."""
_SAMPLE_EVERY_S = 0.2
_METADATA_AGE_S = 30.0
_LAG_WORTH_A_SECOND_LOOK = 1_000
_BACKLOG_WORTH_TIMING = 100


class Reader:
    """Looks at some groups again and again, and decodes only what has changed."""

    def __init__(self, cluster: Cluster, names: Sequence[str]) -> None:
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
                    f"{name} hides its subscriptions while it rebalances: took them from commits"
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


def _only(offsets: Offsets, topics: list[str]) -> Offsets:
    return {topic: offsets[topic] for topic in topics if topic in offsets}


class Sampling(NamedTuple):
    seconds: float
    only_in_doubt: bool = False
    """Sample only if one look is not enough to judge a group."""
    longest: float = 0
    """Go on until this, while a backlog has yet to show how fast the members are."""


def read_cluster(
    cluster: Cluster, names: Sequence[str], sampling: Sampling, advance: Advance
) -> Snapshot:
    reader = Reader(cluster, names)
    reader.describe()
    first = latest = reader.sample()
    at_first = {name: group.members for name, group in reader.groups.items()}
    seconds = sampling.seconds
    if sampling.only_in_doubt and not any(_in_doubt(reader, name, first[name]) for name in names):
        seconds = 0
    meters = {name: Meter() for name in names}
    started = looked_at = time.monotonic()
    while True:
        for name, group in reader.groups.items():
            if group.state != "stable":
                meters[name].interrupt()
            meters[name].add(latest[name], group.members.values())
        if looked_at >= started + seconds:
            slow = (_too_soon(group, meters[name]) for name, group in reader.groups.items())
            if seconds >= sampling.longest or not any(slow):
                break
            seconds = min(sampling.longest, seconds + 1)
        # A large group takes the cluster longer to answer, and is asked less often.
        pause = max(_SAMPLE_EVERY_S, time.monotonic() - looked_at)
        time.sleep(max(0, min(pause, started + seconds - time.monotonic())))
        advance(min(1, (time.monotonic() - looked_at) / seconds))
        looked_at = time.monotonic()
        reader.describe()
        latest = reader.sample()
    snapshot = reader.snapshot(latest)
    for name, group in snapshot.groups.items():
        if latest is not first:
            group.earlier, group.rates = first[name], meters[name].rates()
        if group.members != at_first[name] and reader.unowned(group):
            group.state = "rebalancing"
    return snapshot


def _too_soon(group: SeenGroup, meter: Meter) -> bool:
    """Whether members are behind, and have committed too few times to be timed well."""
    rates, members = meter.rates(), group.members.values()
    if rates is None or any(pace.sure for pace in rates.members.values()):
        return False
    owned = ((topic, n) for m in members for topic, numbers in m.owns.items() for n in numbers)
    backlog = sum(rates.backlog.get(topic, {}).get(number, 0) for topic, number in owned)
    return backlog >= max(_BACKLOG_WORTH_TIMING, sum(rates.arriving(m.owns) for m in members))


def _in_doubt(reader: Reader, name: str, sample: Sample) -> bool:
    group = reader.groups[name]
    if group.state != "stable":
        return group.state == "empty" and bool(sample.committed)
    lag = 0
    for topic, ends in sample.ends.items():
        committed = sample.committed.get(topic, {})
        if any(end and number not in committed for number, end in ends.items()):
            return True
        lag += sum(abs(ends[number] - committed[number]) for number in ends.keys() & committed)
    return lag >= _LAG_WORTH_A_SECOND_LOOK or bool(reader.unowned(group))
