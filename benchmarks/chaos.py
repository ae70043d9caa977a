"""The delivery guarantees under faults on three real brokers, beside stock kafka-python."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from tests.chaos.director import HARSH, broken_promises, our_modes, run_chaos, stock_modes
from tests.support.broker import start_replicated_cluster
from tests.support.postgres import start_postgres

HEADER = ["Mode", "Sent", "Lost", "Repeated", "Out of order", "Expulsions", "Crashes", "Caught up"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="200 faults")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = 200 if options.full else len(HARSH)
    with (
        start_replicated_cluster() as broker,
        start_postgres() as postgres,
        tempfile.TemporaryDirectory(prefix="chaos-") as name,
    ):
        ours, stock = our_modes(Path(name), postgres), stock_modes(Path(name))
        how = {"kinds": HARSH, "faults": faults, "rate": 50, "gap": 2.0, "seed": options.seed}
        sent, outcomes = run_chaos(broker, ours + stock, Path(name), patience=45, **how)
    rows = (
        [mode, sent, *counts, "yes" if caught_up else "no"]
        for mode, (*counts, caught_up) in outcomes.items()
    )
    print_table(f"{faults} faults", HEADER, rows)
    if any(broken_promises(mode, outcomes[mode.name], HARSH) for mode in ours):
        sys.exit("a guarantee was broken")


if __name__ == "__main__":
    main()
