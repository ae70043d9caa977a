import random
from collections import Counter

import pytest

from assignors import KeyPartitioner, PartitionerError, ReservedPartitioner
from tests.partitioners.support import cluster_of, place

SIX = cluster_of(6)
KEYS = [b"order-%d" % number for number in range(3000)]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def assert_even(found, partitions):
    counts = Counter(found)
    assert counts.keys() == set(partitions)
    assert max(counts.values()) < 1.25 * min(counts.values())


@pytest.mark.parametrize(("name", "expected"), [("murmur2", [4, 3]), ("crc32", [1, 0])])
@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_clients_hash_differently(name, expected, kind):
    partitioner = KeyPartitioner(name)
    assert [place(partitioner, SIX, kind(key)) for key in (b"order-1", b"order-6")] == expected


@pytest.mark.parametrize("root_of", [lambda key: key[:4], lambda key: key.decode().split("/")[0]])
def test_route_puts_departments_where_their_root_goes(root_of):
    routed = KeyPartitioner(route=root_of)
    found = {place(routed, SIX, b"acme/" + key) for key in KEYS[:50]}
    assert found == {place(KeyPartitioner(), SIX, b"acme")}


@pytest.mark.parametrize("result", [None, 7])
def test_route_without_a_routing_key_is_an_error_not_a_scatter(result):
    with pytest.raises(PartitionerError, match="route must return bytes or str"):
        place(KeyPartitioner(route=lambda key: result), SIX, b"k")


@pytest.mark.parametrize(
    ("partitioner", "leaderless", "expected"),
    [
        (KeyPartitioner(), (), range(6)),
        (KeyPartitioner(), (0, 1, 2, 3), (4, 5)),
        (KeyPartitioner(), range(6), range(6)),
        (KeyPartitioner(partitions=4), (0,), (1, 2, 3)),
        (ReservedPartitioner("audit"), (), range(5)),
        (ReservedPartitioner("audit"), range(5), range(5)),
    ],
)
def test_unkeyed_records_spread_evenly_over_partitions_with_leaders(
    partitioner, leaderless, expected
):
    cluster = cluster_of(6, leaderless)
    assert_even([place(partitioner, cluster) for _ in range(6000)], expected)


def test_one_seed_fixes_the_scatter():
    def run(seed):
        random.seed(seed)
        return [place(KeyPartitioner(), SIX) for _ in range(50)]

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize("others", ["hash", "random"])
@pytest.mark.parametrize(("asked", "reserved"), [(-1, 5), (0, 0), (2, 2), (5, 5), (-6, 0)])
def test_reserved_partition_gets_marked_keys_and_nothing_else(others, asked, reserved):
    partitioner = ReservedPartitioner("prüf", asked, others)
    marked = ["prüf".encode(), "x-prüf-1".encode(), memoryview("xprüf".encode())]
    assert {place(partitioner, SIX, key) for key in marked} == {reserved}
    assert_even([place(partitioner, SIX, key) for key in KEYS], set(range(6)) - {reserved})


@pytest.mark.parametrize(("others", "partitions_used"), [("hash", 1), ("random", 5)])
def test_other_keys_stay_put_unless_scattered(others, partitions_used):
    partitioner = ReservedPartitioner("audit", others=others)
    assert len({place(partitioner, SIX, b"order-1") for _ in range(200)}) == partitions_used


@pytest.mark.parametrize(
    ("asked", "count", "needs"), [(-1, 1, 2), (0, 1, 2), (3, 3, 4), (-4, 3, 4)]
)
@pytest.mark.parametrize("key", [b"audit", b"other", None])
def test_topic_too_small_to_reserve_from(asked, count, needs, key):
    with pytest.raises(PartitionerError, match=f"at least {needs} .* topic 't' has {count}"):
        place(ReservedPartitioner("audit", asked), cluster_of(count), key)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: KeyPartitioner("md5"), "hash must be"),
        (lambda: KeyPartitioner(route="root"), "route must be"),
        (lambda: KeyPartitioner(partitions=0), "partitions must be"),
        (lambda: KeyPartitioner(partitions="4"), "partitions must be"),
        (lambda: ReservedPartitioner(""), "marker must be"),
        (lambda: ReservedPartitioner("a", "last"), "partition must be"),
        (lambda: ReservedPartitioner("a", others="sticky"), "others must be"),
        (lambda: ReservedPartitioner("a", 4, partitions=4), "at least 5"),
    ],
)
def test_bad_arguments_are_refused_at_once(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
