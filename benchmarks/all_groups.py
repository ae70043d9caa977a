"""`groupsim audit --all-groups` beside Kafka's own `--describe --all-groups`."""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import confluent_kafka
from kafka.net import KafkaNetClient
from kafka.protocol.consumer import JoinGroupRequest, OffsetCommitRequest, SyncGroupRequest

from assignors.protocol import codec
from benchmarks.harness import duration, print_table, ratio
from simulator.importers import read_pastes
from tests.support.broker import start_cluster
from tests.support.java import classpath

TOPICS, PARTITIONS, RECORDS, MEMBERS = 200, 6, 100, 3
SESSION_MS = 1_800_000
TOOL = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
# What kafka-consumer-groups.sh gives the JVM.
SCRIPT_JVM = ["-Xmx256M", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]


def fill(broker, topics):
    """An hour's records on every partition."""
    with broker.admin() as admin:
        admin.create_topics({topic: {"num_partitions": PARTITIONS} for topic in topics})
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap})
    now_ms = int(time.time() * 1_000)
    for topic in topics:
        for offset in range(RECORDS):
            at_ms = now_ms - 3_600_000 * (RECORDS - offset) // RECORDS
            for partition in range(PARTITIONS):
                producer.produce(topic, b"x", partition=partition, timestamp=at_ms)
        producer.flush()


class Groups(ExitStack):
    """Makes groups request by request. Their members stay for half an hour without heartbeats."""

    def __init__(self, broker):
        super().__init__()
        self._clients = [KafkaNetClient(bootstrap_servers=broker.bootstrap) for _ in range(MEMBERS)]
        for client in self._clients:
            self.enter_context(closing(client)).check_version()
        (self._node,) = (each.node_id for each in self._clients[0].cluster.brokers())

    def commit(self, name, offsets):
        topic_class = OffsetCommitRequest.OffsetCommitRequestTopic
        entry = topic_class.OffsetCommitRequestPartition
        topics = [
            topic_class(
                name=topic,
                partitions=[
                    entry(partition_index=n, committed_offset=at) for n, at in enumerate(row)
                ],
            )
            for topic, row in offsets.items()
        ]
        self._ask([OffsetCommitRequest[7](group_id=name, topics=topics)])

    def join(self, name, topics):
        protocols = [("range", codec.write_subscription(codec.Subscription(topics)))]

        def join(ids):
            head = name, SESSION_MS, SESSION_MS
            return self._ask([JoinGroupRequest[4](*head, i, "consumer", protocols) for i in ids])

        # A first join only issues a member id. Once the group is stable, its next rebalance waits
        # for all that have one.
        (leader,) = (reply.member_id for reply in join([""]))
        self._ask(
            [SyncGroupRequest[2](name, join([leader])[0].generation_id, leader, assignments=[])]
        )
        ids = [leader, *(reply.member_id for reply in join([""] * (MEMBERS - 1)))]
        generation = join(ids)[0].generation_id
        shares = [list(range(place, PARTITIONS, MEMBERS)) for place in range(MEMBERS)]
        given = [codec.Assignment(dict.fromkeys(topics, share)) for share in shares]
        assignments = list(zip(ids, map(codec.write_assignment, given), strict=True))
        self._ask([SyncGroupRequest[2](name, generation, i, assignments=assignments) for i in ids])

    def _ask(self, requests):
        sent = []
        for client, request in zip(self._clients, requests, strict=False):
            client.await_ready(self._node)
            sent.append((client, client.send(self._node, request)))
            client.poll(timeout_ms=0)
        while not all(future.is_done for _, future in sent):
            for client, _ in sent:
                client.poll(timeout_ms=0.2)
        return [future.value for _, future in sent]


def add_groups(groups, topics, numbers):
    """One in five has no members. Like those, one in ten is anywhere up to an hour behind."""
    for number in numbers:
        chance, name = random.Random(number), f"group-{number}"
        read = sorted(chance.sample(topics, 2))
        most = RECORDS if number % 10 < 3 else 5
        lags = {topic: [chance.randint(0, most) for _ in range(PARTITIONS)] for topic in read}
        groups.commit(name, {topic: [RECORDS - lag for lag in lags[topic]] for topic in read})
        if number % 10 >= 2:
            groups.join(name, read)


def timed(command):
    """Its output, its time on the clock, and its CPU time."""
    before, started = os.times(), time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    seconds, after = time.monotonic() - started, os.times()
    return done.stdout, seconds, sum(after[2:4]) - sum(before[2:4])


def measure(broker, count):
    address = ["--bootstrap-server", broker.bootstrap, "--all-groups"]
    audit = [sys.executable, "-m", "simulator", "audit", *address, "--sample=0s", "--timeout=2m"]
    tool = ["java", *SCRIPT_JVM, "-cp", classpath(), TOOL, *address, "--describe"]
    judged = json.loads(timed([*audit, "--json"])[0])["groups"]
    table, *theirs = timed([*tool, "--timeout", "120000"])
    _, *ours = timed(audit)

    described = read_pastes(table).groups
    assert len(judged) == len(described) == count
    for name, group in described.items():
        assert judged[name]["lag"] == sum(sum(lags.values()) for lags in group.lag.values())
        assert len(judged[name]["members"]) == len(group.members)
    for clock, our_s, their_s in zip(["wall", "CPU"], ours, theirs, strict=True):
        yield [count, clock, duration(our_s), duration(their_s), ratio(their_s / our_s)]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add 10,000 groups")
    counts = [1_000, 10_000] if parser.parse_args(arguments).full else [1_000]
    topics = [f"topic-{number}" for number in range(TOPICS)]
    with start_cluster() as broker, Groups(broker) as groups:
        fill(broker, topics)

        def rows():
            for made, count in zip([0, *counts], counts, strict=False):
                add_groups(groups, topics, range(made, count))
                yield from measure(broker, count)

        header = ["Groups", "Time", "`groupsim audit`", "Kafka's tool", "Lead"]
        print_table("Every group of a cluster", header, rows())


if __name__ == "__main__":
    main(sys.argv[1:])
