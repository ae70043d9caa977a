"""`run()` beside the bare client beneath it, when brokers are far away or slow to commit."""

import argparse
import statistics
import time
from contextlib import ExitStack, contextmanager
from itertools import product

from confluent_kafka import Producer

from benchmarks.consumer_peers import consume, figures_of, filled_topic, started
from benchmarks.harness import print_table, ratio
from tests.support.broker import Broker, shared_broker
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

PARTITIONS = 6
# Name: (a round trip, what a commit takes besides), in seconds.
NETWORKS = {
    "round trip 0 ms": (0, 0),
    "round trip 40 ms": (0.04, 0),
    "round trip 300 ms": (0.3, 0),
    "commits take 2 s": (0, 2),
}
# Name: (our program, the bare client's).
CLIENTS = {
    "confluent-kafka": ("ours_confluent", "confluent"),
    "kafka-python": ("ours", "kafka_python"),
}
PROGRAMS = [program for pair in CLIENTS.values() for program in pair]


@contextmanager
def network(broker, name):
    round_trip, commit = NETWORKS[name]
    with Proxy(broker, delay=round_trip / 2, bootstrap_apart=False) as proxy:
        proxy.delay_replies("OffsetCommit", commit)
        yield proxy


def throughput_rows(broker, rounds):
    records = 3_000_000
    topic = filled_topic(broker, PARTITIONS, range(records))
    job = {"records": records, "seconds": 3, "wall_clock": True}
    for name, (client, pair) in product(NETWORKS, CLIENTS.items()):
        with network(broker, name) as proxy:
            rates = [
                [
                    consume(each, Broker(proxy.bootstrap), topic, **job)["per_second"]
                    for each in pair
                ]
                for _ in range(rounds)
            ]
        medians = (int(round(statistics.median(each), -2)) for each in zip(*rates, strict=True))
        ratios = sorted(ours / bare for ours, bare in rates)
        spread = f" ({ratio(ratios[0])} to {ratio(ratios[-1])})" * (rounds > 1)
        yield [name, client, *medians, ratio(statistics.median(ratios)) + spread]
    broker.delete_topic(topic)


@contextmanager
def waiting_for_records(broker, cases, **job):
    """For each (network, program, ...): its own topic, its proxy, and its process, fetching."""
    with ExitStack() as stack:
        running = {}
        for case in cases:
            name, program, *_ = case
            topic, proxy = (
                broker.create_topic(PARTITIONS),
                stack.enter_context(network(broker, name)),
            )
            how = job | ({"one_by_one": True} if program == "confluent" else {})
            process = stack.enter_context(started(program, Broker(proxy.bootstrap), topic, **how))
            running[case] = topic, proxy, process
        wait_until(lambda: all(proxy.requests()["Fetch"] > 3 for _, proxy, _ in running.values()))
        yield running


def trickle(broker, topics, records, interval):
    """Send each topic the time, at this interval. Topics take turns, so no two wake together."""
    producer = Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 0})
    for _, topic in product(range(records), topics):
        producer.produce(topic, repr(time.time()))
        time.sleep(interval / len(topics))
    assert producer.flush(60) == 0


def delay_rows(broker, records):
    cases = product(NETWORKS, PROGRAMS)
    with waiting_for_records(broker, cases, records=records, delays=True) as running:
        trickle(broker, [topic for topic, *_ in running.values()], records, 0.5)
        found = {case: figures_of(process) for case, (*_, process) in running.items()}
    for name, (client, pair) in product(NETWORKS, CLIENTS.items()):
        ours, bare = (found[name, program]["median"] * 1000 for program in pair)
        yield [name, client, f"{ours:.1f} ms", f"{bare:.1f} ms", f"{ours - bare:+.1f} ms"]


def request_rows(broker, seconds):
    cases = product(["round trip 0 ms"], PROGRAMS, ("busy", "idle"))
    with waiting_for_records(broker, cases, records=10**9) as running:
        busy = [topic for (*_, load), (topic, *_) in running.items() if load == "busy"]
        trickle(broker, busy, 7 * 10, 1 / 7)
        began = time.monotonic()
        before = {case: proxy.requests() for case, (_, proxy, _) in running.items()}
        trickle(broker, busy, 7 * seconds, 1 / 7)
        counts = {case[1:]: each[1].requests() - before[case] for case, each in running.items()}
        elapsed = time.monotonic() - began
    for client, pair in CLIENTS.items():
        for program, loop in zip(pair, (f"`run()` on {client}", client), strict=True):
            row = [loop]
            for load in ("busy", "idle"):
                asked = counts[program, load]
                fetches, heartbeats = asked.pop("Fetch"), asked.pop("Heartbeat")
                row += [f"{count / elapsed:.2f}" for count in (fetches, heartbeats, asked.total())]
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="three rounds, and longer")
    full = parser.parse_args().full
    with shared_broker() as broker:
        print_table(
            "Records a second from a backlog",
            ["Network", "Client", "`run()`", "Bare", "Ratio"],
            throughput_rows(broker, 3 if full else 1),
        )
        print_table(
            "Median delay from send to handler on a quiet topic",
            ["Network", "Client", "`run()`", "Bare", "Difference"],
            delay_rows(broker, 110 if full else 50),
        )
        kinds = ("fetches", "heartbeats", "others")
        print_table(
            "Requests a second from one member",
            ["Loop", *(f"{load}: {kind}" for load in ("Busy", "Idle") for kind in kinds)],
            request_rows(broker, 60 if full else 20),
        )


if __name__ == "__main__":
    main()
