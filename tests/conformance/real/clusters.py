"""The real cluster that a scenario calls for."""

import math
import signal
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kafka.errors import KafkaError

from tests.conformance.real.coordinator import OFFSETS
from tests.support.broker import Broker, start_cluster
from tests.support.waiting import wait_until


class Needs(NamedTuple):
    """Scenarios with the same needs can share a cluster."""

    racks: tuple[str | None, ...]
    initial_rebalance_delay_ms: int
    broker_session_timeout_ms: int | None
    migration_policy: str

    @classmethod
    def of(cls, scenario):
        racks, settings = tuple(scenario.brokers.values()), scenario.cluster
        timeout_ms = settings.broker_session_timeout_ms if len(racks) > 1 else None
        policy = settings.migration_policy
        return cls(racks, settings.initial_rebalance_delay_ms, timeout_ms, policy)


class Cluster(Broker):
    """Of several brokers, the last coordinates every group, and is never crashed."""

    def __init__(self, broker, size):
        super().__init__(broker.bootstrap.split(",")[-1], broker.nodes)
        self.ports = [int(address.split(":")[1]) for address in broker.bootstrap.split(",")]
        self.size = size
        self.down = set()
        self.thawed_at = -math.inf

    def node_ids(self, brokers):
        return list(brokers) if self.size > 1 else [0]

    def hold_back_all_but(self, broker):
        """Real followers trail by a millisecond. Frozen, they trail as far as a scenario says."""
        self._signal_others(broker, signal.SIGSTOP)

    def crash(self, broker):
        self.nodes[broker].kill()
        self.down.add(broker)
        self._signal_others(broker, signal.SIGCONT)

    def _signal_others(self, broker, number):
        for other in set(range(1, self.size + 1)) - {broker} - self.down:
            self.nodes[other].process.send_signal(number)
        self.thawed_at = time.time() if number == signal.SIGCONT else math.inf

    def start(self, broker):
        self.nodes[broker].start()
        self.down.remove(broker)

    def restore(self):
        if self.size > 1:
            self._signal_others(None, signal.SIGCONT)
            for broker in sorted(self.down):
                self.start(broker)
            for node in self.nodes[1:]:
                node.wait_until_listening()
            with self.admin() as admin:
                wait_until(lambda: self.is_at_rest(admin, []), timeout=180)

    def is_at_rest(self, admin, topics):
        """Whether the controller knows who is up, and those that are have caught up."""
        if self.size == 1:
            return True
        up = set(range(1, self.size + 1)) - self.down
        with suppress(KafkaError):
            brokers = admin.describe_cluster()["brokers"]
            described = admin.describe_topics(topics) if topics else []
            return {b["broker_id"] for b in brokers if not b.get("is_fenced")} == up and all(
                p["leader_id"] < 0 or set(p["isr_nodes"]) == up.intersection(p["replica_nodes"])
                for topic in described
                for p in topic["partitions"]
            )
        return False


@contextmanager
def cluster_for(needs):
    size = len(needs.racks)

    def settings(defaults):
        chosen = {
            "auto.create.topics.enable": "false",  # A scenario says when its topics exist.
            "group.initial.rebalance.delay.ms": needs.initial_rebalance_delay_ms,
            "group.consumer.migration.policy": needs.migration_policy,
        }
        if size > 1:
            chosen["broker.session.timeout.ms"] = needs.broker_session_timeout_ms
            chosen["broker.heartbeat.interval.ms"] = 500
        if rack := needs.racks[max(defaults["node.id"] - 1, 0)]:
            chosen["broker.rack"] = rack
        return chosen

    with start_cluster(size, settings) as broker:
        cluster = Cluster(broker, size)
        if size > 1:
            with cluster.admin() as admin:
                admin.alter_partition_reassignments({OFFSETS: [size]})
                wait_until(lambda: not admin.list_partition_reassignments())
        yield cluster
