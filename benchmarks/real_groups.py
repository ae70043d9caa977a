"""Importing and auditing large groups, loading the result, and refusing what is past a limit."""

import argparse
import json
import random
import sys
import tempfile
import uuid
from itertools import cycle
from pathlib import Path

from benchmarks.harness import duration, print_table, python, ratio, side_by_side
from simulator import limits
from simulator.audit import audit
from simulator.importers import read_pastes, scenario_data
from simulator.scenario import dump_scenario, parse_scenario
from tests.real_groups.support import offsets, table

HEADER = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
# Shape -> for a number of rows: partitions a topic, members, and how subscriptions are inferred.
SHAPES = {
    "topics of 100": lambda rows: (100, min(rows // 100, 10_000), "alike"),
    "one topic": lambda rows: (rows, min(rows // 100, 10_000), "alike"),
    "topics of 1, 20 members": lambda rows: (1, 20, "alike"),
    "subscriptions differ": lambda rows: (100, min(rows // 100, 10_000), "owned"),
}
COMPARED = [(6, 1, 12, 2_000_000), (12, 4, 24, 500), (50, 4, 100, 500), (100, 20, 100, 50)]
GROUP = "groups: {g: {members: 9000}}\n"
EXCESSES = {
    "file size": lambda: "#" * (limits.FILE_BYTES.most + 1),
    "values": lambda: "events:\n" + "- {at: 1s, crash: a}\n" * 1_000_000,
    "values, in one list": lambda: "[" + "1," * 10_000_000,
    "nesting": lambda: "[" * 1_000_000,
    "aliases, nested": lambda: (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
    ),
    "partitions": lambda: GROUP + "topics: {t: 2000000000}",
    "members": lambda: "groups: {g: {members: 20000}, h: {members: 1}}",
    "events": lambda: (
        GROUP
        + "events:\n"
        + "".join(f"- {{at: {n}d, rolling_restart: all}}\n" for n in range(0, 99, 4))
    ),
    "events, written out": lambda: GROUP + "events:\n" + "- {at: 1s, scale: 1}\n" * 100_001,
    "records": lambda: GROUP + "topics: {t: 1}\nproducers: {p: {topic: t, rate: 1e9}}",
    "simulated time": lambda: GROUP + "until: 999d",
}


def paste(rows, size, members, subscriptions):
    """Partitions are dealt in turn, but one in ten goes astray, so there is much to report."""
    ids = [f"worker-{uuid.uuid4()}" for _ in range(members)]
    cells = (
        [
            "big",
            f"topic-{n // size}",
            n % size,
            7,
            7 + lag,
            lag,
            owner,
            "/192.0.2.1",
            "w",
        ]
        for n in range(rows)
        for lag in [int(random.expovariate(1 / 40))]
        for owner in [random.choice(ids) if random.random() < 0.1 else ids[n % members]]
    )
    return table(HEADER.split(), cells), subscriptions


def import_and_audit(text, subscriptions):
    snapshot = read_pastes(text, subscriptions=subscriptions)
    return dump_scenario(scenario_data(snapshot)[0]), audit(snapshot).to_json()


def growth(shape, small):
    pastes = {rows: paste(rows, *SHAPES[shape](rows)) for rows in (small, 10 * small)}
    work = {rows: lambda given=given: import_and_audit(*given) for rows, given in pastes.items()}
    times = list(side_by_side(work, rounds=2).values())
    return [shape, *map(duration, times), ratio(times[1] / times[0])]


def groupsim(*arguments):
    """Exit status, errors and CPU time of the whole process, under a cap of 1 GB."""
    done = python("-m", "simulator", *arguments, memory_cap=2**30)
    return done.status, done.errors, duration(done.seconds)


def commands(folder, rows):
    file, scenario = folder / "paste.txt", folder / "imported.yaml"
    # At most 1,000 topics, or 10,000 members would pass the limit on subscriptions.
    file.write_text(paste(rows, max(100, rows // 1_000), rows // 100, "alike")[0])
    row = [rows]
    for arguments in (("import", file, "-o", scenario), ("audit", file)):
        status, errors, seconds = groupsim(*arguments)
        assert status == 0, errors
        row.append(seconds)
    text = scenario.read_text()
    return [*row, duration(side_by_side({"": lambda: parse_scenario(text)}, rounds=1)[""])]


def comparison(folder, members, topics, partitions, lag):
    owns = {f"worker-{number}": {} for number in range(members)}
    for number, name in zip(range(topics * partitions), cycle(owns), strict=False):
        owns[name].setdefault(f"topic-{number // partitions}", []).append(number % partitions)
    file, scenario = folder / "paste.txt", folder / "imported.yaml"
    file.write_text(offsets(owns, lag=lambda *_: random.randrange(2 * lag)))
    assert groupsim("import", file, "-o", scenario)[0] == 0
    done = python("-m", "simulator", "compare", scenario, "--jobs", 1, "--json")
    played = json.loads(done.output)
    group = [members, f"{topics} x {partitions}", lag, *played["what_if"], len(played["seeds"])]
    return [*group, duration(done.seconds), f"{done.megabytes:.0f} MB"]


def refusal(folder, name):
    (folder / "excess.yaml").write_text(EXCESSES[name]())
    status, errors, seconds = groupsim("run", folder / "excess.yaml")
    assert status == 2 and "over the limit" in errors, errors
    return [name, seconds]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also a million rows")
    full = parser.parse_args(arguments).full
    header = ["Shape", "10,000 rows", "100,000 rows", "Growth"]
    print_table("Import and audit", header, (growth(shape, 10_000) for shape in SHAPES))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sizes = [1_000, 10_000, 100_000] + [1_000_000] * full
        header = ["Rows", "`groupsim import`", "`groupsim audit`", "Loading the scenario"]
        print_table("Whole commands", header, (commands(folder, rows) for rows in sizes))
        header = ["Members", "Topics x partitions", "Mean lag", "What if", "Seeds", "CPU", "Memory"]
        compared = COMPARED[: None if full else 2]
        print_table("`groupsim compare`", header, (comparison(folder, *each) for each in compared))
        header = ["Past the limit on", "`groupsim run` refuses in"]
        print_table("Refusals", header, (refusal(folder, excess) for excess in EXCESSES))


if __name__ == "__main__":
    main(sys.argv[1:])
