"""`groupsim keys` as a whole process: time and peak memory as the file grows tenfold."""

import argparse
import json
import random
import tempfile
import uuid
from pathlib import Path

from benchmarks.harness import duration, print_table, python, ratio

PARTITIONS = 12
FORMATS = {
    "lines": ("", "{0}\n", []),
    "CSV": ("at,key,amount\n", "2024-05-01,{0},12.50\n", ["--column", "key"]),
    "JSON Lines": (
        "",
        '{{"at": "2024-05-01", "key": "{0}", "amount": 12.5}}\n',
        ["--field", "key"],
    ),
}
SHAPES = {
    "all distinct": lambda number: f"order-{number}",
    "UUIDs": lambda number: str(uuid.UUID(int=random.getrandbits(128))),
    "20,000 customers": lambda number: f"customer-{random.randrange(20_000)}",
    "skewed": lambda number: f"user-{int(1_000_000 * random.random() ** 6)}",
}
# What one would write without this command. It gives the same figures for a file of lines.
PLAIN_SCRIPT = f"""
import collections, sys, zlib
from kafka.partitioner import murmur2
counts = collections.Counter(map(bytes.strip, open(sys.argv[1], "rb")))
loads, keys_moved, records_moved = (collections.Counter() for _ in range(3))
for key, count in counts.items():
    hashed, n = murmur2(key) & 0x7FFFFFFF, {PARTITIONS}
    places = hashed % n, hashed % (n * 3 // 2), hashed % (n * 2), zlib.crc32(key) % n
    for change, place in enumerate(places):
        loads[change, place] += count
        if place != places[0]:
            keys_moved[change] += 1
            records_moved[change] += count
print(counts.most_common(10), loads, keys_moved, records_moved)
"""


def row(path, records, shape, format_name):
    header, template, options = FORMATS[format_name]
    start = random.randrange(10**6)
    with path.open("w") as file:
        file.write(header)
        file.writelines(template.format(SHAPES[shape](start + n)) for n in range(records))
    command = ["-m", "simulator", "keys", path, "--partitions", str(PARTITIONS), "--json"]
    _, output, errors, seconds, megabytes = python(*command, *options)
    assert json.loads(output)["records"] == records, errors
    ours = [records, shape, format_name, duration(seconds), f"{megabytes:.0f} MB"]
    if format_name != "lines":
        return [*ours, "", "", ""]
    status, _, errors, their_seconds, their_megabytes = python("-c", PLAIN_SCRIPT, path)
    assert status == 0, errors
    theirs = [duration(their_seconds), f"{their_megabytes:,.0f} MB"]
    return [*ours, *theirs, ratio(their_seconds / seconds)]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also read ten million keys")
    sizes = [1000, 100_000, 1_000_000] + [10_000_000] * parser.parse_args(arguments).full
    cases = [(size, "all distinct", "lines") for size in sizes]
    cases += [(1_000_000, "UUIDs", "lines"), (1_000_000, "20,000 customers", "lines")]
    cases += [(1_000_000, "skewed", format_name) for format_name in FORMATS]
    header = [
        "Records",
        "Keys",
        "File",
        "CPU",
        "Peak memory",
        "Script CPU",
        "Script memory",
        "Ratio",
    ]
    with tempfile.TemporaryDirectory() as folder:
        print_table("`groupsim keys`", header, (row(Path(folder) / "keys", *c) for c in cases))


if __name__ == "__main__":
    main(None)
