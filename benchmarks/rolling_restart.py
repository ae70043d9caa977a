"""How long partitions go unread in a rolling restart on a real broker, under every strategy."""

import argparse
import logging
import random
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from assignors import GroupConsumer
from benchmarks.harness import print_table, ratio
from tests.chaos.director import PROCESSES
from tests.chaos.evidence import Journal
from tests.support.broker import shared_broker, unique

OURS = "GroupConsumer"
STOCK = {
    "range": RangePartitionAssignor,
    "roundrobin": RoundRobinPartitionAssignor,
    "sticky": StickyPartitionAssignor,
    "cooperative-sticky": CooperativeStickyAssignor,
}
MEMBERS, PARTITIONS = 8, 32
TICK_MS, PAUSE_MS = 100, 250
# Long enough for GroupConsumer's heartbeats to slow down again after the group has formed.
QUIET_SECONDS = 36
# What is varied: the most ticks that a member works on one poll, and its settings.
WORKLOADS = {
    "0 to 0.5 s of work a poll": (5, {}),
    "no work": (0, {}),
    "0 to 0.5 s of work a poll, 200 ms heartbeats for all": (5, {"heartbeat_interval_ms": 200}),
    "no work, 200 ms heartbeats for all": (0, {"heartbeat_interval_ms": 200}),
}


def milliseconds_since(epoch):
    return int((time.monotonic() - epoch) * 1000)


def member(name, topic, settings, work, journal, epoch, orders):
    """Notes a partition as read when its records arrive, and each tick while they are worked on."""
    logging.disable(logging.ERROR)
    note = journal.writer()
    if name == OURS:
        consumer = GroupConsumer(topic, **settings)
    else:
        consumer = KafkaConsumer(topic, partition_assignment_strategy=[STOCK[name]], **settings)
    with consumer:
        while not orders.poll():
            # A long poll, which is what a stock consumer needs.
            if polled := consumer.poll(10_000):
                for tick in range(random.randint(0, work) + 1):
                    time.sleep(TICK_MS / 1000 if tick else 0)
                    for partition in polled:
                        note(partition.partition, milliseconds_since(epoch))


def paused_seconds(entries, start, end):
    reads = defaultdict(list)
    for partition, at in entries:
        if start < at < end:
            reads[partition].append(at)
    moments = ([start, *sorted(reads[partition]), end] for partition in range(PARTITIONS))
    gaps = (later - earlier for each in moments for earlier, later in pairwise(each))
    return sum(gap - TICK_MS for gap in gaps if gap > PAUSE_MS) / 1000


@contextmanager
def a_record_every_tick(broker, topic):
    done = threading.Event()

    def produce():
        with KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=10) as producer:
            while not done.wait(TICK_MS / 1000):
                for number in range(PARTITIONS):
                    producer.send(topic, b"", partition=number)

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def rolling_restart(broker, work, extra):
    """Paused partition-seconds for each strategy. Their groups are restarted in step."""
    topic, epoch, chance = broker.create_topic(PARTITIONS), time.monotonic(), random.Random(0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        journals = {name: Journal(folder / unique("rolling")) for name in [*STOCK, OURS]}
        stack.enter_context(a_record_every_tick(broker, topic))

        def start_in_every_group():
            orders, leave = PROCESSES.Pipe(duplex=False)
            stack.enter_context(leave)
            with orders:
                for name, journal in journals.items():
                    where = {"bootstrap_servers": broker.bootstrap, "group_id": journal.path.name}
                    arguments = (name, topic, where | extra, work, journal, epoch, orders)
                    process = PROCESSES.Process(target=member, args=arguments, daemon=True)
                    process.start()
                    stack.callback(process.kill)
            return leave

        running = [start_in_every_group() for _ in range(MEMBERS)]
        time.sleep(QUIET_SECONDS)
        began = milliseconds_since(epoch)
        for leave in running:
            leave.send("leave")
            time.sleep(chance.uniform(1, 3))
            start_in_every_group()
            time.sleep(chance.uniform(3, 5))
        ended = milliseconds_since(epoch)
        return {name: paused_seconds(j.entries(), began, ended) for name, j in journals.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="all four workloads")
    workloads = list(WORKLOADS.items())[: None if parser.parse_args().full else 1]

    def rows(broker):
        for workload, arguments in workloads:
            paused = rolling_restart(broker, *arguments)
            share = paused[OURS] / min(paused[name] for name in STOCK)
            yield [workload, *(f"{each:.0f}" for each in paused.values()), ratio(share), "≤ 0.5x"]

    with shared_broker() as broker:
        print_table(
            f"Paused partition-seconds: {MEMBERS} members, {PARTITIONS} partitions",
            ["Workload", *(f"Stock {name}" for name in STOCK), OURS, "To the best stock", "Target"],
            rows(broker),
        )


if __name__ == "__main__":
    main()
