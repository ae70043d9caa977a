"""The solver against the networkx optimum, and against trying every assignment."""

import random
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from itertools import product

import pytest

from assignors.group import Group, Member
from assignors.strategies.sticky import sticky
from simulator.analysis.optimum import score
from tests.sticky.generated import (
    assert_complete,
    assert_optimal,
    assert_settles,
    check,
    owners,
    owning,
    problem_of,
    random_group,
)


@pytest.fixture
def unpolished(monkeypatch):
    """Solve small groups as large ones are solved, without the slow search for a better spread."""
    monkeypatch.setattr(import_module("assignors.strategies.sticky.polish"), "WORK", 0)


def alike(members, partitions):
    return Group([Member(f"m{i:04}", frozenset(partitions)) for i in range(members)], partitions)


def widest_gap(group, plan):
    """The most that two members' counts of one topic differ by."""
    counts = ([len(share.get(topic, ())) for share in plan.values()] for topic in group.partitions)
    return max(max(of_topic) - min(of_topic) for of_topic in counts)


def tiny_groups(count):
    """Groups with few enough assignments to list, each with that list."""
    for seed in range(count):
        group = random_group(seed, members=4, topics=3, partitions=3)
        readers = {
            (topic, number): them
            for topic, size in group.partitions.items()
            if (them := [member.id for member in group.members if topic in member.topics])
            for number in range(size)
        }
        if len(group.members) ** len(readers) <= 4096:
            yield (
                group,
                [dict(zip(readers, ids, strict=True)) for ids in product(*readers.values())],
            )


@pytest.mark.parametrize("first", range(0, 2_000, 500))
def test_plans_are_optimal_and_settle_in_two_rebalances(first):
    for seed in range(first, first + 500):
        check(seed)


def test_goals_1_to_3_do_not_depend_on_the_polish(unpolished):
    for seed in range(2_000, 2_500):
        check(seed)


def test_the_sets_of_large_sparse_groups_give_optimal_plans_too(monkeypatch):
    sets = import_module("assignors.strategies.sticky.nodesets")
    monkeypatch.setattr(sets, "NODES_PER_SUBSCRIPTION", 0)
    assert sets.node_sets_for(alike(2, {"t": 1})) is sets.HASHED
    for seed in range(2_500, 3_000):
        check(seed)
    test_many_racks_cut_topics_into_many_pools()


def test_small_groups_get_the_best_spread_that_costs_nothing_else():
    def goals(problem, assignment):
        by_topic = Counter((topic, member) for (topic, _), member in assignment.items())
        return *score(problem, assignment), sum(count**2 for count in by_topic.values())

    for group, assignments in tiny_groups(1_000):
        problem = problem_of(group)
        assert goals(problem, owners(sticky(group))) == min(goals(problem, a) for a in assignments)


def test_weights_give_the_least_sum_of_squares_by_weight_and_then_the_other_goals():
    def goals(problem, weights, assignment):
        counts = Counter(assignment.values())
        balance = sum(count**2 / Fraction(weights[member]) for member, count in counts.items())
        return balance, *score(problem, assignment)[1:]

    rng = random.Random(0)
    for group, assignments in tiny_groups(500):
        weights = {member.id: rng.choice([0.5, 1, 1, 3, 5, 1000]) for member in group.members}
        problem, plan = problem_of(group), sticky(group, weights)
        assert_complete(group, plan)
        best = min(goals(problem, weights, assignment) for assignment in assignments)
        assert goals(problem, weights, owners(plan)) == best


def test_counts_follow_weights():
    plan = sticky(alike(3, {"t": 7_000}), {"m0000": 4, "m0001": 2})
    assert [len(share["t"]) for share in plan.values()] == [4_000, 2_000, 1_000]


def test_a_new_group_gets_every_topic_within_one(unpolished):
    for seed in range(300):
        rng = random.Random(seed)
        most = rng.choice([3, 30, 300])
        partitions = {f"t{i:02}": rng.randint(1, most) for i in range(rng.randint(1, 20))}
        group = alike(rng.randint(1, 60), partitions)
        assert widest_gap(group, sticky(group)) <= 1, seed


def test_scaling_out_takes_from_large_and_small_topics_alike(unpolished):
    group = alike(10, {"large": 4_000, "medium": 400, "small": 40})
    before = sticky(replace(group, members=group.members[:2]))
    assert widest_gap(group, sticky(owning(group, before))) == 0


def test_a_newcomer_to_a_large_group_gets_a_mix_of_topics():
    group = alike(300, {f"t{i:02}": 100 for i in range(60)})
    plan = sticky(owning(group, sticky(replace(group, members=group.members[:-1]))))
    assert len(plan["m0299"]) == 20


def test_a_chain_longer_than_pythons_call_stack():
    length = 1_100
    names = [f"t{i:04}" for i in range(length)]
    members = [
        Member(f"m{i:04}", frozenset(names[max(0, i - 1) : i + 1]), owned={name: [0]})
        for i, name in enumerate(names)
    ]
    members[0].owned = {names[0]: [0, 1]}
    members.append(Member("newcomer", frozenset(names[-1:])))
    plan = sticky(Group(members, dict.fromkeys(names, 1) | {names[0]: 2}))
    assert all(sum(map(len, share.values())) == 1 for share in plan.values())


def test_many_racks_cut_topics_into_many_pools():
    rng = random.Random(0)
    names = [f"rack-{i}" for i in range(9)]
    racks = {topic: [frozenset(rng.sample(names, 3)) for _ in range(60)] for topic in "ab"}
    group = replace(alike(80, {"a": 60, "b": 60}), racks=racks.get)
    for member in group.members:
        member.rack = rng.choice(names[: rng.randint(1, 9)])
    group = owning(group, sticky(replace(group, members=group.members[:50])))
    assert_settles(group, assert_optimal(group))


def test_the_group_is_left_as_it_was():
    for seed in range(200):
        group = random_group(seed)
        before = deepcopy(group.members)
        sticky(group)
        assert group.members == before


def test_empty_groups_and_topics():
    assert sticky(Group([], {})) == {}
    assert sticky(alike(1, {"t": 0})) == {"m0000": {}}


def test_owning_none_of_a_topic_is_the_same_as_not_naming_it():
    for seed in range(200):
        group = random_group(seed)
        padded = {m.id: {topic: [] for topic in m.topics} | m.owned for m in group.members}
        assert sticky(owning(group, padded)) == sticky(group)
