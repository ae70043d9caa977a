"""`GroupConsumer`'s throughput on a real broker, beside its peers."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import suppress

import sqlalchemy as sa

from assignors import GroupConsumer
from assignors.sql import ProcessedRecords
from benchmarks.consumer_peers import consume, filled_topic
from benchmarks.harness import print_table, ratio
from tests.support.broker import shared_broker, unique
from tests.support.postgres import start_postgres

BARE_POLL, BARE_CONSUME = "kafka-python `poll()`", "confluent-kafka `consume(500)`"
OURS, OURS_CONFLUENT = "**`run()` on kafka-python**", "**`run()` on confluent-kafka**"
QUIX = "Quix Streams"
CONTENDERS = {
    OURS: ("ours", {}),
    "the same, at-most-once": ("ours", {"delivery": "at-most-once"}),
    "our `poll()`": ("ours_poll", {}),
    BARE_POLL: ("kafka_python", {}),
    OURS_CONFLUENT: ("ours_confluent", {}),
    "our `consume(500)`": ("ours_consume", {}),
    "our `poll()` on confluent-kafka": ("ours_consume", {"one_by_one": True}),
    BARE_CONSUME: ("confluent", {}),
    "confluent-kafka `poll()`": ("confluent", {"one_by_one": True}),
    QUIX: ("quix", {}),
    "aiokafka `getmany()`": ("aiokafka", {}),
    "FastStream": ("faststream", {}),
}
RATIOS = [
    (OURS, BARE_POLL),
    (OURS_CONFLUENT, BARE_CONSUME),
    (OURS_CONFLUENT, QUIX),
]
SHAPES = [
    (6, 100, 3_000_000),
    (6, 5_000, 300_000),
    (1_000, 100, 3_000_000),
    (1_000, 5_000, 300_000),
]
SECONDS = 2.5


def throughput(broker, shapes, rounds):
    runs = defaultdict(list)
    for shape in shapes:
        partitions, size, records = shape
        topic = filled_topic(broker, partitions, range(records), size)
        for round_ in range(rounds):
            for name, (program, how) in CONTENDERS.items():
                if round_ and not any(name in pair for pair in RATIOS):
                    continue
                figures = consume(program, broker, topic, records=records, seconds=SECONDS, **how)
                runs[name, shape].append(figures["per_cpu_second"])
        broker.delete_topic(topic)

    def spread(ours, peer, shape):
        each = [a / b for a, b in zip(runs[ours, shape], runs[peer, shape], strict=True)]
        return f"{ratio(statistics.median(each))} ({ratio(min(each))} to {ratio(max(each))})"

    columns = [f"{partitions:,} partitions, {size:,} B" for partitions, size, _ in shapes]
    print_table(
        "Records per CPU-second",
        ["Loop", *columns],
        (
            [name, *(int(round(statistics.median(runs[name, shape]), -2)) for shape in shapes)]
            for name in CONTENDERS
        ),
    )
    print_table(
        "Ratios of records per CPU-second: the median round, and the range",
        ["Ours", "To", *columns],
        (
            [ours.strip("*"), peer, *(spread(ours, peer, shape) for shape in shapes)]
            for ours, peer in RATIOS
        ),
    )


class Finished(Exception):
    pass


def applied_per_second(broker, topic, processed, records):
    times = []

    def handler(record, connection):
        times.append(time.perf_counter())
        if len(times) == records:
            raise Finished

    settings = {"bootstrap_servers": broker.bootstrap, "auto_offset_reset": "earliest"}
    with GroupConsumer(topic, group_id=unique("bench"), **settings) as consumer, suppress(Finished):
        consumer.run(handler, "effectively-once", processed=processed)
    return round(records / (times[-1] - times[0]))


def database_rows(broker):
    topic = filled_topic(broker, 6, range(20_000))
    identities = {"position": None, "message id": lambda record: record.key}
    with start_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for url in (f"sqlite:///{folder}/processed.db", postgres.new_database()):
            engine = sa.create_engine(url)
            for identity, message_id in identities.items():
                rates = []
                for size, records in ((1, 500), (100, 20_000)):
                    processed = ProcessedRecords(
                        engine, message_id=message_id, records_per_transaction=size
                    )
                    rates.append(applied_per_second(broker, topic, processed, records))
                yield [engine.name, identity, *rates]
            engine.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="all four shapes, and three rounds")
    full = parser.parse_args().full
    with shared_broker() as broker:
        print_table(
            "Effectively-once: records a second, with a handler that writes nothing",
            ["Database", "Identity", "1 a transaction", "100 a transaction"],
            database_rows(broker),
        )
        throughput(broker, SHAPES if full else SHAPES[:1], 3 if full else 1)


if __name__ == "__main__":
    main()
