"""The cooperative strategies when much has to move, as the partitions grow tenfold."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchmarks.harness import duration, print_table, ratio, side_by_side
from simulator.hosts.plugins import load_assignor
from tests.support.groups import Peer, cluster_of, joined, play_rebalance
from tests.weighted.workloads import zipf_loads

STRATEGIES = ("cooperative-sticky", "weighted", "copartitioned", "id-mod")
TOPICS = 20
PARTITIONS = (5_000, 50_000)


class Change(NamedTuple):
    before: int
    after: int
    each: int = TOPICS
    """How many topics a member reads. The first reads all."""
    heat: int = 1
    """What the second member's loads are multiplied by."""
    racks: int = 0


CHANGES: dict[str, Callable[[int], Change]] = {  # by a fiftieth of the partitions
    "1 member becomes 2": lambda n: Change(1, 2),
    "8 become 4": lambda n: Change(8, 4),
    "1 becomes 1,000": lambda n: Change(1, n),
    "500 become 1,000, each on 5 topics": lambda n: Change(n // 2, n, each=5),
    "4 become 8, each on 10 topics": lambda n: Change(4, 8, each=10),
    "1 of 6 runs hot, each on 5 topics": lambda n: Change(6, 6, each=5, heat=8),
    "900 become 1,000, in 20 racks": lambda n: Change(n * 9 // 10, n, racks=20),
}


def rebalance(strategy: str, change: Change, partitions: int) -> Callable[[], object]:
    rng = random.Random()
    counts = {f"topic-{number}": partitions // TOPICS for number in range(TOPICS)}
    racks = [f"rack-{number}" for number in range(change.racks)] or [None]
    replicas = partial(rng.sample, range(len(racks)), min(3, len(racks)))
    cluster = cluster_of({t: [replicas() for _ in range(n)] for t, n in counts.items()}, racks)
    loads, factory = zipf_loads(rng, counts, 0.3), load_assignor(strategy)
    peers = [
        Peer(
            f"client-{number:05}",
            factory.build(load=loads, rack=racks[number % len(racks)]),
            rng.sample(list(counts), change.each if number else TOPICS),
        )
        for number in range(max(change.before, change.after))
    ]
    shares = play_rebalance(cluster, peers[: change.before], 1)
    for topic, numbers in shares.get(peers[1].id, {}).items():
        loads.update({(topic, number): loads[topic, number] * change.heat for number in numbers})
    sent = [joined(p.id, p.assignor.metadata(set(p.topics))) for p in peers[: change.after]]
    return partial(peers[0].assignor.assign, cluster, sent)


def rows() -> Iterator[list[str]]:
    for name, change in CHANGES.items():
        row = [name]
        for strategy in STRATEGIES:
            calls = {str(n): rebalance(strategy, change(n // 50), n) for n in PARTITIONS}
            small, large = side_by_side(calls, seconds=0.2, rounds=2).values()
            row.append(f"{duration(large)} ({ratio(large / small)})")
        yield row


if __name__ == "__main__":
    title = "assign() on 50,000 partitions, and its time over that on a tenth"
    print_table(title, ["Change", *STRATEGIES], rows())
