"""A real Apache Kafka on loopback, of any release in `RELEASES`.

`python -m tests.support.broker [VERSION]` keeps one running, for tests and benchmarks to share.
$KAFKA_TEST_VERSION chooses the version wherever a test does not.
"""

import base64
import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient
from kafka.errors import InvalidReplicationFactorError, KafkaError
from kafka.protocol.admin import AlterClientQuotasRequest, AlterClientQuotasResponse

from tests.support.java import LIGHT_JVM, SOURCES, broker_classpath, output_of
from tests.support.waiting import wait_until

SHARED_BROKER = "KAFKA_TEST_BOOTSTRAP"
SHARED_OLD_BROKER = "KAFKA_TEST_BOOTSTRAP_OLD"
RELEASES = {"2.8": "2.8.2", "3.6": "3.6.2", "3.9": "3.9.1", "4.0": "4.0.0", "4.4": "4.4.0"}
VERSION = os.environ.get("KAFKA_TEST_VERSION", "4.4")
OLD_VERSION = "3.6"
WITH_ZOOKEEPER = {"2.8"}  # Its KRaft was a preview, without transactions.
PREFERRED = 0
# Every other setting is Kafka's default. Topics are created on demand, for one.
SETTINGS = {
    "inter.broker.listener.name": "PLAINTEXT",
    # One broker can hold them, and one node coordinates everything, so a test can strike it.
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # Each new group would wait 3 s. The fixture `default_broker` does.
    "group.initial.rebalance.delay.ms": 0,
    # These only allow a test to ask for short sessions.
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "log.retention.ms": -1,  # Or records with old timestamps would go at the next sweep.
    # The cleaner takes 128 MB of the heap, and each of thousands of partitions 20 MB of index.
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
    """One server's process. `log` is the path of what it has logged, in log4j's usual pattern."""

    def __init__(self, main, port, properties, path, version, log_level):
        self.port, self.address = port, f"127.0.0.1:{port}"
        self.properties = properties
        self.log = path.with_suffix(".log")
        self.process = None
        self._main, self._config = main, path.with_suffix(".properties")
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        logging = [f"-Dlog4j.configuration={(SOURCES / 'log4j.properties').as_uri()}"]
        jars = broker_classpath(RELEASES[version])
        self._java = ["java", *LIGHT_JVM, *logging, f"-Dlevel={log_level.upper()}", "-cp", jars]

    def format(self, cluster_id):
        tool = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._config]
        output_of([*self._java, *tool])

    def start(self):
        with self.log.open("a") as log:
            command = [*self._java, self._main, self._config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def start_again_if_its_id_was_taken(self):
        """ZooKeeper keeps a killed broker's id until its session ends, and a new process exits."""
        if self.process.poll() is not None and "NodeExists" in self.log.read_text():
            self.start()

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
            self.start_again_if_its_id_was_taken()
            assert self.process.poll() is None, f"Kafka exited:\n{self.log.read_text()}"
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return True

        wait_until(listening, timeout=180, explain=self.log.read_text)


class Broker:
    """A running cluster. `nodes` is empty where another process started it."""

    def __init__(self, bootstrap, nodes=(), version=VERSION):
        self.bootstrap = bootstrap
        self.nodes = nodes
        self.version = version

    def is_at_least(self, version):
        return list(map(int, self.version.split("."))) >= list(map(int, version.split(".")))

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap))

    def create_topic(self, partitions, *, name=None, replicas=1, configs=None):
        """Create a topic, wait until every partition has a leader, and return its name."""
        name = name or unique("topic")
        layout = {"num_partitions": partitions, "replication_factor": replicas}

        def created():
            with suppress(InvalidReplicationFactorError):  # A broker is registering again.
                admin.create_topics({name: layout | {"configs": configs or {}}})
                return True

        with self.admin() as admin:
            wait_until(created)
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

    def set_quota(self, client_id, **limits):
        """Such as `request_percentage=1`. None lifts a limit."""
        entry = AlterClientQuotasRequest.EntryData
        client = entry.EntityData(entity_type="client-id", entity_name=client_id)
        changes = [
            entry.OpData(key=name, value=float(limit or 0), remove=limit is None)
            for name, limit in limits.items()
        ]
        request = AlterClientQuotasRequest[0](entries=[entry(entity=[client], ops=changes)])
        request.with_header()
        # Neither client's admin interface has this request.
        host, port = self.bootstrap.split(",")[0].split(":")
        with socket.create_connection((host, port), 60) as line, line.makefile("rb") as replies:
            line.sendall(request.encode(header=True, framed=True))
            frame = replies.read(int.from_bytes(replies.read(4)))
        (outcome,) = AlterClientQuotasResponse[0].decode(frame, header=True).entries
        assert outcome.error_code == 0, outcome

    def coordinator(self, of="__consumer_offsets"):
        """The node that coordinates every group, or transaction: each topic has one partition."""
        with self.admin() as admin:
            (topic,) = admin.describe_topics([of])
            return self.nodes[topic["partitions"][0]["leader_id"]]

    def reassign(self, replicas):
        """Give one topic's partitions these replicas, led by the one in front."""
        (name, *_), numbers = zip(*replicas, strict=True)
        wanted = {each.partition: nodes[0] for each, nodes in replicas.items()}
        with self.admin() as admin:
            admin.alter_partition_reassignments(replicas)

            def led():
                if not admin.list_partition_reassignments():
                    admin.elect_leaders(PREFERRED, {name: [*numbers]}, raise_errors=False)
                (topic,) = admin.describe_topics([name])
                leaders = {p["partition_index"]: p["leader_id"] for p in topic["partitions"]}
                return wanted.items() <= leaders.items()

            wait_until(led, explain=lambda: admin.describe_topics([name]))

    def wait_until_serving(self):
        addresses = self.bootstrap.split(",")
        serving = [node for node in self.nodes if node.address in addresses]
        for node in serving:
            node.wait_until_listening()

        def all_registered():
            for node in serving:
                node.start_again_if_its_id_was_taken()
            # kafka-python's describe_cluster() fails on brokers before 3.7.
            client = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
            with suppress(KafkaException):
                return len(client.list_topics(timeout=5).brokers) == len(serving)

        def coordinating():
            # The first look-up creates the offsets topic.
            with suppress(KafkaError), self.admin() as admin:
                return admin.list_group_offsets({"warm-up": None}) is not None

        for ready in (all_registered, coordinating):
            wait_until(ready, timeout=180, explain=serving[0].log.read_text)

    @staticmethod
    def _wait_for_partitions(admin, name, count):
        def all_led():
            with suppress(KafkaError):
                (topic,) = admin.describe_topics([name])
                return sum(p["leader_id"] >= 0 for p in topic["partitions"]) == count

        wait_until(all_led)


