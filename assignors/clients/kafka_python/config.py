"""Splits `KafkaConsumer`'s arguments between our membership and the client that reads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import KafkaConsumer, errors
from kafka.protocol.consumer import IsolationLevel

from assignors.clients.kafka_python.metrics import FetchMetrics, replace_gauge
from assignors.clients.kafka_python.network import ReaderNetwork
from assignors.clients.kafka_python.reader import KafkaPythonReader
from assignors.internals.consumer import fetch_sensors
from assignors.network.connections import bootstrap_addresses
from assignors.network.settings import DEFAULT_HEARTBEAT_INTERVAL, MemberSettings
from assignors.plugins.sticky import CooperativeStickyAssignor

_OURS_ALONE = {"group_protocol": "classic", "group_remote_assignor": None}
DEFAULT_CONFIG: dict[str, Any] = {
    **KafkaConsumer.DEFAULT_CONFIG,
    **_OURS_ALONE,
    "client_id": "kafka-assignors",
    "heartbeat_interval_ms": round(DEFAULT_HEARTBEAT_INTERVAL * 1000),
    "partition_assignment_strategy": (CooperativeStickyAssignor,),
    "reconnect_backoff_max_ms": 5_000,
}
# The `KafkaConsumer` underneath lends its connections, and answers look-ups such as `topics()`.
_UNDERNEATH = {
    "group_id": None,
    "group_instance_id": None,
    "key_deserializer": None,
    "value_deserializer": None,
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "partition_assignment_strategy": KafkaConsumer.DEFAULT_CONFIG["partition_assignment_strategy"],
}
_OLD_RESET_NAMES = {"smallest": "earliest", "largest": "latest"}


class Config(NamedTuple):
    given: Mapping[str, Any]
    values: dict[str, Any]
    """With the defaults."""
    member: MemberSettings
    assignors: list[Any]
    reset: str | None
    """None if the user has not set `auto_offset_reset`."""
    commit_interval: float | None
    """None if the user has not set `auto_commit_interval_ms`."""
    auto_commit_interval: float | None
    """For `poll`. None if it does not commit."""


class Opened(NamedTuple):
    reader: KafkaPythonReader
    metrics: Any
    """kafka-python's registry, or None."""


def split(given: Mapping[str, Any]) -> Config:
    """Raises `KafkaConfigurationError`. Nothing connects."""
    if unknown := given.keys() - DEFAULT_CONFIG.keys():
        raise errors.KafkaConfigurationError(f"Unrecognized configs: {unknown}")
    values = DEFAULT_CONFIG | dict(given)
    try:
        member = _member_settings(values)
    except ValueError as error:
        raise errors.KafkaConfigurationError(str(error)) from None
    if member.protocol == "consumer" and "partition_assignment_strategy" in given:
        raise errors.KafkaConfigurationError(
            "under group_protocol='consumer' the broker assigns the partitions: remove"
            " partition_assignment_strategy, and choose with group_remote_assignor"
        )
    reset: Any = given.get("auto_offset_reset")
    interval = values["auto_commit_interval_ms"] / 1000
    return Config(
        given,
        values,
        member,
        values["partition_assignment_strategy"] if member.protocol == "classic" else [],
        _OLD_RESET_NAMES.get(reset, reset),
        interval if "auto_commit_interval_ms" in given else None,
        interval if values["enable_auto_commit"] else None,
    )


def connect(consumer: KafkaConsumer, config: Config) -> Opened:
    """Run `KafkaConsumer.__init__` on `consumer`. The caller must run its `close`."""
    made: dict[str, Any] = {}

    def make_client(**arguments: Any) -> Any:
        made["metrics"] = arguments["metrics"]
        made["network"] = network = ReaderNetwork(**arguments)
        return config.values["kafka_client"](net=network.loop, manager=network, **arguments)

    given = {name: value for name, value in config.given.items() if name not in _OURS_ALONE}
    KafkaConsumer.__init__(consumer, **given | _UNDERNEATH | {"kafka_client": make_client})
    consumer.config |= {n: config.values[n] for n in (*_UNDERNEATH, *_OURS_ALONE, "kafka_client")}
    sensors = fetch_sensors(consumer)
    reader = KafkaPythonReader(made["network"], config.values, sensors and FetchMetrics(sensors))
    if metrics := made["metrics"]:
        prefix = config.values["metric_group_prefix"]
        replace_gauge(metrics, prefix, "assigned-partitions", lambda: len(consumer.assignment()))
    return Opened(reader, metrics)


def _member_settings(config: Mapping[str, Any]) -> MemberSettings:
    return MemberSettings(
        group_id=config["group_id"],
        bootstrap_servers=bootstrap_addresses(config),
        protocol=str(config["group_protocol"]).lower(),
        remote_assignor=config["group_remote_assignor"],
        instance_id=config["group_instance_id"],
        rack=config["client_rack"] or None,
        session_timeout=config["session_timeout_ms"] / 1000,
        heartbeat_interval=config["heartbeat_interval_ms"] / 1000,
        rebalance_timeout=config["max_poll_interval_ms"] / 1000,
        request_timeout=config["request_timeout_ms"] / 1000,
        metadata_max_age=config["metadata_max_age_ms"] / 1000,
        read_committed=bool(IsolationLevel.build_from(config["isolation_level"])),
        create_topics=config["allow_auto_create_topics"],
        exclude_internal_topics=config["exclude_internal_topics"],
    )
