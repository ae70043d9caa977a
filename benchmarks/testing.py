"""How fast `Cluster` and `check_service` are. With --full, beside a crash on a real broker."""

import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.harness import duration, print_table, python, ratio
from simulator.testing import Cluster, check_service
from simulator.testing.services.history import parse
from simulator.testing.services.play import ServiceUnderTest, play
from simulator.testing.services.service import inputs
from tests.service.services import CASES, TOPICS, orders

TURNS, HISTORIES = 3, 100
FIRST_TEST = """
from time import process_time as now
from simulator.testing import Cluster
start = now()
cluster, seen = Cluster({"orders": 6}), []
cluster.send("orders", b"20", key=b"alice")
cluster.consumer("orders", group_id="billing", auto_offset_reset="earliest").run(seen.append)
assert len(seen) == 1
print(now() - start)
"""
SENDS = " ".join(f"send:{number}" for number in range(20))
CRASH = parse(f"seed=0 processes=2 crash@handled {SENDS}", 20)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def with_range(values: list[float], show: Callable[[float], str] = duration) -> str:
    return f"{show(median(values))} ({show(min(values))} to {show(max(values))})"


def timed(work: Callable[[], object]) -> list[float]:
    return [cpu_seconds(work) for _ in range(TURNS)]


def backlog(records: int, **options: object) -> None:
    with Cluster({"orders": 6}) as cluster:
        for number in range(records):
            cluster.send("orders", b"value", key=b"%d" % (number % 1_000))
        seen: list[object] = []
        with cluster.consumer("orders", group_id="g", auto_offset_reset="earliest") as consumer:
            consumer.run(seen.append, **options)
        assert len(seen) == records


def histories_a_second(name: str) -> str:
    """With the two calm runs that come first."""
    check = partial(check_service, CASES[name].mended, topics=TOPICS, records=[*orders(100)])
    times = [cpu_seconds(partial(check, cases=HISTORIES, seed=seed)) for seed in range(TURNS)]
    return with_range([HISTORIES / seconds for seconds in times], "{:.0f}".format)


def crash_on_a_broker() -> float:
    from tests.service.real import RealPlay
    from tests.support.broker import shared_broker

    with (
        shared_broker() as broker,
        RealPlay(broker, CASES["counter"].service, list(orders(20))) as real,
    ):
        started = time.monotonic()
        real.outcome(CRASH)
        return time.monotonic() - started


def main() -> None:
    first = [float(python("-c", FIRST_TEST).output) for _ in range(TURNS)]
    keyed = {"concurrency": 8, "order_by": "key"}
    print_table(
        "Tests in a simulated cluster",
        ["Job", "CPU time"],
        [
            ("a first test, after imports", with_range(first)),
            ("100,000 records, sent and handled", with_range(timed(lambda: backlog(10**5)))),
            ("the same by key, 8 at once", with_range(timed(lambda: backlog(10**5, **keyed)))),
        ],
    )
    services = {
        "one record at a time": "overwrites_its_successor",
        "by key, 4 at once": "counter",
        "a `poll` loop": "commits_first",
        "`run_async`, in batches": "gathers_a_batch",
        "exactly-once": "invoices_twice",
        "effectively-once on SQLite": "routing_id_as_message_id",
    }
    print_table(
        "Histories of 100 records",
        ["Service", "A CPU-second"],
        ((label, histories_a_second(name)) for label, name in services.items()),
    )
    if "--full" in sys.argv:
        tested = ServiceUnderTest(CASES["counter"].broken, TOPICS, inputs(orders(20), TOPICS))
        assert play(tested, CRASH).error is None
        simulated = timed(lambda: play(tested, CRASH))
        real = crash_on_a_broker()
        print_table(
            "A crash and a take-over, with default timeouts",
            ["On a broker", "In a `Cluster`", "Ratio"],
            [(duration(real), with_range(simulated), ratio(real / median(simulated)))],
        )


if __name__ == "__main__":
    main()
