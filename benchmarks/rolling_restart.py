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
from itertools import pairwise
from pathlib import Path

from kafka import KafkaProducer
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
SLOWER = {
    f"`GroupConsumer`, a heartbeat every {n} s": (
        "group-consumer",
        {"heartbeat.interval.ms": 1_000 * n},
    )
    for n in (1, 3)
}
CONTENDERS = {OURS: ("group-consumer", {}), **SLOWER, **PEERS}
MEMBERS, PARTITIONS = 4, 12
TICK, LATE = 0.1, 0.05
# Every contender is at rest again this long after a member has left.
WINDOW = 20


class Probes:
    """A record for each partition every tick. A late one stands for a tick of pause.

    Each contender has its own topic and its own moment in the tick. If all woke at once, the wait
    for a processor would be most of what is counted.
    """

    def __init__(self, broker):
        self.topics = {name: broker.create_topic(PARTITIONS) for name in CONTENDERS}
        self.sent_at = {name: [] for name in CONTENDERS}
        # Unlike librdkafka's, it sends a tick's records in one request.
        self.producer = KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=1_000)

    @contextmanager
    def flowing(self):
        def send():
            turn = TICK / len(CONTENDERS)
            while not done.is_set():
                for name, topic in self.topics.items():
                    time.sleep(turn - time.time() % turn)
                    for number in range(PARTITIONS):
                        self.producer.send(topic, b"", partition=number)
                    self.sent_at[name].append(time.time())
                    self.producer.flush()

        done, thread = threading.Event(), threading.Thread(target=send)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def paused(self, name, members, first_tick):
        handled, sent_at = {}, self.sent_at[name]
        for event in sorted(event for member in members for event in member.of_kind("handled")):
            handled.setdefault((event.detail[1], event.detail[2]), event.at)
        return sum(
            after - at
            for tick, (at, after) in enumerate(pairwise(sent_at))
            for number in range(PARTITIONS)
            if tick >= first_tick and after - at < WINDOW
            if handled.get((number, tick), math.inf) > at + LATE
        )


def rolling_restart(broker, apart):
    """Paused partition-seconds for each contender. Their groups are restarted in step."""
    probes, chance = Probes(broker), random.Random()
    groups = {name: unique("rolling") for name in CONTENDERS}
    members = {name: [] for name in CONTENDERS}
    with ExitStack() as stack:
        stack.callback(probes.producer.close)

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
                member.subscribe([probes.topics[name]])

        for _ in range(MEMBERS):
            start_in_every_group()
        wait_until(
            lambda: all(len(m.owned) == PARTITIONS // MEMBERS for g in members.values() for m in g),
            timeout=240,
        )
        with probes.flowing():
            time.sleep(chance.uniform(3, 6))
        first_tick = len(probes.sent_at[OURS])
        for number in range(MEMBERS):
            began, last = time.monotonic(), number == MEMBERS - 1
            with probes.flowing():
                for group in members.values():
                    group[number].leave()
                time.sleep(chance.uniform(1, 3))
                start_in_every_group()
                time.sleep(began + (WINDOW if last else min(apart, WINDOW)) - time.monotonic())
            time.sleep(0 if last else max(began + apart - time.monotonic(), 0))
        return {name: probes.paused(name, group, first_tick) for name, group in members.items()}


def restart_table(broker, runs, aparts):
    # One run at a time: on two cores, even the resting members of another would delay records.
    results = {apart: [rolling_restart(broker, apart) for _ in range(runs)] for apart in aparts}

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
        consumer._runtime.observe_requests(heartbeats.append)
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
        restart_table(broker, runs, (10, 60))


if __name__ == "__main__":
    main()
