"""A `ConsumerPartitionAssignor` or a `ConsumerGroupPartitionAssignor`, called from Python."""

import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from assignors.protocol import codec, wire
from simulator.engine.interfaces import GroupSpec, JoinedMember
from simulator.engine.metadata import Metadata
from simulator.errors import InputError, unknown
from simulator.hosts import clusters
from simulator.hosts.calls import ForeignError
from simulator.hosts.java import build
from simulator.hosts.java.build import ClassPath
from simulator.hosts.java.jvm import Jvm, jvm_for, nothing, one_of
from simulator.trace import Partitions, by_topic, from_topics

T = TypeVar("T")

_CLIENTS = "org.apache.kafka.clients.consumer"
_BROKERS = "org.apache.kafka.coordinator.group.assignor"
CLIENT_SIDE = {
    "range": f"{_CLIENTS}.RangeAssignor",
    "roundrobin": f"{_CLIENTS}.RoundRobinAssignor",
    "sticky": f"{_CLIENTS}.StickyAssignor",
    "cooperative-sticky": f"{_CLIENTS}.CooperativeStickyAssignor",
}
BROKER_SIDE = {"uniform": f"{_BROKERS}.UniformAssignor", "range": f"{_BROKERS}.RangeAssignor"}
_SHORT_NAMES = {
    "broker:range": BROKER_SIDE["range"],
    **BROKER_SIDE,
    **CLIENT_SIDE,
    **{name.rpartition(".")[2]: name for name in (*BROKER_SIDE.values(), *CLIENT_SIDE.values())},
}

_OF_ANY_CONSUMER = {
    "group.id": "group",
    "client.id": "member",
    "session.timeout.ms": 45_000,
    "max.poll.interval.ms": 300_000,
}
"""For the object that is built to try the class out, before there is any member."""


@dataclass(frozen=True)
class JavaClass:
    """Called with properties, it builds an object in the JVM, as a Python class would."""

    name: str
    classpath: ClassPath
    broker_side: bool

    def __call__(self, /, **properties: Any) -> "JavaClientAssignor | JavaBrokerAssignor":
        jvm = jvm_for(self.classpath)
        if not self.broker_side:
            properties = _OF_ANY_CONSUMER | properties
        properties = {key: value for key, value in properties.items() if value is not None}
        texts = [wire.string(as_property(part)) for entry in properties.items() for part in entry]
        kind = JavaBrokerAssignor if self.broker_side else JavaClientAssignor
        fields = wire.string(self.name), wire.integer(len(properties)), *texts
        built = jvm.request("create", lambda reply: kind(jvm, reply), *fields)
        if not built.name:
            raise ForeignError("has no name: name() must return one")
        return built


@lru_cache(maxsize=64)
def java_class(name: str, classpath: ClassPath) -> JavaClass:
    """A class by its full name, or one of Kafka's own by a short one."""
    if not classpath:
        raise InputError(f"java:{name} needs --classpath. {build.HOW_TO_GET_JARS}")
    full_name = _SHORT_NAMES.get(name, name)
    jvm = jvm_for(classpath)
    try:
        side = jvm.request("side", _side, wire.string(full_name))
    except ForeignError as error:
        raise unloadable(full_name, str(error)) from None
    except InputError:
        if "." in full_name:
            raise
        known = unknown("Java assignor", name, _SHORT_NAMES)
        raise InputError(f"{known}. Name your own in full, as in java:com.acme.Mine") from None
    if side == "neither":
        raise InputError(
            f"{full_name} is no assignor: it implements neither ConsumerPartitionAssignor nor "
            "ConsumerGroupPartitionAssignor"
        )
    if side == "broker":
        build.compile_part("broker", classpath)
        if jvm.parts < len(build.compiled_parts()):
            jvm.close()
    return JavaClass(full_name, classpath, side == "broker")


def _side(reply: wire.FieldReader) -> str:
    return one_of(reply, "client", "broker", "neither")


def unloadable(name: str, problem: str) -> InputError:
    if "NoSuchMethodException" in problem or "IllegalAccessException" in problem:
        problem = "must be public, with a public constructor that takes no arguments"
    return InputError(f"cannot build {name}: it {problem}")


