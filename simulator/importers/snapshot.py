"""Real consumer groups at one moment, whichever way they were read."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

State: TypeAlias = Literal["stable", "rebalancing", "empty"]
Advance: TypeAlias = Callable[[float], None]
"""Told of progress, in parts of the whole job."""

UNNAMED = "unnamed-"
"""How the id of a member begins that a group counts and no table lists."""

_UUID_SUFFIX = re.compile(r"(.+)-([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.DOTALL)


@dataclass(slots=True)
class SeenMember:
    id: str
    host: str = ""
    instance_id: str | None = None
    rack: str | None = None
    topics: frozenset[str] = frozenset()
    """Its subscription, among the topics that exist. Inferred, if the source was a paste."""
    owns: dict[str, list[int]] = field(default_factory=dict)
    """Ascending. Nothing stops two members from owning the same partition."""
    slot: int | None = None
    slots: int | None = None
    weight: float | None = None
    """Like `slot` and `slots`, an argument of its assignor. Only a live cluster tells them."""


@dataclass(slots=True)
class SeenTopic:
    partitions: int
    replicas: int = 1
    placement: list[tuple[int, ...]] = field(default_factory=list)
    """Each partition's brokers; empty unless all are known."""


@dataclass(slots=True)
class SeenGroup:
    name: str
    state: State
    members: dict[str, SeenMember]
    """By a short name: the instance id, or the member id without its UUID."""
    topics: list[str]
    """Those that it subscribes to or has commits for, in order."""
    lag: dict[str, dict[int, int]]
    """Topic -> partition -> lag, where an offset is committed."""
    strategy: str | None = None
    subscriptions_inferred: bool = False
    new_protocol: bool = False
    """The broker assigns (KIP-848)."""


@dataclass(slots=True)
class Snapshot:
    groups: dict[str, SeenGroup]
    topics: dict[str, SeenTopic]
    broker_racks: dict[int, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was inferred, and what could not be known."""


def state_named(text: str) -> State:
    """Kafka's name for a group's state, in either protocol, as one of ours."""
    if text.lower() in ("empty", "dead"):
        return "empty"
    return "stable" if text.lower() == "stable" else "rebalancing"


def by_short_name(members: Iterable[SeenMember]) -> dict[str, SeenMember]:
    """Name each member as briefly as still tells it from the others."""
    spellings = [(_spellings(member), member) for member in members]
    uses = Counter(name for names, _ in spellings for name in set(names))
    named = {
        next((name for name in names if uses[name] == 1), member.id): member
        for names, member in spellings
    }
    return {name: named[name] for name in sorted(named, key=_natural_order)}


def _spellings(member: SeenMember) -> list[str]:
    match = _UUID_SUFFIX.fullmatch(member.id)
    short = [match[1], f"{match[1]}-{match[2]}"] if match else []
    names = [member.instance_id, *short, member.id]
    return [name for name in names if name]


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name), name
