"""`groupsim compare`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from simulator.api import TIME_LIMIT_S
from simulator.cli.options import time_limit_option
from simulator.cli.page import html_option, write_page
from simulator.common.files import check_destination
from simulator.compare import SEEDS, Contest
from simulator.hosts.plugins import file_of
from simulator.report.comparison import render
from simulator.report.terminal import print_json, print_lines, progress


@click.command("compare")
@click.argument("scenario")
@click.option(
    "--assignor",
    "assignors",
    multiple=True,
    metavar="A",
    help="One more to compare: NAME(arguments), package.module:Class or file.py:Class.",
)
@click.option("--only", is_flag=True, help="Play just the scenario's strategy and those given.")
@click.option(
    "--what-if",
    multiple=True,
    metavar="EVENT",
    help="rolling-restart[=N], scale=N or lose-rack=R, after the scenario's own events. "
    "Repeat it for one after another.",
)
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many seeds to play.  [default: {SEEDS}, or 1 if a run is long]",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The first seed.")
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: one a core]"
)
@time_limit_option(TIME_LIMIT_S)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@html_option
@click.pass_context
def command(
    ctx: click.Context,
    scenario: str,
    assignors: tuple[str, ...],
    only: bool,
    what_if: tuple[str, ...],
    seeds: int | None,
    seed: int | None,
    jobs: int | None,
    time_limit: float,
    as_json: bool,
    html: Path | None,
) -> None:
    """Play one scenario under every built-in strategy, and name the best.

    SCENARIO is a YAML or JSON file, - for standard input, or the name of a bundled one.

    Exit status: 1 if a given assignor breaks a rule, or every strategy does.
    """
    check_destination(html, scenario, *map(file_of, assignors))
    # What a plug-in prints must not end up inside the report.
    with redirect_stdout(sys.stderr):
        contest = Contest(scenario, assignors, what_if=what_if, only=only, seed=seed, seeds=seeds)
        with progress("comparing", contest.runs) as advance:
            comparison = contest.play(jobs=jobs, time_limit=time_limit, advance=advance)
    write_page(html, comparison)
    if as_json:
        print_json(comparison.to_json())
    else:
        print_lines(render(comparison))
    ctx.exit(0 if comparison.ok else 1)
