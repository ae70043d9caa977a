"""The simulator's own cost: in a rolling restart, while nothing happens, and in memory."""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

import simulator
from benchmarks.harness import duration, print_table, python, ratio, side_by_side
from simulator.scenario import build_scenario

# `groupsim` raises the collector's threshold for itself, and `simulator.run` leaves it alone.
PROGRAM = """
import gc, json, sys, time, simulator
from simulator.scenario import build_scenario
scenario, assignor, threshold = json.loads(sys.argv[1])
scenario = build_scenario(scenario)
simulator.run("second-member", assignor, optimum=False)
gc.set_threshold(threshold or gc.get_threshold()[0])
started = time.process_time()
assert simulator.run(scenario, assignor, optimum=False).ok
print(time.process_time() - started)
"""
GROUPSIM_THRESHOLD = 100_000


def group(members: int, partitions: int, topics: int = 10, **settings: Any) -> dict[str, Any]:
    sizes = {f"topic-{n}": partitions // topics for n in range(topics)}
    return {"topics": sizes, "groups": {"g": {"members": members, **settings}}}


def measure(
    scenario: dict[str, Any], assignor: str = "range", threshold: int = 0
) -> tuple[float, float]:
    """The seconds of one run, and the peak megabytes of its process."""
    done = python("-c", PROGRAM, json.dumps([scenario, assignor, threshold]))
    assert done.status == 0, done.errors
    return float(done.output), done.megabytes


def restarts() -> Iterator[list[object]]:
    scenario = group(100, 1_000) | {"events": [{"at": "1m", "rolling_restart": "all"}]}
    for assignor in ("range", "roundrobin", "id-mod", "cooperative-sticky", "kafka-python:range"):
        times = (measure(scenario, assignor, threshold)[0] for threshold in (GROUPSIM_THRESHOLD, 0))
        yield [assignor, *map(duration, times)]


def quiet() -> Iterator[list[object]]:
    def leaving(client: str, at: str) -> simulator.Scenario:
        events = [{"at": at, "leave": "member-0"}]
        return build_scenario(group(100, 1_000, client=client) | {"events": events})

    def behind(lag: int) -> simulator.Scenario:
        lags = {f"topic-{n}": lag // 1_000 for n in range(10)}
        events = [{"at": "1m", "crash": "member-0"}]
        return build_scenario(group(100, 1_000, lag=lags) | {"events": events})

    pairs = {
        f"{client}: quiet for a minute, or a day": [leaving(client, at) for at in ("1m", "1d")]
        for client in ("kafka-python", "group-consumer")
    }
    pairs["a crash in a backlog of 50 million, or 5 billion"] = [behind(5 * 10**n) for n in (7, 9)]
    for label, (small, large) in pairs.items():
        best = side_by_side(
            {
                "small": lambda small=small: simulator.run(small, optimum=False),
                "large": lambda large=large: simulator.run(large, optimum=False),
            }
        )
        yield [label, *map(duration, best.values()), ratio(best["large"] / best["small"])]


def shapes() -> Iterator[list[object]]:
    events = [{"at": "1m", "crash": "member-0"}, {"at": "5m", "join": "member-0"}]
    for members, partitions in ((10, 100), (100, 1_000), (1_000, 10_000), (10_000, 100_000)):
        scenario = build_scenario(group(members, partitions) | {"events": events})
        started = time.process_time()
        assert simulator.run(scenario, "cooperative-sticky", optimum=False).ok
        seconds = time.process_time() - started
        yield [members, partitions, duration(seconds), duration(seconds / partitions)]


def sizes() -> Iterator[list[object]]:
    cases = {
        "1,500,000 partitions": group(3, 1_500_000, 1),
        "19,000 members on 1,000 topics": group(19_000, 1_000, 1_000),
        "a lag of 15,000,000": group(3, 3, 1, lag={"topic-0": 5_000_000}),
        "200,000 partitions, each with a lag": group(3, 200_000, 1, lag={"topic-0": 5}),
    }
    for label, scenario in cases.items():
        seconds, megabytes = measure(scenario, threshold=GROUPSIM_THRESHOLD)
        yield [label, duration(seconds), f"{megabytes:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also measure very large scenarios")
    full = parser.parse_args().full
    print_table(
        "A rolling restart of 100 members over 1,000 partitions",
        ["Assignor", "As in groupsim", "Default collector"],
        restarts(),
    )
    print_table(
        "100 members on 1,000 partitions, for a short time and a long one",
        ["Scenario", "Short", "Long", "Long / short"],
        quiet(),
    )
    print_table(
        "Growth: a start, a crash and a return under cooperative-sticky",
        ["Members", "Partitions", "Whole run", "Per partition"],
        shapes(),
    )
    if full:
        print_table("Large scenarios, under range", ["Scenario", "Run", "Peak memory"], sizes())


if __name__ == "__main__":
    main()
