"""The simulated cluster in the objects that kafka-python and aiokafka show to their plug-ins."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from kafka.cluster import ClusterMetadata
from kafka.protocol.metadata import MetadataResponse

from simulator.engine.metadata import NO_LEADER, Metadata

_HOST = "broker.invalid"
"""No such name exists, so a plug-in that connects to it cannot reach somebody's real broker."""
_VERSION = 9
_INTERNAL_TOPICS = frozenset({"__consumer_offsets", "__transaction_state"})


class PartitionState(NamedTuple):
    leader: int
    replicas: tuple[int, ...]
    in_sync: tuple[int, ...]


class TopicState(NamedTuple):
    name: str
    internal: bool
    partitions: list[PartitionState]


def topic_states(metadata: Metadata) -> Iterator[TopicState]:
    """What a broker answers to a request for these topics."""
    snapshot = metadata.snapshot
    for name in sorted(metadata.topics):
        if (topic := snapshot.topics.get(name)) is None:
            continue
        placed = []
        for replicas in topic.placement[: topic.partitions]:
            live = tuple(broker for broker in replicas if broker in snapshot.brokers)
            placed.append(PartitionState(live[0] if live else NO_LEADER, replicas, live))
        partitions = [placed[number % len(placed)] for number in range(topic.partitions)]
        if leaders := snapshot.leaders.get(name):
            partitions = [each._replace(leader=leaders[n]) for n, each in enumerate(partitions)]
        yield TopicState(name, name in _INTERNAL_TOPICS, partitions)


def kafka_python_cluster(metadata: Metadata, cluster: Any = None) -> Any:
    """A new `ClusterMetadata`, or `cluster` brought up to date."""
    brokers = [_broker(*broker) for broker in metadata.snapshot.brokers.items()]
    topics = [
        MetadataResponse.MetadataResponseTopic(
            name=name,
            is_internal=internal,
            partitions=[*map(_partition, range(len(partitions)), partitions)],
        )
        for name, internal, partitions in topic_states(metadata)
    ]
    cluster = cluster or ClusterMetadata()
    cluster.update_metadata(MetadataResponse(version=_VERSION, brokers=brokers, topics=topics))
    return cluster


class CountingCluster:
    """For our own assignors, which need more than the partition counts only where there are racks.

    kafka-python's object takes more memory for a partition than all the rest of a run does.
    """

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def partitions_for_topic(self, name: str) -> range | None:
        topic = self._metadata.snapshot.topics.get(name)
        return range(topic.partitions) if topic and name in self._metadata.topics else None

    @cached_property
    def _whole(self) -> Any:
        return kafka_python_cluster(self._metadata)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)


# kafka-python's structures are slow to build, and most recur in every topic and every history.
@lru_cache(maxsize=256)
def _broker(broker: int, rack: str | None) -> Any:
    return MetadataResponse.MetadataResponseBroker(
        version=_VERSION, node_id=broker, host=_HOST, port=9092, rack=rack
    )


@lru_cache(maxsize=16_384)
def _partition(number: int, state: PartitionState) -> Any:
    return MetadataResponse.MetadataResponseTopic.MetadataResponsePartition(
        partition_index=number,
        leader_id=state.leader,
        replica_nodes=list(state.replicas),
        isr_nodes=list(state.in_sync),
    )


def aiokafka_cluster(metadata: Metadata) -> Any:
    from aiokafka.cluster import ClusterMetadata

    brokers = [(node, _HOST, 9092, rack) for node, rack in metadata.snapshot.brokers.items()]
    no_error, topics = 0, []
    for name, internal, states in topic_states(metadata):
        partitions = [
            (no_error, number, state.leader, [*state.replicas], [*state.in_sync])
            for number, state in enumerate(states)
        ]
        topics.append((no_error, name, internal, partitions))
    cluster = ClusterMetadata()
    cluster.update_metadata(
        SimpleNamespace(API_VERSION=1, brokers=brokers, controller_id=NO_LEADER, topics=topics)
    )
    return cluster
