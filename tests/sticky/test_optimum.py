"""The networkx optimum judges the solver, so it is itself judged by trying every assignment."""

import random
from itertools import product

from simulator.analysis.optimum import MAX_ARCS, Problem, Score, optimum, score


def tiny_problem(rng):
    partitions = {topic: rng.randint(0, 3) for topic in "ab"} | {"c": 1}
    members = [f"m{i}" for i in range(rng.randint(1, 3))]
    everything = [(topic, n) for topic, count in partitions.items() for n in range(count)]
    return Problem(
        partitions,
        {member: rng.sample(["a", "b", "c", "gone"], rng.randint(0, 4)) for member in members},
        {partition: rng.choice([*members, "departed"]) for partition in everything},
        {member: rng.choice(["x", "y", None]) for member in members},
        {partition: frozenset(rng.sample("xyz", rng.randint(0, 2))) for partition in everything},
    )


def test_no_assignment_is_better_and_one_is_as_good():
    for seed in range(200):
        problem = tiny_problem(random.Random(seed))
        choices = {
            (topic, n): readers
            for topic, count in problem.partitions.items()
            if (readers := [m for m, topics in problem.subscriptions.items() if topic in topics])
            for n in range(count)
        }
        assert optimum(problem) == min(
            score(problem, dict(zip(choices, members, strict=True)))
            for members in product(*choices.values())
        ), seed


def test_score_counts_each_goal():
    problem = Problem(
        {"t": 3},
        {"a": ["t"], "b": ["t"], "unsubscribed": []},
        owners={("t", 0): "b", ("t", 1): "unsubscribed", ("t", 2): "departed"},
        member_racks={"a": "x"},
        partition_racks={("t", 0): frozenset("y"), ("t", 2): frozenset("y")},
    )
    assignment = {("t", 0): "a", ("t", 1): "a", ("t", 2): "b"}
    assert score(problem, assignment) == Score(squares=5, cross_rack=1, moves=1)


def test_a_group_past_the_limit_has_no_answer():
    assert optimum(Problem({"t": 10**9}, {"a": ["t"]})) is None
    assert optimum(Problem({"t": 1}, {f"m{i}": ["t"] for i in range(MAX_ARCS)})) is None
