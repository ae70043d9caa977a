"""Splits librdkafka's property dictionary between our membership and librdkafka's reader."""

import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from assignors.clients.confluent.patterns import compiled
from assignors.network.connections import bootstrap_addresses
from assignors.network.librdkafka_properties import Properties, without_topic_prefixes
from assignors.network.librdkafka_settings import connection_settings
from assignors.network.settings import DEFAULT_HEARTBEAT_INTERVAL, MemberSettings
from assignors.plugins.classic import RangeAssignor, RoundRobinAssignor
from assignors.plugins.sticky import CooperativeStickyAssignor

_STRATEGIES = {
    str(each.name): each for each in (RangeAssignor, RoundRobinAssignor, CooperativeStickyAssignor)
}
_RESETS = {
    **dict.fromkeys(("largest", "latest", "end"), "latest"),
    **dict.fromkeys(("smallest", "earliest", "beginning"), "earliest"),
    "error": "none",
}
_OURS_ALONE = (
    "on_commit",
    "key.deserializer",
    "value.deserializer",
    "group.protocol",
    "group.remote.assignor",
    "group.instance.id",
    "partition.assignment.strategy",
)
_READER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
}
# By default librdkafka stops fetching for a whole second when its queue is full.
_READER_DEFAULTS = {"fetch.queue.backoff.ms": 10}


class Config(NamedTuple):
    member: MemberSettings
    connection: dict[str, Any]
    reader: dict[str, Any]
    assignors: list[Any]
    reset: str | None
    """None if the user has not set `auto.offset.reset`."""
    auto_commit_interval: float | None
    """For `poll`. None if it does not commit."""
    auto_store: bool
    commit_interval: float | None
    """None if the user has not set `auto.commit.interval.ms`, or has set it to 0."""
    partition_eof: bool
    blacklist: list[re.Pattern[str]]


def split(config: Mapping[str, Any], assignors: Any) -> Config:
    """Raises `ValueError` with the name of the property at fault."""
    config = without_topic_prefixes(config)
    properties = Properties(config)
    protocol = properties.choice("group.protocol", ("classic", "consumer"))
    if protocol == "consumer" and (assignors or properties.value("partition.assignment.strategy")):
        raise ValueError(
            "under group.protocol=consumer the broker assigns the partitions: remove assignors="
            " and partition.assignment.strategy, and choose with group.remote.assignor"
        )
    monkey = sys.modules.get("gevent.monkey")
    if monkey and any(map(monkey.is_module_patched, ("threading", "socket"))):
        raise ValueError(
            "gevent has patched this process, and librdkafka's calls would stop our heartbeats:"
            " use assignors.GroupConsumer, or a process that is not patched"
        )

    def seconds(name: str, default: float) -> float:
        return properties.number(name, round(default * 1000)) / 1000

    connection = connection_settings({"client.id": "kafka-assignors", **config})
    member = MemberSettings(
        group_id=properties.text("group.id"),
        bootstrap_servers=bootstrap_addresses(connection),
        protocol=protocol,
        remote_assignor=properties.text("group.remote.assignor") or None,
        instance_id=properties.text("group.instance.id") or None,
        rack=properties.text("client.rack") or None,
        session_timeout=seconds("session.timeout.ms", 45),
        heartbeat_interval=seconds("heartbeat.interval.ms", DEFAULT_HEARTBEAT_INTERVAL),
        rebalance_timeout=seconds("max.poll.interval.ms", 300),
        request_timeout=connection["request_timeout_ms"] / 1000,
        metadata_max_age=connection["metadata_max_age_ms"] / 1000,
        read_committed=properties.choice("isolation.level", ("read_committed", "read_uncommitted"))
        == "read_committed",
        create_topics=properties.flag("allow.auto.create.topics", False),
    )
    if assignors is None:
        assignors = _named_strategies(properties)
    named = properties.value("auto.offset.reset") is not None
    reset = _RESETS[properties.choice("auto.offset.reset", [*_RESETS])] if named else None
    interval = seconds("auto.commit.interval.ms", 5) or float("inf")
    return Config(
        member,
        connection,
        _READER_DEFAULTS | {k: v for k, v in config.items() if k not in _OURS_ALONE} | _READER,
        [*assignors] if protocol == "classic" else [],
        reset,
        interval if properties.flag("enable.auto.commit", True) else None,
        properties.flag("enable.auto.offset.store", True),
        seconds("auto.commit.interval.ms", 0) or None,
        properties.flag("enable.partition.eof", False),
        [compiled(each) for each in properties.text("topic.blacklist").split(",") if each],
    )


def _named_strategies(properties: Properties) -> list[Any]:
    names = re.findall(
        r"[^,\s]+", properties.text("partition.assignment.strategy", "range,roundrobin")
    )
    if unknown := [name for name in names if name not in _STRATEGIES]:
        raise ValueError(
            f"partition.assignment.strategy takes {', '.join(_STRATEGIES)}, not {unknown[0]!r}:"
            " pass any other strategy as assignors=[...]"
        )
    return [_STRATEGIES[name] for name in names]
