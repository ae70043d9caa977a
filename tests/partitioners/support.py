"""A cluster of one topic, and a short way to ask a partitioner about it."""

from tests.support import groups


def cluster_of(count, leaderless=()):
    return groups.cluster_of({"t": [[] if n in leaderless else [0] for n in range(count)]})


def place(partitioner, cluster, key=None, value=None):
    return partitioner.partition("t", key, key, value, None, cluster)
