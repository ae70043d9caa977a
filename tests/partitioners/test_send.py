"""The partitioners inside a real producer, judged by what the broker acknowledges."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaProducer
from kafka.serializer import JsonSerializer

from assignors import IdModPartitioner, KeyPartitioner, PartitionerError, ReservedPartitioner
from tests.support.waiting import wait_until


@pytest.fixture
def producer_with(broker):
    with ExitStack() as stack:

        def start(partitioner, **settings):
            settings |= {"bootstrap_servers": broker.bootstrap, "partitioner": partitioner}
            return stack.enter_context(closing(KafkaProducer(**settings)))

        yield start


def landed(futures):
    return [future.get(90).partition for future in list(futures)]


def test_ids_land_on_id_mod_count_in_order_from_many_threads(broker, producer_with):
    topic = broker.create_topic(3)
    producer = producer_with(IdModPartitioner(), value_serializer=JsonSerializer())

    def send_all(id_):
        return [producer.send(topic, {"id": id_, "step": step}) for step in range(50)]

    with ThreadPoolExecutor(4) as pool:
        sent = list(pool.map(send_all, [1, "2", -3, 2**70]))
    assert [set(landed(futures)) for futures in sent] == [{1}, {2}, {0}, {1}]
    for futures in sent:
        offsets = [future.get().offset for future in futures]
        assert offsets == sorted(offsets)


def test_a_bad_id_raises_from_send_and_writes_nothing(broker, producer_with):
    topic, producer = broker.create_topic(1), producer_with(IdModPartitioner())
    for message in ({}, {"id": True}, {"id": 1.5}):
        with pytest.raises(PartitionerError, match=f"field 'id' .* topic '{topic}'"):
            producer.send(topic, json.dumps(message).encode())
    assert producer.send(topic, b'{"id": 1}').get(90).offset == 0


def test_unkeyed_records_that_each_open_a_batch_reach_every_partition(broker, producer_with):
    topic, producer = broker.create_topic(2), producer_with(KeyPartitioner(), linger_ms=0)
    random.seed(1)
    counts = Counter(producer.send(topic, b"x").get(90).partition for _ in range(120))
    assert min(counts[0], counts[1]) > 25


@pytest.mark.parametrize("others", ["hash", "random"])
def test_only_audit_records_reach_the_last_partition(broker, producer_with, others):
    topic = broker.create_topic(4)
    producer = producer_with(ReservedPartitioner("audit", others=others))
    assert set(landed(producer.send(topic, b"x", b"%d-audit" % n) for n in range(20))) == {3}
    keys = [None, *(b"%d" % n for n in range(99))] * 3
    assert set(landed(producer.send(topic, b"x", key) for key in keys)) == {0, 1, 2}
    with pytest.raises(PartitionerError, match="needs at least 2 partitions"):
        producer.send(broker.create_topic(1), b"x")


def test_growth_is_followed_as_soon_as_it_is_learnt_unless_pinned(broker, producer_with):
    topic = broker.create_topic(4)
    producers = [
        producer_with(KeyPartitioner(partitions=pin), metadata_max_age_ms=200) for pin in (None, 4)
    ]
    assert landed(producer.send(topic, b"x", b"order-1") for producer in producers) == [2, 2]
    broker.grow_topic(topic, 6)
    wait_until(lambda: all(len(producer.partitions_for(topic)) == 6 for producer in producers))
    assert landed(producer.send(topic, b"x", b"order-1") for producer in producers) == [4, 2]
