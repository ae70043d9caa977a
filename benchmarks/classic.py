"""`assign()` of range, round-robin and id-mod beside kafka-python's own."""

import gc
import random
from functools import partial

from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from assignors import IdModAssignor, RangeAssignor, RoundRobinAssignor
from benchmarks.harness import duration, print_table, ratio, side_by_side
from tests.support.groups import cluster_of, joined

SHAPES = [  # members, topics, partitions in each
    (10, 3, 20),
    (100, 1, 1000),
    (100, 10, 100),
    (500, 50, 200),
    (1000, 100, 1000),
    (100, 10_000, 1),
    (100, 1, 100_000),
    (5000, 1, 10),
]
CONTENDERS = {
    "range": RangeAssignor(),
    "their range": RangePartitionAssignor(),
    "round-robin": RoundRobinAssignor(),
    "their round-robin": RoundRobinPartitionAssignor(),
    "id-mod": IdModAssignor(),
}


def assign(assignor, cluster, members) -> object:
    assignments = assignor.assign(cluster, members)
    gc.collect(0)  # Ours put this off, and must not gain by that.
    return assignments


def measure(members: int, topics: int, partitions: int) -> list[object]:
    names = [f"topic-{number}" for number in range(topics)]
    cluster = cluster_of(dict.fromkeys(names, partitions))
    ids = [f"client-{random.getrandbits(128):032x}" for _ in range(members)]
    work = {}
    for label, assignor in CONTENDERS.items():
        subscription = assignor.metadata(set(names))
        work[label] = partial(assign, assignor, cluster, [joined(i, subscription) for i in ids])
    best = side_by_side(work, seconds=1)
    row: list[object] = [members, f"{topics:,} x {partitions:,}"]
    for label in ("range", "round-robin"):
        row += [duration(best[label]), ratio(best[f"their {label}"] / best[label])]
    return [*row, duration(best["id-mod"])]


def main() -> None:
    print_table(
        "assign(), and how many times faster than kafka-python's",
        ["Members", "Topics x partitions", "range", "Ratio", "roundrobin", "Ratio", "id-mod"],
        (measure(*shape) for shape in SHAPES),
    )


if __name__ == "__main__":
    main()
