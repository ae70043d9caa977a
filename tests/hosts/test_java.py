"""Client-side Java assignors, unchanged, in `run`, `compare` and `check`."""

import json
import os
import shlex
import socket
import zipfile
from pathlib import Path

import pytest

import simulator
from simulator.hosts.java import build
from simulator.testing import CheckFailed, check_assignor
from tests.check.test_zoo import assert_small
from tests.hosts import jars
from tests.real_groups.support import invoke

pytestmark = pytest.mark.java

BROKEN = {
    "EverythingToEveryone": "single-owner",
    "IgnoresSubscriptions": "subscribed",
    "DropsTheRemainder": "coverage",
    "TrustsTopicsToExist": "assignor-error",
    "OnlyAvailablePartitions": "coverage",
    "CachesPartitions": "coverage",
    "TrustsMembersToBeStatic": "assignor-error",
    "NegativeHash": "assignor-error",
    "LeavesOutTheIdle": "assignor-error",
    "CooperativeInNameOnly": "handover",
    "PassesItOnForEver": "convergence",
    "BelievesUserData": "single-owner",
    "Recurses": "assignor-error",
}
JOIN = {"topics": {"t": 4}, "groups": {"g": {"members": 1}}, "events": [{"at": "1m", "join": "b"}]}


def zoo(name):
    return f"java:zoo.ClientZoo${name}"


def findings(assignor, **options):
    with pytest.raises(CheckFailed) as caught:
        check_assignor(assignor, classpath=jars.clients(), **{"first": True} | options)
    return {found.rule: found for found in caught.value.report.violations}


def groupsim(*arguments):
    return invoke(*arguments, "--classpath", os.pathsep.join(jars.clients()))


def source_line(where):
    return (jars.ZOO / "ClientZoo.java").read_text().split("\n")[int(where.split()[0][15:]) - 1]


@pytest.mark.parametrize(("name", "rule"), BROKEN.items())
def test_a_broken_assignor_is_caught_shrunk_and_replayed(name, rule):
    found = findings(zoo(name), cases=3_000)[rule]
    assert_small(found)
    replayed = simulator.run(found.scenario, zoo(name), classpath=jars.clients()).violations
    assert any(violation.message.startswith(found.message) for violation in replayed)


@pytest.mark.parametrize("name", ["Modulo", "HandsOver", "Chatty", "Tiered", "PerGroup"])
def test_a_naive_assignor_passes(name):
    assert check_assignor(zoo(name), classpath=jars.clients(), cases=100).cases > 90


def test_each_member_has_its_own_object_and_each_run_its_own_static_fields():
    for _ in range(3):
        assert simulator.run(JOIN, zoo("MindsItsState"), classpath=jars.clients()).ok


def test_an_exception_names_the_users_own_line():
    found = findings(zoo("TrustsMembersToBeStatic"))["assignor-error"]
    assert "threw java.util.NoSuchElementException" in found.message
    assert "groupInstanceId().get()" in source_line(found.where)


@pytest.mark.parametrize(
    ("name", "problem", "method"),
    [
        ("Loops", "did not return within 2s", "in readers"),
        ("Exits", "ended its process with status 0", "in readers"),
        ("Halts", "ended its process with status 3", ""),
    ],
)
def test_a_loop_or_an_exit_is_a_finding_and_the_next_run_works(name, problem, method):
    [found] = simulator.run(JOIN, zoo(name), classpath=jars.clients(), time_limit=2).violations
    assert found.rule == "assignor-error" and problem in found.message and method in found.message
    assert simulator.run(JOIN, zoo("Modulo"), classpath=jars.clients()).ok


def test_printing_does_not_reach_the_report(capfd):
    result = groupsim("run", "second-member", "--assignor", zoo("Chatty"), "--json")
    printed = capfd.readouterr()
    assert json.loads(result.stdout)["ok"] and printed.out == ""
    assert "assigning" in printed.err and "SLF4J" not in printed.err


def test_properties_vary_and_the_printed_command_replays_them(tmp_path):
    options = "--seed=0", "--first", "--jobs=1", "--save", tmp_path / "found.yaml"
    checked = groupsim("check", zoo("Tiered"), "--vary", "acme.premium=true,false", *options)
    _, *replay = shlex.split(checked.stderr.partition("replay it with: ")[2])
    replayed = invoke(*replay)
    assert (checked.exit_code, replayed.exit_code) == (1, 1) and "coverage" in replayed.stdout
    assert "java:" not in str(simulator.load_scenario(tmp_path / "found.yaml").written)


@pytest.mark.parametrize("quality", ["balanced", "sticky"])
def test_kafkas_cooperative_sticky_misses_the_optimum(quality):
    space = simulator.testing.Space(clients=["java"], calm=True)
    found = findings(
        "java:cooperative-sticky", require=quality, space=space, cases=300, first=False
    )
    assert len(found[quality].scenario["groups"]["group"]["members"]) <= 5


