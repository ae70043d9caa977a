"""`groupsim size`."""

from typing import get_args

import click

from simulator.api import TIME_LIMIT_S
from simulator.cli.options import classpath_option, jobs_option, pace_option, time_limit_option
from simulator.cli.output import json_option
from simulator.report.size import render
from simulator.report.terminal import print_json, print_lines, progress
from simulator.scenario.settings import OrderBy
from simulator.size import size


@click.command("size")
@click.argument("scenario")
@click.option("--traffic", type=float, default=1, metavar="N", help="Times the scenario's traffic.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="Handlers at once in every member, in place of the scenario's.",
)
@click.option(
    "--order-by",
    type=click.Choice(get_args(OrderBy), case_sensitive=False),
    help="What stays in order, in place of the scenario's. With key, handlers share a partition.",
)
@click.option("--assignor", metavar="A", help="In place of the scenario's, as for run.")
@classpath_option
@pace_option
@jobs_option
@time_limit_option(TIME_LIMIT_S)
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    scenario: str,
    traffic: float,
    concurrency: int | None,
    order_by: OrderBy | None,
    assignor: str | None,
    classpath: tuple[str, ...],
    pace: dict[str, str],
    jobs: int | None,
    time_limit: float,
    as_json: bool,
) -> None:
    """Find the fewest members that keep up: as they are, through a deploy and with one lost.

    SCENARIO is a YAML or JSON file, - for standard input, or the name of a bundled one. It needs
    producers, and the members' rate.

    Exit status: 1 only if the assignor breaks a rule.
    """
    with progress("sizing"):
        sizing = size(
            scenario,
            assignor,
            traffic=traffic,
            concurrency=concurrency,
            order_by=order_by,
            pace=pace,
            classpath=classpath,
            time_limit=time_limit,
            jobs=jobs,
        )
    if as_json:
        print_json(sizing.to_json())
    else:
        print_lines(render(sizing))
    ctx.exit(0 if sizing.ok else 1)
