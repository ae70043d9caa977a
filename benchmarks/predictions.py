"""What `import` and a what-if predict for real groups, beside what those groups then do."""

import argparse
import subprocess
import sys
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean, median
from typing import NamedTuple

import simulator
from assignors import CooperativeStickyAssignor
from benchmarks.harness import print_table
from simulator.compare import SEEDS
from simulator.compare.what_if import suppose
from simulator.scenario import parse_scenario
from simulator.scenario.resolved import Join
from tests.real_groups.stage import Stage, fill, traffic
from tests.support.broker import shared_broker
from tests.support.members import Jvm, strategy

HANDLER_MS = 25
SHARES = [1.1, 0.9, 1.05, 0.95, 1, 1] * 2
STEP_S = 0.1
PACE = {"down": "10s", "every": "22s"}
TAIL_S = 25
"""For how long after the last event lag is followed."""


class Case(NamedTuple):
    client: str
    strategy: str
    config: dict
    members: int
    what_if: str
    traffic: int
    """Records a second, where a member handles about 39."""
    backlog: int


OURS = {"partition.assignment.strategy": [CooperativeStickyAssignor], "client.id": None}
STICKY = strategy("librdkafka", "cooperative-sticky")
CASES = [
    Case("java", "range", {}, 3, "rolling-restart", 80, 1_080),
    Case("librdkafka", "cooperative-sticky", STICKY, 3, "rolling-restart", 80, 1_080),
    Case("java", "uniform", {"group.protocol": "consumer"}, 3, "rolling-restart", 80, 1_080),
    Case("kafka-python", "range", {}, 2, "scale=4", 88, 120),
    Case("group-consumer", "cooperative-sticky", OURS, 2, "scale=4", 88, 120),
]


def costs(lags, rate):
    """The peak of the lags, and the time for which they were over half a second's traffic."""
    return max(lags), STEP_S * sum(lag > rate / 2 for lag in lags)


def predicted(scenario, times, rate):
    runs = []
    for seed in range(SEEDS):
        (metrics,) = simulator.run(scenario, seed=seed).groups.values()
        series = metrics.records.lag
        lags = [series[bisect_right(series, 1_000 * t, key=lambda p: p[0]) - 1][1] for t in times]
        runs.append((metrics.moves, *costs(lags, rate)))
    return [fmean(figure) for figure in zip(*runs, strict=True)]


def moves_since(stage, began):
    assigned = sorted(
        (event.at, name, event.detail)
        for name, member in stage.everyone
        for event in member.of_kind("assigned")
    )
    owners, moves = {}, 0
    for at, name, partitions in assigned:
        moves += sum(owners.get(each, name) != name for each in partitions) * (at > began)
        owners |= dict.fromkeys(partitions, name)
    return moves


def play(broker, jvm, case):
    """(moves, peak lag, recovery time) as predicted, and as they were."""
    topic = broker.create_topic(len(SHARES))
    rates = [case.traffic * share / len(SHARES) for share in SHARES]
    with Stage(broker, [topic], jvm, {}) as stage:
        for number in range(case.members):
            stage.start(f"w-{number}", case.client, HANDLER_MS, **case.config)
        stage.settle()
        backlog = case.backlog // len(SHARES)
        fill(broker, topic, [backlog] * len(SHARES))
        with traffic(broker, topic, rates) as written:
            command = [sys.executable, "-m", "simulator", "import", "--group", stage.name]
            command += ["--bootstrap-server", broker.bootstrap]
            imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            began = time.time()
            print(imported, file=sys.stderr)
            scenario = suppose(parse_scenario(imported), case.what_if, PACE)
            # Processes start beforehand, as `down` is the time from a leave to the next join.
            recipe = case.client, HANDLER_MS
            joins = [event for event in scenario.events if isinstance(event, Join)]
            ready = [stage.prepare(join.member.name, *recipe, **case.config) for join in joins]
            for event in scenario.events:
                time.sleep(max(0, began + event.at_ms / 1_000 - time.time()))
                if isinstance(event, Join):
                    stage.join(event.member.name, ready.pop(0))
                else:
                    stage.members.pop(event.member).leave()
            time.sleep(TAIL_S)
    first = {}
    for _, member in stage.everyone:
        for event in member.of_kind("handled"):
            record = tuple(event.detail[:3])
            first[record] = min(event.at, first.get(record, event.at))
    handled = sorted(first.values())
    start_s, end_s = scenario.events[0].at_ms / 1_000, scenario.events[-1].at_ms / 1_000 + TAIL_S
    times = [start_s + STEP_S * step for step in range(int((end_s - start_s) / STEP_S))]
    lags = [
        backlog * len(SHARES) + bisect_right(written, began + t) - bisect_right(handled, began + t)
        for t in times
    ]
    real = moves_since(stage, began), *costs(lags, case.traffic)
    return predicted(scenario, times, case.traffic), real


def row(case, plays):
    cells = [f"{case.client}, {case.strategy}, {case.members} members", f"`{case.what_if}`"]
    for figure, unit in enumerate(["", "", " s"]):
        ours, real = ([play[side][figure] for play in plays] for side in (0, 1))
        cells.append(f"{median(ours):,.0f}{unit} / {median(real):,.0f}{unit}")
        errors = sorted((a - b) / max(b, 1) for a, b in zip(ours, real, strict=True))
        cells.append(" to ".join(dict.fromkeys(f"{e:+.0%}" for e in (errors[0], errors[-1]))))
    return cells


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="play each three times")
    repeats = 3 if parser.parse_args(arguments).full else 1
    plays = [[] for _ in CASES]
    with shared_broker() as broker, ThreadPoolExecutor(len(CASES)) as pool:
        for _ in range(repeats):
            with Jvm() as jvm:
                futures = [pool.submit(play, broker, jvm, case) for case in CASES]
                for each, future in zip(plays, futures, strict=True):
                    each.append(future.result())
    header = ["Group", "What if", "Moves", "Error", "Peak lag", "Error", "Recovery time", "Error"]
    print_table("Predicted / real", header, map(row, CASES, plays))


if __name__ == "__main__":
    main(sys.argv[1:])
