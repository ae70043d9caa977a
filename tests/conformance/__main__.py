"""`python -m tests.conformance` plays every scenario on real brokers, and compares."""

import logging
import sys
import time
from collections import Counter

import click

from simulator.scenario import dump_scenario
from tests.conformance.compare import TRIES, compare
from tests.conformance.generate import generated
from tests.conformance.recording import Recording
from tests.conformance.suite import chosen, keeping_recordings, real_runs, written
from tests.conformance.wrong_models import WRONG_MODELS


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--generated", "count", default=60, show_default=True, help="For each protocol.")
@click.option("--seed", default=0, show_default=True, help="The first generated scenario's seed.")
@click.option("--at-once", default=12, show_default=True, help="How many to play at a time.")
@click.option("--tries", default=TRIES, show_default=True, help="Draws of delays for each act.")
@keeping_recordings
def main(patterns, count, seed, at_once, tries, recordings, offline):
    """Play the scenarios whose names match PATTERNS, such as 'static-*', or else all."""
    logging.disable()  # Simulated members run real code, which logs.
    scenarios = chosen(written() | generated(range(seed, seed + count)), patterns)
    began, failed, tally, runs = time.monotonic(), [], Counter(), {}
    for name, played in real_runs(scenarios, at_once, recordings, offline):
        if isinstance(played, Recording):
            runs[name] = played
        else:
            failed.append(name)
            click.echo(f"{name}: NOT PLAYED\n{played}\n")
    # Comparing takes the processor, so it waits until the real runs are over.
    for name, recording in sorted(runs.items()):
        verdict = compare(scenarios[name], recording, tries)
        notes = "".join(f"; repeated because {slip}" for slip in recording.slips)
        word = "DIFFERS" if verdict.difference else "agrees"
        click.echo(f"{name}: {word} ({recording.seconds:.0f} s{notes})")
        tally["real runs were repeated for their timing"] += len(recording.slips)
        tally["acts were compared"] += len(verdict.draws)
        tally["acts needed unequal message delays"] += sum(map(bool, verdict.draws))
        tally.update({f"targets were {kind}": n for kind, n in verdict.targets.items()})
        if verdict.difference:
            failed.append(name)
            if name.startswith("generated"):
                click.echo(dump_scenario(scenarios[name].written))
            click.echo(f"{verdict.difference}\n")
    missed = []
    for mistake, (name, wrong_model) in WRONG_MODELS.items():
        if name in runs:
            with wrong_model:
                caught = bool(compare(scenarios[name], runs[name], tries).difference)
            tally["planted mistakes were caught"] += caught
            missed += [] if caught else [f"({name} agrees even if {mistake})"]
    total, minutes = len({*runs, *failed}), (time.monotonic() - began) / 60
    click.echo(f"\n{total - len(failed)} of {total} agree, in {minutes:.0f} minutes")
    for what, number in tally.items():
        click.echo(f"{number} {what}")
    sys.exit(f"failed: {' '.join(failed + missed)}" if failed or missed else 0)


if __name__ == "__main__":
    main()
