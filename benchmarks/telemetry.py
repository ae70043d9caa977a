"""What a span and the metrics for each record cost, beside FastStream with its own."""

import argparse
import os
import statistics

from confluent_kafka import Producer

from benchmarks.consumer_peers import ONWARD, consume
from benchmarks.harness import print_table, spread
from tests.support.broker import shared_broker

RECORDS, SECONDS = 100_000, 2.5
PEER = "FastStream"
CONTENDERS = {
    "`run()` on confluent-kafka": ("ours_telemetry", {"client": "confluent-kafka"}),
    "`run()` on kafka-python": ("ours_telemetry", {"client": "kafka-python"}),
    "`run_async()` on kafka-python": ("ours_telemetry", {"client": "kafka-python", "tasks": True}),
    PEER: ("faststream", {}),
}


def traced_topic(broker):
    topic = broker.create_topic(6)
    with Producer({"bootstrap.servers": broker.bootstrap}) as producer:
        for number in range(RECORDS):
            parent = f"00-{os.urandom(16).hex()}-{os.urandom(8).hex()}-01"
            producer.produce(topic, bytes(100), b"%d" % number, headers={"traceparent": parent})
    return topic


def rows(broker, rounds):
    topic, rates = traced_topic(broker), {name: [] for name in CONTENDERS}
    job = {"script": ONWARD, "records": RECORDS, "seconds": SECONDS}
    for _ in range(rounds):
        for name, (program, how) in CONTENDERS.items():
            rates[name].append(consume(program, broker, topic, **job, **how)["per_cpu_second"])
    broker.delete_topic(topic)
    for name, each in rates.items():
        yield [name, int(round(statistics.median(each), -2)), spread(each, rates[PEER])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="three rounds")
    rounds = 3 if parser.parse_args().full else 1
    with shared_broker() as broker:
        header = ["Loop", "Records per CPU-second", f"To {PEER}"]
        print_table("With OpenTelemetry's SDK", header, rows(broker, rounds))


if __name__ == "__main__":
    main()
