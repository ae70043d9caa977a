"""Faults of other sticky assignors, played through the plug-ins with real bytes."""

import random
from collections import Counter
from itertools import permutations

import pytest

from assignors import CooperativeStickyAssignor, StickyAssignor
from assignors.protocol.client import ReportedPartitions
from assignors.protocol.userdata import write_sticky
from tests.sticky.generated import owners
from tests.support.groups import Peer, claiming, cluster_of, joined, play_rebalance, shares

both = pytest.mark.parametrize("assignor", [CooperativeStickyAssignor, StickyAssignor])


def assign(cluster, members, **options):
    return shares(CooperativeStickyAssignor(**options).assign(cluster, members))


def rejoin(members, given):
    """The same members, claiming what they were just given."""
    return [
        claiming(m.member_id, m.metadata.topics, given[m.member_id], 9, rack_id=m.metadata.rack_id)
        for m in members
    ]


def two_rounds(cluster, members, **options):
    """Both results. The second must revoke nothing, and a third round must change nothing."""
    first = assign(cluster, members, **options)
    second = assign(cluster, rejoin(members, first), **options)
    assert owners(first).items() <= owners(second).items()
    assert assign(cluster, rejoin(members, second), **options) == second
    return first, second


def counts(plan):
    return [sum(map(len, plan[member].values())) for member in sorted(plan)]


def moved(before, after):
    """How many partitions each member took from another."""
    old = owners(before)
    return Counter(m for partition, m in owners(after).items() if old.get(partition, m) != m)


def settled(cluster, peers, generation):
    play_rebalance(cluster, peers, generation)
    return play_rebalance(cluster, peers, generation + 1)


def test_a_stale_owner_beside_live_ones_in_every_member_order():
    members = [
        claiming("m1", "t", {"t": [0, 1, 2]}, 2),
        claiming("m2", "t", {"t": [3, 4, 5]}, 2),
        claiming("m3", "t", {"t": [2, 5]}, 1),
    ]
    for order in permutations(members):
        first, second = two_rounds(cluster_of({"t": 6}), order)
        assert first["m3"] == {}
        assert counts(second) == [2, 2, 2]


def test_a_stale_owner_does_not_evict_the_newer_one():
    members = [claiming("m1", "t", {"t": [0]}, 5), claiming("m2", "t", {"t": [0]}, 3)]
    assert assign(cluster_of({"t": 1}), members) == {"m1": {"t": [0]}, "m2": {}}


def test_owners_of_one_generation():
    members = [claiming("m1", "t", {"t": [0, 1]}, 3), claiming("m2", "t", {"t": [1, 2]}, 3)]
    first, second = two_rounds(cluster_of({"t": 4}), members)
    assert owners(first).items() >= {("t", 0): "m1", ("t", 2): "m2"}.items()
    assert ("t", 1) not in owners(first)
    assert counts(second) == [2, 2]


@both
def test_a_phantom_owner_strands_nothing(assignor):
    cluster, expelled = cluster_of({"t": 4}), assignor()
    play_rebalance(cluster, [Peer("m2-before", expelled)], 1)
    assert counts(play_rebalance(cluster, [Peer("m1", assignor()), Peer("m2", expelled)], 3)) == [
        2,
        2,
    ]


@both
def test_two_consumers_in_one_process_keep_their_own_partitions(assignor):
    cluster = cluster_of({"t": 4})
    peers = [Peer("m2", assignor())]
    settled(cluster, peers, 1)
    peers.append(Peer("m1", assignor()))
    before = settled(cluster, peers, 3)
    assert before == {"m2": {"t": [0, 1]}, "m1": {"t": [2, 3]}}
    assert play_rebalance(cluster, peers, 5) == before


def test_a_topic_that_the_leader_does_not_read_stays_with_its_owner():
    peers = [
        Peer("m2", CooperativeStickyAssignor(), ("a", "b")),
        Peer("m1", CooperativeStickyAssignor(), ("a",)),
    ]
    everything = cluster_of({"a": 2, "b": 2})
    before = settled(everything, peers, 1)
    peers.reverse()
    assert play_rebalance(cluster_of({"a": 2}), peers, 3)["m2"]["b"] == [0, 1]
    assert play_rebalance(everything, peers, 4)["m2"]["b"] == [0, 1]
    assert play_rebalance(everything, peers, 5) == before


def test_nonsense_in_a_subscription():
    members = [
        claiming("m1", ["a", "a", "gone"], {"a": [0, -1, 9], "gone": [0]}, 1),
        claiming("m2", []),
        claiming("m3", ["a"]),
    ]
    assert assign(cluster_of({"a": 2}), members) == {"m1": {"a": [0]}, "m2": {}, "m3": {"a": [1]}}


def test_owning_a_dropped_topic():
    members = [
        claiming("m3", "a", {"b": [0]}, 4),
        claiming("m1", "ab"),
        claiming("m2", "ab", {"a": [0], "b": [0]}, 5),
    ]
    for plan in two_rounds(cluster_of({"a": 1, "b": 1}), members):
        assert "b" not in plan["m3"]


def test_an_internal_topic_is_assigned_like_any_other():
    topic = "__consumer_offsets"
    cluster = cluster_of({topic: 2}, internal=[topic])
    assert assign(cluster, [claiming("m", [topic])]) == {"m": {topic: [0, 1]}}


