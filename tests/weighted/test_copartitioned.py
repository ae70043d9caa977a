import random
from collections import Counter, defaultdict

import pytest

from assignors import CopartitionedAssignor
from assignors.group import Group, Member
from assignors.strategies.copartitioned import families
from simulator.analysis.optimum import Problem, optimum, score
from tests.sticky.generated import owners
from tests.support.groups import Peer, cluster_of, play_rebalance
from tests.weighted.support import Table

JOIN = [["orders", "payments"]]


def group_of(topics, members, **arguments):
    table = Table(topics)
    for member in members:
        table.join(member, CopartitionedAssignor(**arguments))
    table.settle()
    return table


def assert_whole(shares, topics, joined=JOIN[0]):
    """Every part of a bundle has the same owner, or none has any."""
    owner = owners(shares)
    for number in range(max(topics.values())):
        assert len({owner.get((t, number)) for t in joined if number < topics[t]}) <= 1, shares


@pytest.mark.parametrize("leaver", "abc")
def test_joined_topics_stay_together_when_a_member_leaves_and_returns(leaver):
    table = group_of({"orders": 4, "payments": 4}, "abc")
    table.leave(leaver)
    assert table.settle() == 0
    assert table.join(leaver, CopartitionedAssignor()).settle() == 2
    for shares in table.rounds:
        assert_whole(shares, table.topics)


def test_by_default_only_equal_counts_are_joined():
    table = group_of({"orders": 2, "payments": 2, "audit": 1}, "abc")
    assert sorted(map(sorted, table.shares.values())) == [["audit"], *JOIN, *JOIN]


def test_joins_that_share_a_topic_are_one():
    table = group_of(dict.fromkeys("wxyz", 1), "abcd", together=[["w", "x"], ["y"], ["y", "x"]])
    assert sorted(map(sorted, table.shares.values())) == [[], [], ["w", "x", "y"], ["z"]]


def test_topics_grown_one_after_another_stay_paired(caplog):
    table = group_of({"orders": 4, "payments": 4}, "ab", together=JOIN)
    assert not caplog.text
    for topic in JOIN[0]:
        table.topics[topic] = 6
        assert table.settle() == 0
        assert_whole(table.shares, table.topics)
    [warning] = caplog.messages
    assert "orders (6), payments (4) differ" in warning


def test_a_split_bundle_waits_whole():
    table = Table({"orders": 2, "payments": 2})
    table.join("a", CopartitionedAssignor(), {"orders": [0, 1], "payments": [0]})
    table.join("b", CopartitionedAssignor(), {"payments": [1]})
    table.settle()
    first, second = ({"orders": [n], "payments": [n]} for n in (0, 1))
    assert table.rounds == [{"a": first, "b": {}}, {"a": first, "b": second}]


def test_an_unowned_part_waits_for_the_rest_of_its_bundle():
    table = Table({"orders": 2, "payments": 2})
    table.join("a", CopartitionedAssignor(), {"orders": [0, 1]})
    table.join("b", CopartitionedAssignor()).settle()
    assert table.rounds[0]["b"] == {}
    assert_whole(table.rounds[0], table.topics)


def test_a_bundle_left_with_a_doubtful_owner_is_whole():
    restarted = Peer("old-id", CopartitionedAssignor(), JOIN[0], instance_id="pod")
    play_rebalance(cluster_of({"orders": 2}), [restarted], 1)
    restarted.id = "new-id"
    peers = [restarted, Peer("b", CopartitionedAssignor(), JOIN[0])]
    shares = play_rebalance(cluster_of({"orders": 2, "payments": 2}), peers, 2)
    assert shares == {"new-id": {"orders": [0, 1], "payments": [0, 1]}, "b": {}}


def test_a_leader_that_sees_half_a_bundle_does_not_split_it():
    table = Table({"orders": 2, "payments": 2})
    table.join("a", CopartitionedAssignor(together=JOIN), topics=["orders"])
    table.join("b", CopartitionedAssignor(together=JOIN), {"orders": [0, 1], "payments": [0, 1]})
    assert not table.round({"orders": 2})
    assert table.settle() == 0


def test_a_join_that_nobody_reads_whole_is_still_read(caplog):
    table = Table({"orders": 2, "payments": 2})
    for topic in JOIN[0]:
        table.join(topic, CopartitionedAssignor(together=JOIN), topics=[topic])
    table.settle()
    assert "no member subscribes to all of orders (2), payments (2)" in caplog.text


@pytest.mark.parametrize("seed", range(60))
def test_from_any_state_bundles_are_whole_after_every_rebalance(seed):
    rng = random.Random(seed)
    table = Table({topic: rng.randint(1, 8) for topic in ("orders", "payments", "audit")})
    for member in "abcde"[: rng.randint(1, 5)]:
        topics = rng.sample(sorted(table.topics), 3 if member == "a" else rng.randint(1, 3))
        taken = owners(table.shares)
        held = defaultdict(list)
        for topic in topics:
            for number in range(table.topics[topic]):
                if (topic, number) not in taken and rng.random() < 0.4:
                    held[topic].append(number)
        table.join(member, CopartitionedAssignor(together=JOIN), dict(held), topics)
    table.settle()
    assert table.settle() == 0
    for shares in table.rounds:
        assert_whole(shares, table.topics)


@pytest.mark.parametrize("seed", range(20))
def test_bundles_are_balanced_with_the_fewest_moves(seed):
    rng = random.Random(seed)
    count = rng.randint(3, 20)
    table = group_of({"orders": count, "payments": count}, "abcdef"[: rng.randint(2, 6)])
    table.leave("b")
    for member in "xyz"[: rng.randint(0, 3)]:
        table.join(member, CopartitionedAssignor())

    def bundles():
        return {p: member for p, member in owners(table.shares).items() if p[0] == "orders"}

    subscriptions = dict.fromkeys(table.shares, frozenset(["orders"]))
    problem = Problem({"orders": count}, subscriptions, bundles(), {}, {})
    table.settle()
    assert score(problem, bundles()) == optimum(problem)
    assert Counter(owners(table.shares).values()) == Counter([*bundles().values()] * 2)


@pytest.mark.parametrize("together", ["orders", ["orders", "payments"], [[1, 2]], 3])
def test_a_misshapen_join_says_what_to_write(together):
    with pytest.raises(TypeError, match=r"like \[\['orders', 'payments'\]\]"):
        CopartitionedAssignor(together=together)


@pytest.mark.parametrize("seed", range(20))
def test_a_join_that_nobody_reads_whole_is_split_largest_part_first(seed):
    draw = random.Random(seed)
    read = [set(draw.sample("abcdefghijklmnop", draw.randint(1, 6))) for _ in range(12)]
    members = [Member(str(number), frozenset(topics)) for number, topics in enumerate(read)]
    group = Group(members, dict.fromkeys(sorted(set().union(*read)), 3))

    expected = []
    while any(read):
        expected.append(min(map(sorted, read), key=lambda part: (-len(part), part)))
        read = [topics.difference(expected[-1]) for topics in read]
    assert list(families(group).values()) == sorted(expected)
