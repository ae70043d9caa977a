"""Histories that other assignors got wrong, played from end to end."""

import pytest

from simulator.trace import Held
from tests.engine.support import broken, counts, events, plans, play

STICKY = "cooperative-sticky"
COOPERATIVE = [STICKY, "id-mod"]
CLIENTS = ["kafka-python", "incremental"]
# They join together: b hears of its removal a heartbeat after it thaws.
PHANTOM = [{"at": "10s", "stall": "b", "for": "1m"}, {"at": "73s", "join": "a"}]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("assignor", COOPERATIVE)
@pytest.mark.parametrize("seed", range(6))
def test_a_stale_claim_takes_nothing_from_a_live_owner(assignor, client, seed):
    stall = [{"at": "10s", "stall": "c", "for": "2m"}]
    result = play("abc", stall, {"t": 6}, assignor=assignor, client=client, seed=seed)
    assert result.ok
    assert plans(result)[-2]["c"] == {}
    assert counts(result) == [2, 2, 2]


@pytest.mark.parametrize("assignor", COOPERATIVE)
def test_a_phantom_claim_strands_nothing(assignor):
    result = play("b", PHANTOM, assignor=assignor)
    assert (result.ok, counts(result)) == (True, [2, 2])


def test_kafka_pythons_own_faults_are_reproduced():
    theirs = "kafka-python:cooperative-sticky"
    assert broken(play("b", PHANTOM, assignor=theirs)) == {"coverage"}
    stall = [{"at": "10s", "stall": "c", "for": "2m"}]
    runs = [play("abc", stall, {"t": 6}, assignor=theirs, seed=seed) for seed in range(6)]
    assert "handover" in set().union(*map(broken, runs))


@pytest.mark.parametrize(
    ("assignor", "expected"),
    [("roundrobin", set()), ("kafka-python:roundrobin", {"assignor-error"})],
)
def test_round_robin_with_unequal_subscriptions(assignor, expected):
    topics = {"m1": ["a"], "m2": ["a"], "m3": ["b"], "m4": ["b", "c"]}
    members = {name: {"topics": wanted} for name, wanted in topics.items()}
    result = play(members, topics={"a": 4, "b": 2, "c": 1}, assignor=assignor)
    assert broken(result) == expected


@pytest.mark.parametrize("assignor", COOPERATIVE)
def test_a_new_leader_leaves_alone_the_topic_that_it_does_not_read(assignor):
    members = {"first": {}, "m1": {"topics": "a"}, "m2": {}}
    for seed in range(4):
        leave = [{"at": "10s", "leave": "first"}]
        result = play(members, leave, {"a": 4, "b": 2}, assignor=assignor, seed=seed)
        before, *after = [
            {partition for partition in held.partitions if partition[0] == "b"}
            for held in events(result, Held, member="m2")
        ]
        assert result.ok
        assert all(before <= each for each in after)


def test_an_internal_topic_is_assigned_like_any_other():
    result = play("ab", topics={"__consumer_offsets": 4}, assignor=STICKY)
    assert (result.ok, counts(result)) == (True, [2, 2])


def test_a_static_restart_with_a_new_topic_leaves_it_unread_and_blames_the_protocol():
    members = {"s0": {"topics": "a"}, "s1": {"topics": "a"}}
    restart = [{"at": "10s", "restart": "s1", "topics": ["a", "b"]}]
    result = play(members, restart, {"a": 2, "b": 2}, static=True)
    [found] = result.hazards
    assert (result.ok, found.rule, found.partitions) == (True, "unread", (("b", 0), ("b", 1)))
    assert "classic protocol" in found.message


def test_a_change_settles_in_two_rounds():
    members = {
        "A": {"owns": {"a": "0,1,3", "b": 2}},
        "C": {"topics": "a", "owns": {"a": 2}},
        "D": {"topics": "b", "owns": {"b": "0-1"}},
    }
    join = [{"at": "10s", "join": "B", "topics": "a"}]
    result = play(members, join, {"a": 4, "b": 3}, assignor=STICKY)
    assert (result.groups["g"].generations, counts(result)) == (2, [1, 2, 2, 2])


def test_survivors_do_not_trade_partitions():
    visit = [{"at": "10s", "join": "c"}, {"at": "1m", "leave": "c"}]
    result = play("ab", visit, {"t": 10}, assignor=STICKY)
    assert [len(plan.get("c", {}).get("t", [])) for plan in plans(result)] == [0, 0, 3, 0]
    assert result.groups["g"].moves == 6


@pytest.mark.parametrize("seed", range(4))
def test_pods_pinned_by_ordinal(seed):
    pods = ["app-2", "app-0", "app-1"]
    death = [{"at": "10s", "restart": "app-1", "graceful": False, "down": "2m"}]
    assignor = {"name": "id-mod", "slots": 3}
    result = play(pods, death, {"t": 6}, assignor=assignor, static=True, seed=seed)
    assert result.groups["g"].final == {f"app-{n}": {"t": [n, n + 3]} for n in range(3)}
    assert result.groups["g"].moves == 4


@pytest.mark.parametrize(("pin", "expected"), [({}, {"order"}), ({"partitions": 4}, set())])
def test_growth_breaks_the_order_of_a_key_unless_the_count_is_pinned(pin, expected):
    records = [{"at": "5s", "key": "order-1"}, {"at": "20s", "key": "order-1"}]
    producer = {"topic": "t", "records": records, "metadata_max_age": "1s"}
    result = play(
        "ab",
        [{"at": "10s", "grow": "t", "partitions": 6}],
        top={"producers": {"p": {**producer, "partitioner": {"name": "key", **pin}}}},
        lag={"t": [0, 0, 1_000, 0]},
        rate=10,
        batch_size=10,
        metadata_max_age="1s",
    )
    assert broken(result) == expected
    for found in result.violations:
        assert found.partitions == (("t", 2), ("t", 4))
        assert "key order-1" in found.message
        assert "t grows to 6 partitions" in found.message
