"""Records a second in the simulator, beside kafka-python on a real broker, and their memory."""

import argparse
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

import simulator
from assignors import IdModPartitioner
from benchmarks.harness import duration, print_table, python, ratio
from tests.support.broker import Broker, start_cluster, unique

PARTITIONS = 12
KEYS = 10_000
BROKER_RECORDS = 100_000


def scenario(records: int, rate: int) -> dict[str, Any]:
    """Three members, of which one crashes half way and returns."""
    seconds = records // rate
    return {
        "topics": {"orders": PARTITIONS},
        "groups": {"billing": {"assignor": "cooperative-sticky", "members": 3, "rate": rate}},
        "producers": {
            "shop": {"topic": "orders", "partitioner": "id-mod", "rate": rate, "keys": KEYS}
        },
        "events": [{"at": f"{seconds // 2}s", "restart": "member-0", "graceful": False}],
        "until": f"{seconds}s",
    }


def simulated_seconds(records: int, rate: int) -> float:
    started = time.process_time()
    result = simulator.run(scenario(records, rate), optimum=False)
    assert result.ok
    assert result.groups["billing"].records.processed == records
    return time.process_time() - started


def real_seconds(broker: Broker, records: int) -> float:
    """CPU time in this process alone, so neither the broker's work nor any waiting counts."""
    topic = broker.create_topic(PARTITIONS)
    servers = {"bootstrap_servers": broker.bootstrap}
    producer = KafkaProducer(**servers, partitioner=IdModPartitioner(), linger_ms=20)
    consumer = KafkaConsumer(topic, **servers, group_id=unique("g"), auto_offset_reset="earliest")
    with closing(producer), closing(consumer):
        started = time.process_time()
        for n in range(records):
            producer.send(topic, key=b"%d" % (n % KEYS), value=b'{"id": %d}' % (n % KEYS))
        producer.flush()
        left = records
        while left:
            batches = consumer.poll(30_000)
            assert batches, "the broker stopped delivering"
            left -= sum(map(len, batches.values()))
        return time.process_time() - started


def speeds() -> Iterator[list[object]]:
    running = os.environ.get("KAFKA_TEST_BOOTSTRAP")
    with nullcontext(Broker(running)) if running else start_cluster() as broker:
        real_seconds(broker, BROKER_RECORDS // 10)
        real = BROKER_RECORDS / real_seconds(broker, BROKER_RECORDS)
    simulated_seconds(1_000, 100)
    for records, rate in ((500_000, 10_000), (200_000, 1_000), (50_000, 100)):
        ours = records / simulated_seconds(records, rate)
        yield [rate, round(ours), round(real), ratio(ours / real)]


def sizes(counts: list[int]) -> Iterator[list[object]]:
    program = (
        "import json, sys, simulator\n"
        "print(simulator.run(json.loads(sys.argv[1])).groups['billing'].records.processed)"
    )
    before = None
    for records in counts:
        written = json.dumps(scenario(records, 10_000))
        _, output, _, seconds, megabytes = python("-c", program, written)
        assert int(output) == records
        growth = ratio(seconds / before) if before else ""
        yield [records, duration(seconds), growth, f"{megabytes:.0f} MB"]
        before = seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="go on to ten million records")
    counts = [100_000, 1_000_000, 10_000_000][: 3 if parser.parse_args().full else 2]
    print_table(
        "Records produced and consumed per CPU-second",
        ["Scenario's records a second", "Simulator", "kafka-python and a broker", "Ratio"],
        speeds(),
    )
    print_table(
        "A whole process",
        ["Records", "CPU", "Against the row above", "Peak memory"],
        sizes(counts),
    )


if __name__ == "__main__":
    main()
