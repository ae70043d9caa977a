"""Each client's sticky assignor behind one interface: time one rebalance, then let it settle."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.structs import TopicPartition
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription

from assignors import CooperativeStickyAssignor
from benchmarks.harness import peak_megabytes, side_by_side
from benchmarks.sticky_peers.cases import NOBODY, RACKS, Case
from tests.support.groups import claiming, cluster_of

HERE = Path(__file__).parent
MOST_REBALANCES = 5
REPEAT_FOR = 0.15
"""Seconds for which a rebalance is repeated. The best time counts."""


class Run(NamedTuple):
    seconds: float
    megabytes: float | None
    owners: list[int]
    """Once the group has settled."""


class TooSlowError(Exception):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupt the block after so many seconds of CPU."""
    deadline = time.process_time() + seconds

    # ITIMER_PROF would be simpler, but while it is set, Linux counts CPU time in whole ticks.
    def check(*_: object) -> None:
        if time.process_time() >= deadline:
            raise TooSlowError

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def cluster_for(case: Case) -> Any:
    return _cluster(Case(case.size, "all alike", "fresh", racks=True, seed=case.seed))


@lru_cache(maxsize=1)
def _cluster(case: Case) -> Any:
    layout = {t: [[broker] for broker in some] for t, some in case.by_topic(case.brokers).items()}
    return cluster_of(layout, RACKS)


def members_for(case: Case, owners: list[int]) -> list[Any]:
    """What kafka-python's leader gets, decoded from real bytes."""
    gc.disable()  # Only to shorten the set-up.
    try:
        return [
            claiming(m.id, sorted(m.topics), assigned, 1 if assigned else -1, rack_id=m.rack)
            for m, assigned in zip(case.members, case.assignments(owners), strict=True)
        ]
    finally:
        gc.enable()


class InProcess:
    """A kafka-python assignor."""

    def __init__(self, assignor: Callable[[], Any]) -> None:
        self._assignor = assignor

    def run(self, case: Case, limit: float, memory: bool) -> Run:
        assign = self._rebalance(case, case.owners)
        gc.collect()
        with time_limit(limit):
            started = time.process_time()
            result = assign()
            seconds = time.process_time() - started
        if seconds < REPEAT_FOR:
            seconds = min(seconds, side_by_side({"": assign}, seconds=REPEAT_FOR, rounds=1)[""])
        return Run(seconds, peak_megabytes(assign) if memory else None, self.settled(case, result))

    def settled(self, case: Case, first_result: Any) -> list[int]:
        owners = self._owners(case, first_result)
        for _ in range(MOST_REBALANCES - 1):
            if NOBODY in owners:
                owners = self._owners(case, self._rebalance(case, owners)())
        return owners

    def _rebalance(self, case: Case, owners: list[int]) -> Callable[[], Any]:
        cluster, members = cluster_for(case), members_for(case, owners)
        return lambda: self._assignor().assign(cluster, members)

    def _owners(self, case: Case, result: Any) -> list[int]:
        return case.owners_in(
            {m: dict(map(tuple, a.assigned_partitions)) for m, a in result.items()}
        )


class Aiokafka(InProcess):
    """Its eager `sticky`, as it has no cooperative one."""

    def _rebalance(self, case: Case, owners: list[int]) -> Callable[[], Any]:
        members = {
            member.id: StickyPartitionAssignor._metadata(
                sorted(member.topics),
                [TopicPartition(t, n) for t, numbers in assigned.items() for n in numbers] or None,
                generation=1,
            )
            for member, assigned in zip(case.members, case.assignments(owners), strict=True)
        }
        cluster = cluster_for(case)
        return lambda: self._assignor().assign(cluster, members)

    def _owners(self, case: Case, result: Any) -> list[int]:
        return case.owners_in({m: dict(a.assignment) for m, a in result.items()})


def ours(case: Case, memory: bool) -> tuple[Run, float]:
    """Our run, and the seconds that the leader spends on decoding its input and encoding it."""
    cluster, members = cluster_for(case), members_for(case, case.owners)
    encoded = [member.metadata.encode() for member in members]

    def assign() -> Any:
        return CooperativeStickyAssignor().assign(cluster, members)

    def codec() -> object:
        decoded = [ConsumerProtocolSubscription.decode(data) for data in encoded]
        return decoded, [assignment.encode() for assignment in result.values()]

    result = assign()
    rounds = 3 if case.size.partitions < 50_000 else 1
    times = side_by_side({"assign": assign, "codec": codec}, seconds=REPEAT_FOR, rounds=rounds)
    megabytes = peak_megabytes(assign) if memory else None
    owners = InProcess(CooperativeStickyAssignor).settled(case, result)
    return Run(times["assign"], megabytes, owners), times["codec"]


class Compiled:
    """A program that stays running, and so stays warm, from one case to the next.

    It reads lines of numbers: the first rebalance's CPU limit and the time to repeat it for, in
    milliseconds, the most rebalances, and 1 to time decoding and encoding too; members, topics,
    partitions per topic, and 1 for racks; each member's topics; each partition's broker; and each
    one's owner. If it misses the limit it exits with `LATE`. Otherwise it prints its best
    nanoseconds and the bytes that a rebalance allocated, and then the settled owners.
    """

    LATE = 3

    def __init__(self, command: Callable[[], list[str]], warm_up: list[Case]) -> None:
        self._command = command
        self._warm_up = warm_up
        self._process: subprocess.Popen[str] | None = None

    def run(self, case: Case, limit: float, memory: bool, *, with_codec: bool = False) -> Run:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command(), stdin=pipe, stdout=pipe, text=True)
            for small in self._warm_up:
                self.run(small, limit=60, memory=False, with_codec=with_codec)
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        stdin.write(f"{limit * 1e3:.0f} {REPEAT_FOR * 1e3:.0f} {MOST_REBALANCES} {with_codec:d}\n")
        stdin.write(_as_text(case))
        stdin.flush()
        if not (figures := stdout.readline()):
            status = self._process.wait()
            self.close()
            raise TooSlowError if status == self.LATE else RuntimeError(f"exit status {status}")
        nanoseconds, allocated = map(int, figures.split())
        return Run(nanoseconds / 1e9, allocated / 1e6, [*map(int, stdout.readline().split())])

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


@lru_cache(maxsize=1)
def _as_text(case: Case) -> str:
    members, partitions, topics = case.size
    index = {topic: i for i, topic in enumerate(case.topics)}
    lines = [
        [members, topics, partitions // topics, int(case.racks)],
        *(sorted(map(index.__getitem__, member.topics)) for member in case.members),
        case.brokers,
        case.owners,
    ]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


@cache
def _build_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@cache
def java() -> list[str]:
    folder = Path(_build_folder().name)
    goal = ["dependency:build-classpath", f"-Dmdep.outputFile={folder / 'jars'}"]
    # Even a quiet Maven prints colour codes, which would land in the middle of a table.
    command = ["mvn", "--quiet", "--batch-mode", *goal]
    subprocess.run(command, cwd=HERE / "java", stdout=sys.stderr, check=True)
    path = (folder / "jars").read_text() + os.pathsep + str(folder)
    subprocess.run(["javac", "-cp", path, "-d", folder, HERE / "java/Peer.java"], check=True)
    return ["java", "-Xms2g", "-Xmx6g", "-cp", path, "Peer"]


@cache
def franz_go() -> list[str]:
    program = str(Path(_build_folder().name) / "franz-go")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=HERE / "go", check=True)
    return [program]
