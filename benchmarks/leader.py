"""A leader's work under `cooperative-sticky`, from JoinGroup's bytes to SyncGroup's.

Beside Java's client and franz-go. Needs Java, Maven and Go.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import product

from assignors import CooperativeStickyAssignor
from assignors.protocol.leader import JoinedGroup, assign_group
from benchmarks.harness import duration, print_table
from benchmarks.sticky import SIZES, label
from benchmarks.sticky_peers import contenders
from benchmarks.sticky_peers.cases import RACKS, SUBSCRIPTIONS, Case
from tests.support.groups import cluster_of

ROUNDS = 8
PEER_LIMIT = 1.5


def our_seconds(case: Case) -> float:
    layout = {t: [[b] for b in brokers] for t, brokers in case.by_topic(case.brokers).items()}
    cluster = cluster_of(layout, RACKS)
    members = contenders.members_for(case, case.owners)
    joined = [(member.member_id, None, member.metadata.encode()) for member in members]
    del members

    def lead() -> None:
        assign_group(CooperativeStickyAssignor(), cluster, JoinedGroup(joined))

    lead()
    started = time.process_time()
    for _ in range(ROUNDS):
        lead()
    return (time.process_time() - started) / ROUNDS


def peer_cell(peer: contenders.Compiled, case: Case) -> str:
    try:
        return duration(peer.run(case, PEER_LIMIT, memory=False, with_codec=True).seconds)
    except contenders.TooSlowError:
        return f"> {PEER_LIMIT:g} s"


def rows(peers: bool) -> Iterator[list[str]]:
    paths = product(SIZES[:2], ("all alike", "random half"))
    warm_up = [Case(size, kind, "a tenth join", racks=False, seed=0) for size, kind in paths]
    with (
        closing(contenders.Compiled(contenders.java, 2 * warm_up)) as java,
        closing(contenders.Compiled(contenders.franz_go, [])) as franz_go,
    ):
        for kind, change, racks in product(SUBSCRIPTIONS, ("fresh", "a tenth join"), (False, True)):
            if change != "fresh" or not racks:
                case = Case(SIZES[2], kind, change, racks)
                others = [peer_cell(peer, case) if peers else "" for peer in (java, franz_go)]
                yield [label(case), duration(our_seconds(case)), *others]


if __name__ == "__main__":
    print_table(
        f"A leader's work: {SIZES[2]}",
        ["case", "ours", "Java", "franz-go"],
        rows(peers="--no-peers" not in sys.argv),
    )
