"""Range and round-robin on the inputs that other implementations got wrong."""

import gc
from itertools import permutations

import pytest

from assignors import IdModAssignor, RangeAssignor, RoundRobinAssignor
from tests.support.groups import claiming, cluster_of, shares

every_strategy = pytest.mark.parametrize(
    "assignor", [RangeAssignor, RoundRobinAssignor, IdModAssignor]
)


@every_strategy
def test_nonsense_in_a_subscription(assignor):
    members = [
        claiming("m1", ["a", "a", "gone"], {"a": [0, -1, 9], "gone": [0]}, 1),
        claiming("m2", []),
        claiming("m3", ["a"]),
    ]
    result = shares(assignor().assign(cluster_of({"a": 2}), members))
    assert result == {"m1": {"a": [0]}, "m2": {}, "m3": {"a": [1]}}


@every_strategy
def test_an_internal_topic_is_assigned_like_any_other(assignor):
    topic = "__consumer_offsets"
    cluster = cluster_of({topic: 2}, internal=[topic])
    assert shares(assignor().assign(cluster, [claiming("m", [topic])])) == {"m": {topic: [0, 1]}}


@every_strategy
def test_static_and_dynamic_members_in_any_order(assignor):
    members = [
        claiming("z", ["a"], instance_id="s0"),
        claiming("d", ["a"]),
        claiming("y", ["a"], instance_id="s1"),
    ]
    runs = [[0, 1], [2, 3], [4, 5]] if assignor is RangeAssignor else [[0, 3], [1, 4], [2, 5]]
    for order in permutations(members):
        result = shares(assignor().assign(cluster_of({"a": 6}), order))
        assert [result[member]["a"] for member in "zyd"] == runs


def test_round_robin_with_unequal_subscriptions():
    subscriptions = {"m1": "a", "m2": "a", "m3": "b", "m4": "bc"}
    members = [claiming(*entry) for entry in subscriptions.items()]
    assert shares(RoundRobinAssignor().assign(cluster_of({"a": 4, "b": 2, "c": 1}), members)) == {
        "m1": {"a": [0, 2]},
        "m2": {"a": [1, 3]},
        "m3": {"b": [0]},
        "m4": {"b": [1], "c": [0]},
    }


def test_round_robin_spreads_small_topics():
    members = [claiming(f"m{number}", "abcd") for number in range(4)]
    result = shares(RoundRobinAssignor().assign(cluster_of(dict.fromkeys("abcd", 1)), members))
    assert list(result.values()) == [{topic: [0]} for topic in "abcd"]


@pytest.mark.parametrize(
    ("assignor", "arguments", "message"),
    [
        (RangeAssignor, {"rack": 1}, "rack must be a string"),
        (RangeAssignor, {"rack": "x" * 40_000}, "at most 32,767 bytes"),
        (RoundRobinAssignor, {"rack": "x"}, "unexpected keyword"),
        (IdModAssignor, {"slot": "1"}, "slot must be an integer"),
        (IdModAssignor, {"slot": True}, "slot must be an integer"),
        (IdModAssignor, {"slot": -1}, "slot must be from 0"),
        (IdModAssignor, {"slots": 0}, "slots must be from 1"),
        (IdModAssignor, {"slots": 2**31}, "slots must be from 1"),
        (IdModAssignor, {"slot": 3, "slots": 3}, "slot=3 is out of range"),
    ],
)
def test_bad_arguments_fail_at_once(assignor, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        assignor(**arguments)


@pytest.mark.parametrize("base", [RangeAssignor, IdModAssignor])
def test_the_garbage_collector_stays_on_while_a_strategy_plans(base):
    class Looking(base):
        def plan(self, group):
            assert gc.isenabled()
            return {}

    assert Looking().assign(cluster_of({}), []) == {}


@pytest.mark.parametrize("base", [RangeAssignor, IdModAssignor])
@pytest.mark.parametrize("returned", [None, [("m", [0])], {"m": [("a", 0)]}])
def test_a_plan_of_the_wrong_shape_is_named(base, returned):
    class Mine(base):
        def plan(self, group):
            return returned

    with pytest.raises(TypeError, match=r"Mine.plan\(\) must return \{member id"):
        Mine().assign(cluster_of({"a": 1}), [claiming("m", "a")])
