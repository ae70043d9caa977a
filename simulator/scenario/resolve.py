"""From a scenario as written to the scenario that the engine reads."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from pydantic import ValidationError

from simulator import limits
from simulator.errors import InputError, Place, quote
from simulator.scenario.complaints import complaint
from simulator.scenario.document import Document, GroupSection
from simulator.scenario.durations import DAY_MS
from simulator.scenario.members import GroupMembers
from simulator.scenario.plugins import PluginKind, check_name
from simulator.scenario.resolved import Scenario, ScenarioGroup, ScenarioProducer
from simulator.scenario.settings import Plugin, ProducerSettings, Record, Settings
from simulator.scenario.source import ScenarioSource
from simulator.scenario.starting import StartingAssignment
from simulator.scenario.timeline import Timeline
from simulator.scenario.topology import Topology

VERSION = 1
_KEYS_OF_STEADY_TRAFFIC = {"topic", "partition_rates", "hot_key_share", "start_ms", "until_ms"}
_PRODUCE_WITHOUT_EVENTS_MS = 60_000


def resolve(source: ScenarioSource) -> Scenario:
    """Check a scenario whole, merge its settings and expand its shorthands."""
    if not isinstance(source.data, dict):
        found = "empty" if source.data is None else "no scenario"
        raise InputError(
            f"this is {found}: a scenario has `topics:` and `groups:`, "
            "and `groupsim import` makes one from the output of Kafka's tools",
            source.place(),
        )
    version = source.data.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"this is a version {version} scenario, and this release reads up to {VERSION}: "
            "upgrade kafka-assignors",
            source.place("version"),
        )
    if isinstance(events := source.data.get("events"), list):
        limits.EVENTS.check(len(events), source.place("events"))
    try:
        document = Document.model_validate(source.data)
    except ValidationError as failure:
        raise complaint(failure, source) from None
    return _Resolver(document, source).scenario()


class _Resolver:
    def __init__(self, document: Document, source: ScenarioSource) -> None:
        self.document = document
        self.source = source
        with self.at("topics"):
            self.topology = Topology(document)
        self.totals: Counter[limits.Limit] = Counter()
        self.members_by_group: dict[str, GroupMembers] = {}
        self.plugins: list[tuple[PluginKind, Plugin, Place]] = []
        self.owned = 0
        self.lagging = 0

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Gives errors from inside it this place, unless they know a closer one."""
        try:
            yield
        except InputError as error:
            raise InputError(error.message, error.place or self.source.place(*path)) from None

    def scenario(self) -> Scenario:
        document, source = self.document, self.source
        topics = {}
        for name, settings in document.topics.items():
            with self.at("topics", name):
                topics[name] = self.topology.create(name, settings)
        groups = {name: self.group(name, section) for name, section in document.groups.items()}
        for index, event in enumerate(document.events):
            if isinstance(event, Settings):
                self.check_settings(event, "events", index)
        events = Timeline(self.topology, self.members_by_group).play(
            (event, source.place("events", index)) for index, event in enumerate(document.events)
        )
        last_ms = events[-1].at_ms if events else 0
        producers = {}
        for name, producer in document.producers.items():
            with self.at("producers", name):
                producers[name] = self.producer(name, producer, last_ms)
        return Scenario(
            name=PurePath(source.file).stem if source.file else "scenario",
            description=document.description,
            seed=document.seed,
            cluster=document.cluster,
            brokers=self.topology.brokers,
            topics=topics,
            groups=groups,
            producers=producers,
            events=events,
            until_ms=max(last_ms, document.until_ms or 0, *(p.stop_ms for p in producers.values())),
            expect=document.expect,
            written=source.data,
            plugins=self.plugins,
        )

    def check_settings(self, settings: Settings, *path: str | int) -> None:
        if settings.topics is not None:
            with self.at(*path, "topics"):
                self.topology.subscription(settings.topics)
        if "assignor" in settings.model_fields_set:
            for index, entry in enumerate(settings.assignor):
                self.check_plugin(entry, "assignor", *path, "assignor", index)

    def check_plugin(self, entry: Plugin, kind: PluginKind, *path: str | int) -> None:
        with self.at(*path):
            check_name(entry.name, kind)
            for join in _items(entry.arguments.get("together")):
                for topic in _items(join):
                    self.topology.require_topic(str(topic))
        if entry.arguments or kind == "partitioner":
            self.plugins.append((kind, entry, self.source.place(*path)))

    def group(self, name: str, section: GroupSection) -> ScenarioGroup:
        self.check_settings(section, "groups", name)
        if section.instance_id is not None:
            raise InputError(
                "members that share an instance id fence each other: "
                "give each its own, or write `static: true` here",
                self.source.place("groups", name, "instance_id"),
            )
        group = self.members_by_group[name] = GroupMembers(
            name, section, self.topology, self.totals
        )
        start = StartingAssignment(self.topology, self.spend_owned)
        for key, written in section.members.items():
            path = ("groups", name, "members", key)
            self.check_settings(written, *path)
            with self.at(*path):
                if written.count is None:
                    member = group.start(key, written.overrides())
                elif written.owns is None:
                    list(group.start_many(key, written.count, written.overrides()))
                else:
                    raise InputError("`owns` is for one member: drop `count`, and list each")
            if written.owns is not None:
                with self.at(*path, "owns"):
                    start.add_member(member, written.owns)
        members = dict(group.known)
        if section.owners:
            with self.at("groups", name, "owners"):
                start.number_members(list(members.values()))
        for topic, places in section.owners.items():
            with self.at("groups", name, "owners", topic):
                start.add_topic(topic, places)
        lag = {}
        for topic, numbers in section.lag.items():
            with self.at("groups", name, "lag", topic):
                lag[topic] = self.lag(topic, numbers)
        everyone = {key: start.assignments.get(key, {}) for key in members}
        return ScenarioGroup(
            name, members, everyone if start.assignments else None, lag, section.guessed
        )

    def spend_owned(self, partitions: int) -> None:
        self.owned += partitions
        limits.OWNED.check(self.owned)

    def lag(self, topic: str, text: str) -> list[int]:
        size, given = self.topology.size(topic), text.count(",") + 1
        if given not in (1, size):
            raise InputError(f"give one lag for all of {quote(topic)} or {size}, not {given}")
        self.lagging += size
        limits.OWNED.check(self.lagging)
        try:
            lags = [int(number) for number in text.split(",")] * (size // given)
        except ValueError:
            raise InputError(f"{quote(text)} is not a lag: write like 12 or [12, 0, 21]") from None
        if min(lags) < 0:
            raise InputError("a lag cannot be negative: write 0")
        self.spend(limits.COUNTED_RECORDS, sum(lags))
        return lags

    def spend(self, limit: limits.Limit, amount: float) -> None:
        self.totals[limit] += int(amount)
        limit.check(self.totals[limit])

    def partition_rates(self, name: str, settings: ProducerSettings, text: str) -> list[float]:
        topic, written = settings.topic, settings.model_fields_set
        if extra := sorted(written - _KEYS_OF_STEADY_TRAFFIC):
            key = extra[0].removesuffix("_ms")
            raise InputError(f"`partition_rates` go straight into the log: drop `{key}`")
        if topic not in self.document.topics:
            raise InputError(
                f"`partition_rates` are for a topic under `topics`, not {quote(topic)}"
            )
        for other, producer in self.document.producers.items():
            if other != name and producer.topic == topic:
                raise InputError(
                    f"{quote(other)} writes to {quote(topic)} too: with `partition_rates`, "
                    "a topic has one producer"
                )
        rates = self.for_each_partition(topic, text, "rate", "5 or [5, 0, 1.5]")
        if not all(rate == 0 or 1e-6 <= rate <= 1e12 for rate in rates):
            raise InputError("a rate is 0, or between 0.000001 and a million million")
        return rates

    def hot_key_shares(self, topic: str, text: str) -> list[float]:
        shares = self.for_each_partition(topic, text, "share", "0.2 or [0.2, 0, 1]")
        if not all(0 <= share <= 1 for share in shares):
            raise InputError("a share is from 0 to 1: write 0.2 for a fifth of the records")
        return shares

    def for_each_partition(self, topic: str, text: str, noun: str, example: str) -> list[float]:
        size, given = self.document.topics[topic].partitions, text.count(",") + 1
        if given not in (1, size):
            raise InputError(f"give one {noun} for all of {quote(topic)} or {size}, not {given}")
        try:
            return [float(number) for number in text.split(",")] * (size // given)
        except ValueError:
            raise InputError(f"{quote(text)} is not a {noun}: write like {example}") from None

    def producer(self, name: str, settings: ProducerSettings, last_ms: int) -> ScenarioProducer:
        with self.at("producers", name, "topic"):
            self.topology.require_topic(settings.topic)
        self.check_plugin(settings.partitioner, "partitioner", "producers", name, "partitioner")
        if settings.idempotence and not settings.idempotent:
            raise InputError("idempotence needs `acks: all`, retries and max_in_flight up to 5")
        records, rates, shares = None, [], []
        if settings.partition_rates is not None:
            with self.at("producers", name, "partition_rates"):
                rates = self.partition_rates(name, settings, settings.partition_rates)
        if settings.hot_key_share is not None:
            with self.at("producers", name, "hot_key_share"):
                if not rates:
                    raise InputError(
                        "`hot_key_share` goes with `partition_rates`: here, write "
                        "`keys: {distribution: hot, share: 0.2}`"
                    )
                shares = self.hot_key_shares(settings.topic, settings.hot_key_share)
        if settings.records is not None:
            records = _timed(settings.records, settings)
            stop_ms = records[-1][0] if records else settings.start_ms
        else:
            ends = (settings.until_ms, self.document.until_ms, last_ms or None)
            default = settings.start_ms + _PRODUCE_WITHOUT_EVENTS_MS
            stop_ms = next((end for end in ends if end is not None), default)
            if stop_ms < settings.start_ms:
                raise InputError("this producer would stop before it starts: set a later `until`")
            seconds = (stop_ms - settings.start_ms) / 1000
            if rates:
                self.spend(limits.COUNTED_RECORDS, sum(rates) * seconds)
            else:
                self.spend(limits.RECORDS, settings.rate * seconds)
        limits.DAYS.check(stop_ms / DAY_MS)
        place = self.source.place("producers", name)
        return ScenarioProducer(name, settings, stop_ms, records, place, rates, shares)


def _items(value: object) -> list[object]:
    """Anything but a list is left for the plug-in's constructor to refuse."""
    return list(value) if isinstance(value, list | tuple) else []


def _timed(records: tuple[Record, ...], settings: ProducerSettings) -> list[tuple[int, Record]]:
    timed: list[tuple[int, Record]] = []
    due = float(settings.start_ms)
    for number, record in enumerate(records, 1):
        if record.at_ms is not None:
            if timed and record.at_ms < timed[-1][0]:
                raise InputError(f"record {number} is due before the one above: put them in order")
            due = record.at_ms
        timed.append((round(due), record))
        due += 1000 / settings.rate
    return timed
