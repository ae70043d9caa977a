"""Many slow handlers at once, in order per key, on a real broker; and memory under a backlog."""

import argparse
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.consumer_peers import consume, filled_topic, started
from benchmarks.harness import print_table, ratio
from tests.support.broker import shared_broker
from tests.support.waiting import wait_until

PARTITIONS, KEYS = 6, 1_000
CLIENTS = {"kafka-python": "ours", "confluent-kafka": "ours_confluent"}
WORKERS = {
    "64 threads, 20 ms": {"concurrency": 64, "work": 0.02},
    "500 tasks, 100 ms": {"concurrency": 500, "work": 0.1, "tasks": True},
}


def even_rows(broker, chance):
    records = 50_000
    topic = filled_topic(broker, PARTITIONS, chance.choices(range(KEYS), k=records))
    for name, how in WORKERS.items():
        ideal = how["concurrency"] / how["work"]
        cells = []
        for program in CLIENTS.values():
            rate = consume(program, broker, topic, records=records, order_by="key", **how)[
                "per_second"
            ]
            cells.append(f"{rate:,.0f} ({rate / ideal:.0%})")
        for program in ("pyrallel", "quix"):
            figures = consume(program, broker, topic, records=records, seconds=8, **how)
            cells.append(round(figures["per_second"]))
        yield [name, round(ideal), *cells]


def overhead_rows(broker):
    records = 2_000_000
    topics = {
        "every key distinct": filled_topic(broker, PARTITIONS, range(records)),
        f"{KEYS:,} keys": filled_topic(broker, PARTITIONS, (n % KEYS for n in range(records))),
    }
    for keys, topic in topics.items():
        for workers, tasks in (("16 threads", False), ("1,000 tasks", True)):
            how = {"concurrency": 1_000 if tasks else 16, "order_by": "key", "tasks": tasks}
            runs = [
                consume(program, broker, topic, records=records, seconds=2.5, **how)
                for program in [*CLIENTS.values(), *["pyrallel"] * tasks]
            ]
            rates = [int(round(each["per_cpu_second"], -2)) for each in runs]
            yield [workers, keys, *rates, *["has no threads"] * (not tasks)]
        broker.delete_topic(topic)


def zipf_rows(broker, chance):
    for exponent, records in ((1.0, 4_000), (0.7, 12_000)):
        weights = [1 / rank**exponent for rank in range(1, KEYS + 1)]
        keys = chance.choices(range(KEYS), weights, k=records)
        topic, how = filled_topic(broker, PARTITIONS, keys), WORKERS["64 threads, 20 ms"]
        alone = max(Counter(keys).values()) * how["work"]
        times = (
            consume(p, broker, topic, records=records, order_by="key", **how)["seconds"]
            for p in CLIENTS.values()
        )
        yield [exponent, records, f"{alone:.1f} s", *(ratio(seconds / alone) for seconds in times)]


def uncommitted_rows(broker, seconds=15):
    """What a crash would repeat: the age of the oldest finished record that is not committed."""
    for threads in (1, 32, 200):
        topic, samples = filled_topic(broker, 200, range(40_000)), []
        with (
            started("computing", broker, topic, records=0, concurrency=threads) as process,
            broker.admin() as admin,
            ThreadPoolExecutor(1) as reader,
        ):
            printed = reader.submit(process.stdout.readlines)
            wait_until(lambda topic=topic, admin=admin: admin.list_group_offsets(topic)[topic])
            for _ in range(seconds * 10):
                samples.append((time.time(), admin.list_group_offsets(topic)[topic]))
                time.sleep(0.1)
            process.kill()
            finished = {
                (int(p), int(o)): float(at) for p, o, at in map(bytes.split, printed.result())
            }
        ages = [
            max(
                0, *(now - finished.get((p.partition, at.offset), now) for p, at in offsets.items())
            )
            for now, offsets in samples
        ]
        yield [threads, f"{statistics.median(ages):.1f} s", f"{max(ages):.1f} s"]
        broker.delete_topic(topic)


def memory_rows(broker, sizes):
    """The handlers are slow for 8 s, so that the buffer fills, and then drain the backlog."""
    for records in sizes:
        topic = filled_topic(broker, PARTITIONS, (number % KEYS for number in range(records)))
        how = {"records": records, "concurrency": 4, "work": 0.02, "slow_for": 8}
        yield [
            records,
            *(f"{consume(p, broker, topic, **how)['megabytes']:.0f} MB" for p in CLIENTS.values()),
        ]
        broker.delete_topic(topic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add a backlog of ten million")
    sizes = [1_000_000, 10_000_000][: 1 + parser.parse_args().full]
    chance = random.Random()
    with shared_broker() as broker:
        print_table(
            f"Records a second: {PARTITIONS} partitions, {KEYS:,} keys",
            [
                "Handlers",
                "Ideal",
                *(f"Ours on {name}" for name in CLIENTS),
                "Pyrallel-Consumer",
                "Quix Streams",
            ],
            even_rows(broker, chance),
        )
        print_table(
            "Records per CPU-second with a handler that does nothing",
            ["Handlers", "Keys", *(f"Ours on {name}" for name in CLIENTS), "Pyrallel-Consumer"],
            overhead_rows(broker),
        )
        print_table(
            "Zipf keys on 64 threads: the time taken, to what the hottest key needs alone",
            ["Exponent", "Records", "Hottest key alone", *CLIENTS],
            zipf_rows(broker, chance),
        )
        print_table(
            "Handlers in pure Python: the age of finished work that is not committed",
            ["Threads", "Median", "Most"],
            uncommitted_rows(broker),
        )
        print_table("Peak memory of the process", ["Backlog", *CLIENTS], memory_rows(broker, sizes))


if __name__ == "__main__":
    main()
