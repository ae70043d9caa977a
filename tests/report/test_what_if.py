"""What-ifs on the protocol, the traffic and the pace of a deploy."""

import pytest

import simulator
from simulator import InputError
from simulator.scenario.resolved import Leave
from simulator.trace import GroupConverted
from tests.report.support import OWNING, RESTART, scenario

UNIFORM, RANGE = "uniform (consumer protocol)", "range (consumer protocol)"


def compare(data, *assignors, **options):
    return simulator.compare(data, list(assignors), seeds=1, jobs=1, **options)


def conversions(comparison):
    return {
        row.label: [
            e.protocol for e in comparison.replay(row).trace.events if type(e) is GroupConverted
        ]
        for row in comparison.rows
    }


@pytest.mark.parametrize("client", [{}, {"client": "java"}, {"client": "librdkafka"}])
def test_a_move_is_played_beside_the_same_deploy_without_it(client):
    comparison = compare(scenario(members=OWNING, **client), what_if="protocol=consumer")
    assert conversions(comparison) == {"range": [], UNIFORM: ["consumer"], RANGE: ["consumer"]}
    assert comparison.ok and comparison.current.label == "range"
    assert "group.protocol=consumer" in str([comparison.configuration, comparison.notes])


def test_and_so_is_a_rollback():
    comparison = compare(scenario(protocol="consumer"), what_if="protocol=classic", only=True)
    assert comparison.current.label == UNIFORM
    assert conversions(comparison)["cooperative-sticky"][-1] == "classic"


def test_a_move_that_the_broker_refuses_fails():
    data = scenario(client="java") | {"cluster": {"migration_policy": "disabled"}}
    comparison = compare(data, what_if="protocol=consumer")
    assert not comparison.ok and comparison.best is comparison.current
    assert "GROUP_ID_NOT_FOUND" in comparison.rows[-1].failure.violations[0].message


@pytest.mark.parametrize(
    ("group", "cause"),
    [({"client": "kafka-python"}, "does not speak"), ({"protocol": "consumer"}, "already")],
)
def test_a_group_that_cannot_move(group, cause):
    with pytest.raises(InputError, match=cause):
        compare(scenario(**group), what_if="protocol=consumer")


def test_the_new_protocol_is_advised_in_properties_with_the_way_there():
    data = scenario([RESTART], dict.fromkeys("xyz", 1), client="librdkafka")
    comparison = compare(data, "uniform", only=True)
    assert comparison.best.label == UNIFORM
    assert comparison.configuration == "group.protocol=consumer\ngroup.remote.assignor=uniform"
    assert any("--what-if protocol=consumer" in note for note in comparison.notes)


def test_a_group_under_the_new_protocol_is_compared_with_the_classic_strategies_too():
    comparison = compare(scenario([RESTART], protocol="consumer", remote_assignor="range"))
    classic = next(row for row in comparison.rows if row.label == "sticky")
    written = simulator.run(scenario([RESTART], client="java", assignor="sticky"))
    assert comparison.current.label == RANGE
    assert comparison.replay(classic).trace.events == written.trace.events


@pytest.mark.parametrize("traffic", [{"rate": 60}, {"partition_rates": 10}])
def test_more_traffic_overloads_a_group(traffic):
    data = scenario(members=OWNING, rate=40) | {"producers": {"p": {"topic": "orders", **traffic}}}
    usual, more = (compare(data, only=True, what_if=f"traffic={n}") for n in (1, 3))
    assert more.what_if == ["traffic=3", "rolling-restart"]
    assert (usual.current.figures.overloaded, more.current.figures.overloaded) == (0, 1)
    assert any("groupsim size" in note for note in more.notes)


def test_a_strategy_that_keeps_up_beats_one_that_does_not():
    rates = {"p": {"topic": "orders", "partition_rates": [20.1, 20.1, 0, 0, 0, 0]}}
    comparison = compare(scenario(rate=40) | {"producers": rates}, "roundrobin", only=True)
    assert comparison.best.label == "roundrobin" and "fewer overloaded" in comparison.reason


@pytest.mark.parametrize(
    ("what_if", "cause"),
    [("traffic=2", "has no traffic"), ("traffic", "traffic=2"), ("protocol=new", "=consumer")],
)
def test_bad_what_ifs(what_if, cause):
    with pytest.raises(InputError, match=cause):
        compare(scenario(), what_if=what_if)


def test_the_pace_of_a_deploy_can_be_set():
    pace = {"down": "1s", "every": "4s"}
    events = compare(scenario(members=OWNING), only=True, pace=pace).scenario.events
    first = next(event.at_ms for event in events if type(event) is Leave)
    assert [event.at_ms - first for event in events] == [0, 1_000, 4_000, 5_000, 8_000, 9_000]
