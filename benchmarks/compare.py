"""What `groupsim compare` costs, and `groupsim size` beside it.

`--full` also tries the count from `size`, and one fewer, with real consumers.
"""

import json
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.harness import duration, print_table, python, ratio
from tests.real_groups.stage import Stage, traffic
from tests.support.broker import shared_broker
from tests.support.members import Jvm, strategy

TOPICS = [f"topic-{n}" for n in range(10)]
HANDLER_MS = 25
WATCHED_S = 20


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


def groupsim(command: str, scenario: dict, *options: str):
    """What it prints as JSON, and its CPU time."""
    with TemporaryDirectory() as folder:
        (file := Path(folder, "scenario.json")).write_text(json.dumps(scenario))
        done = python("-m", "simulator", command, file, "--json", *options)
    assert done.status == 0, done.errors
    return json.loads(done.output), done.seconds


def cost_of_compare(members: int, partitions: int) -> list[object]:
    answer, cpu = groupsim("compare", settled(members, partitions))
    return [members, partitions, len(answer["strategies"] + answer["other_clients"]), duration(cpu)]


def size_beside_compare(name: str, scenario: dict) -> list[object]:
    _, compare_cpu = groupsim("compare", scenario)
    answer, cpu = groupsim("size", scenario)
    counts = (answer["groups"]["g"][key] for key in ("members", "through_deploy", "with_one_lost"))
    return [name, *counts, duration(compare_cpu), duration(cpu), ratio(cpu / compare_cpu)]


def growth(stage: Stage, rates: list[float], began: float) -> float:
    """The records a second by which the lag of the member that does worst changes."""

    def lags() -> dict[str, float]:
        events = (e for _, member in stage.everyone for e in member.of_kind("handled"))
        reached = dict(sorted((event.detail[1], event.detail[2] + 1) for event in events))
        now = time.monotonic() - began
        return {
            name: sum(rates[number] * now - reached.get(number, 0) for _, number in member.owned)
            for name, member in stage.members.items()
        }

    stage.settle()
    before = lags()
    time.sleep(WATCHED_S)
    return max(lag - before[name] for name, lag in lags().items()) / WATCHED_S


def on_a_broker(broker, jvm, name: str, rates: list[float], config: dict) -> list[object]:
    """Two members fall behind. Their group is imported and sized, with nothing typed in."""
    topic = broker.create_topic(len(rates))
    with Stage(broker, [topic], jvm) as stage, traffic(broker, topic, rates):
        began = time.monotonic()

        def scale(count: int) -> None:
            for number in range(len(stage.members), count):
                stage.start(f"pod-{number}", "java", HANDLER_MS, max_poll_records=10, **config)

        scale(2)
        stage.settle()
        live = "--bootstrap-server", broker.bootstrap, "--group", stage.name
        imported = yaml.safe_load(python("-m", "simulator", "import", *live).output)
        count = groupsim("size", imported)[0]["groups"][stage.name]["members"]
        figures = []
        for members in count - 1, count:
            scale(members)
            figures.append(f"{growth(stage, rates, began):+.1f}")
    return [name, round(sum(rates)), count, *figures]


def real_groups():
    uneven = [24, 4, 4, 18, 24, 4, 12, 8]
    with shared_broker() as broker, Jvm() as jvm:
        yield on_a_broker(broker, jvm, "range, even", [15] * 12, strategy("java", "range"))
        yield on_a_broker(broker, jvm, "roundrobin, uneven", uneven, strategy("java", "roundrobin"))
        yield on_a_broker(broker, jvm, "uniform, even", [15] * 12, {"group.protocol": "consumer"})


def main() -> None:
    print_table(
        "`compare` on a settled group",
        ["Members", "Partitions", "Strategies played", "CPU"],
        (cost_of_compare(*case) for case in ((10, 100), (100, 2_000))),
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
    if "--full" in sys.argv:
        print_table(
            "`size` on a real broker",
            ["Group", "Records a second", "`size`", "Lag with one fewer", "Lag with that count"],
            real_groups(),
        )


if __name__ == "__main__":
    main()
