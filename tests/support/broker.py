"""A real Apache Kafka in KRaft mode, on loopback.

`python -m tests.support.broker` keeps one running, for tests and benchmarks to share.
"""

import os
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.support.java import java_command, run_java
from tests.support.waiting import wait_until

SHARED_BROKER = "KAFKA_TEST_BOOTSTRAP"
CLUSTER_ID = "a2Fma2EtYXNzaWdub3JzIQ"
SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "log.retention.ms": -1,  # Or records with old timestamps would go at the next sweep.
    "log.cleaner.enable": "false",
    "log.index.size.max.bytes": 65536,
}


def free_port():
    """A port left in TIME_WAIT: a server may bind it, but for a minute nobody is handed it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
        with socket.create_connection(address):
            probe.accept()[0].close()
        return address[1]


def unique(prefix):
    """A topic or group name that no other test uses."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


class Node:
    """One Kafka process. `settings` may replace any default, listeners included."""

    def __init__(self, folder, node_id, controller_port, roles, settings):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        listeners = {
            "broker": f"PLAINTEXT://{self.address}",
            "controller": f"CONTROLLER://127.0.0.1:{controller_port}",
        }
        properties = SETTINGS | {
            "node.id": node_id,
            "process.roles": ",".join(roles),
            "controller.quorum.voters": f"0@127.0.0.1:{controller_port}",
            "listeners": ",".join(listeners[role] for role in roles),
            "log.dirs": folder / f"data-{node_id}",
        }
        properties |= settings(properties) if callable(settings) else settings
        self.log = folder / f"{node_id}.log"
        self._config = folder / f"{node_id}.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        run_java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config)
        self.process = None

    def start(self):
        with self.log.open("a") as log:
            command = java_command("kafka.Kafka", self._config, log_level="warn")
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def wait_until_listening(self):
        def listening():
            assert self.process.poll() is None, f"Kafka exited:\n{self.log.read_text()}"
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return True

        wait_until(listening, timeout=180, explain=self.log.read_text)


class Broker:
    """A running cluster. `nodes` is empty where another process started it."""

    def __init__(self, bootstrap, nodes=()):
        self.bootstrap = bootstrap
        self.nodes = nodes

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap))

    def create_topic(self, partitions, *, name=None, replicas=1, configs=None):
        """Create a topic, wait until every partition has a leader, and return its name."""
        name = name or unique("topic")
        layout = {"num_partitions": partitions, "replication_factor": replicas}
        with self.admin() as admin:
            admin.create_topics({name: layout | {"configs": configs or {}}})
            self._wait_for_partitions(admin, name, partitions)
        return name

    def grow_topic(self, name, partitions):
        with self.admin() as admin:
            admin.create_partitions({name: partitions})
            self._wait_for_partitions(admin, name, partitions)

    def delete_topic(self, name):
        with self.admin() as admin:
            admin.delete_topics([name])
            wait_until(lambda: name not in admin.list_topics())

    def coordinator(self):
        """The node that coordinates every group: there is one offsets partition."""
        with self.admin() as admin:
            (topic,) = admin.describe_topics(["__consumer_offsets"])
            return self.nodes[topic["partitions"][0]["leader_id"]]

    @staticmethod
    def _wait_for_partitions(admin, name, count):
        def all_led():
            with suppress(KafkaError):
                (topic,) = admin.describe_topics([name])
                return sum(p["leader_id"] >= 0 for p in topic["partitions"]) == count

        wait_until(all_led)


@contextmanager
def start_cluster(brokers=1, settings=None):
    """Start a private cluster. Node 0 is the controller, and the broker too if there is one.

    `settings` is a dict of properties, or a function from a node's defaults to such a dict.
    """
    roles = (
        [["broker", "controller"]] if brokers == 1 else [["controller"], *[["broker"]] * brokers]
    )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
        controller_port = free_port()
        nodes = []
        for node_id, role in enumerate(roles):
            nodes.append(node := Node(folder, node_id, controller_port, role, settings or {}))
            stack.callback(node.kill)
            node.start()
        serving = nodes[-brokers:]
        for node in serving:
            node.wait_until_listening()
        cluster = Broker(",".join(node.address for node in serving), nodes)

        def all_registered():
            with suppress(KafkaError), cluster.admin() as admin:
                return len(admin.describe_cluster()["brokers"]) == brokers

        wait_until(all_registered, timeout=180, explain=serving[0].log.read_text)

        def coordinating():
            # The first look-up creates the offsets topic.
            with suppress(KafkaError), cluster.admin() as admin:
                return admin.list_group_offsets({"warm-up": None}) is not None

        wait_until(coordinating, explain=serving[0].log.read_text)
        yield cluster


@contextmanager
def shared_broker():
    """The broker named by $KAFKA_TEST_BOOTSTRAP, or else a new one."""
    if bootstrap := os.environ.get(SHARED_BROKER):
        yield Broker(bootstrap)
    else:
        with start_cluster() as cluster:
            yield cluster


def start_replicated_cluster(settings=lambda defaults: {}):
    """Three brokers that survive the loss of one. It is fenced after 3 s, not Kafka's 9."""
    replicated = {
        "offsets.topic.replication.factor": 3,
        "min.insync.replicas": 2,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }
    return start_cluster(3, lambda defaults: replicated | settings(defaults))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with start_cluster() as running, suppress(KeyboardInterrupt):
        print(f"export {SHARED_BROKER}={running.bootstrap}", flush=True)
        signal.pause()
