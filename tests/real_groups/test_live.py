"""Reading a real broker, beside what Kafka's own tools print for it."""

import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata

from assignors import (
    CooperativeStickyAssignor,
    GroupConsumer,
    IdModAssignor,
    RangeAssignor,
    WeightedAssignor,
)
from simulator.audit import audit
from simulator.errors import InputError
from simulator.importers import read_live, read_pastes
from simulator.scenario import parse_scenario
from tests.real_groups.support import invoke, owned
from tests.support.broker import free_port, unique
from tests.support.java import run_java
from tests.support.waiting import wait_until

PATIENT = 120


@contextmanager
def consuming(broker, group, topics, **config):
    stop = threading.Event()
    consumer = GroupConsumer(
        *topics,
        bootstrap_servers=broker.bootstrap,
        group_id=group,
        enable_auto_commit=False,
        heartbeat_interval_ms=300,
        **config,
    )

    def poll():
        while not stop.is_set():
            consumer.poll(200)
        consumer.close()

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield stop
    finally:
        stop.set()
        thread.join()


@contextmanager
def settled(broker, name, configs, ready):
    """Consumers, by their topics and settings, and the snapshot in which `ready(group)` held."""
    with ExitStack() as stack:
        stops = [stack.enter_context(consuming(broker, name, *c[:1], **c[1])) for c in configs]
        stack.callback(lambda: [stop.set() for stop in stops])

        def is_ready():
            try:
                snapshot = read_live(broker.bootstrap, name, timeout=PATIENT)
            except InputError:
                return False
            group = snapshot.groups[name]
            complete = group.state == "stable" and len(group.members) == len(configs)
            return complete and ready(group) and snapshot

        yield wait_until(is_ready, timeout=PATIENT)


def test_live_and_the_real_tools_agree(broker):
    orders, payments, name = broker.create_topic(3), broker.create_topic(2), unique("billing")
    producer = KafkaProducer(bootstrap_servers=broker.bootstrap)
    for _ in range(7):
        producer.send(orders, b"x", partition=1).get(PATIENT)
    producer.close()
    committer = KafkaConsumer(bootstrap_servers=broker.bootstrap, group_id=name)
    committer.commit({TopicPartition(orders, 1): OffsetAndMetadata(2, "", -1)})
    committer.close()
    ranged = {"partition_assignment_strategy": [RangeAssignor]}
    configs = [
        ([orders, payments], ranged | {"group_instance_id": "pod-0"}),
        *(([orders, payments], ranged | {"client_id": each}) for each in ("w 1", "w2", "w3")),
    ]
    expected = {
        "pod-0": {orders: [0], payments: [0]},
        "w 1": {orders: [1], payments: [1]},
        "w2": {orders: [2]},
        "w3": {},
    }
    with settled(broker, name, configs, lambda group: owned(group) == expected):
        address = "--bootstrap-server", broker.bootstrap
        describe = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *address
        views = {
            view: run_java(*describe, "--describe", "--group", name, *view.split())
            for view in ("--offsets --verbose", "--members --verbose", "--state")
        }
        both = f"{orders}|{payments}"
        views["topics"] = run_java(
            "org.apache.kafka.tools.TopicCommand", *address, "--describe", "--topic", both
        )
        live = invoke("import", *address, "--group", name, "--timeout", "2m")

    pasted = invoke("import", stdin="".join(views.values()))
    assert live.stdout == pasted.stdout
    scenario = parse_scenario(live.stdout)
    assert scenario.groups[name].assignment == expected
    assert scenario.groups[name].lag == {orders: [0, 5, 0]}
    assert {t.name: t.partitions for t in scenario.topics.values()} == {orders: 3, payments: 2}
    assert owned(read_pastes(views["--members --verbose"]).groups[name]) == expected


def test_true_subscriptions_and_racks_are_read(broker):
    big, small, name = broker.create_topic(6), broker.create_topic(1), unique("mixed")
    absent = unique("absent")

    def config(client_id):
        strategy = [CooperativeStickyAssignor(rack="a")]
        return {"client_id": client_id, "partition_assignment_strategy": strategy}

    expected = {"x": {big: list(range(6))}, "y": {small: [0]}}
    configs = [([big, absent], config("x")), ([small], config("y"))]
    with settled(broker, name, configs, lambda group: owned(group) == expected) as snapshot:
        assert snapshot.notes == [f"left out topics that do not exist: {absent}"]
    group = audit(snapshot).groups[name]
    assert (group.strategy, group.members["x"].rack) == ("cooperative-sticky", "a")
    assert [(neck.topics, neck.members) for neck in group.balance.bottlenecks] == [
        ([big], ["x"]),
        ([small], ["y"]),
    ]


@pytest.mark.parametrize(
    ("assignors", "arguments", "settings"),
    [
        (
            [IdModAssignor(slot=2, slots=3), IdModAssignor(slot=200, slots=201)],
            {"slots": 201},
            [(2, None), (200, None)],
        ),
        ([WeightedAssignor(weight=0.3), WeightedAssignor()], {}, [(None, 0.3), (None, 1)]),
    ],
)
def test_the_arguments_that_members_send_are_imported(broker, assignors, arguments, settings):
    topic, name = broker.create_topic(6), unique("arguments")
    configs = [
        ([topic], {"client_id": client_id, "partition_assignment_strategy": [assignor]})
        for client_id, assignor in zip("xy", assignors, strict=True)
    ]
    with settled(broker, name, configs, lambda group: any(owned(group).values())):
        address = "--bootstrap-server", broker.bootstrap

        def imported():
            done = invoke("import", *address, "--group", name, "--timeout", "2m")
            return "rebalanc" not in done.stderr and done.stdout

        members = list(parse_scenario(wait_until(imported, timeout=PATIENT)).everyone())

    assert [(member.settings.slot, member.settings.weight) for member in members] == settings
    assert [member.settings.assignor[0].arguments for member in members] == [arguments] * 2


def test_an_unknown_group(broker):
    name = unique("nobody")
    done = invoke(
        "audit", "--bootstrap-server", broker.bootstrap, "--group", name, "--timeout", "2m"
    )
    assert done.exit_code == 2
    assert done.stderr.startswith(f"error: unknown group '{name}'")


def test_an_unreachable_broker_leaves_no_thread_behind():
    address = f"127.0.0.1:{free_port()}"
    done = invoke("import", "--bootstrap-server", address, "--group", "g", "--timeout", "1s")
    assert done.exit_code == 2
    assert done.stderr.startswith(f"error: cannot reach a broker at {address} in 1s")
    wait_until(lambda: not any("groupsim" in thread.name for thread in threading.enumerate()))


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=r"cannot reach a broker .* in 0\.5s"):
            read_live(address, "g", timeout=0.5)
