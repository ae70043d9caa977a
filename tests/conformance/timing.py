"""`python -m tests.conformance.timing` sets the simulator's figures beside those of real runs.

Nothing in the model may be fitted to these scenarios. If one shows a fault, mend the model and put
a new scenario in its place.
"""

import sys
from collections import Counter
from pathlib import Path
from statistics import median

import click

from benchmarks.harness import print_table
from simulator.scenario import build_scenario
from simulator.scenario.durations import parse_duration
from tests.conformance.figures import real_figures, simulated_figures
from tests.conformance.recording import Recording
from tests.conformance.suite import chosen, keeping_recordings, real_runs, written

FOLDER = Path(__file__).parent / "timed"
SHIFT_MS = 1_150
TOLERANCE = 0.25
CLOSE = "Within 25% of the real median"
IN_RANGE = "Only within the real range"
OFF = "Outside both"
BOTH_ZERO = "Zero on both sides, and left out"
MOST_OFF = 0.1


def shifted(scenario, run):
    """Each run's events come a little later, so that they fall elsewhere between two heartbeats."""
    events = [
        event | {"at": f"{parse_duration(event['at']) + run * SHIFT_MS}ms"}
        for event in scenario.written["events"]
    ]
    return build_scenario({**scenario.written, "events": events, "seed": run})


def verdict(simulated, real):
    if simulated == median(real) == 0:
        return BOTH_ZERO
    if abs(simulated - median(real)) <= TOLERANCE * median(real):
        return CLOSE
    return IN_RANGE if min(real) <= simulated <= max(real) else OFF


def shown(figure):
    return f"{figure:.0f}" if figure >= 10 else f"{round(figure, 2):g}"


def cell(simulated, real):
    figure = shown(simulated)
    if verdict(simulated, real) in (IN_RANGE, OFF):
        figure = f"**{figure}**"
    return f"{figure} / {shown(median(real))} ({shown(min(real))} to {shown(max(real))})"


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
    verdicts, rows = Counter(), []
    for name in scenarios:
        if its := [key for key in played if key.startswith(f"{name}.")]:
            real = zip(*(real_figures(wanted[key], played[key]) for key in its), strict=True)
            simulated = zip(*(simulated_figures(wanted[key]) for key in its), strict=True)
            figures = list(zip(map(median, simulated), real, strict=True))
            verdicts.update(verdict(*figure) for figure in figures)
            rows.append([name, *(cell(*figure) for figure in figures)])
    counted = verdicts.total() - verdicts[BOTH_ZERO]
    print_table(
        "Simulated / real",
        ["Scenario", "Paused partition-seconds", "Peak lag", "Duplicates"],
        rows,
    )
    print_table(
        "How close the figures are",
        ["Real runs", "Figures that count", CLOSE, IN_RANGE, OFF, BOTH_ZERO],
        [[len(played), counted, *(verdicts[each] for each in (CLOSE, IN_RANGE, OFF, BOTH_ZERO))]],
    )
    missed = outcomes.keys() - played.keys()
    repeated = sum(bool(run.slips) for run in played.values())
    click.echo(f"\n{repeated} runs were repeated for being late, and {len(missed)} not played.")
    for name in missed:
        click.echo(f"{name}: {outcomes[name]}")
    sys.exit(bool(missed) or verdicts[OFF] > MOST_OFF * counted)


if __name__ == "__main__":
    main()
