"""`KeyPartitioner` against Java's producer and librdkafka's."""

import random
from functools import cache

import confluent_kafka
import pytest

from assignors import KeyPartitioner
from tests.partitioners.support import cluster_of, place
from tests.support.java import run_java

COUNTS = (1, 2, 6, 7, 12, 100, 1000)
_random = random.Random(7)
KEYS = [_random.randbytes(number % 65) for number in range(10_000)]
EDGES = [
    byte * length for byte in (b"\0", b"\x80", b"\xff") for length in (*range(9), 255, 256, 999)
]
CASES = [(key, count) for key in KEYS + EDGES for count in COUNTS]


def ours(hash_name):
    partitioner_for = {count: KeyPartitioner(hash_name) for count in COUNTS}
    cluster = cache(cluster_of)
    return [place(partitioner_for[count], cluster(count), key) for key, count in CASES]


@pytest.mark.java
def test_murmur2_equals_java():
    asked = "".join(f"{count} {key.hex()}\n" for key, count in CASES)
    assert ours("murmur2") == list(map(int, run_java("KeyPartitions", stdin=asked).split()))


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("crc32", confluent_kafka.consistent), ("murmur2", confluent_kafka.murmur2)],
)
def test_hashes_equal_librdkafka(name, theirs):
    assert ours(name) == [theirs(key, count) for key, count in CASES]


def test_crc32_equals_where_a_default_confluent_producer_delivers(broker):
    topic, delivered = broker.create_topic(7), {}
    keys = set(KEYS) - {b""}  # its default scatters the empty key, as if there were none

    def record(error, message):
        delivered[message.key()] = error or message.partition()

    producer = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap})
    for key in keys:
        producer.produce(topic, b"", key, on_delivery=record)
    assert producer.flush(120) == 0
    partitioner, cluster = KeyPartitioner("crc32"), cluster_of(7)
    assert delivered == {key: place(partitioner, cluster, key) for key in keys}
