"""The simulator against a real broker, on the same scenarios.

`--full` plays every conformance scenario instead of a sample.
"""

import sys
import time
from functools import partial

import simulator
from benchmarks.harness import duration, print_table, ratio, side_by_side
from tests.conformance.compare import compare
from tests.conformance.generate import generated
from tests.conformance.suite import play_all, written

SAMPLE = (
    "cooperative",
    "crash-at-least-once",
    "eager-range",
    "generated-0",
    "growth-cooperative",
    "hand-over-java",
    "migration",
    "static-fenced-java",
    "subscribe-java",
    "vote",
)


def scenario_rows(full: bool) -> list[list[str]]:
    scenarios = written() | generated(range(60))
    chosen = scenarios if full else {name: scenarios[name] for name in SAMPLE}
    runs = {name: (chosen[name], run.result()) for name, run in play_all(chosen, at_once=10)}
    times = {}
    for name, (scenario, recording) in sorted(runs.items()):
        difference = compare(scenario, recording).difference
        assert not difference, f"{name} differs from the broker:\n{difference}"
        contenders = {name: partial(simulator.run, scenario)}
        best = side_by_side(contenders, seconds=0.2, clock=time.perf_counter)
        times[name] = recording.seconds, best[name]
    real, simulated = zip(*times.values(), strict=True)
    times[f"all {len(runs)}"] = sum(real), sum(simulated)
    return [[name, duration(r), duration(s), ratio(r / s)] for name, (r, s) in times.items()]


def main() -> None:
    print_table(
        "The same scenario",
        ["Scenario", "Broker", "Simulator", "Faster by"],
        scenario_rows("--full" in sys.argv),
    )


if __name__ == "__main__":
    main()
