"""Events as they are written. Each has `at`, and one verb that names its subject."""

from typing import Annotated, Any, TypeAlias, Union

from pydantic import Discriminator, Tag

from simulator.scenario.settings import Settings, TopicSettings
from simulator.scenario.values import (
    Count,
    Duration,
    Flag,
    Interval,
    Name,
    Names,
    Natural,
    Section,
    TopicName,
)


class Timed(Section):
    at_ms: Duration


class InGroup(Timed):
    group: Name | None = None


class JoinEvent(InGroup, Settings):
    """A new member starts, or one that stopped returns with the settings it had."""

    join: Names
    count: Count | None = None
    """Start this many, named NAME-0, NAME-1 and so on."""


class LeaveEvent(InGroup):
    """A member closes cleanly."""

    leave: Names


class CrashEvent(InGroup):
    """A member dies without a word."""

    crash: Names


class Restarting(InGroup, Settings):
    down_ms: Duration = 5_000
    graceful: Flag = True


class RestartEvent(Restarting):
    """A member stops and returns, with any settings given here."""

    restart: Names


class RollingRestartEvent(Restarting):
    """Members restart one after another."""

    rolling_restart: Names
    """`all`, or the members in their order."""
    every_ms: Duration | None = None
    """From one stop to the next. By default, 25 seconds more than `down`."""


class ScaleEvent(InGroup, Settings):
    """Copies of the newest member join, or the newest leave, until this many run."""

    scale: Natural
    every_ms: Duration = 0


class StallEvent(InGroup):
    """A member's whole process freezes, heartbeats included."""

    stall: Names
    for_ms: Interval


class SlowPollEvent(InGroup):
    """A member stops polling, while its heartbeats go on."""

    slow_poll: Names
    for_ms: Interval


class CutEvent(InGroup):
    """A member cannot reach the coordinator, and keeps working."""

    cut: Names
    for_ms: Interval


class SubscribeEvent(InGroup):
    """A member changes its subscription."""

    subscribe: Names
    topics: Names


class FailoverEvent(Timed):
    """A group's coordinator moves to another broker."""

    failover: Name
    for_ms: Duration = 1_000


class CreateEvent(Timed, TopicSettings):
    """A topic is created."""

    create: TopicName


class GrowEvent(Timed):
    """A topic grows to `partitions`."""

    grow: Name
    partitions: Count


class DeleteEvent(Timed):
    """A topic is deleted."""

    delete: Name


class CrashBrokerEvent(Timed):
    """A broker dies, and returns after `down` if that is given."""

    crash_broker: Natural
    down_ms: Duration | None = None


class StartBrokerEvent(Timed):
    """A crashed broker returns."""

    start_broker: Natural


class LoseRackEvent(Timed):
    """Every member and broker in a rack crashes, and returns after `down` if that is given."""

    lose_rack: Name
    down_ms: Duration | None = None


VERBS: dict[str, type[Timed]] = {
    "join": JoinEvent,
    "leave": LeaveEvent,
    "crash": CrashEvent,
    "restart": RestartEvent,
    "rolling_restart": RollingRestartEvent,
    "scale": ScaleEvent,
    "stall": StallEvent,
    "slow_poll": SlowPollEvent,
    "cut": CutEvent,
    "subscribe": SubscribeEvent,
    "failover": FailoverEvent,
    "create": CreateEvent,
    "grow": GrowEvent,
    "delete": DeleteEvent,
    "crash_broker": CrashBrokerEvent,
    "start_broker": StartBrokerEvent,
    "lose_rack": LoseRackEvent,
}


def _verb(event: object) -> str | None:
    verbs = [key for key in event if key in VERBS] if isinstance(event, dict) else []
    return verbs[0] if len(verbs) == 1 else None


_TAGGED: Any = tuple(Annotated[model, Tag(verb)] for verb, model in VERBS.items())
WrittenEvent: TypeAlias = Annotated[Union[_TAGGED], Discriminator(_verb)]  # noqa: UP007