def test_balance_that_needs_a_chain():
    before = {"A": {"x": [0]}, "B": {"x": [1], "y": [0]}, "C": {"y": [1, 2, 3]}}
    topics = {"A": "x", "B": "xy", "C": "y"}
    members = [claiming(name, topics[name], before[name], 1) for name in before]
    _, second = two_rounds(cluster_of({"x": 2, "y": 4}), members)
    assert counts(second) == [2, 2, 2]
    assert moved(before, second).total() == 2


def test_what_took_others_three_rebalances_takes_two():
    members = [
        claiming("C", "a"),
        claiming("A", "ab", {"a": [0, 1, 3], "b": [2]}, 1),
        claiming("D", "b"),
        claiming("B", "a"),
    ]
    _, second = two_rounds(cluster_of({"a": 4, "b": 3}), members)
    assert sorted(counts(second)) == [1, 2, 2, 2]


@both
def test_no_topic_is_lumped_on_one_member(assignor):
    cluster = cluster_of({"hot": 4, "cold": 4})
    peers = [Peer(f"m{i}", assignor(), ("hot", "cold")) for i in range(4)]
    plan = settled(cluster, peers[:1], 1)
    for size in 2, 4:
        before, plan = plan, settled(cluster, peers[:size], 2 * size)
        each = dict.fromkeys(["hot", "cold"], 4 // size)
        assert [{t: len(n) for t, n in share.items()} for share in plan.values()] == [each] * size
        assert moved(before, plan).total() == 4


@both
def test_survivors_do_not_trade_partitions(assignor):
    cluster = cluster_of({"t": 10})
    peers = [Peer(f"m{i}", assignor()) for i in (1, 2, 3)]
    two = settled(cluster, peers[:2], 1)
    three = settled(cluster, peers, 3)
    assert moved(two, three) == {"m3": 3}
    del three["m3"]
    after_leaving = play_rebalance(cluster, peers[:2], 5)
    assert counts(after_leaving) == [5, 5]
    assert not moved(three, after_leaving)


def test_leaders_that_move_between_racks():
    cluster = cluster_of({"t": [[1, 0], [0, 1]]}, racks=["x", "y"])
    before = {"m1": {"t": [0]}, "m2": {"t": [1]}}
    members = [
        claiming("m1", "t", before["m1"], 1, rack_id="x"),
        claiming("m2", "t", before["m2"], 1, rack_id="y"),
    ]
    assert assign(cluster, members) == before
    assert two_rounds(cluster, members, rack_match="leader") == (
        {"m1": {}, "m2": {}},
        {"m1": {"t": [1]}, "m2": {"t": [0]}},
    )


def test_a_partition_without_a_leader_stays_where_it_is():
    cluster = cluster_of({"t": [[], [0]]}, racks=["x"])
    before = {"m1": {"t": [0]}, "m2": {"t": [1]}}
    members = [
        claiming("m1", "t", before["m1"], 1, rack_id="x"),
        claiming("m2", "t", before["m2"], 1),
    ]
    assert assign(cluster, members, rack_match="leader") == before


def wild_member(rng, name):
    """Stale, tied, impossible and unordered claims, in the field and in the user data."""
    owned = {t: rng.choices(range(-1, 7), k=rng.randint(0, 4)) for t in "abc" if rng.random() < 0.7}
    generation = rng.randint(-1, 2)
    user_data = bytearray(write_sticky(ReportedPartitions(owned, generation)))
    if rng.random() < 0.3:
        user_data[rng.randrange(len(user_data))] = rng.randrange(256)
    topics, rack = rng.sample("abc", rng.randint(0, 3)), rng.choice(["x", "y", None])
    return claiming(name, topics, owned, generation, user_data=bytes(user_data), rack_id=rack)


@both
def test_wild_owned_partitions_break_no_rule_and_member_order_changes_nothing(assignor):
    layout = {"a": [[0], [1], [0, 1], [], [1]], "b": [[0]] * 3, "c": [[1]] * 6}
    cluster = cluster_of(layout, racks=["x", "y"])
    for seed in range(500):
        rng = random.Random(seed)
        members = [wild_member(rng, f"m{i}") for i in range(rng.randint(1, 5))]
        plan = shares(assignor().assign(cluster, members))
        assert shares(assignor().assign(cluster, rng.sample(members, len(members)))) == plan
        assert sum(counts(plan)) == len(owners(plan)), "a partition has two owners"
        assert all(set(plan[m.member_id]) <= set(m.metadata.topics) for m in members)
        if assignor is CooperativeStickyAssignor:
            for (topic, number), owner in owners(plan).items():
                claimants = [
                    member.member_id
                    for member in members
                    if number in dict(map(tuple, member.metadata.owned_partitions)).get(topic, ())
                ]
                assert not claimants or owner in claimants, "given away before it was revoked"
            plan = two_rounds(cluster, members)[1]
        subscribed = {topic for member in members for topic in member.metadata.topics}
        assert owners(plan).keys() == {(t, n) for t in subscribed for n in range(len(layout[t]))}


@both
def test_a_group_with_nothing_to_read(assignor):
    members = [joined("m", assignor().metadata({"gone"}))]
    assert shares(assignor().assign(cluster_of({}), members)) == {"m": {}}
