"""Broker-side assignors, under the consumer protocol."""

import os

import pytest

import simulator
from simulator import InputError
from simulator.testing import CheckFailed, Space, check_assignor
from simulator.trace import TargetComputed
from tests.check.test_zoo import assert_small
from tests.hosts import jars
from tests.real_groups.support import invoke

BROKEN = {
    "EverythingToEveryone": "single-owner",
    "IgnoresSubscriptions": "subscribed",
    "ReadsOneSubscription": "coverage",
    "DropsTheRemainder": "coverage",
    "OneTooMany": "subscribed",
    "CachesCounts": "coverage",
    "KeepsWhatIsUnsubscribed": "subscribed",
    "ReturnsOnlyWhatIsNew": "coverage",
    "WithholdsWhatMoves": "coverage",
    "GivesAndKeeps": "single-owner",
    "StaysInItsRack": "coverage",
    "TrustsMembersToBeStatic": "assignor-error",
    "EditsThePreviousTarget": "assignor-error",
}
CLASSIC = {"topics": {"t": 4}, "groups": {"g": {"members": 2}}}
CONSUMER = {"topics": {"t": 4}, "groups": {"g": {"members": 2, "protocol": "consumer"}}}


def zoo(name):
    return f"java:zoo.BrokerZoo${name}"


def findings(assignor, **options):
    with pytest.raises(CheckFailed) as caught:
        check_assignor(assignor, classpath=jars.brokers(), first=True, cases=3_000, **options)
    return {found.rule: found for found in caught.value.report.violations}


def who_assigned(result):
    targets = [event for event in result.trace.events if type(event) is TargetComputed]
    return {(target.assignor, target.leader is None) for target in targets}


@pytest.mark.java
@pytest.mark.parametrize(("name", "rule"), BROKEN.items())
def test_a_broken_assignor_is_caught_shrunk_and_replayed(name, rule):
    found = findings(zoo(name))[rule]
    assert_small(found)
    assert "protocol: consumer" in found.text
    assert rule != "assignor-error" or found.where.startswith("BrokerZoo.java:")
    replayed = simulator.run(found.scenario, zoo(name), classpath=jars.brokers()).violations
    assert any(violation.message.startswith(found.message) for violation in replayed)


@pytest.mark.java
@pytest.mark.parametrize(
    "name", [*map(zoo, ["Modulo", "NeverMoves", "AlwaysMoves"]), "java:broker:range"]
)
def test_a_correct_assignor_is_blamed_for_nothing(name):
    assert check_assignor(name, classpath=jars.brokers(), cases=150).cases > 100


@pytest.mark.parametrize("name", ["uniform", "broker:range"])
def test_nor_are_the_built_in_ones(name):
    grades = {grade.name for grade in check_assignor(name, cases=150, grade=True).grades}
    assert {"balance", "moves", "time"} <= grades and not {"rounds", "member order"} & grades


@pytest.mark.java
@pytest.mark.parametrize("quality", ["balanced", "sticky"])
def test_kafkas_uniform_misses_the_optimum(quality):
    space = Space(clients=["java"], protocols=["consumer"], calm=True)
    found = findings("java:UniformAssignor", require=quality, space=space)[quality]
    assert len(found.scenario["groups"]["group"]["members"]) <= 5


def test_an_assignor_is_played_under_the_protocol_that_calls_it():
    assert who_assigned(simulator.run(CLASSIC, "broker:range")) == {("range", True)}
    assert who_assigned(simulator.run(CONSUMER, "roundrobin")) == {("roundrobin", False)}
    migration = CLASSIC | {"events": [{"at": "1m", "join": "new", "protocol": "consumer"}]}
    both = who_assigned(simulator.run(migration, ["roundrobin", "broker:range"]))
    assert {("roundrobin", False), ("range", True)} <= both


def test_what_does_not_apply_to_a_broker_is_refused():
    with pytest.raises(InputError, match="no member leads"):
        check_assignor("uniform", require="order-independent", cases=20)
    with pytest.raises(InputError, match="one broker-side assignor"):
        simulator.run(CONSUMER, ["uniform", "broker:range"])


@pytest.mark.java
def test_a_broker_has_one_set_of_properties():
    with pytest.raises(InputError, match="runs in the broker"):
        check_assignor(zoo("Modulo"), classpath=jars.brokers(), vary={"a": [1, 2]})


@pytest.mark.java
def test_a_jar_that_is_missed_only_in_assign_is_bad_input_and_no_finding():
    without = [jar for jar in jars.brokers() if "kafka-server-common" not in jar]
    result = invoke("check", "java:uniform", "--cases=30", "--classpath", os.pathsep.join(without))
    assert result.exit_code == 2 and "lacks kafka-server-common" in result.stderr
