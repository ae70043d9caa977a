"""`GroupConsumer`'s throughput on a real broker, beside a stock `KafkaConsumer`'s."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial

import sqlalchemy as sa
from kafka import KafkaConsumer, KafkaProducer

from assignors import GroupConsumer
from assignors.sql import ProcessedRecords
from benchmarks.harness import print_table, ratio
from tests.support.broker import shared_broker, unique
from tests.support.postgres import start_postgres


class Finished(Exception):
    pass


class Stopwatch:
    """A handler that times everything from its first record to its last."""

    def __init__(self, records):
        self.records = self.left = records

    def __call__(self, record, connection=None):
        if self.left == self.records:
            self.started = time.perf_counter(), time.process_time()
        self.left -= 1
        if not self.left:
            self.rate = self.records / (time.perf_counter() - self.started[0])
            self.cpu_rate = self.records / (time.process_time() - self.started[1])
            raise Finished


def poll(consumer, handler, commit_first=False):
    while True:
        polled = consumer.poll(1000)
        if commit_first:
            consumer.commit()
        for records in polled.values():
            for record in records:
                handler(record)


def iterate(consumer, handler):
    for record in consumer:
        handler(record)


PAIRS = {
    "`poll()`": (poll, poll),
    "iterator": (iterate, iterate),
    "`run()`, at-least-once; stock `poll()`": (poll, GroupConsumer.run),
    "`run()`, at-most-once; stock `poll()`, `commit()`": (
        partial(poll, commit_first=True),
        partial(GroupConsumer.run, delivery="at-most-once"),
    ),
}


def filled_topic(broker, partitions, records, size):
    topic = broker.create_topic(partitions)
    with KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=100) as producer:
        for number in range(records):
            producer.send(topic, bytes(size), partition=number % partitions)
    return topic


def timed(broker, topic, records, kind, consume):
    settings = {"bootstrap_servers": broker.bootstrap, "auto_offset_reset": "earliest"}
    watch = Stopwatch(records)
    with kind(topic, group_id=unique("throughput"), **settings) as consumer:
        try:
            consume(consumer, watch)
        except Finished:
            return watch


def throughput_rows(broker, shapes, rounds):
    for partitions, records, size in shapes:
        topic = filled_topic(broker, partitions, records, size)
        for name, loops in PAIRS.items():
            runs = defaultdict(list)
            for _ in range(rounds):
                for kind, consume in zip((KafkaConsumer, GroupConsumer), loops, strict=True):
                    runs[kind].append(timed(broker, topic, records, kind, consume))
            # Each round's pair ran back to back, so a busy spell mostly cancels in its ratio.
            pairs = list(zip(*runs.values(), strict=True))
            yield [
                f"{partitions} x {size:,} B",
                name,
                *(round(statistics.median(run.rate for run in each)) for each in runs.values()),
                ratio(statistics.median(ours.rate / stock.rate for stock, ours in pairs)),
                ratio(statistics.median(ours.cpu_rate / stock.cpu_rate for stock, ours in pairs)),
                "≥ 0.95x",
            ]


def database_rows(broker):
    topic = filled_topic(broker, 6, 20_000, 100)
    identities = {"position": None, "message id": lambda r: f"{r.partition}-{r.offset}"}
    with start_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for url in (f"sqlite:///{folder}/processed.db", postgres.new_database()):
            engine = sa.create_engine(url)
            for identity, message_id in identities.items():
                rates = []
                for size, records in ((1, 500), (100, 20_000)):
                    processed = ProcessedRecords(
                        engine, message_id=message_id, records_per_transaction=size
                    )
                    run = partial(
                        GroupConsumer.run, delivery="effectively-once", processed=processed
                    )
                    rates.append(round(timed(broker, topic, records, GroupConsumer, run).rate))
                yield [engine.name, identity, *rates]
            engine.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="more shapes and rounds")
    full = parser.parse_args().full
    shapes = [(6, 60_000, 100)] + ([(100, 100_000, 100), (6, 10_000, 5_000)] if full else [])
    with shared_broker() as broker:
        print_table(
            "Records a second",
            ["Partitions x value", "Loop", "Stock", "Ours", "Ratio", "Per CPU-second", "Target"],
            throughput_rows(broker, shapes, 9 if full else 5),
        )
        print_table(
            "Effectively-once: records a second, with a handler that writes nothing",
            ["Database", "Identity", "1 a transaction", "100 a transaction"],
            database_rows(broker),
        )


if __name__ == "__main__":
    main()
