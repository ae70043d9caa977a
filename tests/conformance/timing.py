"""`python -m tests.conformance.timing` sets the simulator's figures beside those of real runs."""

import sys
from pathlib import Path
from statistics import median

import click

from tests.conformance.figures import real_figures, simulated_figures
from tests.conformance.recording import Recording
from tests.conformance.suite import chosen, keeping_recordings, real_runs, written

FOLDER = Path(__file__).parent / "timed"
TOLERANCE = 0.25
SHARE_CLOSE = 0.9


def is_close(simulated, real):
    middle = median(real)
    return abs(simulated - middle) <= TOLERANCE * middle or min(real) <= simulated <= max(real)


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--runs", default=5, show_default=True, help="Real runs, and seeds, of each.")
@click.option("--at-once", default=10, show_default=True, help="How many to play at a time.")
@keeping_recordings
def main(patterns, runs, at_once, recordings, offline):
    """Play the scenarios whose names match PATTERNS, or else all, with nothing put in order."""
    scenarios = chosen(written(FOLDER), patterns)
    wanted = {f"{name}.{n}": each for n in range(runs) for name, each in scenarios.items()}
    outcomes = dict(real_runs(wanted, at_once, recordings, offline, ordered=False))
    played = {name: run for name, run in outcomes.items() if isinstance(run, Recording)}
    verdicts = []
    click.echo("|Scenario|Paused partition-seconds|Peak lag|Duplicates|\n|---|---|---|---|")
    for name, scenario in scenarios.items():
        its = [run for key, run in played.items() if key.startswith(f"{name}.")]
        if not its:
            continue
        real = zip(*(real_figures(scenario, run) for run in its), strict=True)
        simulated = zip(*(simulated_figures(scenario, seed) for seed in range(runs)), strict=True)
        cells = []
        for ours, theirs in zip(map(median, simulated), real, strict=True):
            verdicts.append(close := is_close(ours, theirs))
            figure = f"{ours:.0f}" if close else f"**{ours:.0f}**"
            cells.append(
                f"{figure} / {median(theirs):.0f} ({min(theirs):.0f} to {max(theirs):.0f})"
            )
        click.echo(f"|{name}|{'|'.join(cells)}|")
    click.echo(
        f"\nSimulated / real median (least to most). {sum(verdicts)} of {len(verdicts)} are close."
    )
    repeated = sum(len(run.slips) for run in played.values())
    missed = outcomes.keys() - played.keys()
    click.echo(f"{len(played)} real runs; {repeated} repeated; {len(missed)} not played")
    for name in missed:
        click.echo(f"{name}: {outcomes[name]}")
    sys.exit(bool(missed) or sum(verdicts) < SHARE_CLOSE * len(verdicts))


if __name__ == "__main__":
    main()