def test_a_java_group_is_compared_under_kafkas_own_classes():
    data = JOIN | {"topics": {"t": 5, "u": 4}, "groups": {"g": {"members": 2}}}
    mine = zoo("Tiered(acme.premium=true)")
    comparison = simulator.compare(data, [mine], classpath=jars.clients(), seeds=1, jobs=1)
    assert comparison.ok and not any("stood in" in note for note in comparison.notes)
    assert len(comparison.rows) == 7 and not comparison.other_clients
    [row] = [row for row in comparison.rows if row.label == "cooperative-sticky"]
    theirs = simulator.run(data, "java:CooperativeStickyAssignor", classpath=jars.clients())
    ours = simulator.run(comparison.scenario, "cooperative-sticky")
    assert comparison.replay(row).trace.events == theirs.trace.events != ours.trace.events


def test_advice_for_a_java_class_names_it_and_its_properties():
    data = {"topics": dict.fromkeys("xyz", 3), "groups": {"g": {"members": 3, "client": "java"}}}
    data["groups"]["g"]["assignor"] = {"name": "id-mod", "slots": 1}
    mine = zoo("Tiered(acme.premium=true)")
    comparison = simulator.compare(data, [mine], classpath=jars.clients(), only=True, jobs=1)
    assert comparison.configuration.split("\n") == [
        "partition.assignment.strategy=zoo.ClientZoo$Tiered",
        "acme.premium=true",
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("java:com.acme.Gone", "lacks the class 'com.acme.Gone'"),
        ("java:coperative-sticky", "did you mean 'cooperative-sticky'"),
        ("java:java.lang.String", "is no assignor"),
        ("java:uniform", "lacks kafka-group-coordinator"),
        (zoo("NeedsAnArgument"), "a public constructor that takes no arguments"),
        (zoo("Tiered(acme.premium=gold)"), "Invalid value gold"),
        (zoo("Tiered(3)"), "takes properties"),
        ("com.acme.Mine", "java:com.acme.Mine"),
    ],
)
def test_a_class_that_cannot_be_used_is_bad_input(name, cause):
    result = groupsim("check", name)
    assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.parametrize("compiled", [True, False])
def test_a_missing_jar_is_named_with_the_command_that_gets_it(compiled, tmp_path, monkeypatch):
    simulator.run(JOIN, "java:range", classpath=jars.clients())
    if not compiled:
        monkeypatch.setattr(build, "_cache", lambda: tmp_path)
    classes, kafka_clients = jars.clients()[0], *jars.kafka("kafka-clients")
    cases = {"kafka-clients": [classes, *jars.kafka("slf4j-api")], "slf4j-api": [kafka_clients]}
    for jar, classpath in cases.items():
        result = invoke("check", "java:range", *(f"--classpath={entry}" for entry in classpath))
        assert result.exit_code == 2
        assert f"lacks {jar}" in result.stderr and "mvn compile dependency:" in result.stderr


@pytest.mark.parametrize("version", ["0.11.0.3", "2.3.1", "2.7.2-ccs"])
def test_clients_that_are_too_old_are_called_so(version, tmp_path):
    with zipfile.ZipFile(tmp_path / "service.jar", "w") as jar:
        jar.writestr("kafka/kafka-version.properties", f"commitId=1\nversion={version}\n")
    result = groupsim("check", "java:range", "--classpath", tmp_path)
    assert result.exit_code == 2
    assert f"kafka-clients {version} is too old: put 2.8 or later" in result.stderr


@pytest.mark.parametrize("configured", [True, False])
def test_an_assignor_that_asks_a_broker_is_told_that_the_topics_are_simulated(configured):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"bootstrap.servers='127.0.0.1:{silent.getsockname()[1]}'" * configured
        with pytest.raises(
            simulator.InputError, match=r"ClientZoo.java:.*topics here are simulated"
        ):
            simulator.run(
                JOIN, zoo(f"AsksForLag({servers})"), classpath=jars.clients(), time_limit=5
            )
    assert simulator.run(JOIN, zoo("Modulo"), classpath=jars.clients()).ok


def test_a_folder_stands_for_its_jars(tmp_path):
    for jar in jars.clients()[1:]:
        (tmp_path / Path(jar).name).symlink_to(jar)
    assert build.class_path(f"{tmp_path}/*") == build.class_path(tmp_path)
    assert simulator.run(JOIN, "java:range", classpath=tmp_path).ok


def test_without_a_jdk_or_a_class_path(monkeypatch, tmp_path):
    monkeypatch.delenv("CLASSPATH", raising=False)
    assert "needs --classpath" in invoke("check", "java:range").stderr
    assert "does not exist" in invoke("check", "java:range", "--classpath=no.jar").stderr
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", "")
    result = invoke("check", "java:range", "--classpath", tmp_path)
    assert result.exit_code == 2 and "apt-get install" in result.stderr
    assert invoke("compare", "second-member", "--seeds=1").exit_code == 0


def test_a_scenario_can_never_name_a_class():
    data = {"topics": {"t": 1}, "groups": {"g": {"members": 1, "assignor": zoo("Modulo")}}}
    with pytest.raises(simulator.InputError, match="a scenario never loads code"):
        simulator.run(data, classpath=jars.clients())
