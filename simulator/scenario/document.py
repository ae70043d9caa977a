"""A scenario file as it is written, shorthands and all."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from simulator import limits
from simulator.errors import InputError
from simulator.scenario.events import WrittenEvent
from simulator.scenario.guesses import Guess
from simulator.scenario.settings import (
    ClusterSettings,
    Expect,
    ProducerSettings,
    Settings,
    TopicSettings,
)
from simulator.scenario.values import (
    Count,
    Duration,
    Name,
    Natural,
    Numbers,
    Section,
    TopicName,
    one_or_many,
    short_for,
)


class MemberSection(Settings):
    """A member that is there from the start."""

    count: Count | None = None
    """Stand for this many, named NAME-0, NAME-1 and so on."""
    owns: dict[Name, Numbers] | None = None
    """Its starting assignment. If any member has one, the group starts settled."""


def _members(written: object) -> object:
    if isinstance(written, int) and not isinstance(written, bool):
        return {"member": {"count": written}} if written else {}
    if isinstance(written, list | tuple) and all(isinstance(name, str | int) for name in written):
        if len({str(name) for name in written}) < len(written):
            raise InputError("a member is listed twice: give each a name of its own")
        return {str(name): {} for name in written}
    return written


def _or_nothing(section: type[Section]) -> BeforeValidator:
    return BeforeValidator(
        lambda written: {} if written is None else written, json_schema_input_type=section | None
    )


_Members: TypeAlias = dict[Name, Annotated[MemberSection, _or_nothing(MemberSection)]]


class _MayBeBlank(Section):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, written: object) -> object:
        """A key with nothing under it, as when every event is commented out, is not there."""
        if not isinstance(written, dict) or None not in written.values():
            return written
        known = {field.alias for field in cls.model_fields.values()}
        return {k: v for k, v in written.items() if v is not None or k not in known}


class GroupSection(Settings, _MayBeBlank):
    """A consumer group, and the settings that its members share."""

    members: Annotated[
        _Members,
        BeforeValidator(
            _members, json_schema_input_type=int | list[str] | dict[str, MemberSection | None]
        ),
    ] = Field(default_factory=dict)
    owners: dict[Name, Numbers] = Field(default_factory=dict)
    """In place of `owns`: each partition's owner, as its place in `members` from 0, or `-`."""
    lag: dict[Name, Numbers] = Field(default_factory=dict)
    """Unread records at the start: one number for every partition, or one for each."""
    guessed: Annotated[tuple[Guess, ...], one_or_many(Guess)] = ()
    """What `groupsim import` could not tell. Reports say so beside their answers."""


class Broker(Section):
    """A broker."""

    rack: Name | None = None


def _brokers(written: object) -> object:
    if isinstance(written, int) and not isinstance(written, bool):
        limits.BROKERS.check(written)
        return {broker: {} for broker in range(1, written + 1)}
    return written


_BrokerId: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]
_Brokers: TypeAlias = dict[_BrokerId, Annotated[Broker, short_for("rack", str | Broker | None)]]


class Document(_MayBeBlank):
    """A groupsim scenario."""

    version: Literal[1] = 1
    description: str = ""
    seed: Natural = 0
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    brokers: (
        Annotated[
            _Brokers,
            Field(min_length=1, max_length=limits.BROKERS.most),
            BeforeValidator(_brokers, json_schema_input_type=int | _Brokers),
        ]
        | None
    ) = None
    """By default, as many as the topics' replicas need."""
    topics: dict[
        TopicName, Annotated[TopicSettings, short_for("partitions", int | TopicSettings)]
    ] = Field(default_factory=dict)
    groups: dict[Name, Annotated[GroupSection, _or_nothing(GroupSection)]] = Field(min_length=1)
    producers: dict[Name, ProducerSettings] = Field(default_factory=dict)
    events: list[WrittenEvent] = Field(default_factory=list, fail_fast=True)
    until_ms: Duration | None = None
    """When producers stop. By default, at the last event."""
    expect: Expect = Field(default_factory=Expect)
