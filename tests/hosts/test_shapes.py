"""aiokafka's assignors, three-argument partitioners, and members whose arguments differ."""

import json

import pytest

import simulator
from simulator import InputError
from simulator.testing import CheckFailed, check_assignor, check_partitioner
from tests.hosts import shapes
from tests.real_groups.support import invoke

AIOKAFKA = "aiokafka.coordinator.assignors"
TIERED = f"{shapes.__file__}:Tiered"


@pytest.mark.parametrize(
    "assignor",
    [shapes.Remembering, f"{AIOKAFKA}.range:RangePartitionAssignor"],
)
def test_a_correct_aiokafka_assignor_passes(assignor):
    assert check_assignor(assignor, cases=100).cases > 90


def test_each_member_has_the_state_of_an_aiokafka_class_to_itself():
    sticky = f"{AIOKAFKA}.sticky.sticky_assignor:StickyPartitionAssignor"
    data = {
        "topics": {"t": 6},
        "groups": {"g": {"members": 2}},
        "events": [{"at": "1m", "join": "c"}],
    }
    assert simulator.run(data, sticky).groups["g"].moves == 2
    assert simulator.run(data, shapes.TrustsOneOwner).ok
    assert shapes.Remembering.mine == []


def test_a_broken_aiokafka_assignor_is_caught_at_its_line():
    with pytest.raises(CheckFailed, match=r"in choose: \(owner,\) = owners") as caught:
        check_assignor(shapes.TrustsOneOwner, first=True)
    [found] = caught.value.report.violations
    assert not simulator.run(found.scenario, shapes.TrustsOneOwner).ok


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("by_hash", ["stable-key"]),
        ("ByHash", ["stable-key"]),
        ("among_the_available", ["lost-leader"]),
        ("by_checksum", []),
    ],
)
def test_a_partitioner_of_three_arguments_is_judged_as_it_is(name, rules):
    result = invoke("check", f"{shapes.__file__}:{name}", "--cases=30", "--seed=0", "--json")
    assert [found["rule"] for found in json.loads(result.stdout)["violations"]] == rules


def test_such_a_partitioner_from_python_and_in_a_run():
    assert check_partitioner("aiokafka.partitioner:DefaultPartitioner", cases=30).ok
    data = {
        "topics": {"t": 3},
        "groups": {"g": {"members": 1}},
        "producers": {"p": {"topic": "t", "rate": 5}},
    }
    result = simulator.run(data, partitioner=lambda key, everything, available: everything[-1])
    loads = result.groups["g"].records.by_partition["t"]
    assert [number for number, count in loads.items() if count] == [2]


def test_an_assignor_for_kafka_python_2_is_told_what_to_change(tmp_path):
    (tmp_path / "old.py").write_text("from kafka.coordinator.protocol import ConsumerProtocol")
    result = invoke("check", f"{tmp_path}/old.py:Old")
    assert result.exit_code == 2
    assert "written for kafka-python 2" in result.stderr and "on_assignment()" in result.stderr


def test_members_that_differ_are_found_and_replayed(tmp_path):
    options = "--seed=0", "--cases=40", "--jobs=1", f"--save={tmp_path}/found.yaml"
    assert invoke("check", TIERED, "--vary=premium=True", *options).exit_code == 0
    checked = invoke("check", TIERED, "--vary", "premium=True,False", *options)
    replayed = invoke("run", tmp_path / "found.yaml", "--assignor", TIERED, "--json")
    assert checked.exit_code == 1 and "violation: coverage" in checked.stdout
    assert json.loads(replayed.stdout)["violations"][0]["rule"] == "coverage"
    assert simulator.run(tmp_path / "found.yaml", "range").ok
    with pytest.raises(InputError, match="unknown argument 'premium'"):
        simulator.run(tmp_path / "found.yaml", shapes.Remembering)


def test_vary_from_python():
    with pytest.raises(CheckFailed) as caught:
        check_assignor(shapes.Tiered, vary={"premium": [True, False]}, first=True)
    members = caught.value.report.violations[0].scenario["groups"]["group"]["members"]
    assert sorted(each["arguments"]["premium"] for each in members.values()) == [False, True]
    for values in "yes", [], [object()]:
        with pytest.raises(InputError, match="'premium'"):
            check_assignor(shapes.Tiered, vary={"premium": values})


@pytest.mark.parametrize(
    ("plugin", "vary", "cause"),
    [
        (TIERED, "premium", "write like premium=True,False"),
        (TIERED, "premium=", "write like premium=True,False"),
        (TIERED, "premium=True,gold", "premium='gold': ValueError"),
        ("range", "rak=a,b", "did you mean 'rack'"),
        ("key", "hash=crc32", "is a partitioner"),
    ],
)
def test_values_that_cannot_be_varied(plugin, vary, cause):
    result = invoke("check", plugin, "--vary", vary, "--cases=1")
    assert result.exit_code == 2 and cause in result.stderr