def _kafka_node(folder, node_id, quorum, settings, version, log_level):
    """`quorum(address)` gives the properties by which it listens and finds its controller."""
    port = free_port()
    properties = SETTINGS | {"node.id": node_id, "log.dirs": folder / f"data-{node_id}"}
    properties |= quorum(f"PLAINTEXT://127.0.0.1:{port}")
    properties |= settings(properties) if callable(settings) else settings
    return Node("kafka.Kafka", port, properties, folder / str(node_id), version, log_level)


def _kraft_nodes(folder, brokers, settings, version, log_level):
    controller = f"127.0.0.1:{free_port()}"
    cluster_id = base64.urlsafe_b64encode(b"kafka" + os.urandom(11)).decode().rstrip("=")

    def quorum(roles, listener):
        listeners = {"broker": listener, "controller": f"CONTROLLER://{controller}"}
        return {
            "process.roles": ",".join(roles),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"0@{controller}",
            "listeners": ",".join(listeners[role] for role in roles),
        }

    apart = [["controller"], *[["broker"]] * brokers]
    for node_id, roles in enumerate([["broker", "controller"]] if brokers == 1 else apart):
        node = _kafka_node(folder, node_id, partial(quorum, roles), settings, version, log_level)
        node.format(cluster_id)
        yield node


def _zookeeper_nodes(folder, brokers, settings, version, log_level):
    port = free_port()
    properties = {
        "dataDir": folder / "zookeeper",
        "clientPort": port,
        "clientPortAddress": "127.0.0.1",
        "admin.enableServer": "false",
        "tickTime": 1000,
    }
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    yield (zookeeper := Node(main, port, properties, folder / "zookeeper", version, log_level))
    zookeeper.wait_until_listening()

    def quorum(node_id, listener):
        return {"broker.id": node_id, "zookeeper.connect": zookeeper.address, "listeners": listener}

    for node_id in [0] if brokers == 1 else range(1, brokers + 1):
        yield _kafka_node(folder, node_id, partial(quorum, node_id), settings, version, log_level)


@contextmanager
def start_cluster(brokers=1, settings=None, *, version=VERSION, log_level="warn"):
    """Start a private cluster. Node 0 is the broker if there is one, and else the controller.

    `settings` is a dict of properties, or a function from a node's defaults to such a dict.
    """
    make_nodes = _zookeeper_nodes if version in WITH_ZOOKEEPER else _kraft_nodes
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
        nodes = []
        for node in make_nodes(folder, brokers, settings or {}, version, log_level):
            nodes.append(node)
            stack.callback(node.kill)
            node.start()
        serving = nodes[-brokers:]
        bootstrap = ",".join(node.address for node in serving)
        cluster = Broker(bootstrap, serving if brokers == 1 else nodes, version)
        cluster.wait_until_serving()
        yield cluster


@contextmanager
def shared_broker(variable=SHARED_BROKER, version=VERSION):
    """The broker whose address is in this environment variable, or else a new one."""
    if bootstrap := os.environ.get(variable):
        yield Broker(bootstrap, version=version)
    else:
        with start_cluster(version=version) as cluster:
            yield cluster


def start_replicated_cluster(settings=lambda defaults: {}, **options):
    """Three brokers that survive the loss of one. It is fenced after 3 s, not Kafka's 9."""
    replicated = {
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
        "min.insync.replicas": 2,
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
        "zookeeper.session.timeout.ms": 3000,
    }
    return start_cluster(3, lambda defaults: replicated | settings(defaults), **options)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = sys.argv[1] if sys.argv[1:] else VERSION
    with start_cluster(version=chosen) as running, suppress(KeyboardInterrupt):
        print(f"export KAFKA_TEST_VERSION={chosen} {SHARED_BROKER}={running.bootstrap}", flush=True)
        signal.pause()
