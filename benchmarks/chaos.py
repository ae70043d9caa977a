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
# Every mode at once starves two cores, and then the machine decides how much is repeated.
ROUNDS = {"every mode at once": "", "at-least-once alone": "at-least-once"}


def kept_promises(title: str, kind: str, faults: int, seed: int) -> bool:
    with (
        start_replicated_cluster() as broker,
        start_postgres() as postgres,
        tempfile.TemporaryDirectory(prefix="chaos-") as name,
    ):
        ours = [mode for mode in our_modes(Path(name), postgres) if mode.kind.startswith(kind)]
        modes = ours + stock_modes(Path(name))
        how = {"kinds": HARSH, "faults": faults, "rate": 50, "gap": 2.0, "seed": seed}
        sent, outcomes = run_chaos(broker, modes, Path(name), patience=45, **how)
    rows = (
        [mode, sent, *counts, "yes" if caught_up else "no"]
        for mode, (*counts, caught_up) in outcomes.items()
    )
    print_table(f"{faults} faults, {title}", HEADER, rows)
    return not any(broken_promises(mode, outcomes[mode.name], HARSH) for mode in ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="200 faults")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = 200 if options.full else len(HARSH)
    kept = [kept_promises(*each, faults, options.seed) for each in ROUNDS.items()]
    if not all(kept):
        sys.exit("a guarantee was broken")


if __name__ == "__main__":
    main()
