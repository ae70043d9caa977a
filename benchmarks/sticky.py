"""`CooperativeStickyAssignor` beside kafka-python, aiokafka, Java's client and franz-go.

Needs Java, Maven and Go.
Without `--full` it runs two changes, and leaves out the largest size.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.coordinator.assignors import cooperative_sticky

from benchmarks.harness import duration, print_table, ratio
from benchmarks.sticky_peers import contenders
from benchmarks.sticky_peers.cases import CHANGES, NOBODY, SUBSCRIPTIONS, Case, Quality, Size

SIZES = [
    Size(10, 60, 6),
    Size(100, 1_000, 20),
    Size(500, 10_000, 50),
    Size(1_000, 100_000, 200),
    Size(2_000, 1_000_000, 200),
]
PEERS = ("kafka-python", "aiokafka", "Java", "franz-go")
MEMORY_CASE = "random half, a tenth join, racks"

Row = dict[str, Any]
"""The codec's `floor`, and by contender its `Run` and `Quality`, or the `limit` that it missed."""
Results = dict[str, dict[str, Row]]
"""By size and case."""


def label(case: Case) -> str:
    return f"{case.subscriptions}, {case.change}" + ", racks" * case.racks


def limit_for(ours: float) -> float:
    """Seconds for a peer's first rebalance."""
    return max(2, round(3 * ours, 1))


def measure(case: Case, peers: dict[str, Any], smaller: Row | None) -> Row:
    def entry(run: contenders.Run) -> dict[str, Any]:
        quality = None if NOBODY in run.owners else case.quality(run.owners)
        return {"seconds": run.seconds, "megabytes": run.megabytes, "quality": quality}

    memory = label(case) == MEMORY_CASE
    run, floor = contenders.ours(case, memory)
    row: Row = {"floor": floor, "ours": entry(run)}
    for name, peer in peers.items():
        if smaller is None or "seconds" in smaller.get(name, ()):
            limit = limit_for(run.seconds)
            try:
                row[name] = entry(peer.run(case, limit, memory))
            except contenders.TooSlowError:
                row[name] = {"limit": limit}
    return row


def time_cell(row: Row, name: str) -> str:
    if name not in row:
        return "skipped"
    if "limit" in row[name]:
        return f"> {row[name]['limit']:g} s"
    return duration(row[name]["seconds"])


def lead(row: Row, *names: str) -> tuple[float, bool] | None:
    """How many times faster we are than the fastest of these, and whether that is only a bound."""
    times = [(r.get("seconds") or r["limit"], "limit" in r) for n in names if (r := row.get(n))]
    return (min(times)[0] / row["ours"]["seconds"], min(times)[1]) if times else None


def lead_cell(found: tuple[float, bool] | None) -> str:
    return "" if found is None else "> " * found[1] + ratio(found[0])


def quality_cell(row: Row, name: str) -> str:
    if "quality" not in row.get(name, ()):
        return ""
    if row[name]["quality"] is None:
        return "unsettled"
    ours, theirs = Quality(*row["ours"]["quality"]), Quality(*row[name]["quality"])
    if name == "ours":
        return " / ".join(f"{figure:,}" for figure in ours)
    gaps = [f"{b - a:+,}" if a != b else "=" for a, b in zip(ours[:3], theirs[:3], strict=True)]
    return " / ".join([*gaps, ratio(theirs.topic_squares / ours.topic_squares)])


def print_size(size: str, rows: dict[str, Row]) -> None:
    names = [name for name in ("ours", *PEERS) if any(name in row for row in rows.values())]
    print_table(
        f"Time: {size}",
        ["case", *names, "codec", "kafka-python / ours", "compiled / ours", "codec / ours"],
        (
            [
                case,
                *(time_cell(row, name) for name in names),
                duration(row["floor"]),
                lead_cell(lead(row, "kafka-python")),
                lead_cell(lead(row, "Java", "franz-go")),
                ratio(row["floor"] / row["ours"]["seconds"]),
            ]
            for case, row in rows.items()
        ),
    )
    print_table(
        f"Balance / cross-rack / moves / topic spread: {size}",
        ["case", *names],
        ([case, *(quality_cell(row, name) for name in names)] for case, row in rows.items()),
    )


def memory_rows(results: Results) -> Iterator[list[str]]:
    for size, rows in results.items():
        used = [
            rows.get(MEMORY_CASE, {}).get(name, {}).get("megabytes") for name in ("ours", *PEERS)
        ]
        yield [size, *("" if mb is None else f"{mb:,.{2 if mb < 10 else 0}f} MB" for mb in used)]


def growth_rows(results: Results) -> Iterator[list[str]]:
    for size in SIZES:
        if rows := results.get(str(size)):
            times = sorted(row["ours"]["seconds"] / size.partitions for row in rows.values())
            yield [str(size), *map(duration, (times[0], median(times), times[-1]))]


def summary_rows(results: Results) -> Iterator[list[str]]:
    peers = {"kafka-python": ["kafka-python"], "compiled": ["Java", "franz-go"]}
    for (peer, names), (size, rows), hard in product(peers.items(), results.items(), (False, True)):
        wanted = [row for case, row in rows.items() if _is_hard(case) == hard]
        if found := sorted(filter(None, (lead(row, *names) for row in wanted))):
            cases = f"{len(found)} {'hard' if hard else 'other'}"
            figures = found[0], found[len(found) // 2], found[-1]
            yield [peer, size, cases, *map(lead_cell, figures)]


def _is_hard(case: str) -> bool:
    return "a tenth join" in case and "all alike" not in case


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="every size and change")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="keep finished cases here")
    parser.add_argument("--sizes", type=int, metavar="N", help="stop after the N smallest sizes")
    options = parser.parse_args(arguments)
    sizes, changes = (SIZES, CHANGES) if options.full else (SIZES[:4], ("fresh", "a tenth join"))
    saved = options.resume and options.resume.exists()
    results: Results = json.loads(options.resume.read_text()) if saved else {}

    paths = product(SIZES[:2], ("all alike", "random half"), (False, True))
    warm_up = [Case(size, kind, "a tenth join", racks, seed=0) for size, kind, racks in paths]
    with (
        closing(contenders.Compiled(contenders.java, 3 * warm_up)) as java,
        closing(contenders.Compiled(contenders.franz_go, [])) as franz_go,
    ):
        kafka_python = contenders.InProcess(cooperative_sticky.CooperativeStickyAssignor)
        aiokafka = contenders.Aiokafka(StickyPartitionAssignor)
        peers = dict(zip(PEERS, (kafka_python, aiokafka, java, franz_go), strict=True))
        smaller: dict[str, Row] = {}
        for size in sizes[: options.sizes]:
            rows = results.setdefault(str(size), {})
            cases = [Case(size, *rest) for rest in product(SUBSCRIPTIONS, changes, (False, True))]
            for case in cases:
                if label(case) not in rows:
                    # A copy, so that the case's large inputs are freed after it.
                    rows[label(case)] = measure(replace(case), peers, smaller.get(label(case)))
                    if options.resume:
                        options.resume.write_text(json.dumps(results))
            print_size(str(size), {label(case): rows[label(case)] for case in cases})
            smaller = rows
    print_table(f"Memory: {MEMORY_CASE}", ["size", "ours", *PEERS], memory_rows(results))
    print_table("Our time per partition", ["size", "best", "median", "worst"], growth_rows(results))
    header = ["peer", "size", "cases", "least", "median", "most"]
    print_table("A peer's time over ours", header, summary_rows(results))


if __name__ == "__main__":
    main()
