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

TURNS, HISTORIES = 3, 200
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


def cpu_seconds(work: Callable[[], object], turns: int = TURNS) -> list[float]:
    times = []
    for _ in range(turns):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return times


def spread(values: list[float]) -> str:
    middle = duration(median(values))
    return (
        f"{middle} ({duration(min(values))} to {duration(max(values))})" if values[1:] else middle
    )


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
    (seconds,) = cpu_seconds(partial(check, cases=HISTORIES), 1)
    return f"{HISTORIES / seconds:.0f}"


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
            ("a first test, after imports", spread(first)),
            ("100,000 records, sent and handled", spread(cpu_seconds(lambda: backlog(10**5), 3))),
            ("the same by key, 8 at once", spread(cpu_seconds(lambda: backlog(10**5, **keyed), 1))),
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
        simulated, real = median(cpu_seconds(lambda: play(tested, CRASH))), crash_on_a_broker()
        print_table(
            "A crash and a take-over, with default timeouts",
            ["On a broker", "In a `Cluster`", "Ratio"],
            [(duration(real), duration(simulated), ratio(real / simulated))],
        )


if __name__ == "__main__":
    main()
