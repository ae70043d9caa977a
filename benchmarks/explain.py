"""`groupsim explain` on a broker's log of 1 GB, beside Python reading the same lines.

One line in fifty is about a group. Those are the lines that a real Kafka 4.4 logged for the stories
in tests/explain, repeated under 1,000 group names with fresh times and member ids.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from itertools import count, cycle
from pathlib import Path

from benchmarks.harness import print_table
from tests.explain.support import recorded

GROUPS = 1_000
ROUNDS = 3
OTHER_LINES = [
    "INFO [UnifiedLog partition=orders-{n}, dir=/var/lib/kafka/data] Rolled new log segment at "
    "offset {n}81237 in 2 ms. (org.apache.kafka.storage.internals.log.LocalLog)",
    "INFO [ProducerStateManager partition=orders-{n}] Wrote producer snapshot at offset {n}81237 "
    "with 3 producer ids in 1 ms. (org.apache.kafka.storage.internals.log.ProducerStateManager)",
    "INFO Deleted offset index /var/lib/kafka/data/orders-{n}/000000000000{n}1237.index.deleted. "
    "(org.apache.kafka.storage.internals.log.LogSegment)",
    "INFO [Partition orders-{n} broker=1] Shrinking ISR from 1,2,3 to 1,2. Leader: (highWatermark: "
    "{n}1237, endOffset: {n}1290). Out of sync replicas: (brokerId: 3). (kafka.cluster.Partition)",
    "INFO [SocketServer listenerType=BROKER, nodeId=1] Failed authentication with /192.0.2.{n} "
    "(channelId=192.0.2.1:9093-192.0.2.{n}:51234-7) (org.apache.kafka.common.network.Selector)",
]
READ_LINES = "import sys\nfor line in open(sys.argv[1], encoding='utf-8'): pass"


def group_lines(groups):
    stories = recorded("4.4-java").items()
    for number, (story, logs) in zip(count(), cycle(stories)):
        text = logs["server.log"].replace(f"java.{story}", f"group-{number % groups}")
        text = re.sub(r"-[0-9a-f]{12}\b", f"-{number:012x}", text)
        yield from (line.partition("] ")[2] for line in text.splitlines())


def write_log(path, size, groups):
    now, lines = datetime(2026, 1, 1), group_lines(groups)
    others = [line.format(n=n) for n, line in zip(range(49), cycle(OTHER_LINES))]
    with path.open("w") as file:
        while file.tell() < size:
            now += timedelta(milliseconds=251)
            stamp = f"[{now:%Y-%m-%d %H:%M:%S},{now.microsecond // 1_000:03}] "
            file.write(stamp + f"\n{stamp}".join([*others, next(lines)]) + "\n")


def run(*arguments):
    """Seconds, CPU seconds, peak megabytes and output."""
    started = time.perf_counter()
    # As an installed program has its bytecode cached.
    environment = {key: value for key, value in os.environ.items() if "BYTECODE" not in key}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    cpu_s = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - started, cpu_s, usage.ru_maxrss / 1_000, output


def measure(path, megabytes, groups):
    write_log(path, megabytes * 10**6, groups)
    commands = ["-c", READ_LINES, path], ["-m", "simulator", "explain", "--json", path]
    rounds = [[run(*command) for command in commands] for _ in range(ROUNDS)]
    reading, explaining = (min(runs) for runs in zip(*rounds, strict=True))
    return [
        f"{megabytes:,} MB",
        len(json.loads(explaining[3])["groups"]),
        f"{reading[0]:.2f} s",
        f"{explaining[0]:.2f} s",
        f"{explaining[0] / reading[0]:.1f}x",
        f"{explaining[1] / reading[1]:.1f}x",
        f"{explaining[2]:.0f} MB",
    ]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add 4 GB, and logs of one group")
    cases = [(250, GROUPS), (1_000, GROUPS)]
    if parser.parse_args(arguments).full:
        cases += [(4_000, GROUPS), (1_000, 1), (4_000, 1)]
    header = ["Log", "Groups", "Reading lines", "`explain`", "Ratio", "Ratio of CPU time", "Memory"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(Path(folder, "server.log"), *case) for case in cases]
    print_table("`groupsim explain`", header, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
