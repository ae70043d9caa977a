"""`python -m tests.conformance` plays every scenario on real brokers, and compares."""

import logging
import sys
import time
from collections import Counter

import click

from benchmarks.harness import print_table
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
    began = time.monotonic()
    runs = dict(real_runs(scenarios, at_once, recordings, offline))
    played = {name: run for name, run in runs.items() if isinstance(run, Recording)}
    played_minutes = (time.monotonic() - began) / 60
    # Comparing takes the processor, so it waits until the real runs are over.
    verdicts = {}
    for name, run in sorted(runs.items()):
        if name in played:
            verdicts[name] = compare(scenarios[name], run, tries)
            report(name, scenarios[name], run, verdicts[name])
        else:
            click.echo(f"{name}: NOT PLAYED\n{run}\n")
    agreeing = {name for name, verdict in verdicts.items() if not verdict.difference}
    caught = {}
    for mistake, (name, wrong_model) in WRONG_MODELS.items():
        if name in agreeing:  # Or else it would differ with any model.
            with wrong_model:
                caught[mistake] = bool(compare(scenarios[name], runs[name], tries).difference)

    print_histories({name: scenarios[name] for name in runs}, verdicts)
    print_counts(played.values(), verdicts.values(), caught)
    minutes = (time.monotonic() - began) / 60
    click.echo(f"\nIt took {minutes:.1f} minutes, {played_minutes:.1f} of them for the real runs.")
    missed = [f"(no difference if {mistake})" for mistake in caught if not caught[mistake]]
    if failed := sorted(runs.keys() - agreeing) + missed:
        sys.exit(f"failed: {' '.join(failed)}")


def report(name, scenario, recording, verdict):
    notes = "".join(f"; repeated because {slip}" for slip in recording.slips)
    word = "DIFFERS" if verdict.difference else "agrees"
    click.echo(f"{name}: {word} ({recording.seconds:.0f} s{notes})")
    if verdict.difference:
        if name.startswith("generated"):
            click.echo(dump_scenario(scenario.written))
        click.echo(f"{verdict.difference}\n")


def column_of(verdict):
    if verdict is None:
        return "Not played"
    if not verdict.difference:
        return "Agree"
    return "Differ only in a target" if verdict.targets else "Differ otherwise"


def print_histories(scenarios, verdicts):
    outcomes = ["Agree", "Differ only in a target", "Differ otherwise", "Not played"]
    columns = ["Written", "Generated", *outcomes]
    classic, consumer = Counter(), Counter()
    for name, scenario in scenarios.items():
        protocols = {member.settings.protocol for member in scenario.everyone()}
        row = consumer if "consumer" in protocols else classic
        row["Generated" if name.startswith("generated") else "Written"] += 1
        row[column_of(verdicts.get(name))] += 1
    rows = {"classic": classic, "KIP-848, and migrations": consumer}
    print_table(
        "Scenarios",
        ["Protocol", *columns],
        ([label, *(row[column] for column in columns)] for label, row in rows.items()),
    )


def print_counts(recordings, verdicts, caught):
    targets = sum((verdict.targets for verdict in verdicts), Counter())
    draws = [draw for verdict in verdicts for draw in verdict.draws]
    repeated = sum(bool(recording.slips) for recording in recordings)
    print_table(
        "How much help the agreement took",
        ["What", "Count", "Out of"],
        [
            ["targets that were the same", targets["the same"], targets.total()],
            ["targets that were a tie", targets["a tie"], targets.total()],
            ["targets that were not a tie", targets["not a tie"], targets.total()],
            ["acts that needed unequal message delays", sum(map(bool, draws)), len(draws)],
            ["real runs that were repeated for being late", repeated, len(recordings)],
            ["planted mistakes that were caught", sum(caught.values()), len(caught)],
        ],
    )


if __name__ == "__main__":
    main()
