"""`python -m tests.conformance.timing` sets the simulator's figures beside those of real runs.

Nothing in the model may be fitted to these scenarios. If one shows a fault, mend the model and put
a new scenario in its place.
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import median

import click

from simulator.scenario import build_scenario
from simulator.scenario.durations import parse_duration
from tests.conformance.figures import real_figures, simulated_figures
from tests.conformance.recording import Recording
from tests.conformance.suite import chosen, keeping_recordings, real_runs, written

FOLDER = Path(__file__).parent / "timed"
SHIFT_MS = 1_150
TOLERANCE = 0.25
OFF = "further off"
MOST_OFF = 0.1


def shifted(scenario, run):
    """Each run's events come a little later, so that they fall elsewhere between two heartbeats."""
    events = [
        event | {"at": f"{parse_duration(event['at']) + run * SHIFT_MS}ms"}
        for event in scenario.written["events"]
    ]
    return build_scenario({**scenario.written, "events": events, "seed": run})


def verdict(simulated, real):
    """None for a figure that is zero on both sides, which no model could get wrong."""
    if simulated == median(real) == 0:
        return None
    if abs(simulated - median(real)) <= TOLERANCE * median(real):
        return "within 25% of the real median"
    return "only within the real spread" if min(real) <= simulated <= max(real) else OFF


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--runs", default=5, show_default=True, help="Real runs of each.")
@click.option("--at-once", default=10, show_default=True, help="How many to play at a time.")
@keeping_recordings
def main(patterns, runs, at_once, recordings, offline):
    """Play the scenarios whose names match PATTERNS, or else all, with nothing put in order."""
    scenarios = chosen(written(FOLDER), patterns)
    wanted = {f"{name}.{n}": shifted(s, n) for n in range(runs) for name, s in scenarios.items()}
    outcomes = dict(real_runs(wanted, at_once, recordings, offline, ordered=False))
    played = {name: run for name, run in outcomes.items() if isinstance(run, Recording)}
    verdicts = Counter()
    click.echo("|Scenario|Paused partition-seconds|Peak lag|Duplicates|\n|---|---|---|---|")
    for name in scenarios:
        if not (its := [key for key in played if key.startswith(f"{name}.")]):
            continue
        real = zip(*(real_figures(wanted[key], played[key]) for key in its), strict=True)
        simulated = zip(*(simulated_figures(wanted[key]) for key in its), strict=True)
        cells = []
        for ours, theirs in zip(map(median, simulated), real, strict=True):
            if found := verdict(ours, theirs):
                verdicts[found] += 1
            figure = f"**{ours:.0f}**" if found == OFF else f"{ours:.0f}"
            spread = f"{min(theirs):.0f} to {max(theirs):.0f}"
            cells.append(f"{figure} / {median(theirs):.0f} ({spread})")
        click.echo(f"|{name}|{'|'.join(cells)}|")
    click.echo("\nSimulated median / real median (least to most)")
    for found, number in sorted(verdicts.items(), reverse=True):
        click.echo(f"{number} of {verdicts.total()} are {found}")
    repeated = sum(len(run.slips) for run in played.values())
    missed = outcomes.keys() - played.keys()
    click.echo(f"{len(played)} real runs; {repeated} repeats; {len(missed)} not played")
    for name in missed:
        click.echo(f"{name}: {outcomes[name]}")
    sys.exit(bool(missed) or verdicts[OFF] > MOST_OFF * verdicts.total())


if __name__ == "__main__":
    main()
