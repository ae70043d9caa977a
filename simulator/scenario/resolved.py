"""A scenario as the engine reads it: checked, with settings merged and shorthands expanded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from simulator.errors import Place
from simulator.scenario.guesses import Guess, caveats, unknown_keys
from simulator.scenario.plugins import PluginKind
from simulator.scenario.settings import (
    ClusterSettings,
    Expect,
    Plugin,
    ProducerSettings,
    Record,
    Settings,
)


@dataclass(frozen=True, slots=True)
class ScenarioMember:
    """One consumer process."""

    name: str
    topics: tuple[str, ...]
    """Sorted and distinct. Some may not exist yet."""
    instance_id: str | None
    settings: Settings
    """The group's, under its own. Read the subscription and instance id from above."""


@dataclass(frozen=True, slots=True)
class ScenarioGroup:
    name: str
    members: Mapping[str, ScenarioMember]
    """Those that are there at time 0."""
    assignment: Mapping[str, Mapping[str, Sequence[int]]] | None
    """Member -> topic -> partitions, for every member, if the group starts settled."""
    lag: Mapping[str, Sequence[int]]
    """Topic -> unread records in each of its partitions at time 0."""
    guessed: Sequence[Guess] = ()

    def topics(self) -> set[str]:
        """Those that its members subscribe to at time 0. Some may not exist yet."""
        subscriptions = {member.topics for member in self.members.values()}
        return set[str]().union(*subscriptions)


@dataclass(frozen=True, slots=True)
class ScenarioTopic:
    name: str
    partitions: int
    placement: Sequence[tuple[int, ...]]
    min_insync_replicas: int
    unclean_election: bool

    def replicas(self, partition: int) -> tuple[int, ...]:
        """Broker ids, preferred leader first. Holds for partitions that are added later too."""
        return self.placement[partition % len(self.placement)]


@dataclass(frozen=True, slots=True)
class ScenarioProducer:
    name: str
    settings: ProducerSettings
    stop_ms: int
    """Generated records are sent from `settings.start_ms` up to, but not at, this time."""
    records: Sequence[tuple[int, Record]] | None
    """Listed records with their times, in order; None if records are generated."""
    place: Place
    partition_rates: Sequence[float] = ()
    """Records a second for each partition, if it sends steady traffic with no keys."""
    hot_key_shares: Sequence[float] = ()
    """For each partition of such traffic, if the scenario says."""


@dataclass(frozen=True, slots=True)
class _Event:
    at_ms: int
    place: Place = field(default=Place(), kw_only=True, compare=False)
    verb: str = field(default="", kw_only=True, compare=False)
    """The verb that was written, such as `rolling_restart` for one of its joins."""


@dataclass(frozen=True, slots=True)
class Join(_Event):
    """A new process starts. None of that name is running."""

    group: str
    member: ScenarioMember


@dataclass(frozen=True, slots=True)
class MemberEvent(_Event):
    """Something happens to a process that the scenario has started and not stopped."""

    group: str
    member: str


@dataclass(frozen=True, slots=True)
class Leave(MemberEvent):
    """It closes cleanly."""


@dataclass(frozen=True, slots=True)
class Crash(MemberEvent):
    """It dies without a word."""


@dataclass(frozen=True, slots=True)
class Stall(MemberEvent):
    """It freezes, heartbeats included."""

    for_ms: int


@dataclass(frozen=True, slots=True)
class SlowPoll(MemberEvent):
    """It stops polling, while its heartbeats go on."""

    for_ms: int


@dataclass(frozen=True, slots=True)
class Cut(MemberEvent):
    """It cannot reach the coordinator, and keeps working."""

    for_ms: int


@dataclass(frozen=True, slots=True)
class Subscribe(MemberEvent):
    topics: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Failover(_Event):
    """The group has no coordinator for a while, then a new one."""

    group: str
    for_ms: int


@dataclass(frozen=True, slots=True)
class CreateTopic(_Event):
    topic: ScenarioTopic


@dataclass(frozen=True, slots=True)
class GrowTopic(_Event):
    topic: str
    partitions: int
    """The new count."""


@dataclass(frozen=True, slots=True)
class DeleteTopic(_Event):
    topic: str


@dataclass(frozen=True, slots=True)
class CrashBroker(_Event):
    broker: int


@dataclass(frozen=True, slots=True)
class StartBroker(_Event):
    broker: int


Event: TypeAlias = (
    Join
    | Leave
    | Crash
    | Stall
    | SlowPoll
    | Cut
    | Subscribe
    | Failover
    | CreateTopic
    | GrowTopic
    | DeleteTopic
    | CrashBroker
    | StartBroker
)


@dataclass(frozen=True, slots=True)
class Scenario:
    """A scenario that has been read and checked, with its defaults filled in."""

    name: str
    description: str
    seed: int
    cluster: ClusterSettings
    brokers: Mapping[int, str | None]
    """Broker id -> rack."""
    topics: Mapping[str, ScenarioTopic]
    """Those that exist at time 0."""
    groups: Mapping[str, ScenarioGroup]
    producers: Mapping[str, ScenarioProducer]
    events: Sequence[Event]
    """In order of time. Each is possible when its turn comes."""
    until_ms: int
    """When the last event is past and the last producer has stopped."""
    expect: Expect
    written: Mapping[str, Any] = field(repr=False, compare=False)
    """The plain data that it was built from, to change and build again, or to dump."""
    plugins: Sequence[tuple[PluginKind, Plugin, Place]] = field(
        default=(), repr=False, compare=False
    )
    """Where it names a plug-in whose arguments may be wrong. Only building one can tell."""

    def partition_counts(self, group: str) -> dict[str, int]:
        """Of the topics that the group reads at time 0."""
        existing = self.groups[group].topics() & self.topics.keys()
        return {topic: self.topics[topic].partitions for topic in existing}

    def topics_with_records(self) -> list[str]:
        """Those that a producer writes to, or that a group starts with a lag on."""
        written_to = [producer.settings.topic for producer in self.producers.values()]
        lagging = [topic for group in self.groups.values() for topic in group.lag]
        return list(dict.fromkeys([*written_to, *lagging]))

    def caveats(self) -> list[str]:
        """What is only a guess, in sentences."""
        sentences = caveats({name: group.guessed for name, group in self.groups.items()})
        if groups := [name for name in self.groups if self._orders_unknown_keys(name)]:
            sentences.append(unknown_keys(groups))
        return sentences

    def _orders_unknown_keys(self, group: str) -> bool:
        """Whether a member has `order_by: key` for counted records whose keys are not given."""
        producers = self.producers.values()
        counted = {topic for topic, lags in self.groups[group].lag.items() if any(lags)}
        counted.update(each.settings.topic for each in producers if each.partition_rates)
        counted.difference_update(each.settings.topic for each in producers if each.hot_key_shares)
        return any(
            member.settings.order_by == "key" and not counted.isdisjoint(member.topics)
            for member in self.everyone(group)
        )

    def everyone(self, group: str | None = None) -> Iterator[ScenarioMember]:
        """Each process that starts, in one group or in all. A restart lists a member again."""
        groups = self.groups.values() if group is None else [self.groups[group]]
        for each in groups:
            yield from each.members.values()
        for event in self.events:
            if isinstance(event, Join) and group in (None, event.group):
                yield event.member
