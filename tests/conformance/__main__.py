"""`python -m tests.conformance` plays every scenario on real brokers, and compares."""

import fnmatch
import sys
import time

import click

from simulator.scenario import dump_scenario
from tests.conformance.compare import disagreement
from tests.conformance.generate import generated
from tests.conformance.real.director import Slipped, Stuck
from tests.conformance.suite import play_all, written


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--generated", "count", default=60, show_default=True, help="How many to generate.")
@click.option("--seed", default=0, show_default=True, help="The first generated scenario's seed.")
@click.option("--at-once", default=10, show_default=True, help="How many to play at a time.")
def main(patterns, count, seed, at_once):
    """Play the scenarios whose names match PATTERNS, such as 'static-*', or else all."""
    scenarios = {
        name: scenario
        for name, scenario in (written() | generated(range(seed, seed + count))).items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])
    }
    if not scenarios:
        raise click.UsageError("no scenario has such a name")
    began, failed, repeats = time.monotonic(), [], 0
    for name, scenario, played in play_all(scenarios, at_once):
        try:
            recording = played.result()
        except (Slipped, Stuck) as error:
            verdict, problem = "NOT PLAYED", str(error)
        else:
            problem = disagreement(scenario, recording)
            notes = "".join(f"; repeated because {slip}" for slip in recording.slips)
            verdict = f"{'DIFFERS' if problem else 'agrees'} ({recording.seconds:.0f} s{notes})"
            repeats += len(recording.slips)
        click.echo(f"{name}: {verdict}")
        if problem:
            failed.append(name)
            click.echo(f"{dump_scenario(scenario.written)}\n{problem}\n")
    minutes = (time.monotonic() - began) / 60
    click.echo(f"\n{len(scenarios) - len(failed)} of {len(scenarios)} agree")
    click.echo(f"{minutes:.0f} minutes; {repeats} runs were repeated for their timing")
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
