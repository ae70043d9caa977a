"""Every strategy and command on awkward shapes, at a tenth of the size and at full size."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

from benchmarks.harness import duration, peak_megabytes, print_table, python, ratio, side_by_side
from simulator.hosts.plugins import load_assignor
from simulator.scenario.plugins import ASSIGNORS
from tests.support.groups import Peer, cluster_of, joined, play_rebalance

STRATEGIES = [name for name in ASSIGNORS if ":" not in name]


class Shape(NamedTuple):
    topics: dict[str, int]
    subscriptions: list[list[str]]
    groups: int = 1


def shape(members: int, topics: int, partitions: int, *, each: int = 0, groups: int = 1) -> Shape:
    """Members read `each` topics drawn afresh, or all."""
    names = [f"topic-{random.getrandbits(32):08x}-{number}" for number in range(topics)]
    subscriptions = [random.sample(names, each) if each else names for _ in range(members)]
    return Shape(dict.fromkeys(names, partitions), subscriptions, groups)


SHAPES = {  # by tenths of the full size
    "100 members, 10 topics of 100": lambda n: shape(10 * n, 10, 10 * n),
    "20 members, 10,000 topics of 1": lambda n: shape(20, 1000 * n, 1),
    "20 members, 1 topic of 100,000": lambda n: shape(20, 1, 10_000 * n),
    "5,000 members, 1 topic of 10": lambda n: shape(500 * n, 1, 10),
    "1,000 members, each on its own 20 of 1,000 topics of 10": lambda n: shape(
        100 * n, 100 * n, 10, each=20
    ),
}
MANY_GROUPS = {"100 groups of 10, 10 topics of 20": lambda n: shape(10, 10, 20, groups=10 * n)}


def one_joins(strategy: str, group: Shape) -> tuple[object, object]:
    """The leader's `assign` when the last member joins a settled group, and the codec's part."""
    cluster, factory = cluster_of(group.topics), load_assignor(strategy)
    peers = [
        Peer(f"client-{random.getrandbits(64):016x}", factory.build(), topics)
        for topics in group.subscriptions
    ]
    play_rebalance(cluster, peers[:-1], 1)
    sent = [peer.assignor.metadata(set(peer.topics)) for peer in peers]
    members = [joined(peer.id, each) for peer, each in zip(peers, sent, strict=True)]
    assign = partial(peers[0].assignor.assign, cluster, members)
    encoded, result = [subscription.encode() for subscription in sent], assign()

    def codec() -> object:
        decoded = list(map(ConsumerProtocolSubscription.decode, encoded))
        return decoded, [assignment.encode() for assignment in result.values()]

    return assign, codec


def strategy_rows() -> Iterator[list[object]]:
    for name, build in SHAPES.items():
        small, large = build(1), build(10)
        for strategy in STRATEGIES:
            (tenth, _), (whole, codec) = one_joins(strategy, small), one_joins(strategy, large)
            best = side_by_side({"tenth": tenth, "whole": whole, "codec": codec}, rounds=2)
            yield [
                name if strategy == STRATEGIES[0] else "",
                strategy,
                duration(best["whole"]),
                ratio(best["whole"] / best["tenth"]),
                ratio(best["whole"] / best["codec"]),
                f"{peak_megabytes(whole):.1f} MB",
            ]


def scenario(group: Shape) -> dict[str, object]:
    alike = all(len(topics) == len(group.topics) for topics in group.subscriptions)
    members = {f"m{n}": {} if alike else {"topics": t} for n, t in enumerate(group.subscriptions)}
    names = [f"group-{number}" for number in range(group.groups)]
    return {
        "seed": random.getrandbits(31),
        "topics": group.topics,
        "groups": {name: {"assignor": "cooperative-sticky", "members": members} for name in names},
        "events": [{"at": "10m", "restart": "m0", "group": name} for name in names],
    }


def command_rows(folder: Path, full: bool) -> Iterator[list[object]]:
    file = folder / "scenario.json"
    groupsim = ("-m", "simulator")
    commands = {
        "`simulator.run`": ("-c", "import simulator, sys; assert simulator.run(sys.argv[1]).ok"),
        "`run`": (*groupsim, "run"),
        "`run --json --html`": (*groupsim, "run", "--json", "--html", folder / "page.html"),
    }
    if full:
        only = ("--only", "--assignor", "roundrobin", "--assignor", "id-mod", "--seeds", 1)
        commands["`compare`, three strategies"] = (*groupsim, "compare", *only, "--jobs", 1)
    demo = python(*groupsim, "demo")
    yield ["bundled", "`demo`", "", duration(demo.seconds), "", f"{demo.megabytes:.0f} MB"]
    for name, build in (SHAPES | MANY_GROUPS).items():
        texts = [json.dumps(scenario(build(tenths))) for tenths in (1, 10)]
        for position, (label, command) in enumerate(commands.items()):
            runs = []
            for text in texts:
                file.write_text(text)
                runs.append(done := python(*command, file))
                assert done.status == 0, done.errors or done.output[-2000:]
            tenth, whole = runs
            yield [
                "" if position else name,
                label,
                duration(tenth.seconds),
                duration(whole.seconds),
                ratio(whole.seconds / tenth.seconds),
                f"{whole.megabytes:.0f} MB",
            ]


def main() -> None:
    print_table(
        "assign() when one member joins",
        ["Shape", "Strategy", "CPU", "To a tenth of the size", "To the codec", "Peak memory"],
        strategy_rows(),
    )
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Commands: the group forms, and one member restarts",
            ["Shape", "Command", "A tenth of the size", "Full size", "Ratio", "Peak memory"],
            command_rows(Path(folder), "--full" in sys.argv),
        )


if __name__ == "__main__":
    main()
