"""`groupsim compare`."""

from functools import partial
from pathlib import Path

import click

from simulator.api import TIME_LIMIT_S
from simulator.cli.options import classpath_option, jobs_option, pace_option, time_limit_option
from simulator.cli.output import html_option, json_option, page_of, save_page
from simulator.common.files import check_destination
from simulator.compare import SEEDS, Comparison, PlannedComparison
from simulator.hosts.calls import Calls
from simulator.hosts.plugins import file_of
from simulator.hosts.sandbox import sandboxed
from simulator.report.comparison import render
from simulator.report.terminal import print_json, print_lines, progress


@click.command("compare")
@click.argument("scenario")
@click.option(
    "--assignor",
    "assignors",
    multiple=True,
    metavar="A",
    help="One more to compare: NAME(arguments), package.module:Class, file.py:Class or "
    "java:com.acme.Mine.",
)
@classpath_option
@click.option("--only", is_flag=True, help="Play just the scenario's strategy and those given.")
@click.option(
    "--what-if",
    multiple=True,
    metavar="EVENT",
    help="rolling-restart[=N], scale=N, lose-rack=R or protocol=consumer, after the scenario's "
    "own events; or traffic=N. Repeat it for one after another.",
)
@pace_option
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many seeds to play.  [default: {SEEDS}, or 1 if a run is long]",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The first seed.")
@jobs_option
@time_limit_option(TIME_LIMIT_S)
@json_option
@html_option
@click.pass_context
def command(
    ctx: click.Context,
    scenario: str,
    assignors: tuple[str, ...],
    classpath: tuple[str, ...],
    only: bool,
    what_if: tuple[str, ...],
    pace: dict[str, str],
    seeds: int | None,
    seed: int | None,
    jobs: int | None,
    time_limit: float,
    as_json: bool,
    html: Path | None,
) -> None:
    """Play one scenario under every strategy that its client can run, and name the best.

    SCENARIO is a YAML or JSON file, - for standard input, or the name of a bundled one.

    Exit status: 1 if a given assignor breaks a rule, or every strategy does.
    """
    check_destination(html, scenario, *map(file_of, assignors))
    planned = PlannedComparison(
        scenario,
        assignors,
        what_if=what_if,
        pace=pace,
        only=only,
        seed=seed,
        seeds=seeds,
        jobs=jobs,
        classpath=classpath,
    )
    with progress("comparing", planned.runs) as advance:
        comparison = planned.play(time_limit=time_limit, advance=advance)
    if html:
        with progress("drawing"):
            page = sandboxed(partial(_page, comparison))
        save_page(html, page)
    if as_json:
        print_json(comparison.to_json())
    else:
        print_lines(render(comparison))
    ctx.exit(0 if comparison.ok else 1)


def _page(comparison: Comparison, _: Calls) -> str:
    """Drawing plays some of the runs again, so it belongs in the sandbox."""
    return page_of(comparison)
