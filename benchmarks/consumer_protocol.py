"""The model of KIP-848: what a large group costs, and how near `uniform` is to Kafka's own."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import duration, print_table
from tests.engine import broker_groups

ROOT = Path(__file__).parents[1]

_RESTART = """
import ast, sys, time
import simulator
members, partitions, settings = ast.literal_eval(sys.argv[1])
scenario = {
    "topics": {f"topic-{n}": partitions // 10 for n in range(10)},
    "groups": {"g": {"members": members, **settings}},
    "events": [{"at": "1m", "rolling_restart": "all"}],
}
started = time.process_time()
result = simulator.run(scenario, optimum=False)
assert result.ok and result.groups["g"].balance.most > 0
print(time.process_time() - started, result.groups["g"].generations)
"""


def restart(members: int, **settings: Any) -> tuple[float, int]:
    command = [sys.executable, "-c", _RESTART, repr((members, 10 * members, settings))]
    seconds, targets = subprocess.check_output(command, cwd=ROOT).split()
    return float(seconds), int(targets)


def restart_rows() -> Iterator[list[object]]:
    cases = (100, "uniform"), (1_000, "uniform"), (10_000, "uniform"), (100, "range")
    for members, assignor in cases:
        seconds, targets = restart(members, protocol="consumer", remote_assignor=assignor)
        yield [f"consumer, {assignor}", members, targets, duration(seconds)]


def nearness_rows() -> Iterator[list[object]]:
    groups = [broker_groups.generate(seed) for seed in range(broker_groups.GROUPS)]
    kafkas = broker_groups.kafkas("uniform", groups, "hashed")
    for name, first in ("equal", 0), ("mixed", 1):
        some = groups[first::2]
        results = [broker_groups.ours("uniform", group) for group in some], kafkas[first::2]
        squares = [[*map(broker_groups.squares, targets)] for targets in results]
        moves = [[*map(broker_groups.moves, some, targets)] for targets in results]
        yield [
            name,
            len(some),
            sum(a == b for a, b in zip(*squares, strict=True)),
            sum(a == b for a, b in zip(*moves, strict=True)),
            *(f"{sum(ours):,} / {sum(theirs):,}" for ours, theirs in (squares, moves)),
        ]


if __name__ == "__main__":
    print_table(
        "A rolling restart, with ten partitions to a member",
        ["Protocol", "Members", "Targets", "CPU time"],
        restart_rows(),
    )
    print_table(
        "Our `uniform` beside Kafka's",
        [
            "Subscriptions",
            "Groups",
            "Same balance",
            "Same moves",
            "All squares, ours / Kafka's",
            "All moves, ours / Kafka's",
        ],
        nearness_rows(),
    )
