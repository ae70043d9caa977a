"""The weighted and copartitioned strategies: speed, distance from the best, moves, and lag.

`--full` judges 1,000 workloads of each size, and adds a race on a real broker.
"""

import random
import sys
import time
from functools import partial
from statistics import mean

from assignors import CooperativeStickyAssignor, CopartitionedAssignor, WeightedAssignor
from benchmarks.harness import duration, print_table, ratio, side_by_side
from tests.support.groups import Peer, cluster_of, joined, play_rebalance
from tests.weighted import workloads

SHAPES = [  # members, topics, partitions in each
    (50, 5, 200),
    (500, 50, 200),
    (500, 1, 10_000),
    (5000, 50, 2000),
]
CHANGES = ("first assignment", "one joins", "a tenth leave", "loads shift")


def rebalance(make, shape, change, exponent=0.3):
    """The leader's `assign` for a group that was settled before the change.

    The loads are nearly flat, which is the hard case: one giant would settle the peak at once.
    """
    members, topics, partitions = shape
    rng = random.Random(0)
    counts = {f"topic-{number}": partitions for number in range(topics)}
    cluster = cluster_of(counts)
    loads = workloads.zipf_loads(rng, counts, exponent)
    peers = [Peer(f"client-{n:04}", make(loads), tuple(counts)) for n in range(members)]
    if change != "first assignment":
        play_rebalance(cluster, peers[: -1 if change == "one joins" else None], 1)
    if change == "a tenth leave":
        del peers[5::10]
    if change == "loads shift":
        loads.update(workloads.zipf_loads(rng, counts, exponent))
    sent = [joined(peer.id, peer.assignor.metadata(set(counts))) for peer in peers]
    return partial(peers[0].assignor.assign, cluster, sent)


def speed(shape, change):
    makers = {
        "sticky": lambda loads: CooperativeStickyAssignor(),
        "weighted": lambda loads: WeightedAssignor(load=loads),
        "copartitioned": lambda loads: CopartitionedAssignor(),
    }
    best = side_by_side({name: rebalance(make, shape, change) for name, make in makers.items()})
    row = [shape[0], f"{shape[1]:,} x {shape[2]:,}", change, duration(best["sticky"])]
    for name in ("weighted", "copartitioned"):
        row += [duration(best[name]), ratio(best[name] / best["sticky"])]
    return row


def quality(label, cases, judge):
    gaps = workloads.gaps(cases, judge)
    return [label, len(gaps), f"{mean(gaps):.2%}", f"{max(gaps):.2%}"]


def moves(label, make, cases):
    ours, theirs, behind = zip(*(workloads.drift(make(s), s) for s in range(cases)), strict=True)
    share = sum(ours) / sum(theirs)
    return [label, cases, sum(ours), sum(theirs), f"{share:.1%}", f"{max(behind) - 1:.1%}"]


def race(seconds=30):
    from tests.support.broker import shared_broker
    from tests.weighted.race import Race

    with (
        shared_broker() as broker,
        Race(broker, CooperativeStickyAssignor) as sticky,
        Race(broker, partial(WeightedAssignor, load="rate", cooldown=3)) as by_rate,
        Race(broker, partial(WeightedAssignor, load="lag", cooldown=3)) as by_lag,
    ):
        races = {"cooperative-sticky": sticky, "weighted, rate": by_rate, "weighted, lag": by_lag}
        for each in races.values():
            each.wait_until_even()
        started, parted = time.monotonic(), {}
        while (elapsed := time.monotonic() - started) < seconds:
            for name, each in races.items():
                each.feed()
                if each.parted():
                    parted.setdefault(name, duration(elapsed))
            time.sleep(0.02)
        return [
            [
                name,
                parted.get(name, "never"),
                r.peak_lag,
                ratio(r.peak_lag / sticky.peak_lag),
                r.lag(),
            ]
            for name, r in races.items()
        ]


def print_speed(full):
    contenders = ["cooperative-sticky", "weighted", "Ratio", "copartitioned", "Ratio"]
    print_table(
        "assign(), and its time over cooperative-sticky's",
        ["Members", "Topics x partitions", "Change", *contenders],
        (speed(shape, change) for shape in SHAPES[: None if full else -1] for change in CHANGES),
    )


def print_quality(full):
    seeds = range(1000 if full else 100)
    judges = [
        ("small, exact optimum", map(workloads.small, seeds), workloads.optimum),
        ("large, lower bound", map(workloads.large, seeds), workloads.lower_bound),
    ]
    print_table(
        "The busiest member above the best possible, with no tolerance",
        ["Groups and judge", "Workloads", "Mean", "Worst"],
        (quality(*judge) for judge in judges),
    )
    sizes = [(workloads.small, 100), (workloads.medium, 100), (workloads.large, 5)]
    print_table(
        "Moves under drifting load",
        ["Groups", "Workloads", "weighted", "Greedy", "Share", "Busiest above greedy's, at worst"],
        (moves(make.__name__, make, cases) for make, cases in sizes),
    )


def print_race():
    print_table(
        "Two hot partitions on one member, for 30 s on a real broker",
        ["Assignor", "Parted after", "Peak lag", "Ratio", "Lag at the end"],
        race(),
    )


def main() -> None:
    full = "--full" in sys.argv
    print_speed(full)
    print_quality(full)
    if full:
        print_race()


if __name__ == "__main__":
    main()
