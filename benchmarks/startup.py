"""What importing the library and starting the command cost, beside `import kafka`."""

import compileall
from pathlib import Path

from benchmarks.harness import duration, print_table, python, ratio

TURNS = 15
IMPORTS = """
from time import process_time as now
start = now()
import kafka
middle = now()
import assignors
print(middle - start, now() - middle)
"""


def main() -> None:
    for package in ("assignors", "simulator"):  # As installing a wheel does.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    turns = [
        (
            *map(float, python("-c", IMPORTS).output.split()),
            python("-c", "import kafka").seconds,
            python("-m", "simulator", "--help").seconds,
        )
        for _ in range(TURNS)
    ]
    kafka, added, whole_kafka, help_ = map(min, zip(*turns, strict=True))
    rows = [
        ("`import assignors`, after `import kafka`", added, kafka),
        ("`groupsim --help`, a whole process", help_, whole_kafka),
    ]
    print_table(
        "Start-up",
        ["Step", "CPU", "`import kafka`", "Ratio"],
        ([what, duration(t), duration(peer), ratio(t / peer)] for what, t, peer in rows),
    )


if __name__ == "__main__":
    main()
