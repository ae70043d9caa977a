"""Real cluster metadata and real subscription bytes, without a broker or the simulator."""

from dataclasses import dataclass

from kafka.cluster import ClusterMetadata
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)
from kafka.protocol.metadata import MetadataResponse

Topic = MetadataResponse.MetadataResponseTopic


def cluster_of(topics, racks=(None,), internal=()):
    """`topics` maps a name to a count, or to each partition's replicas (broker ids, leader first).

    Broker i is in `racks[i]`. A partition without replicas has no leader.
    """

    def partition(number, replicas):
        return Topic.MetadataResponsePartition(
            version=8,
            partition_index=number,
            leader_id=replicas[0] if replicas else -1,
            replica_nodes=list(replicas),
        )

    def topic(name, layout):
        layout = [[0]] * layout if isinstance(layout, int) else layout
        partitions = [partition(*entry) for entry in enumerate(layout)]
        return Topic(version=8, name=name, is_internal=name in internal, partitions=partitions)

    brokers = [
        MetadataResponse.MetadataResponseBroker(node, "localhost", 9092, rack, version=8)
        for node, rack in enumerate(racks)
    ]
    cluster = ClusterMetadata()
    listed = [topic(*entry) for entry in topics.items()]
    cluster.update_metadata(MetadataResponse(version=8, brokers=brokers, topics=listed))
    return cluster


def joined(member_id, subscription, instance_id=None):
    """A member as the leader's `assign` receives it, through the wire format."""
    return JoinGroupResponse.JoinGroupResponseMember(
        member_id=member_id,
        group_instance_id=instance_id,
        metadata=ConsumerProtocolSubscription.decode(subscription.encode()),
    )


def claiming(member_id, topics, owned=None, generation=-1, *, instance_id=None, **fields):
    """A member whose subscription is spelled out, as another client would send it."""
    subscription = ConsumerProtocolSubscription(
        **{"version": 3, "user_data": None} | fields,
        topics=list(topics),
        owned_partitions=list((owned or {}).items()),
        generation_id=generation,
    )
    return joined(member_id, subscription, instance_id)


def received(assignment):
    """An assignment as its member receives it, through the wire format."""
    return ConsumerProtocolAssignment.decode(assignment.encode())


def shares(assignments):
    """The result of `assign` as member id -> topic -> partitions."""
    return {
        member: {t: list(numbers) for t, numbers in received(given).assigned_partitions if numbers}
        for member, given in assignments.items()
    }


@dataclass
class Peer:
    """An assignor with no consumer around it, so that it claims from memory."""

    id: str
    assignor: object
    topics: tuple = ("t",)
    instance_id: str | None = None


def play_rebalance(cluster, peers, generation):
    """Join, let the first peer lead, and sync. Returns everybody's share."""
    members = [joined(p.id, p.assignor.metadata(set(p.topics)), p.instance_id) for p in peers]
    assignments = peers[0].assignor.assign(cluster, members)
    for peer in peers:
        peer.assignor.on_assignment(received(assignments[peer.id]), generation)
    return shares(assignments)
