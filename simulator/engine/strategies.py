"""One member's real assignor objects, driven as a client drives them, through the real codec."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.abstract import RebalanceProtocol
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from assignors.protocol.client import Client
from simulator.engine.calls import CallFailed, Calls
from simulator.engine.messages import Grant, Join
from simulator.errors import InputError, quote

_NEWEST_SUBSCRIPTION = 3
_MESSAGES: Any = (ConsumerProtocolSubscription, ConsumerProtocolAssignment)


class _Topics(set[str]):
    """The set that kafka-python passes, in an order that PYTHONHASHSEED does not change."""

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))


class Strategies:
    """A consumer's `partition_assignment_strategy`."""

    def __init__(self, assignors: Iterable[Any], client: Client, calls: Calls) -> None:
        self._client = client
        self._calls = calls
        self._by_name: dict[str, Any] = {}
        modes = {RebalanceProtocol.EAGER, RebalanceProtocol.COOPERATIVE}
        for assignor in assignors:
            self._by_name[calls.run("name", _name, assignor)] = assignor
            modes = calls.run("supported_protocols", _shared_modes, assignor, modes)
            if hasattr(assignor, "attach"):
                calls.run("attach", assignor.attach, client)
        if not modes:
            names = " and ".join(map(quote, self._by_name))
            raise InputError(f"no consumer can list {names}: they share no rebalance protocol")
        self.cooperative = RebalanceProtocol.COOPERATIVE in modes

    def subscriptions(self, topics: Iterable[str], *, as_java: bool) -> dict[str, bytes]:
        """What to join with. Java's client adds what it owns, its generation and its rack."""
        subscribe = self._subscribe_as_java if as_java else _subscribe
        return {
            name: self._calls.run("metadata", subscribe, assignor, _Topics(topics))
            for name, assignor in self._by_name.items()
        }

    def _subscribe_as_java(self, assignor: Any, topics: set[str]) -> bytes:
        given = ConsumerProtocolSubscription.decode(_subscribe(assignor, topics))
        owned, generation = self._client.owned_partitions()
        return _encoded(
            ConsumerProtocolSubscription(
                version=_NEWEST_SUBSCRIPTION,
                topics=given.topics,
                user_data=given.user_data,
                owned_partitions=[
                    ConsumerProtocolSubscription.TopicPartition(topic=topic, partitions=list(held))
                    for topic, held in owned.items()
                ],
                generation_id=generation,
                rack_id=self._client.rack,
            )
        )

    def assign(
        self, protocol: str, members: Sequence[tuple[str, Join]], cluster: ClusterMetadata
    ) -> dict[str, Grant]:
        run = self._calls.run
        listed = run("metadata", _decode_members, protocol, members)
        result = run("assign", self._by_name[protocol].assign, cluster, listed)
        if not isinstance(result, Mapping):
            raise CallFailed("assign", f"returned {quote(result)}, not a mapping by member id")
        if missing := [member_id for member_id, _ in members if not result.get(member_id)]:
            raise CallFailed(
                "assign", f"left out {min(missing)}, which needs an assignment even if it is empty"
            )
        decoded = run("assign", _through_codec, [result[member_id] for member_id, _ in members])
        return {
            member_id: _grant(assignment)
            for (member_id, _), assignment in zip(members, decoded, strict=True)
        }

    def on_assignment(self, protocol: str, grant: Grant, generation: int) -> None:
        assignor = self._by_name[protocol]
        self._calls.run("on_assignment", assignor.on_assignment, grant.decoded, generation)


def starting_grant(partitions: Mapping[str, Sequence[int]]) -> Grant:
    """An assignment that no assignor made, so it has no user data."""
    topics = [
        ConsumerProtocolAssignment.TopicPartition(topic=topic, partitions=list(numbers))
        for topic, numbers in partitions.items()
    ]
    made = ConsumerProtocolAssignment(version=0, assigned_partitions=topics, user_data=b"")
    return _grant(*_through_codec([made]))


def _name(assignor: Any) -> str:
    if not isinstance(assignor.name, str):
        raise TypeError(f"an assignor's name must be a string, not {quote(assignor.name)}")
    return assignor.name


def _shared_modes(assignor: Any, modes: set[RebalanceProtocol]) -> set[RebalanceProtocol]:
    return modes.intersection(assignor.supported_protocols())


def _subscribe(assignor: Any, topics: set[str]) -> bytes:
    return _encoded(assignor.metadata(topics))


def _encoded(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, _MESSAGES):
        raise TypeError(f"{quote(value)} is neither bytes nor one of kafka-python's messages")
    encoded: bytes = value.encode()
    return encoded


def _decode_members(protocol: str, members: Sequence[tuple[str, Join]]) -> list[Any]:
    return [
        JoinGroupResponse.JoinGroupResponseMember(
            member_id=member_id,
            group_instance_id=request.instance_id,
            metadata=ConsumerProtocolSubscription.decode(request.protocols[protocol]),
        )
        for member_id, request in members
    ]


def _through_codec(assignments: Iterable[Any]) -> list[Any]:
    return [ConsumerProtocolAssignment.decode(_encoded(each)) for each in assignments]


def _grant(decoded: Any) -> Grant:
    entries = [entry for entry in decoded.assigned_partitions or () if entry.partitions]
    partitions = frozenset([(entry.topic, n) for entry in entries for n in entry.partitions])
    return Grant(decoded, partitions, frozenset([entry.topic for entry in entries]))
