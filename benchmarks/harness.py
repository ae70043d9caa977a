"""Timing, memory and tables for every benchmark."""

import gc
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from tempfile import NamedTemporaryFile
from typing import NamedTuple


def side_by_side(
    contenders: Mapping[str, Callable[[], object]],
    *,
    seconds: float = 0.5,
    rounds: int = 3,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Each contender's best time for one call, in seconds of CPU unless `clock` says otherwise.

    They take turns for at least `rounds` and `seconds`, so that a busy spell hits all alike.
    """
    best = dict.fromkeys(contenders, float("inf"))
    gc.collect()
    deadline = time.monotonic() + seconds
    while rounds > 0 or time.monotonic() < deadline:
        rounds -= 1
        for name, work in contenders.items():
            started = clock()
            result = work()
            best[name] = min(best[name], clock() - started)
            del result
    return best


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most memory that `work` had allocated at one time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def duration(seconds: float) -> str:
    """A time to three figures, in a unit that suits it."""
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale or unit == "µs":
            value = seconds / scale
            return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
    raise AssertionError


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 100 else f"{value:.2f}x" if value < 10 else f"{value:.1f}x"


def spread(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The ratios of rounds that were run side by side: the median, and the range."""
    each = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{ratio(statistics.median(each))} ({ratio(min(each))} to {ratio(max(each))})"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n\n|{'|'.join(header)}|\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:,}" if type(cell) is int else str(cell) for cell in row)
        print(f"|{'|'.join(cells)}|", flush=True)


class Process(NamedTuple):
    status: int
    output: str
    errors: str
    seconds: float
    """CPU time, with that of the children it waited for."""
    megabytes: float


# A process's peak memory starts at its parent's, so a small one stands between.
_LAUNCHER = """
import os, resource, sys
report, cap, *arguments = sys.argv[1:]
if int(cap):
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ)
_, status, usage = os.wait4(child, 0)
with open(report, "w") as file:
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def python(*arguments: object, memory_cap: int = 0) -> Process:
    """Run Python in a process of its own, and measure it."""
    with NamedTemporaryFile("r") as report:
        command = [sys.executable, "-c", _LAUNCHER, report.name, memory_cap, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        seconds, peak = map(float, report.read().split())
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    return Process(done.returncode, done.stdout, done.stderr, seconds, megabytes)
