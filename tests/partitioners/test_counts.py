"""How every partitioner follows, or ignores, a change in the topic."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from kafka.cluster import ClusterMetadata

from assignors import IdModPartitioner, KeyPartitioner, PartitionerError, ReservedPartitioner
from tests.partitioners.support import cluster_of, place

every_partitioner = pytest.mark.parametrize(
    "build", [IdModPartitioner, KeyPartitioner, partial(ReservedPartitioner, "7")]
)


def placements(partitioner, cluster):
    return [place(partitioner, cluster, b"%d" % id_, {"id": id_}) for id_ in range(200)]


def test_growing_moves_a_key_unless_the_count_is_pinned():
    both = [KeyPartitioner(), KeyPartitioner(partitions=4)]
    assert [place(each, cluster_of(4), b"order-1") for each in both] == [2, 2]
    assert [place(each, cluster_of(6), b"order-1") for each in both] == [4, 2]


@every_partitioner
def test_the_very_next_record_uses_a_new_count(build):
    partitioner = build()
    for count in (4, 5, 9, 8, 2):  # a topic shrinks by being created anew
        found = placements(partitioner, cluster_of(count))
        assert found == placements(build(), cluster_of(count))
        assert set(found) == set(range(count))


@every_partitioner
def test_pinned_count_ignores_growth_and_refuses_a_smaller_topic(build):
    partitioner, cluster = build(partitions=4), cluster_of(4)
    assert placements(partitioner, cluster) == placements(partitioner, cluster_of(9))
    with pytest.raises(PartitionerError, match="partitions=4, but topic 't' has only 3"):
        placements(partitioner, cluster_of(3))


@every_partitioner
@pytest.mark.parametrize("leaderless", [(0,), (5,), range(6)])
def test_a_missing_leader_moves_no_key(build, leaderless):
    partitioner, cluster = build(), cluster_of(6)
    before = placements(partitioner, cluster)
    cluster = cluster_of(6, leaderless)
    assert placements(partitioner, cluster) == placements(build(), cluster) == before


@every_partitioner
def test_unknown_topic_is_named(build):
    with pytest.raises(PartitionerError, match="no partitions of topic 't'"):
        placements(build(), ClusterMetadata())


@every_partitioner
def test_threads_share_one_partitioner_between_clusters(build):
    clusters = [cluster_of(count) for count in (3, 4, 11)] * 20
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(partial(placements, build()), clusters))
    assert found == [placements(build(), cluster) for cluster in clusters]
