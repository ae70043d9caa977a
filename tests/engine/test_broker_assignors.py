"""Our broker-side `range` and `uniform` beside Kafka's own classes."""

import pytest

from tests.engine.broker_groups import GROUPS, generate, kafkas, moves, ours, squares

pytestmark = pytest.mark.java


@pytest.fixture(scope="module")
def groups():
    return [generate(seed) for seed in range(GROUPS)]


def is_mixed(group):
    return len({tuple(member["topics"]) for member in group["members"].values()}) > 1


def test_range_equals_kafkas(groups):
    for seed, expected in enumerate(kafkas("range", groups, "hashed")):
        assert ours("range", groups[seed]) == expected, seed


def test_uniform_follows_kafkas_method_given_the_members_in_one_order(groups):
    for seed, expected in enumerate(kafkas("uniform", groups, "sorted")):
        group, found = groups[seed], ours("uniform", groups[seed])
        if is_mixed(group):
            assert found == expected, seed
        else:  # Which partitions move still follows Java's hash order of topic ids.
            assert {m: len(found[m]) for m in found} == {m: len(expected[m]) for m in expected}
            assert moves(group, found) == moves(group, expected), seed


def test_uniform_is_near_kafkas_in_a_brokers_own_order(groups):
    theirs = kafkas("uniform", groups, "hashed")
    mine = [ours("uniform", group) for group in groups]
    same_balance = sum(squares(a) == squares(b) for a, b in zip(mine, theirs, strict=True))
    assert same_balance > 0.9 * GROUPS
    assert sum(map(moves, groups, mine)) == pytest.approx(sum(map(moves, groups, theirs)), rel=0.02)