def as_property(value: object) -> str:
    """As it would stand in a properties file."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_property, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class _JavaObject:
    def __init__(self, jvm: Jvm, created: wire.FieldReader) -> None:
        self._jvm = jvm
        self._handle = created.take(4)
        self.name = created.nullable_string() or ""

    def _call(self, method: str, read: Callable[[wire.FieldReader], T], *fields: bytes) -> T:
        return self._jvm.request(method, read, self._handle, *fields)


class JavaClientAssignor(_JavaObject):
    def __init__(self, jvm: Jvm, created: wire.FieldReader) -> None:
        super().__init__(jvm, created)
        self.protocols: Collection[str] = created.strings()
        self._metadata: Metadata | None = None

    def subscription(self, topics: Iterable[str]) -> bytes:
        listed = sorted(topics)
        data = self._call(
            "subscriptionUserData", wire.FieldReader.nullable_bytes, wire.strings(listed)
        )
        return codec.write_subscription(codec.Subscription(listed, data))

    def assign(self, members: Sequence[JoinedMember], metadata: Metadata) -> dict[str, bytes]:
        changed = not metadata.same_as(self._metadata)
        self._metadata = metadata
        fields = [wire.integer(changed), _cluster(metadata) if changed else b""]
        fields.append(wire.integer(len(members)))
        for member_id, instance_id, subscription in members:
            fields += wire.string(member_id), wire.nullable_string(instance_id)
            fields.append(wire.nullable_bytes(subscription))
        result = self._call("assign", _assignments, *fields)
        return {member_id: got for member_id, _, _ in members if (got := result.get(member_id))}

    def on_assignment(self, assignment: bytes, member_id: str, generation: int) -> None:
        fields = wire.nullable_bytes(assignment), wire.integer(generation), wire.string(member_id)
        self._call("onAssignment", nothing, *fields)


def _assignments(reply: wire.FieldReader) -> dict[str | None, bytes | None]:
    result = {reply.nullable_string(): reply.nullable_bytes() for _ in range(reply.integer())}
    for assignment in filter(None, result.values()):
        codec.read_assignment(assignment)  # The engine takes these for readable.
    return result


def _cluster(metadata: Metadata) -> bytes:
    brokers, topics = metadata.snapshot.brokers, list(clusters.topic_states(metadata))
    fields = [wire.integer(len(brokers))]
    fields += (wire.integer(node) + wire.nullable_string(rack) for node, rack in brokers.items())
    fields.append(wire.integer(len(topics)))
    for name, internal, partitions in topics:
        fields += wire.string(name), wire.integer(internal), wire.integer(len(partitions))
        fields += map(_partition, partitions)
    return b"".join(fields)


def _partition(state: clusters.PartitionState) -> bytes:
    numbers = state.leader, len(state.replicas), *state.replicas, len(state.in_sync), *state.in_sync
    return struct.pack(f">{len(numbers)}i", *numbers)


class JavaBrokerAssignor(_JavaObject):
    def assign(self, group: GroupSpec) -> Mapping[str, Partitions]:
        existing = group.metadata.snapshot.topics
        homogeneous = len({frozenset(member.topics) for member in group.members.values()}) <= 1
        fields = [_topics(group), wire.integer(homogeneous), wire.integer(len(group.members))]
        for member_id, member in group.members.items():
            target = by_topic(each for each in member.target if each[0] in group.topic_ids)
            fields += map(wire.nullable_string, (member_id, member.instance_id, member.rack))
            fields.append(
                wire.strings(sorted(topic for topic in member.topics if topic in existing))
            )
            fields.append(wire.partitions(target.items()))

        def read_targets(reply: wire.FieldReader) -> dict[str, Partitions]:
            return {member_id: from_topics(reply.partitions()) for member_id in group.members}

        return self._call("assign", read_targets, *fields)


def _topics(group: GroupSpec) -> bytes:
    snapshot = group.metadata.snapshot
    fields = [wire.integer(len(group.topic_ids))]
    for name, topic_id in group.topic_ids.items():
        topic = snapshot.topics.get(name)
        count, placement = (topic.partitions, topic.placement) if topic else (-1, ())
        fields += wire.string(name), topic_id.to_bytes(16), wire.integer(count)
        fields.append(wire.integer(len(placement)))
        for replicas in placement:
            fields.append(wire.strings([*filter(None, map(snapshot.brokers.get, replicas))]))
    return b"".join(fields)
