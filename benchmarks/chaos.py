"""The delivery guarantees under faults on a real broker, beside stock kafka-python."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from tests.chaos.director import (
    GRACEFUL,
    HARSH,
    broken_promises,
    our_modes,
    run_chaos,
    stock_modes,
)
from tests.support.broker import start_replicated_cluster
from tests.support.postgres import start_postgres

HEADER = [
    "Mode",
    "Sent",
    "Lost",
    "Duplicated",
    "Out of order",
    "Expulsions",
    "Crashes",
    "Caught up",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="200 faults, and 60 graceful changes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = [("faults", HARSH, 10)]
    if options.full:
        runs = [("faults", HARSH, 200), ("graceful changes", GRACEFUL, 60)]

    held = True
    with start_replicated_cluster() as broker, start_postgres() as postgres:
        for title, kinds, faults in runs:
            with tempfile.TemporaryDirectory(prefix="chaos-") as name:
                folder = Path(name)
                ours = our_modes(folder, postgres)
                records, outcomes = run_chaos(
                    broker,
                    ours + stock_modes(folder),
                    folder,
                    kinds=kinds,
                    faults=faults,
                    rate=100,
                    gap=3.0 if options.full else 2.0,
                    seed=options.seed,
                    patience=120 if options.full else 30,
                )
            held &= not any(broken_promises(mode, outcomes[mode.name], kinds) for mode in ours)
            rows = (
                [mode, *counts, "yes" if caught_up else "no"]
                for mode, (*counts, caught_up) in outcomes.items()
            )
            print_table(f"{faults} {title}", HEADER, ([row[0], records, *row[1:]] for row in rows))
    if not held:
        sys.exit("a guarantee was broken")


if __name__ == "__main__":
    main()
