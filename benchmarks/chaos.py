"""The delivery guarantees under faults on three real brokers, beside stock kafka-python."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from tests.chaos import director
from tests.chaos.director import FAST_AND_FAR, HARSH, TRANSACTIONS, Storm
from tests.support.postgres import start_postgres

HEADER = [
    "Mode",
    "Sent",
    "Cut",
    "Lost",
    "Repeated",
    "Out of order",
    "Removals",
    "Fenced",
    "Crashes",
]
# Name: (what its table is called, the storm, the faults of a full run).
ROUNDS = {
    "all": ("three guarantees, beside stock kafka-python", Storm(HARSH), 200),
    "fast": ("5,000 records a second on a bad network", FAST_AND_FAR, 60),
    "transactions": ("exactly-once", TRANSACTIONS, 200),
}


def our_modes(name, broker, postgres, folder):
    if name == "transactions":
        return director.exactly_once_modes(broker)
    if name == "fast":
        return director.fast_modes(folder, postgres)
    return director.our_modes(folder, postgres)


def kept_promises(name: str, full: bool, faults: int | None, seed: int) -> bool:
    title, storm, most = ROUNDS[name]
    faults = faults or (most if full else len(storm.kinds))
    with (
        storm.cluster() as broker,
        start_postgres() as postgres,
        tempfile.TemporaryDirectory(prefix="chaos-") as path,
    ):
        folder = Path(path)
        ours = director.under_each_protocol(our_modes(name, broker, postgres, folder))
        modes = ours + (director.stock_modes(folder) if name == "all" else [])
        sent, cut, outcomes = director.run_chaos(
            broker, modes, folder, storm, faults=faults, seed=seed
        )
    rows = (
        [mode, sent, cut, *counts, "yes" if caught_up else "no"]
        for mode, (*counts, caught_up) in outcomes.items()
    )
    print_table(f"{faults} faults: {title}", [*HEADER, "Caught up"], rows)
    assert bool(cut) == ("unclean election" in storm.kinds), f"the brokers lost {cut} records"
    return not any(director.broken_promises(m, outcomes[m.name], storm.kinds) for m in ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="*", metavar="ROUND", help=", ".join(ROUNDS))
    parser.add_argument("--full", action="store_true", help="up to 200 faults in each round")
    parser.add_argument("--faults", type=int, help="so many in each round")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kept = [
        kept_promises(name, options.full, options.faults, options.seed)
        for name in options.rounds or ROUNDS
    ]
    if not all(kept):
        sys.exit("a guarantee was broken")


if __name__ == "__main__":
    main()
