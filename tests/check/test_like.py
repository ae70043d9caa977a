"""`check --like`: an assignor is judged on the group that it was written for."""

import json
import socket

import pytest
from kafka import KafkaConsumer

import simulator
from assignors import Assignor
from simulator.check.histories import Space, history
from simulator.check.like import OwnGroup
from simulator.check.subject import examples
from simulator.scenario import build_scenario, dump_scenario
from simulator.testing import CheckFailed, check_assignor
from tests.check import zoo
from tests.check.test_zoo import failure
from tests.real_groups.support import invoke

LEDGER = {
    "brokers": {4: "eu-1a", 7: "eu-1b"},
    "topics": {"ledger": {"partitions": 6, "replicas": 2}, "fees": 2, "unrelated": 9},
    "groups": {
        "billing": {
            "topics": ["ledger", "fees"],
            "static": True,
            "members": {"a": {"count": 2, "rack": "eu-1a"}, "b": {"count": 2, "rack": "eu-1b"}},
        }
    },
}
MIXED = {
    "topics": {"ledger": 4},
    "groups": {
        "g": {
            "members": {
                "a": {"topics": ["ledger", "later"], "slot": 0, "arguments": {"tier": 1}},
                "b": {"topics": ["later"], "weight": 2},
            }
        }
    },
    "events": [{"at": "1m", "create": "later", "partitions": 2}, {"at": "2m", "crash": "a"}],
}


class Dealing(Assignor):
    """Right only where all members subscribe alike."""

    name = "dealing"

    def topics(self, group):
        return group.partitions

    def members(self, group):
        return group.members

    def plan(self, group):
        members, topics = self.members(group), self.topics(group)
        return {
            member.id: {t: list(range(place, group.partitions[t], len(members))) for t in topics}
            for place, member in enumerate(members)
        }


class ByName(Dealing):
    def topics(self, group):
        return ["ledger", "fees"]


class ByRack(Dealing):
    def members(self, group):
        return sorted(group.members, key=lambda member: ["eu-1a", "eu-1b"].index(member.rack))

    def __init__(self, rack=None):
        super().__init__(rack=rack)


class OnlyInOneRack(ByRack):
    def members(self, group):
        return [member for member in group.members if member.rack == "eu-1a"]


class NoMoreThanFour(ByName):
    def members(self, group):
        assert len(group.members) <= 4
        return group.members


class RefusesItsRack(ByName):
    def __init__(self, rack=None):
        if rack == "eu-1b":
            raise ValueError(rack)
        super().__init__()


@pytest.mark.parametrize("assignor", [Dealing, ByName, ByRack])
def test_an_assignor_for_one_group_passes_only_on_that_group(assignor):
    assert failure(assignor).violations
    assert check_assignor(assignor, like=LEDGER, cases=60).cases > 50


@pytest.mark.parametrize(
    ("assignor", "rule", "members"),
    [
        (OnlyInOneRack, "coverage", 1),
        (NoMoreThanFour, "assignor-error", 5),
        (RefusesItsRack, "assignor-error", 1),
    ],
)
def test_a_fault_in_that_group_is_found_and_shrunk_within_it(assignor, rule, members):
    found = {each.rule: each for each in failure(assignor, like=LEDGER).violations}[rule]
    shrunk = build_scenario(found.scenario)
    assert {name: t.partitions for name, t in shrunk.topics.items()} == {"ledger": 6, "fees": 2}
    assert len({member.name for member in shrunk.everyone()}) == members
    assert all(member.settings.rack == f"eu-1{member.name[0]}" for member in shrunk.everyone())
    assert rule in {each.rule for each in simulator.run(shrunk, assignor).violations}


@pytest.mark.parametrize("data", [LEDGER, MIXED])
def test_every_history_keeps_the_group_and_its_members_still_come_and_go(data):
    def identity(member):
        settings = member.settings
        topics = {*member.topics} & original.topics.keys()
        return topics, member.instance_id, settings.rack, settings.slot, settings.arguments

    original, verbs = build_scenario(data), set()
    [members] = (group.members for group in original.groups.values())
    space = Space(like=OwnGroup.of(original))
    for drawn in examples(lambda draw: history(draw, space), 150, "like"):
        played = build_scenario(drawn)
        verbs.update(event.verb for event in played.events)
        for name, topic in played.topics.items():
            numbers = range(original.topics[name].partitions)
            assert topic.partitions == len(numbers)
            assert [*map(topic.replicas, numbers)] == [
                *map(original.topics[name].replicas, numbers)
            ]
        for member in played.everyone():
            assert member.name not in members or identity(member) == identity(members[member.name])
    assert verbs >= {"join", "leave", "crash", "restart", "stall", "cut", "slow_poll", "failover"}
    assert not verbs & {"create", "grow", "delete", "subscribe"}


def test_the_command(tmp_path):
    options = "check", f"{__file__}:ByName", "--seed=0", "--cases=20", "--jobs=1"
    without = invoke(*options, "--first")
    assert without.exit_code == 1 and "--like SCENARIO" in without.stderr
    liked = invoke(*options, "--like", "-", "--json", stdin=dump_scenario(LEDGER))
    assert liked.exit_code == 0 and json.loads(liked.stdout)["grades"]["balance"]["changes"] > 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["range", "--like=two-groups"], "keep only the one"),
        (["range", "--like=nowhere.yaml"], "nowhere.yaml"),
        (["key", "--like=rolling-restart"], "are for assignors"),
        (["range", "--like=mine.yaml", "--save=mine.yaml"], "mine.yaml"),
        (["range", "--like=empty.yaml"], "no member that has a topic"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(dump_scenario(LEDGER))
    (tmp_path / "empty.yaml").write_text("topics: {t: 1}\ngroups: {g: {}}")
    result = invoke("check", *arguments)
    assert result.exit_code == 2 and cause in result.stderr


def test_stale_ownership_is_blamed_only_where_a_member_was_removed():
    def explanation(assignor):
        with pytest.raises(CheckFailed) as caught:
            check_assignor(assignor, first=True, cases=3_000)
        return next(v.explanation for v in caught.value.report.violations if v.rule == "coverage")

    assert "report them as owned" in explanation(zoo.WaitsForPhantoms)
    assert "owned" not in explanation(OnlyInOneRack)


def test_an_assignor_that_asks_a_broker_is_told_that_the_topics_are_simulated():
    with socket.create_server(("127.0.0.1", 0)) as silent:

        class AsksForLag(Dealing):
            def plan(self, group):
                KafkaConsumer(bootstrap_servers=f"127.0.0.1:{silent.getsockname()[1]}").topics()

        with pytest.raises(simulator.InputError, match=r"test_like.py:.*topics here are simulated"):
            check_assignor(AsksForLag, time_limit=1)
