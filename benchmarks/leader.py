"""A leader's whole turn under `cooperative-sticky`, from JoinGroup's bytes to SyncGroup's.

Beside the last release, Java's client and franz-go. Needs Java, Maven and Go.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

from benchmarks.harness import duration, print_table, ratio
from benchmarks.sticky import SIZES, label
from benchmarks.sticky_peers import contenders
from benchmarks.sticky_peers.cases import RACKS, SUBSCRIPTIONS, Case
from tests.support.released import released_source

ROOT = Path(__file__).parents[1]
PEER_LIMIT = 1.5

# Each version runs in a process of its own, from the folder that holds it.
_TURN = """
import pickle, runpy, sys, time
from kafka.protocol.consumer import JoinGroupResponse
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription
from assignors import CooperativeStickyAssignor

def ours():
    from assignors.protocol.leader import JoinedGroup, assign_group
    return assign_group(CooperativeStickyAssignor(), cluster, JoinedGroup(joined))

def released():
    for member, (_, _, data) in zip(members, joined):
        member.metadata = ConsumerProtocolSubscription.decode(data)
    given = CooperativeStickyAssignor().assign(cluster, members)
    return {member_id: assignment.encode() for member_id, assignment in given.items()}

cluster_of = runpy.run_path(sys.argv[2])["cluster_of"]
turn = globals()[sys.argv[1]]
while sys.stdin.buffer.peek():
    layout, racks, joined = pickle.load(sys.stdin.buffer)
    cluster = cluster_of(layout, racks)
    members = [JoinGroupResponse.JoinGroupResponseMember(member_id=m) for m, _, _ in joined]
    turn()
    started = time.process_time()
    for _ in range(8):
        turn()
    print((time.process_time() - started) / 8, flush=True)
"""


class Version:
    def __init__(self, name: str, folder: Path) -> None:
        command = [sys.executable, "-c", _TURN, name, ROOT / "tests/support/groups.py"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe)

    def seconds(self, case: Case) -> float:
        layout = {t: [[b] for b in brokers] for t, brokers in case.by_topic(case.brokers).items()}
        members = contenders.members_for(case, case.owners)
        joined = [(member.member_id, None, member.metadata.encode()) for member in members]
        assert self._process.stdin and self._process.stdout
        pickle.dump((layout, RACKS, joined), self._process.stdin)
        self._process.stdin.flush()
        return float(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


def peer_cell(peer: contenders.Compiled, case: Case) -> str:
    try:
        return duration(peer.run(case, PEER_LIMIT, memory=False, with_codec=True).seconds)
    except contenders.TooSlowError:
        return f"> {PEER_LIMIT:g} s"


def rows(peers: bool) -> Iterator[list[str]]:
    paths = product(SIZES[:2], ("all alike", "random half"))
    warm_up = [Case(size, kind, "a tenth join", racks=False, seed=0) for size, kind in paths]
    with (
        closing(Version("ours", ROOT)) as ours,
        closing(Version("released", released_source())) as released,
        closing(contenders.Compiled(contenders.java, 2 * warm_up)) as java,
        closing(contenders.Compiled(contenders.franz_go, [])) as franz_go,
    ):
        for kind, change, racks in product(SUBSCRIPTIONS, ("fresh", "a tenth join"), (False, True)):
            if change != "fresh" or not racks:
                case = Case(SIZES[2], kind, change, racks)
                now, before = ours.seconds(case), released.seconds(case)
                others = [peer_cell(peer, case) if peers else "" for peer in (java, franz_go)]
                yield [label(case), duration(now), duration(before), ratio(now / before), *others]


if __name__ == "__main__":
    print_table(
        f"A leader's turn: {SIZES[2]}",
        ["case", "ours", "commit a338325", "ours / a338325", "Java", "franz-go"],
        rows(peers="--no-peers" not in sys.argv),
    )
