"""How long partitions go unread in a deploy, and how long a newcomer waits, on a real broker."""

import argparse
import math
import os
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import Producer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from assignors import GroupConsumer
from benchmarks.consumer_peers import filled_topic
from benchmarks.harness import duration, print_table, ratio
from tests.support.broker import start_cluster, unique
from tests.support.members import Jvm, start_member
from tests.support.waiting import wait_until

OURS = "**`GroupConsumer`**"
PEERS = {
    "kafka-python, range": ("kafka-python", {}),
    "kafka-python, cooperative-sticky": (
        "kafka-python",
        {"partition.assignment.strategy": [CooperativeStickyAssignor]},
    ),
    "librdkafka, cooperative-sticky": (
        "librdkafka",
        {"partition.assignment.strategy": "cooperative-sticky"},
    ),
    "librdkafka, KIP-848": ("librdkafka", {"group.protocol": "consumer"}),
}
CONTENDERS = {OURS: ("group-consumer", {}), **PEERS}
MEMBERS, PARTITIONS = 4, 12
TICK, LATE = 0.1, 0.05
# Every contender is at rest again this long after a member has left.
WINDOW = 20


class Probes:
    """A record for each partition every tick. A late one stands for a tick of pause."""

    def __init__(self, broker):
        self.topic, self.sent_at = broker.create_topic(PARTITIONS), []
        self._producer = Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 1})

    @contextmanager
    def flowing(self):
        def send():
            while not done.wait(TICK - time.time() % TICK):
                self.sent_at.append(time.time())
                for number in range(PARTITIONS):
                    self._producer.produce(self.topic, b"", partition=number)
                self._producer.poll(0)

        done, thread = threading.Event(), threading.Thread(target=send)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._producer.flush()

    def paused(self, members, first_tick):
        handled = {}
        for event in sorted(event for member in members for event in member.of_kind("handled")):
            handled.setdefault((event.detail[1], event.detail[2]), event.at)
        ticks = range(first_tick, len(self.sent_at))
        return TICK * sum(
            handled.get((number, tick), math.inf) > self.sent_at[tick] + LATE
            for number in range(PARTITIONS)
            for tick in ticks
        )


def rolling_restart(broker, apart, delay):
    """Paused partition-seconds for each contender. Their groups are restarted in step."""
    time.sleep(delay)
    probes, chance = Probes(broker), random.Random()
    groups = {name: unique("rolling") for name in CONTENDERS}
    members = {name: [] for name in CONTENDERS}
    with ExitStack() as stack:

        def start_in_every_group():
            for name, (client, settings) in CONTENDERS.items():
                where = {
                    "bootstrap.servers": broker.bootstrap,
                    "group.id": groups[name],
                    "auto.offset.reset": "earliest",
                }
                members[name].append(
                    member := stack.enter_context(start_member(client, where | settings))
                )
                member.subscribe([probes.topic])

        for _ in range(MEMBERS):
            start_in_every_group()
        wait_until(
            lambda: all(len(m.owned) == PARTITIONS // MEMBERS for g in members.values() for m in g),
            timeout=240,
        )
        with probes.flowing():
            time.sleep(3)
        first_tick = len(probes.sent_at)
        for number in range(MEMBERS):
            began, last = time.monotonic(), number == MEMBERS - 1
            with probes.flowing():
                for group in members.values():
                    group[number].leave()
                time.sleep(chance.uniform(1, 3))
                start_in_every_group()
                time.sleep(began + (WINDOW if last else min(apart, WINDOW)) - time.monotonic())
            time.sleep(0 if last else max(began + apart - time.monotonic(), 0))
        return {name: probes.paused(group, first_tick) for name, group in members.items()}


def restart_table(broker, runs):
    results = {}
    # The runs overlap in time, but start so far apart that few restart at once.
    for apart, stagger in ((10, 34), (60, 12)):
        with ThreadPoolExecutor(runs) as threads:
            futures = [
                threads.submit(rolling_restart, broker, apart, stagger * n) for n in range(runs)
            ]
        results[apart] = [future.result() for future in futures]

    def spread(figures, show):
        return f"{show(statistics.median(figures))} ({show(min(figures))} to {show(max(figures))})"

    rows = [
        [name, *(spread([run[name] for run in each], "{:.1f}".format) for each in results.values())]
        for name in CONTENDERS
    ]
    shares = (
        [run[OURS] / min(run[peer] for peer in PEERS) for run in each] for each in results.values()
    )
    rows.append(
        ["Ours, to the best peer of the same run", *(spread(each, ratio) for each in shares)]
    )
    print_table(
        f"Paused partition-seconds in a deploy: {MEMBERS} members, {PARTITIONS} partitions",
        ["Consumer", *(f"Restarts {apart} s apart" for apart in results)],
        rows,
    )


def newcomer_rows(broker, runs):
    topic = filled_topic(broker, 6, range(60_000))
    clients = {OURS: "group-consumer", "kafka-python": "kafka-python", "Java": "java"}

    def waited(client, jvm, after):
        config = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": unique("newcomer"),
            "auto.offset.reset": "earliest",
        }
        with ExitStack() as stack:
            first, second = (
                stack.enter_context(start_member(client, config, handler_ms=100, jvm=jvm))
                for _ in "ab"
            )
            first.subscribe([topic])
            wait_until(lambda: first.of_kind("handled") and second.ready)
            time.sleep(after)
            second.subscribe([topic])
            began = time.time()
            return wait_until(lambda: second.of_kind("handled"), timeout=400)[0].at - began

    # A stock batch of 500 takes 50 s, so the newcomers arrive at even steps through it.
    moments = [50 * (n + 0.5) / runs for n in range(runs)]
    with Jvm() as jvm, ThreadPoolExecutor(runs * len(clients)) as threads:
        futures = {
            name: [threads.submit(waited, client, jvm, at) for at in moments]
            for name, client in clients.items()
        }
        times = {name: [future.result() for future in each] for name, each in futures.items()}
    for name, each in times.items():
        median = statistics.median(each)
        yield [
            name,
            duration(median),
            duration(min(each)),
            duration(max(each)),
            ratio(median / statistics.median(times[OURS])),
        ]


def heartbeat_rows(broker):
    def broker_seconds():
        fields = Path(f"/proc/{broker.nodes[0].process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def over_ten_seconds():
        before, sent = broker_seconds(), len(heartbeats)
        time.sleep(10)
        return broker_seconds() - before, len(heartbeats) - sent

    heartbeats = []
    idle, _ = over_ten_seconds()
    settings = {"bootstrap_servers": broker.bootstrap, "group_id": unique("heartbeats")}
    with GroupConsumer(broker.create_topic(1), heartbeat_interval_ms=2, **settings) as consumer:
        wait_until(lambda: consumer.poll(100) or consumer.assignment())
        consumer._core.on_outcome = heartbeats.append
        over_ten_seconds()
        busy, count = over_ten_seconds()
    each = (busy - idle) / count
    for interval in (0.5, 3):
        yield [duration(interval), duration(each), f"{1000 * each / interval:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="five runs of each")
    runs = 5 if parser.parse_args().full else 1
    with start_cluster() as broker:
        print_table(
            "What heartbeats cost the broker",
            ["Interval", "CPU for each", "Of a core, for 1,000 members"],
            heartbeat_rows(broker),
        )
        print_table(
            "A newcomer's wait for a record, under a backlog and a 100 ms handler",
            ["Consumer", "Median", "Shortest", "Longest", "Median, to ours"],
            newcomer_rows(broker, runs),
        )
        restart_table(broker, runs)


if __name__ == "__main__":
    main()
