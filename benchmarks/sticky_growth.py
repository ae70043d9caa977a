"""How the time of `CooperativeStickyAssignor.assign` grows with the group, on awkward shapes."""

import gc
import random
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from assignors import CooperativeStickyAssignor
from benchmarks.harness import duration, print_table, ratio
from tests.support.groups import claiming, cluster_of

SIZES = (100, 1_000, 10_000)
PER_MEMBER = 10

Shape = tuple[dict[str, int], list[list[str]]]
"""Partition counts by topic, and each member's subscription."""


def chain(members: int, size_of: Callable[[int], int]) -> Shape:
    """Member i reads topics i and i + 1."""
    names = [f"t{i:05}" for i in range(members + 1)]
    return {name: size_of(i) for i, name in enumerate(names)}, [[*two] for two in pairwise(names)]


def even_chain(members: int) -> Shape:
    return chain(members, lambda _: PER_MEMBER)


def uneven_chain(members: int) -> Shape:
    rng = random.Random(1)
    return chain(members, lambda _: rng.randint(1, 2 * PER_MEMBER - 1))


def zipf(members: int, topics: int, each: int) -> Shape:
    """The k-th topic has a k-th of the first one's partitions. Members read `each` at random."""
    rng = random.Random(1)
    first = PER_MEMBER * members / sum(1 / k for k in range(1, topics + 1))
    counts = {f"t{k:05}": max(1, round(first / k)) for k in range(1, topics + 1)}
    names = [*counts]
    return counts, [rng.sample(names, each) for _ in range(members)]


SHAPES: dict[str, Callable[[int], Shape]] = {
    "chain, equal topics": even_chain,
    "chain, unequal topics": uneven_chain,
    "Zipf, 20 topics, all read by all": partial(zipf, topics=20, each=20),
    "Zipf, 50 topics, 5 each": partial(zipf, topics=50, each=5),
    "Zipf, a topic per 10 members, 5 each": lambda members: zipf(members, members // 10, 5),
}
CHANGES: dict[str, tuple[Callable[[int], bool], Callable[[int], bool]]] = {
    "fresh": (lambda i: False, lambda i: True),
    "one joins": (lambda i: i != 50, lambda i: True),
    "a tenth join": (lambda i: i % 10 != 5, lambda i: True),
    "a tenth leave": (lambda i: True, lambda i: i % 10 != 5),
}
"""Which members are there before, and which after."""


def turn(shape: Shape, change: str) -> Callable[[], Any]:
    counts, subscriptions = shape
    cluster, (before, after) = cluster_of(counts), CHANGES[change]
    everybody = [(i, f"m{i:05}", topics) for i, topics in enumerate(subscriptions)]
    earlier = [claiming(name, topics) for i, name, topics in everybody if before(i)]
    given = CooperativeStickyAssignor().assign(cluster, earlier)
    owned = {name: dict(assignment.assigned_partitions) for name, assignment in given.items()}
    members = [claiming(m, topics, owned.get(m), 1) for i, m, topics in everybody if after(i)]
    return lambda: CooperativeStickyAssignor().assign(cluster, members)


def mean_seconds(work: Callable[[], Any]) -> float:
    """The mean, since the best call would be one that the garbage collector happened to spare."""
    gc.collect()
    calls, started = 0, time.process_time()
    while calls < 2 or time.process_time() - started < 0.5:
        work()
        calls += 1
    return (time.process_time() - started) / calls


def rows(wanted: list[str]) -> Iterator[list[str]]:
    for name, build in SHAPES.items():
        for change in CHANGES:
            if all(word in f"{name}, {change}" for word in wanted):
                times = [mean_seconds(turn(build(size), change)) for size in SIZES]
                steps = [ratio(large / small) for small, large in pairwise(times)]
                yield [name, change, *map(duration, times), *steps]


if __name__ == "__main__":
    print_table(
        "Sticky, as the group grows tenfold",
        ["Shape", "Change", *(f"{size:,} members" for size in SIZES), "First step", "Second step"],
        rows([word for word in sys.argv[1:] if word != "--full"]),
    )
