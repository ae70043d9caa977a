"""`groupsim size`."""

import json

import pytest

import simulator
from simulator.hosts.calls import Calls
from simulator.scenario import build_scenario, dump_scenario
from simulator.size import search, size
from simulator.size.traffic import expected_traffic
from tests.real_groups.support import invoke
from tests.report.support import Sharing


def group(rates, partitions=None, **settings):
    return {
        "topics": {"orders": partitions or len(rates)},
        "groups": {"g": {"members": 3, "rate": 100, **settings}},
        "producers": {"shop": {"topic": "orders", "partition_rates": rates}},
    }


def sized(data, *assignor, **options):
    return size(data, *assignor, jobs=1, **options).groups["g"]


def lag_grows(data, members):
    """Judged by the lag itself, and not by the hazard that `size` goes by."""
    data = data | {"groups": {"g": data["groups"]["g"] | {"members": members}}}
    short, long = (simulator.run(data | {"until": until}).groups["g"] for until in ("5m", "10m"))
    return long.records.peak_lag > short.records.peak_lag + 100


@pytest.mark.parametrize(
    "data",
    [
        group(35, 12),
        group(35, 12, protocol="consumer"),
        group(10, 12, members=9),
        group([60, 5, 5, 45, 60, 5, 30, 20]),
        group([60, 5, 5, 45, 60, 5, 30, 20], assignor="roundrobin"),
        group(35, 12, concurrency=2),
        group([250, 150, 120, 30], concurrency=3, order_by="key"),
    ],
)
def test_the_count_keeps_up_and_no_lower_one_does(data):
    members = sized(data).members
    assert [n for n in range(1, members + 1) if not lag_grows(data, n)] == [members]


def test_uneven_shares_need_more_than_the_traffic_over_the_rate():
    found = sized(group(35, 12))
    assert (found.members, found.with_one_lost, found.busiest) == (6, 7, 0.7)


def test_a_deploy_needs_room_to_catch_up_and_a_quick_one_more():
    data = group(24.5, 12)
    usual, quick = sized(data), sized(data, pace={"down": "20s", "every": "21s"})
    assert usual.members == 3 < usual.through_deploy <= quick.through_deploy
    assert sized(group(35, 12), pace={"down": "20s", "every": "21s"}).through_deploy == 7


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (group([150, 5, 5]), ["orders[0] is a hot partition", "spread its keys"]),
        (group(150, 4, concurrency=8), ["grow orders from 4 partitions to at least 6"]),
        (group(35, 12, assignor={"name": "id-mod", "slots": 3}), ["of them idle"]),
        (group(0, 3), ["no producer writes"]),
    ],
)
def test_where_more_members_are_useless_it_says_why(data, words):
    found = sized(data)
    assert found.members is None and all(each in found.reason for each in words)


def keyed(**keys):
    return group(0, 2) | {"producers": {"shop": {"topic": "orders", "rate": 600, "keys": keys}}}


@pytest.mark.parametrize("data", [group([450, 5, 5]), keyed(count=1_000)])
def test_the_advice_for_a_hot_partition_of_many_keys_works(data):
    text = dump_scenario(data)
    reason = json.loads(invoke("size", "-", "--json", stdin=text).stdout)["groups"]["g"]["reason"]
    options = reason.partition("try ")[2].split()
    assert options[:2] == ["--order-by", "key"]
    answer = json.loads(invoke("size", "-", "--json", *options, stdin=text).stdout)
    assert answer["groups"]["g"]["members"] in (1, 2)
    counted = "partition_rates" in data["producers"]["shop"]
    assert any("none of them hot" in guess for guess in answer["guesses"]) == counted


@pytest.mark.parametrize("order_by", ["partition", "key"])
def test_no_concurrency_helps_a_hot_key(order_by):
    found = sized(keyed(distribution="hot", share=0.25), concurrency=50, order_by=order_by)
    assert found.members is None
    assert "150 have the same key" in found.reason and "--order-by" not in found.reason


def test_a_key_that_one_handler_can_just_take_sets_how_busy_its_member_is():
    found = sized(keyed(distribution="hot", share=0.15), concurrency=50, order_by="key")
    assert (found.members, found.busiest) == (1, 0.9)


def test_a_count_that_leaves_a_topic_unread_does_not_keep_up():
    data = group(1, 4, members={"a": {"topics": ["other"]}, "b": {"topics": ["orders"]}})
    found = sized(data | {"topics": {"orders": 4, "other": 1}})
    assert found.members == 2 and "members differ" in found.notes[0]


def test_a_long_search_takes_steps_and_says_so(monkeypatch):
    monkeypatch.setattr(search, "_IN_TURN", 0)
    found = sized(group(51, 24))
    assert found.members == 24 and "Not every count" in found.notes[0]


@pytest.mark.parametrize(
    "producer",
    [
        {"keys": {"count": 30, "distribution": "zipf"}},
        {"keys": 7, "keyed": False, "partitioner": "id-mod"},
        {"keyed": False},
    ],
)
def test_the_rates_of_keys_are_those_that_a_long_run_shows(producer):
    shop = {"topic": "orders", "rate": 400, "until": "50s", **producer}
    data = group(0, 4) | {"producers": {"shop": shop}}
    expected = expected_traffic(build_scenario(data), Calls(), None)["orders"].rates
    seen = simulator.run(data).groups["g"].records.by_partition["orders"]
    assert expected == pytest.approx([seen[number] / 50 for number in range(4)], rel=0.12)


def test_the_command():
    text = dump_scenario(group(35, 12, guessed=["rate"]))
    printed = json.loads(invoke("size", "-", "--traffic=0.5", "--json", stdin=text).stdout)
    assert printed["groups"]["g"]["members"] == 3 and "`rate` is a guess" in printed["guesses"][0]
    shown = invoke("size", "-", "--traffic=3", stdin=text)
    assert shown.exit_code == 0
    assert "no number of members" in shown.stdout and "`rate` is a guess" in shown.stdout


def test_a_broken_assignor_gets_no_count():
    sizing = size(group(35, 12), Sharing, jobs=1)
    assert not sizing.ok and "single-owner" in sizing.groups["g"].reason


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rolling-restart"], "has no traffic"),
        (["hot-key", "--traffic=0"], "above 0"),
        (["hot-key", "--traffic=nan"], "above 0"),
        (["hot-key", "--pace=fast"], "down=2s,every=10s"),
        (["hot-key", "--pace=down=soon"], "is not a duration"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    result = invoke("size", *arguments)
    assert result.exit_code == 2 and cause in result.stderr
