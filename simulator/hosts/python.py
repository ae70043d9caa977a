"""Assignors for kafka-python and for aiokafka, each driven as its own client drives it."""

import copy
import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any

from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

from assignors.plugins.base import BaseAssignor
from assignors.protocol import codec, leader
from assignors.protocol.client import Client
from simulator.engine.interfaces import CallFailed, JoinedMember
from simulator.engine.metadata import Metadata, topic_set
from simulator.errors import quote
from simulator.hosts import clusters
from simulator.hosts.assignors import EAGER, HostedAssignor
from simulator.hosts.calls import Calls


def hosted(assignor: Any, client: Client, calls: Calls) -> HostedAssignor:
    if is_for_aiokafka(class_of(assignor)):
        return AiokafkaAssignor(assignor, calls)
    return KafkaPythonAssignor(assignor, client, calls)


class _SortedTopics(set[str]):
    """The set that a client passes, in an order that PYTHONHASHSEED does not change."""

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))


def _unless_overridden(assignor: Any, method: str) -> Any:
    """The form of one of our assignors' methods that takes no kafka-python objects."""
    bound = getattr(assignor, method, None)
    if isinstance(bound, MethodType) and bound.__func__ is getattr(BaseAssignor, method):
        return getattr(bound.__self__, f"_{method}")
    return None


class KafkaPythonAssignor:
    def __init__(self, assignor: Any, client: Client, calls: Calls) -> None:
        self.plugin = assignor
        self._metadata: Metadata | None = None
        self._plain_metadata = _unless_overridden(assignor, "metadata")
        self._plain_assign = _unless_overridden(assignor, "assign")
        self._plain_on_assignment = _unless_overridden(assignor, "on_assignment")
        self.name = calls.run("name", _name, assignor)
        self.protocols = calls.run("supported_protocols", _protocols, assignor)
        if hasattr(assignor, "attach"):
            calls.run("attach", assignor.attach, client)

    def subscription(self, topics: Iterable[str]) -> bytes:
        if self._plain_metadata:
            return codec.write_subscription(self._plain_metadata(topic_set(tuple(topics))))
        given = self.plugin.metadata(_SortedTopics(topics))
        if isinstance(given, bytes):
            codec.read_subscription(given)
        return codec.encode_subscription(given)

    def assign(self, members: Sequence[JoinedMember], metadata: Metadata) -> dict[str, bytes]:
        if not metadata.same_as(self._metadata):
            build: Any = clusters.kafka_python_cluster
            if self._plain_assign:
                build = clusters.CountingCluster
            self._metadata, self._cluster = metadata, build(metadata)
        if self._plain_assign:  # As in `GroupConsumer`.
            joined = [
                leader.DecodedMember(key, instance, codec.read_subscription(s))
                for key, instance, s in members
            ]
            plain = self._plain_assign(self._cluster, joined)
            return {key: codec.write_assignment(each) for key, each in plain.items()}
        distinct = dict.fromkeys(data for _, _, data in members)
        read = {data: codec.read_subscription(data) for data in distinct}
        listed = [
            JoinGroupResponse.JoinGroupResponseMember(
                member_id=member_id,
                group_instance_id=instance_id,
                metadata=codec.subscription_object(read[subscription]),
            )
            for member_id, instance_id, subscription in members
        ]
        return _encoded(self.plugin.assign(self._cluster, listed), members)

    def on_assignment(self, assignment: bytes, member_id: str, generation: int) -> None:
        received = codec.read_assignment(assignment)
        if self._plain_on_assignment:
            self._plain_on_assignment(received, generation)
        else:
            self.plugin.on_assignment(codec.assignment_object(received), generation)


class AiokafkaAssignor:
    protocols: Collection[str] = (EAGER,)

    def __init__(self, assignor: Any, calls: Calls) -> None:
        from aiokafka.coordinator.protocol import ConsumerProtocol

        self._assignor = assignor
        self._messages: Any = ConsumerProtocol
        self.name = calls.run("name", _name, assignor)

    def subscription(self, topics: Iterable[str]) -> bytes:
        encoded = codec.encode_subscription(self._assignor.metadata(_SortedTopics(topics)))
        # aiokafka reads the first version's fields, whichever version the bytes claim.
        return bytes(2) + encoded[2:]

    def assign(self, members: Sequence[JoinedMember], metadata: Metadata) -> dict[str, bytes]:
        decode = self._messages.METADATA.decode
        listed = {member_id: decode(subscription) for member_id, _, subscription in members}
        result = self._assignor.assign(clusters.aiokafka_cluster(metadata), listed)
        return _encoded(result, members)

    def on_assignment(self, assignment: bytes, member_id: str, generation: int) -> None:
        self._assignor.on_assignment(self._messages.ASSIGNMENT.decode(assignment))


def class_of(plugin: Any) -> type:
    """aiokafka is given a class where other clients are given an object."""
    return plugin if inspect.isclass(plugin) else type(plugin)


def is_for_aiokafka(kind: type) -> bool:
    """It inherits from aiokafka's base, or its `on_assignment` is not told the generation."""
    if AbstractPartitionAssignor in kind.__mro__ or not hasattr(kind, "on_assignment"):
        return False
    if any(base.__module__.startswith("aiokafka.") for base in kind.__mro__):
        return True
    parameters = list(inspect.signature(kind.on_assignment).parameters.values())
    if inspect.isfunction(inspect.getattr_static(kind, "on_assignment")):
        parameters = parameters[1:]  # Without `self`.
    return len(parameters) == 1 and parameters[0].kind is not parameters[0].VAR_POSITIONAL


def with_own_state(kind: type) -> type:
    """aiokafka's interface is class methods, so its assignors keep a member's state on the class.

    Each simulated member is a process, and so gets a subclass with its own copy of that state.
    """
    names = {name for base in kind.__mro__ for name in vars(base) if not name.startswith("__")}
    values = {name: inspect.getattr_static(kind, name) for name in names}
    state = {name: copy.deepcopy(v) for name, v in values.items() if type(v) in (dict, list, set)}
    return type(kind.__name__, (kind,), state | {"__module__": kind.__module__})


def _name(assignor: Any) -> str:
    if not isinstance(assignor.name, str):
        raise TypeError(f"an assignor's name must be a string, not {quote(assignor.name)}")
    return assignor.name


def _protocols(assignor: Any) -> Collection[str]:
    supported = set(assignor.supported_protocols())
    return [protocol.name for protocol in RebalanceProtocol if protocol in supported]


def _encode_assignment(assignment: Any) -> bytes:
    encoded = codec.encode_assignment(assignment)
    if type(assignment) is not ConsumerProtocolAssignment:
        codec.read_assignment(encoded)
    return encoded


def _encoded(result: Any, members: Sequence[JoinedMember]) -> dict[str, bytes]:
    if not isinstance(result, Mapping):
        raise CallFailed("assign", f"returned {quote(result)}, not a mapping by member id")
    return {
        member_id: _encode_assignment(assignment)
        for member_id, _, _ in members
        if (assignment := result.get(member_id))
    }
