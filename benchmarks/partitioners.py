"""The partitioners beside kafka-python's `DefaultPartitioner`: alone, and inside `send()`."""

import argparse
import json
import random
import uuid
from contextlib import ExitStack, closing
from functools import partial

from kafka import KafkaProducer
from kafka.partitioner import DefaultPartitioner, Partitioner
from kafka.serializer import JsonSerializer

from assignors import IdModPartitioner, KeyPartitioner, ReservedPartitioner
from benchmarks.harness import duration, print_table, ratio, side_by_side
from tests.support.broker import shared_broker
from tests.support.groups import cluster_of

COUNTS = [6, 100, 1000]
PEER = "DefaultPartitioner"


class NoWork(Partitioner):
    """The floor of `send()`: a partitioner that is told the count and checks nothing."""

    def __init__(self, count):
        self._count = count

    def partition(self, topic, key, serialized_key, value, serialized_value, cluster):
        return value["id"] % self._count


def orders(count):
    """Distinct records with 12-byte keys, from a fresh seed."""
    ids = random.sample(range(100_000, 1_000_000), count)
    return [(b"order-%d" % id_, {"id": id_, "operation": "add", "name": "x"}) for id_ in ids]


def place_all(partitioner, records, cluster):
    partition = partitioner.partition
    for key, value in records:
        partition("t", key, key, value, None, cluster)


def call_rows():
    records = orders(2000)
    as_json = [(key, json.dumps(value).encode()) for key, value in records]
    uuids = [(str(uuid.uuid4()).encode(), value) for _, value in records]
    cases = [
        ("KeyPartitioner", KeyPartitioner(), records),
        ("IdModPartitioner, dict values", IdModPartitioner(), records),
        ("KeyPartitioner, UUID keys", KeyPartitioner(), uuids),
        ("KeyPartitioner, crc32", KeyPartitioner("crc32"), records),
        ("KeyPartitioner, no key", KeyPartitioner(), [(None, v) for _, v in records]),
        ("ReservedPartitioner", ReservedPartitioner("audit"), records),
        ("IdModPartitioner, JSON bytes", IdModPartitioner(), as_json),
    ]
    for count in COUNTS:
        cluster = cluster_of({"t": count})
        for label, ours, inputs in cases:
            contenders = {label: ours, PEER: DefaultPartitioner()}
            best = side_by_side(
                {name: partial(place_all, p, inputs, cluster) for name, p in contenders.items()}
            )
            times = [duration(seconds / len(inputs)) for seconds in best.values()]
            yield count, label, *times, ratio(best[PEER] / best[label])


def send_all(producer, topic, records):
    futures = [producer.send(topic, value, key) for key, value in records]
    producer.flush()
    assert all(future.succeeded() for future in futures)


def send_rows(broker, counts):
    records = orders(5000)
    for count in counts:
        topic = broker.create_topic(count)
        partitioners = {
            PEER: DefaultPartitioner(),
            "KeyPartitioner": KeyPartitioner(),
            "IdModPartitioner": IdModPartitioner(),
            "floor": NoWork(count),
        }
        with ExitStack() as stack:
            contenders = {}
            for name, partitioner in partitioners.items():
                producer = KafkaProducer(
                    bootstrap_servers=broker.bootstrap,
                    partitioner=partitioner,
                    value_serializer=JsonSerializer(),
                    linger_ms=100,
                )
                stack.enter_context(closing(producer))
                contenders[name] = partial(send_all, producer, topic, records)
            best = side_by_side(contenders, seconds=8)
        with broker.admin() as admin:
            admin.delete_topics([topic])
        for name, seconds in best.items():
            yield count, name, round(len(records) / seconds), ratio(best[PEER] / seconds)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also send to 1,000 partitions")
    counts = COUNTS if parser.parse_args(arguments).full else COUNTS[:-1]
    header = ["Partitions", "Partitioner", "Ours", PEER, "Ratio"]
    print_table("One call", header, call_rows())
    with shared_broker() as broker:
        header = ["Partitions", "Partitioner", "Records a CPU-second", "Ratio"]
        print_table("`send()` to acknowledgement", header, send_rows(broker, counts))


if __name__ == "__main__":
    main(None)
