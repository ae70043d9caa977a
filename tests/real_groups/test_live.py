"""Reading a real broker, beside what Kafka's own tools print for it."""

import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata

import simulator
from assignors import (
    CooperativeStickyAssignor,
    GroupConsumer,
    IdModAssignor,
    RangeAssignor,
    WeightedAssignor,
)
from assignors.network.admin import Admin
from simulator.audit import audit
from simulator.errors import InputError
from simulator.importers import read_live, read_pastes
from simulator.scenario import parse_scenario
from tests.real_groups.by_hand import commit, joined_by_hand, member_of
from tests.real_groups.stage import Stage, fill, in_background, traffic
from tests.real_groups.support import invoke, owned
from tests.support.broker import free_port, unique
from tests.support.java import run_java
from tests.support.members import Jvm
from tests.support.waiting import wait_until

PATIENT = 120


def consuming(broker, group, topics, **config):
    consumer = GroupConsumer(
        *topics,
        bootstrap_servers=broker.bootstrap,
        group_id=group,
        enable_auto_commit=False,
        heartbeat_interval_ms=300,
        **config,
    )

    def poll(stop):
        while not stop.is_set():
            consumer.poll(200)
        consumer.close()

    return in_background(poll)


@contextmanager
def settled(broker, name, configs, ready):
    """Consumers, by their topics and settings, and the snapshot in which `ready(group)` held."""
    with ExitStack() as stack:
        stops = [stack.enter_context(consuming(broker, name, *c[:1], **c[1])) for c in configs]
        stack.callback(lambda: [stop.set() for stop in stops])

        def is_ready():
            try:
                snapshot = read_live(broker.bootstrap, name, timeout=PATIENT, sample=0)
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
        live = invoke("import", *address, "--group", name, "--timeout", "2m", "--sample=0s")

    pasted = invoke("import", stdin="".join(views.values()))
    # The bytes that members send tell more of them than the tools print.
    assert re.sub(r".*(client|guessed):.*\n", "", live.stdout) == re.sub(
        r".*(client|guessed):.*\n", "", pasted.stdout
    )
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
        settings = {"client_id": client_id, "partition_assignment_strategy": strategy}
        return settings | {"allow_auto_create_topics": False}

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
            done = invoke("import", *address, "--group", name, "--timeout", "2m", "--sample=0s")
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


def test_an_unreachable_broker():
    address = f"127.0.0.1:{free_port()}"
    done = invoke("import", "--bootstrap-server", address, "--group", "g", "--timeout", "1s")
    assert done.exit_code == 2
    assert done.stderr.startswith(f"error: cannot reach a broker at {address} in 1s")


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=r"cannot reach a broker .* in 0\.5s"):
            read_live(address, "g", timeout=0.5)


def judged(broker, name, sample=0):
    return audit(read_live(broker.bootstrap, name, timeout=PATIENT, sample=sample)).groups[name]


def rules(group):
    return [finding.rule for finding in (*group.violations, *group.hazards)]


def test_a_group_that_commits_nothing(broker):
    topic, name = broker.create_topic(2), unique("careless")
    fill(broker, topic, [600, 600])
    with settled(broker, name, [([topic], {})], lambda group: any(owned(group).values())):
        (finding,) = judged(broker, name).hazards
    assert finding.message.startswith("the group has committed nothing, with 1,200 records")


def test_commits_past_the_end_and_commits_without_members(broker, monkeypatch):
    topic, name = broker.create_topic(1), unique("manual")
    commit(broker, name, topic, [90_000])
    assert rules(judged(broker, name)) == ["coverage", "past-end"]

    fill(broker, topic, [9])
    commit(broker, name, topic, [1])
    monkeypatch.setattr("simulator.importers.sampling.SAMPLE_IN_DOUBT_S", 0.1)
    offsets, commits = iter(range(2, 9)), Admin.commits
    monkeypatch.setattr(
        Admin,
        "commits",
        lambda *args: commit(broker, name, topic, [next(offsets)]) or commits(*args),
    )
    assert rules(judged(broker, name, sample=None)) == ["self-assigned"]


