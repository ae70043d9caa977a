"""`groupsim run`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from simulator.api import TIME_LIMIT_S, run
from simulator.cli.options import time_limit_option
from simulator.cli.page import html_option, write_page
from simulator.common.files import check_destination
from simulator.hosts.plugins import file_of
from simulator.report.terminal import print_json, print_lines, progress
from simulator.report.text import render
from simulator.scenario import bundled


@click.command("run", epilog="\b\nBundled scenarios:\n  " + "\n  ".join(bundled()))
@click.argument("scenario")
@click.option(
    "--assignor",
    "assignors",
    multiple=True,
    metavar="A",
    help="For every member: a built-in name, kafka-python:NAME, package.module:Class or "
    "file.py:Class. Repeat it for a list in order of preference.",
)
@click.option("--partitioner", metavar="P", help="The same for every producer.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="In place of the scenario's.")
@time_limit_option(TIME_LIMIT_S)
@click.option("--full", is_flag=True, help="Shorten neither the timeline nor the findings.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@html_option
@click.pass_context
def command(
    ctx: click.Context,
    scenario: str,
    assignors: tuple[str, ...],
    partitioner: str | None,
    seed: int | None,
    time_limit: float,
    full: bool,
    as_json: bool,
    html: Path | None,
) -> None:
    """Replay a scenario and judge it.

    SCENARIO is a YAML or JSON file, - for standard input, or the name of a bundled one.
    """
    check_destination(html, scenario, *map(file_of, [*assignors, partitioner or ""]))
    # What a plug-in prints must not end up inside the report.
    with progress("simulating"), redirect_stdout(sys.stderr):
        result = run(scenario, assignors, seed, partitioner=partitioner, time_limit=time_limit)
    write_page(html, result)
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(render(result, full=full))
    ctx.exit(0 if result.ok else 1)
