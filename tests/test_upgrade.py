"""What each release stored and sent, as its own code writes it.

Commit metadata and the processed-records tables are in consumer/test_upgrade.py.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import simulator
from simulator.scenario.schema import json_schema
from tests.real_groups import support as pastes
from tests.support.released import RELEASE, RELEASE_0_2, released_source

ROOT = Path(__file__).parents[1]

# The assignors of any number of members, through kafka-python's interface and as bytes.
MEMBERS = """
import json, sys, types
import assignors
from kafka.protocol.consumer.metadata import *

sys.path.append(sys.argv[1])
from tests.support.groups import cluster_of

COUNTS = {"orders": 6, "payments": 6}
members = {}

def start(name, strategy, arguments):
    if "load" in arguments:
        arguments["load"] = {("orders", int(n)): load for n, load in arguments["load"].items()}
    members[name] = getattr(assignors, strategy)(**arguments)

def join(name):
    return members[name].metadata(list(COUNTS)).encode().hex()

def assign(name, subscriptions):
    joined = [
        types.SimpleNamespace(
            member_id=member,
            group_instance_id=None,
            metadata=ConsumerProtocolSubscription.decode(bytes.fromhex(sent)),
        )
        for member, sent in subscriptions.items()
    ]
    given = members[name].assign(cluster_of(COUNTS), joined)
    return {member: assignment.encode().hex() for member, assignment in given.items()}

def sync(name, sent, generation):
    assignment = ConsumerProtocolAssignment.decode(bytes.fromhex(sent))
    members[name].on_assignment(assignment, generation)
    return {topic: sorted(numbers) for topic, numbers in assignment.assigned_partitions if numbers}

print(json.dumps(assignors.__file__), flush=True)
for line in sys.stdin:
    call, *arguments = json.loads(line)
    print(json.dumps(globals()[call](*arguments)), flush=True)
"""

STRATEGIES = {
    "sticky": ("StickyAssignor", {}),
    "cooperative-sticky": ("CooperativeStickyAssignor", {}),
    "copartitioned": ("CopartitionedAssignor", {}),
    "id-mod": ("IdModAssignor", {"a": {"slots": 3}, "b": {"slot": 0}, "c": {"slot": 1}}),
    "weighted": ("WeightedAssignor", {"b": {"weight": 2}, "c": {"weight": 3}}),
    "loads": ("WeightedAssignor", {name: {"load": {0: 90, 1: 80, 2: 5, 3: 1}} for name in "bc"}),
}


def members_of(source):
    command = [sys.executable, "-c", MEMBERS, ROOT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=source, **pipes) as process:
        assert Path(json.loads(process.stdout.readline())).is_relative_to(source.resolve())

        def call(*request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call


@pytest.fixture(scope="module", params=[RELEASE, RELEASE_0_2], ids=["0.1.0", "0.2.0"])
def source(request):
    return released_source(request.param)


@pytest.fixture(scope="module")
def released(source):
    yield from members_of(source)


@pytest.fixture(scope="module")
def current():
    yield from members_of(ROOT)


def play(strategy, leader, followers):
    """Every rebalance as b and c join a, and b leaves: what was sent each way, and who got what."""
    class_name, arguments = STRATEGIES[strategy]
    runs = {"a": leader, "b": followers, "c": followers}
    for name, call in runs.items():
        call("start", name, class_name, arguments.get(name, {}))
    history = []
    for generation, group in enumerate(["a", "ab", "ab", "abc", "abc", "ac", "ac"], 1):
        subscriptions = {name: runs[name]("join", name) for name in group}
        assignments = leader("assign", "a", subscriptions)
        owned = {name: runs[name]("sync", name, assignments[name], generation) for name in group}
        history.append((subscriptions, assignments, owned))
    return history


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_leader_cannot_tell_which_release_its_followers_run(strategy, released, current):
    assert play(strategy, released, current) == play(strategy, released, released)
    assert play(strategy, current, released) == play(strategy, current, current)


def test_slots_and_weights_reach_a_leader_of_the_other_release(released, current):
    for leader, followers in (released, current), (current, released):
        *_, owned = play("id-mod", leader, followers)[4]
        assert [owned[name]["orders"] for name in "bca"] == [[0, 3], [1, 4], [2, 5]]
        *_, owned = play("weighted", leader, followers)[4]
        assert [sum(map(len, owned[name].values())) for name in "abc"] == [2, 4, 6]


def test_a_scenario_that_the_release_imported_opens_whole(source, tmp_path):
    command = [sys.executable, "-m", "simulator", "import", "-", "-o", tmp_path / "old.yaml"]
    paste = pastes.everything()
    subprocess.run(command, cwd=source, input=paste, text=True, check=True)
    scenario = simulator.load_scenario(tmp_path / "old.yaml")
    group = scenario.groups["billing"]
    assert group.assignment == pastes.OWNS
    assert {name for name, member in group.members.items() if member.instance_id} == pastes.STATIC
    assert group.lag["orders"] == list(range(pastes.SIZES["orders"]))
    assert simulator.run(scenario).ok


def words_of(schema):
    """Every key and every fixed value that a JSON Schema allows, wherever it allows it."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from schema.get("enum", [schema.get("const")])
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from words_of(part)


def test_the_scenario_format_has_lost_no_key_and_no_value(source):
    shipped = source / "simulator" / "scenario" / "scenario.schema.json"
    before = set(words_of(json.loads(shipped.read_text())))
    assert {"instance_id", "incremental"} < before <= set(words_of(json_schema()))
