"""What a cluster says of groups and topics, in our terms. We only describe and list."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import errors
from kafka.structs import TopicPartition

from assignors.network.admin import Admin
from simulator.errors import InputError, quote, unknown
from simulator.importers.snapshot import OffsetsByTopic, Retention, SeenTopic

_OF_CONSUMERS = ("consumer", "")
"""Protocol types. A group that only commits has none."""
_OTHER_PROTOCOL = (errors.GroupIdNotFoundError, errors.UnsupportedVersionError)
_RETENTION_CONFIGS = ["cleanup.policy", "retention.ms", "retention.bytes"]


class NoSuchGroupError(InputError):
    pass


class NotConsumersError(InputError):
    def __init__(self, name: str, kind: str) -> None:
        message = f"{quote(name)} is a {quote(kind)} group, not a group of consumers"
        if kind == "connect":
            message += ": its sink connectors' groups are named connect-CONNECTOR"
        super().__init__(message)
        self.kind = kind


class GroupDescription(NamedTuple):
    consumer_protocol: bool
    reply: Any


class LiveCluster:
    """A method that is given several groups or topics has an answer or an exception for each."""

    def __init__(self, admin: Admin) -> None:
        self.admin = admin
        self._on_consumer_protocol: set[str] = set()

    def groups(self) -> dict[str, NotConsumersError | None]:
        """Every group that we may see, and what keeps us from judging it."""
        listed = self.admin.groups()
        self._on_consumer_protocol = {name for name in listed if listed[name].type == "consumer"}
        return {
            name: None if kind in _OF_CONSUMERS else NotConsumersError(name, kind)
            for name, (kind, _) in sorted(listed.items())
        }

    def describe(self, names: Collection[str]) -> dict[str, GroupDescription | Exception]:
        """Each group is asked for under the protocol that it had last, and then under the other."""
        new = self._on_consumer_protocol.intersection(names)
        found = self._describe({*names} - new, consumer_protocol=False)
        found |= self._describe({*names} - found.keys(), consumer_protocol=True)
        found |= self._describe(new - found.keys(), consumer_protocol=False)
        return {
            name: found.get(name) or NoSuchGroupError(f"unknown group {quote(name)}")
            for name in names
        }

    def not_found(self, name: str) -> InputError:
        """Why a group cannot be described, or which one was meant."""
        known = {}
        with suppress(errors.KafkaError):  # Listing may need more rights, and only adds a hint.
            known = self.groups()
        return known.get(name) or NoSuchGroupError(
            unknown("group", name, sorted(known.keys() - {name}))
        )

    def topics(self, names: Collection[str]) -> dict[str, SeenTopic | Exception]:
        """Those that exist."""
        topics: dict[str, SeenTopic | Exception] = {}
        for name, topic in sorted(self.admin.topics(names).items()):
            if isinstance(topic, Exception):
                topics[name] = topic
            elif topic.leaders:
                placement = [tuple(replicas) for replicas in topic.replicas]
                leaderless = [number for number, leader in enumerate(topic.leaders) if leader < 0]
                replicas = max(1, len(placement[0]))
                topics[name] = SeenTopic(len(placement), replicas, placement, leaderless)
        return topics

    def offsets(self, topics: dict[str, SeenTopic], which: int) -> OffsetsByTopic:
        """The `EARLIEST` or `LATEST` of each partition that has a leader."""
        offsets: OffsetsByTopic = {name: {} for name in topics}
        questions = [
            (TopicPartition(name, number), which)
            for name, topic in topics.items()
            for number in range(topic.partitions)
        ]
        for ((name, number), _), offset in self.admin.offsets(questions).items():
            if isinstance(offset, Exception):
                raise offset
            if offset is not None:
                offsets[name][number] = offset
        return offsets

    def retention(self, topics: Collection[str]) -> dict[str, Retention]:
        """Of those whose configs we may describe."""
        found = {}
        for name, configs in self.admin.configs(topics, _RETENTION_CONFIGS).items():
            if not isinstance(configs, Exception) and all(map(configs.get, _RETENTION_CONFIGS)):
                deletes, ms = "delete" in configs["cleanup.policy"], int(configs["retention.ms"])
                by_size = deletes and int(configs["retention.bytes"]) >= 0
                found[name] = Retention(ms if deletes and ms >= 0 else None, by_size)
        return found

    def _describe(
        self, names: set[str], *, consumer_protocol: bool
    ) -> dict[str, GroupDescription | Exception]:
        """Without those that the broker does not know under this protocol."""
        found: dict[str, GroupDescription | Exception] = {}
        replies = self.admin.describe(sorted(names), consumer_protocol=consumer_protocol)
        for name, reply in replies.items():
            if isinstance(reply, Exception):
                if not isinstance(reply, _OTHER_PROTOCOL):
                    found[name] = reply
            elif consumer_protocol:
                self._on_consumer_protocol.add(name)
                found[name] = GroupDescription(True, reply)
            elif reply.protocol_type not in _OF_CONSUMERS:
                found[name] = NotConsumersError(name, reply.protocol_type)
            elif reply.group_state != "Dead":
                self._on_consumer_protocol.discard(name)
                found[name] = GroupDescription(False, reply)
        return found
