"""Handlers that write onward: exactly-once, `output=`, a bulk load, and batches that fill."""

import argparse
import json
import statistics
import time

import sqlalchemy as sa
from confluent_kafka import Producer

from benchmarks.consumer_peers import ONWARD, consume, filled_topic, started
from benchmarks.harness import print_table, ratio, spread
from tests.support.broker import shared_broker
from tests.support.postgres import start_postgres

PARTITIONS, KEYS, RECORDS, SECONDS = 6, 1_000, 2_000_000, 4
CLIENTS = ("confluent-kafka", "kafka-python")
COMMIT_INTERVAL = 0.1
BATCH, BATCH_WAIT, TRICKLE = 5_000, 1.0, 800


def copy(program, broker, topic, **job):
    to = broker.create_topic(PARTITIONS)
    job = {"records": RECORDS, "seconds": SECONDS, "to": to} | job
    figures = consume(program, broker, topic, script=ONWARD, **job)
    broker.delete_topic(to)
    return figures


def median(rates):
    return int(round(statistics.median(rates), -1))


def exactly_once_rows(broker, topic, rounds):
    ours = {"delivery": "exactly-once"}
    contenders = {
        "Ours on confluent-kafka": ("ours_output", ours | {"client": "confluent-kafka"}),
        "A transaction loop by hand, on confluent-kafka": ("transactions_by_hand", {}),
        "Quix Streams": ("quix", {}),
        "Ours on kafka-python": ("ours_output", ours | {"client": "kafka-python"}),
    }
    rates = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (program, how) in contenders.items():
            figures = copy(program, broker, topic, commit_interval=COMMIT_INTERVAL, **how)
            rates[name].append(figures["per_cpu_second"])
    for name, each in rates.items():
        yield [name, median(each), spread(rates["Ours on confluent-kafka"], each)]


def slow_handler_rows(broker, topic):
    how = {"delivery": "exactly-once", "concurrency": 64, "order_by": "key", "work": 0.02}
    ideal = how["concurrency"] / how["work"]
    for client in CLIENTS:
        rate = copy("ours_output", broker, topic, client=client, seconds=8, **how)["per_second"]
        yield [client, round(ideal), f"{rate:,.0f} ({rate / ideal:.0%})"]


def at_least_once_rows(broker, topic):
    for client in CLIENTS:
        ours, each = (
            copy(program, broker, topic, client=client, wall_clock=True)["per_second"]
            for program in ("ours_output", "flush_each")
        )
        yield [client, median([ours]), median([each]), ratio(ours / each)]


def load_rows(broker, rounds):
    records = 300_000
    topic = filled_topic(broker, PARTITIONS, range(records))
    contenders = {
        "The same inserts without Kafka": ("load_without_kafka", False),
        "Effectively-once by position": ("ours_load", False),
        "Effectively-once by message id": ("ours_load", True),
    }
    rates = {name: [] for name in contenders}
    with start_postgres() as postgres:
        for _ in range(rounds):
            for name, (program, by_id) in contenders.items():
                url = postgres.new_database()
                with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                    connection.exec_driver_sql("create table payment (id bytea, body bytea)")
                job = {"records": records, "seconds": SECONDS, "wall_clock": True, "size": BATCH}
                figures = consume(
                    program, broker, topic, script=ONWARD, url=url, by_id=by_id, **job
                )
                rates[name].append(figures["per_second"])
    broker.delete_topic(topic)
    for name, each in rates.items():
        yield [name, median(each), spread(each, rates["The same inserts without Kafka"])]


def batches_of_a_trickle(program, broker, **how):
    topic = broker.create_topic(PARTITIONS)
    producer = Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 0})
    with started(program, broker, topic, script=ONWARD, records=TRICKLE + 1, **how) as process:
        producer.produce(topic, b"Its batch shows that the consumer has joined.")
        producer.flush()
        process.stdout.readline()
        start = time.monotonic()
        for number in range(TRICKLE):
            producer.produce(topic, bytes(100), b"%d" % number)
            time.sleep(max(start + number / 160 - time.monotonic(), 0))
        producer.flush()
        return len(process.stdout.readlines()) - 1


def batch_rows(broker, topic):
    how = {"size": BATCH, "wait": BATCH_WAIT}
    for name, program, more in [
        (f"`Batch({BATCH}, max_wait={BATCH_WAIT})`", "ours_batches", {}),
        (f"`batch={BATCH}`", "ours_batches", {"plain": True}),
        ("Arroyo's `BatchStep`", "arroyo", {}),
    ]:
        job = {"script": ONWARD, "records": RECORDS, "seconds": SECONDS, **how, **more}
        with started(program, broker, topic, **job) as process:
            *sizes, figures = process.stdout.readlines()
        yield [
            name,
            batches_of_a_trickle(program, broker, **how, **more),
            round(statistics.mean(map(int, sizes))),
            median([json.loads(figures)["per_cpu_second"]]),
        ]


def main() -> None:
    parts = ["exactly-once", "slow", "at-least-once", "load", "batches"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="three rounds")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    rounds = 3 if options.full else 1
    with shared_broker() as broker:
        topic = filled_topic(broker, PARTITIONS, (number % KEYS for number in range(RECORDS)))
        tables = {
            "exactly-once": (
                "Exactly-once with a handler that only copies",
                ["Loop", "Records per CPU-second", "Ours on confluent-kafka, to it"],
                exactly_once_rows(broker, topic, rounds),
            ),
            "slow": (
                "Exactly-once with 64 threads and a 20 ms handler: records a second",
                ["Client", "Ideal", "Ours"],
                slow_handler_rows(broker, topic),
            ),
            "at-least-once": (
                "At-least-once with output: records a second",
                ["Client", "`output=`", "A flush for each record", "Ratio"],
                at_least_once_rows(broker, topic),
            ),
            "load": (
                f"A bulk load of PostgreSQL, {BATCH:,} rows a transaction",
                ["Loop", "Rows a second", "To the inserts alone"],
                load_rows(broker, rounds),
            ),
            "batches": (
                "Batches, on confluent-kafka",
                [
                    "Batching",
                    f"Calls for a trickle of {TRICKLE}",
                    "Mean size in a backlog",
                    "Records per CPU-second",
                ],
                batch_rows(broker, topic),
            ),
        }
        for part in options.only:
            print_table(*tables[part])
        broker.delete_topic(topic)


if __name__ == "__main__":
    main()
