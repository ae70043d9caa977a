"""What a scenario can say about a consumer, a topic or a producer."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from simulator import limits
from simulator.errors import InputError
from simulator.scenario.values import (
    ANY_CASE,
    Count,
    Duration,
    Flag,
    Interval,
    Name,
    Names,
    Natural,
    Numbers,
    Positive,
    Section,
    one_or_many,
    short_for,
)

ClientKind: TypeAlias = Literal["kafka-python", "java", "librdkafka", "group-consumer"]
Delivery: TypeAlias = Literal["at-most-once", "at-least-once", "effectively-once"]
OrderBy: TypeAlias = Literal["partition", "key"]

_OLD_CLIENT_NAME = BeforeValidator(
    lambda name: "java" if name == "incremental" else name,
    json_schema_input_type=ClientKind | Literal["incremental"],
)


class Plugin(Section):
    """An assignor or partitioner by built-in name. Other keys go to its constructor."""

    model_config = ConfigDict(extra="allow")

    name: Name

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}


NamedPlugin: TypeAlias = Annotated[Plugin, short_for("name", str | Plugin)]


class Settings(Section):
    """A consumer's settings. A group gives them to its members, who may override any."""

    topics: Names | None = None
    """The subscription. By default, every topic that exists when the member first joins."""
    assignor: Annotated[tuple[NamedPlugin, ...], Field(min_length=1), one_or_many(NamedPlugin)] = (
        Plugin(name="range"),
    )
    """In order of preference."""
    client: Annotated[ClientKind, _OLD_CLIENT_NAME, ANY_CASE] = "kafka-python"
    protocol: Annotated[Literal["classic", "consumer"], ANY_CASE] = "classic"
    """`consumer` is KIP-848, in which the broker assigns. The client is then `java` by default."""
    remote_assignor: Annotated[Literal["uniform", "range"], ANY_CASE] | None = None
    """The broker-side assignor that it votes for. Without any vote, `uniform` applies."""
    static: Flag = False
    """Use the member's name as its instance id."""
    instance_id: Name | None = None
    hand_over: Flag = True
    """A `group-consumer` that leaves hands over first, as on SIGTERM. False is `stop()`."""
    rack: Name | None = None
    slot: Natural | None = None
    weight: Positive | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """For the constructor of an assignor that is given to the run, or its Java properties."""
    session_timeout_ms: Interval = 45_000
    heartbeat_interval_ms: Interval = 3_000
    max_poll_interval_ms: Interval = 300_000
    metadata_max_age_ms: Interval = 300_000
    delivery: Annotated[Delivery, ANY_CASE] = "at-least-once"
    rate: Positive = 1_000
    """Records handled a second, by one handler."""
    concurrency: Count = 1
    """Handlers at once, each on another partition or, with `order_by: key`, another key."""
    order_by: Annotated[OrderBy, ANY_CASE] = "partition"
    """What must be handled in order."""
    batch_size: Count = 500
    commit_interval_ms: Duration = 5_000
    """Zero commits after every batch."""
    offset_reset: Annotated[Literal["earliest", "latest"], ANY_CASE] = "earliest"

    def overrides(self) -> dict[str, Any]:
        """The settings that were written here, without the defaults."""
        return {field: getattr(self, field) for field in self.model_fields_set & _SETTINGS}


_SETTINGS = frozenset(Settings.model_fields)


class TopicSettings(Section):
    """A topic's size and durability."""

    partitions: Count
    replicas: Count = 1
    min_insync_replicas: Count = 1
    unclean_election: Flag = False
    placement: tuple[Annotated[tuple[Natural, ...], Field(min_length=1)], ...] = ()
    """Broker ids for each partition, leader first; repeated if shorter than the topic."""


