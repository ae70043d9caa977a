"""Seeded random groups, and the checks that every plan must pass.

`python -m tests.sticky.generated` compares 20,000 of them with the networkx optimum.
"""

import random
import sys
from collections import Counter
from dataclasses import replace

from assignors.group import Group, Member
from assignors.strategies.sticky import sticky
from simulator.analysis.optimum import Problem, optimum, score


def random_group(seed, members=9, topics=6, partitions=12):
    """A group of at most the given size. Odd seeds have racks."""
    rng = random.Random(seed)
    counts = {f"t{i}": rng.randint(1, partitions) for i in range(rng.randint(1, topics))}
    names = list(counts)
    subscribe = rng.choice(
        [
            lambda i: names,
            lambda i: names[: rng.randint(0, len(names))],
            lambda i: [names[i % len(names)], names[(i + 1) % len(names)]],
            lambda i: rng.sample(names, rng.randint(1, len(names))),
            lambda i: [name for name in names if rng.random() < 0.4],
        ]
    )
    member_racks = rng.choice(["xy", "xyz", "xxxy", "wxyz", ["x", "y", None]])
    people = [
        Member(f"m{i:03}", frozenset(subscribe(i)), rack=rng.choice(member_racks))
        for i in range(rng.randint(1, members))
    ]
    replicas = rng.choice([[1], [2], [0, 1, 2, 3]])
    racks = {
        topic: [frozenset(rng.sample("xyz", rng.choice(replicas))) for _ in range(count)]
        for topic, count in counts.items()
    }
    group = Group(people, counts, (racks if seed % 2 else {}).get)
    return owning(group, _history(rng, group))


def _history(rng, group):
    """Who owned what: the plan from before some members joined and others left, or anything."""
    earlier = [member for member in group.members if rng.random() < 0.8]
    if rng.random() < 0.4:
        gone = [replace(m, id=f"{m.id}-gone") for m in group.members if rng.random() < 0.2]
        return sticky(replace(group, members=earlier + gone))
    owned = {member.id: {} for member in earlier}
    share_owned = rng.choice([0, 0.5, 0.9, 1, 1])
    greed = {member.id: rng.random() ** 3 for member in earlier}
    for topic, count in group.partitions.items():
        readers = [member.id for member in earlier if topic in member.topics]
        for number in range(count):
            if readers and rng.random() < share_owned:
                [owner] = rng.choices(readers, [greed[reader] for reader in readers])
                owned[owner].setdefault(topic, []).append(number)
    return owned


def owning(group, plan):
    return replace(group, members=[replace(m, owned=plan.get(m.id, {})) for m in group.members])


def owners(plan):
    return {
        (topic, number): member
        for member, share in plan.items()
        for topic, numbers in share.items()
        for number in numbers
    }


def problem_of(group):
    return Problem(
        group.partitions,
        {member.id: member.topics for member in group.members},
        owners({member.id: member.owned for member in group.members}),
        {member.id: member.rack for member in group.members},
        {
            (topic, number): racks
            for topic in group.partitions
            for number, racks in enumerate(group.racks(topic) or ())
        },
    )


def assert_complete(group, plan):
    """Every subscribed partition has one owner, which subscribes to it."""
    assert list(plan) == [member.id for member in group.members]
    given = Counter()
    for member in group.members:
        for topic, numbers in plan[member.id].items():
            assert topic in member.topics
            assert numbers and numbers == sorted(numbers)
            given.update((topic, number) for number in numbers)
    subscribed = frozenset().union(*(member.topics for member in group.members))
    assert given == Counter((t, n) for t in subscribed for n in range(group.partitions[t]))


def assert_optimal(group):
    plan = sticky(group)
    assert_complete(group, plan)
    problem = problem_of(group)
    assert score(problem, owners(plan)) == optimum(problem)
    return plan


def assert_settles(group, plan):
    """The second round takes nothing away, and a third changes nothing."""
    before = problem_of(group).owners
    first = {
        member: {
            topic: safe
            for topic, numbers in share.items()
            if (safe := [n for n in numbers if before.get((topic, n), member) == member])
        }
        for member, share in plan.items()
    }
    second = sticky(owning(group, first))
    assert_complete(group, second)
    assert owners(first).items() <= owners(second).items()
    assert score(problem_of(group), owners(second)) == score(problem_of(group), owners(plan))
    assert sticky(owning(group, second)) == second


def check(seed):
    """One group in fifty is several times larger than the rest."""
    group = random_group(seed, 40, 20, 30) if seed % 100 < 2 else random_group(seed)
    try:
        assert_settles(group, assert_optimal(group))
    except AssertionError as error:
        error.add_note(f"seed {seed}")
        raise


def main(groups=20_000):
    for seed in range(groups):
        check(seed)
    print(f"{groups:,} groups, half with racks: all optimal, all settled in two rounds")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
