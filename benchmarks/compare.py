"""`groupsim compare` beside the last release, and `groupsim size` beside `compare`."""

import json
import random
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import duration, print_table, python, ratio
from tests.support.released import released_source

TOPICS = [f"topic-{n}" for n in range(10)]


def settled(members: int, partitions: int) -> dict:
    """A group as `import` writes one: it starts with the assignment that range gives."""
    size = partitions // len(TOPICS)
    cuts = [size * n // members for n in range(members + 1)]
    owners = {
        f"pod-{n}": {"owns": {topic: list(range(cuts[n], cuts[n + 1])) for topic in TOPICS}}
        for n in range(members)
    }
    return {"topics": dict.fromkeys(TOPICS, size), "groups": {"g": {"members": owners}}}


def with_traffic(scenario: dict, spread: float, busy: float, **group: object) -> dict:
    """Rates are log-normal, and add up to the share `busy` of what the members can handle."""
    draw = random.Random(0).lognormvariate
    rates = {t: [draw(0, spread) for _ in range(n)] for t, n in scenario["topics"].items()}
    members = scenario["groups"]["g"]["members"]
    rate = sum(map(sum, rates.values())) / len(members) / busy
    return scenario | {
        "groups": {"g": {"members": members, "rate": rate, **group}},
        "producers": {t: {"topic": t, "partition_rates": each} for t, each in rates.items()},
    }


def groupsim(command: str, scenario: dict, *options: str, source: Path = Path()):
    """What it prints as JSON, its CPU time and its wall time."""
    with TemporaryDirectory() as folder, chdir(source):
        (file := Path(folder, "scenario.json")).write_text(json.dumps(scenario))
        started = time.perf_counter()
        done = python("-m", "simulator", command, file, "--json", *options)
        wall = time.perf_counter() - started
    assert done.status == 0, done.errors
    return json.loads(done.output), done.seconds, wall


def beside_the_release(members: int, partitions: int) -> list[object]:
    scenario = settled(members, partitions)
    then, then_cpu, then_wall = groupsim("compare", scenario, source=released_source())
    now, cpu, wall = groupsim("compare", scenario)
    assert (then["what_if"], then["seeds"]) == (now["what_if"], now["seeds"])
    times = map(duration, (then_cpu, cpu, then_wall, wall))
    return [members, partitions, *times, ratio(then_cpu / cpu), ratio(then_wall / wall)]


def size_beside_compare(name: str, scenario: dict) -> list[object]:
    _, compare_cpu, _ = groupsim("compare", scenario)
    answer, cpu, _ = groupsim("size", scenario)
    counts = (answer["groups"]["g"][key] for key in ("members", "through_deploy", "with_one_lost"))
    return [name, *counts, duration(compare_cpu), duration(cpu), ratio(cpu / compare_cpu)]


def main() -> None:
    print_table(
        "`compare` beside release 0.1.0",
        ["Members", "Partitions", "CPU then", "CPU now", "Wall then", "Wall now", "CPU", "Wall"],
        (beside_the_release(*size) for size in [(10, 100), (100, 2_000)]),
    )
    large = settled(100, 2_000)
    cases = {
        "even traffic, range": with_traffic(large, 0, 0.7),
        "uneven traffic, cooperative-sticky": with_traffic(
            large, 0.7, 0.6, assignor="cooperative-sticky"
        ),
    }
    print_table(
        "`size` beside `compare`, for 100 members and 2,000 partitions",
        ["Group", "Members", "Deploy", "One lost", "`compare`", "`size`", "Ratio"],
        (size_beside_compare(*case) for case in cases.items()),
    )


if __name__ == "__main__":
    main()