class Keys(Section):
    """How a producer draws the ids 0 to `count` - 1."""

    count: Annotated[Count, Field(le=limits.KEYS.most)] = 100
    distribution: Annotated[Literal["uniform", "zipf", "hot"], ANY_CASE] = "uniform"
    exponent: Annotated[Positive, Field(le=10)] = 1.0
    """For `zipf`."""
    share: Annotated[Positive, Field(le=1)] = 0.5
    """For `hot`: the part of all records that the one hot key takes."""

    @model_validator(mode="after")
    def _distribution_not_forgotten(self) -> Self:
        for key, distribution in ("exponent", "zipf"), ("share", "hot"):
            if key in self.model_fields_set and "distribution" not in self.model_fields_set:
                raise InputError(f"`{key}` is for `distribution: {distribution}`: add that")
        return self


class Record(Section):
    """A record that is listed, not generated."""

    at_ms: Duration | None = None
    """By default, one step of the producer's rate after the record before."""
    key: str | None = None
    value: JsonValue = None
    headers: dict[str, str] = Field(default_factory=dict)


class ProducerSettings(Section):
    """A producer of generated or listed records."""

    topic: Name
    partitioner: NamedPlugin = Plugin(name="kafka-python:default")
    rate: Positive = 100
    """Records sent a second."""
    keys: Annotated[Keys, short_for("count", int | Keys)] = Field(default_factory=Keys)
    keyed: Flag = True
    """If false, generated records carry their id only in the value."""
    records: tuple[Record, ...] | None = None
    """Sent in place of generated ones."""
    partition_rates: Numbers | None = None
    """In place of keys: records a second, as one number for every partition or one for each."""
    hot_key_share: Numbers | None = None
    """With `partition_rates`: the part of a partition's records that its most frequent key has."""
    start_ms: Duration = 0
    until_ms: Duration | None = None
    acks: Annotated[
        Literal[0, 1, "all"],
        BeforeValidator(lambda acks: {"-1": "all", "0": 0, "1": 1}.get(str(acks), acks)),
        ANY_CASE,
    ] = "all"
    retries: Natural = 2**31 - 1
    idempotence: Flag | None = None
    """By default on, unless `acks` or `retries` rule it out."""
    max_in_flight: Count = 5
    metadata_max_age_ms: Interval = 300_000

    @property
    def idempotent(self) -> bool:
        possible = self.acks == "all" and self.retries > 0 and self.max_in_flight <= 5
        return possible and self.idempotence is not False


class ClusterSettings(Section):
    """Broker settings and the network."""

    initial_rebalance_delay_ms: Duration = 3_000
    network_delay_ms: Duration = 5
    """The most that a message takes one way; each delay is drawn from the seed."""
    replication_delay_ms: Duration = 50
    """How far followers trail their leader."""
    broker_session_timeout_ms: Duration = 9_000
    """How long a crashed broker goes unnoticed, and keeps its partitions waiting."""
    consumer_heartbeat_interval_ms: Interval = 5_000
    """Under `protocol: consumer` the broker sets this and the session timeout, not the member."""
    consumer_session_timeout_ms: Interval = 45_000
    consumer_assignment_interval_ms: Duration = 1_000
    """The least time between two target assignments of a group."""
    migration_policy: Annotated[
        Literal["bidirectional", "upgrade", "downgrade", "disabled"], ANY_CASE
    ] = "bidirectional"
    """Which way a group that has members may change its protocol."""

    @model_validator(mode="after")
    def _heartbeats_keep_a_session(self) -> Self:
        if self.consumer_heartbeat_interval_ms >= self.consumer_session_timeout_ms:
            raise InputError(
                "consumer_heartbeat_interval must be less than consumer_session_timeout"
            )
        return self


Hazard: TypeAlias = Literal[
    "overlap", "unread", "refused", "order", "loss", "duplicate", "overload"
]
Quality: TypeAlias = Literal["balanced", "sticky", "copartitioned", "order-independent"]


class Expect(Section):
    """What a run must achieve beyond the rules."""

    forbid: Annotated[tuple[Hazard, ...], one_or_many(Hazard)] = ()
    """Hazards that fail the run."""
    require: Annotated[tuple[Quality, ...], one_or_many(Quality)] = ()
    """Qualities that the assignor must show, as under `groupsim check --require`."""
