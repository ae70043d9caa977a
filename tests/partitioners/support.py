"""Real cluster metadata without a broker, and a short way to ask a partitioner."""

from kafka.cluster import ClusterMetadata
from kafka.protocol.metadata import MetadataResponse

Topic = MetadataResponse.MetadataResponseTopic


def learn(cluster, count, leaderless=()):
    """Tell `cluster` that topic "t" now has `count` partitions."""
    partitions = [
        Topic.MetadataResponsePartition(
            partition_index=index, leader_id=-1 if index in leaderless else 0
        )
        for index in range(count)
    ]
    response = MetadataResponse(
        version=8,
        brokers=[MetadataResponse.MetadataResponseBroker(0, "localhost", 9092, None)],
        topics=[Topic(name="t", partitions=partitions)],
    )
    cluster.update_metadata(MetadataResponse.decode(response.encode(), version=8))
    return cluster


def cluster_of(count, leaderless=()):
    return learn(ClusterMetadata(), count, leaderless)


def place(partitioner, cluster, key=None, value=None):
    return partitioner.partition("t", key, key, value, None, cluster)
