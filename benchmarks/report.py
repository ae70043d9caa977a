"""The size of the HTML page at 10,000 partitions, the time to write and open it, and `compare`."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import simulator
from benchmarks.harness import duration, print_table, ratio
from simulator.audit import audit
from simulator.importers import read_pastes
from tests.real_groups.support import offsets
from tests.support.browser import chromium, visit


def deploy(partitions: int, members: int) -> dict:
    """A rolling restart of a whole group, over ten topics, with traffic on one."""
    return {
        "topics": {f"topic-{n}": partitions // 10 for n in range(10)},
        "groups": {"g": {"members": members}},
        "producers": {"p": {"topic": "topic-0", "rate": 5, "keys": 100_000}},
        "events": [{"at": "31s", "rolling_restart": "all"}],
    }


def paste(partitions: int, members: int) -> str:
    owns = {
        f"pod-{m}": {f"topic-{n}": range(m, partitions // 10, members) for n in range(10)}
        for m in range(members)
    }
    return offsets(owns, lag=lambda topic, number: number * 7_919 % 100_003)


def timed(work, *arguments, clock=time.process_time, **options):
    started = clock()
    return work(*arguments, **options), clock() - started


def pages(browser, folder: Path, partitions: int, members: int):
    scenario = deploy(partitions, members)
    subjects = {
        f"run, {name}": lambda name=name: simulator.run(scenario, name, optimum=False)
        for name in ("range", "roundrobin", "cooperative-sticky")
    }
    subjects["compare, two timelines"] = lambda: simulator.compare(
        scenario, "sticky", only=True, seeds=1, jobs=1
    )
    subjects["audit"] = lambda: audit(read_pastes({"paste": paste(partitions, members)}))
    for name, work in subjects.items():
        outcome, working = timed(work)
        html, writing = timed(simulator.to_html, outcome)
        megabytes = (file := folder / "page.html").write_bytes(html.encode()) / 1e6
        with visit(browser, file) as page:
            opening = page.evaluate("performance.now()") / 1e3
        times = map(duration, (working, writing, opening))
        yield name, partitions, members, *times, f"{megabytes:.2f} MB"


def comparisons(cases):
    for name, scenario in cases.items():
        options = {"clock": time.perf_counter}
        comparison, alone = timed(simulator.compare, scenario, jobs=1, **options)
        _, default = timed(simulator.compare, scenario, **options)
        runs = sum(len(row.trials) for row in comparison.rows)
        yield name, runs, duration(alone), duration(default), ratio(alone / default)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also larger groups")
    full = parser.parse_known_args()[0].full
    sizes = [(10_000, 25)] + [(10_000, 100), (100_000, 25)] * full
    with TemporaryDirectory() as folder, chromium() as browser:
        print_table(
            "The page",
            ["page", "partitions", "members", "work", "writing", "opening", "size"],
            (row for size in sizes for row in pages(browser, Path(folder), *size)),
        )
    cases = {"6 partitions, 3 members": "rolling-restart"}
    cases["500 partitions, 10 members"] = deploy(500, 10)
    print_table(
        "`compare` on all cores",
        ["rolling restart of", "runs", "one process", "default", "speed-up"],
        comparisons(cases),
    )


if __name__ == "__main__":
    main()
