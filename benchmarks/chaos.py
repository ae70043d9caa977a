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
from tests.support.broker import shared_broker
from tests.support.postgres import start_postgres

HEADER = ["Mode", "Lost", "Duplicated", "Out of order", "Expulsions", "Crashes", "Caught up"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="200 faults and 500,000 records")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = [("faults", HARSH, 12, 20_000)]
    if options.full:
        runs = [("faults", HARSH, 200, 500_000), ("graceful changes", GRACEFUL, 60, 150_000)]

    held = True
    with shared_broker() as broker, start_postgres() as postgres:
        for title, kinds, faults, records in runs:
            with tempfile.TemporaryDirectory(prefix="chaos-") as name:
                folder = Path(name)
                ours = our_modes(folder, postgres)
                outcomes = run_chaos(
                    broker,
                    ours + stock_modes(folder),
                    folder,
                    kinds=kinds,
                    faults=faults,
                    records=records,
                    gap=3.0 if options.full else 2.0,
                    seed=options.seed,
                    patience=120 if options.full else 30,
                )
            held &= not any(broken_promises(mode, outcomes[mode.name], kinds) for mode in ours)
            rows = (
                [mode, *counts, "yes" if caught_up else "no"]
                for mode, (*counts, caught_up) in outcomes.items()
            )
            print_table(f"{faults} {title}, {records:,} records", HEADER, rows)
    if not held:
        sys.exit("a guarantee was broken")


if __name__ == "__main__":
    main()
