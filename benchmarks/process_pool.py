"""A handler that computes in Python: on threads alone, and waiting for a process pool."""

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from statistics import median

from assignors import GroupConsumer
from benchmarks.harness import duration, print_table, ratio, side_by_side

PROCESSES, THREADS, ROUNDS, SECONDS_OF_WORK = 2, 8, 3, 2.0


def compute(steps):
    return sum(number * number for number in range(steps))


def seconds_to_handle(records, work, broker, topic, group):
    """From the start of the earliest call to the end of the last."""
    starts, ends, calls = [], [], count(1)

    def handle(record):
        starts.append(time.perf_counter())
        work()
        ends.append(time.perf_counter())
        if next(calls) == records:
            consumer.stop()

    settings = {"bootstrap_servers": broker.bootstrap, "auto_offset_reset": "earliest"}
    with GroupConsumer(topic, group_id=group, **settings) as consumer:
        consumer.run(handle, concurrency=THREADS, order_by="key")
    return max(ends) - min(starts)


def main() -> None:
    # Here, so that the pool's workers do not import them.
    from benchmarks.consumer_peers import filled_topic
    from tests.support.broker import shared_broker, unique

    def row(steps):
        alone = side_by_side({"alone": lambda: compute(steps)})["alone"]
        records = round(SECONDS_OF_WORK / alone)
        topic = filled_topic(broker, 6, range(records))
        ways = (lambda: compute(steps), lambda: pool.submit(compute, steps).result())
        rounds = [
            [records / seconds_to_handle(records, way, broker, topic, unique("g")) for way in ways]
            for _ in range(ROUNDS)
        ]
        gains = [pooled / threaded for threaded, pooled in rounds]
        rates = (round(median(each)) for each in zip(*rounds, strict=True))
        return [duration(alone), *rates, f"{ratio(min(gains))} to {ratio(max(gains))}"]

    with shared_broker() as broker, ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        list(pool.map(time.sleep, [0.5] * PROCESSES))  # Start every worker.
        print_table(
            f"Records a second: {THREADS} threads, with and without {PROCESSES} processes",
            ["Work for a record", "Threads alone", "With the pool", "Gain"],
            map(row, (2_000, 20_000, 200_000)),
        )


if __name__ == "__main__":
    main()