def test_a_connect_group_is_refused_with_the_cause(broker):
    name = unique("connect")
    with joined_by_hand(broker, name, "connect", [(b"\0\2\0\4\xff\xfeab", b"\xff" * 9)]):
        done = invoke("audit", "--bootstrap-server", broker.bootstrap, "--group", name)
    assert (done.exit_code, "'connect' group, not a group of" in done.stderr) == (2, True)


def test_one_garbled_subscription_and_a_hand_over(broker):
    topic = broker.create_topic(4)

    member = partial(member_of, topic)
    garbled = b"\0\0\0\0\0\1\0\2\xff\xfe\0", member([3])[1]
    with joined_by_hand(
        broker, name := unique("garbled"), "consumer", [member([0, 1, 2]), garbled]
    ):
        result = audit(read_live(broker.bootstrap, name, timeout=PATIENT, sample=0))
    assert rules(result.groups[name]) == ["imbalance"]
    assert result.notes[0].startswith("cannot read the subscription of")

    handing_over = [member([0, 1], before=[0, 1, 2, 3]), member([])]
    with joined_by_hand(broker, name := unique("moving"), "consumer", handing_over):
        assert (judged(broker, name).status, rules(judged(broker, name))) == ("rebalancing", [])
    with joined_by_hand(broker, name := unique("gap"), "consumer", [member([0, 1]), member([])]):
        assert judged(broker, name).status == "broken"


def test_the_consumer_protocol_live_and_in_every_view(broker):
    if not broker.is_at_least("4.0"):
        pytest.skip("the consumer protocol needs Kafka 4")
    topic, new = broker.create_topic(6), {"group.protocol": "consumer"}
    with Jvm() as jvm, Stage(broker, [topic], jvm) as stage:
        stage.start("consumer-static", "java", **new, **{"group.instance.id": "pod-0"})
        stage.start("rdkafka", "librdkafka", **new)
        stage.start("consumer-old", "java")
        stage.settle()
        stage.stop("consumer-static")
        address = "--bootstrap-server", broker.bootstrap, "--group", stage.name
        tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", *address, "--describe"
        options = "--offsets", "--members --verbose", "--state --verbose"
        with ThreadPoolExecutor() as pool:
            views = list(pool.map(lambda view: run_java(*tool, *view.split()), options))
        live = invoke("audit", "--json", *address, "--timeout=2m").stdout
        imported = invoke("import", *address, "--timeout=2m", "--sample=0s").stdout

    pasted = invoke("audit", "--json", stdin="".join(views)).stdout
    live, pasted = (json.loads(text) for text in (live, pasted))
    assert [(f["rule"], f["members"]) for f in live["hazards"]] == [("away", ["pod-0"])]
    assert live["hazards"] == pasted["hazards"]
    group = live["groups"][stage.name]
    assert group | {"subscriptions_inferred": True} == pasted["groups"][stage.name]
    assert (group["protocol"], group["members"]["pod-0"]["epoch"]) == ("consumer", -2)
    for view in views[:2]:
        assert read_pastes(view).groups[stage.name].protocol == "consumer"
    scenario = parse_scenario(imported)
    members = scenario.written["groups"][stage.name]["members"]
    assert members["consumer-old"]["protocol"] == "classic"
    assert members["rdkafka"]["client"] == "librdkafka"
    assert simulator.run(scenario).ok


def test_a_live_import_measures_rates_and_recognises_clients(broker):
    topic = broker.create_topic(3)
    fill(broker, topic, [2_000] * 3)
    clients = {"a": "java", "b": "librdkafka", "c": "kafka-python"}
    with Jvm() as jvm, Stage(broker, [topic], jvm) as stage, traffic(broker, topic, [30, 10, 0]):
        for name, client in clients.items():
            stage.start(name, client, handler_ms=50, max_poll_records=5)
            stage.settle()
        began = time.time()
        options = "--group", stage.name, "--timeout=2m", "--sample=6s"
        scenario = parse_scenario(
            invoke("import", "--bootstrap-server", broker.bootstrap, *options).stdout
        )
        ended = time.time()
    assert scenario.written["producers"][topic]["partition_rates"] == pytest.approx(
        [30, 10, 0], rel=0.25
    )
    for name, member in scenario.groups[stage.name].members.items():
        handled = [e for e in stage.members[name].of_kind("handled") if began < e.at < ended]
        assert member.settings.rate == pytest.approx(len(handled) / (ended - began), rel=0.3)
        assert member.settings.client == clients[name]
