"""`groupsim run`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from simulator.api import TIME_LIMIT_S, run
from simulator.cli.options import classpath_option, time_limit_option
from simulator.cli.output import html_option, json_option, page_of, save_page
from simulator.common.files import check_destination
from simulator.hosts.calls import Calls
from simulator.hosts.plugins import file_of
from simulator.hosts.sandbox import sandboxed
from simulator.report.terminal import Line, print_json, print_lines, progress
from simulator.report.text import render
from simulator.result import Result
from simulator.scenario import bundled, load_scenario


@click.command("run", epilog="\b\nBundled scenarios:\n  " + "\n  ".join(bundled()))
@click.argument("scenario")
@click.option(
    "--assignor",
    "assignors",
    multiple=True,
    metavar="A",
    help="For every member: a built-in name, kafka-python:NAME, package.module:Class, "
    "file.py:Class or java:com.acme.Mine. Repeat it for a list in order of preference.",
)
@click.option("--partitioner", metavar="P", help="The same for every producer.")
@classpath_option
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="In place of the scenario's.")
@time_limit_option(TIME_LIMIT_S)
@click.option("--full", is_flag=True, help="Shorten neither the timeline nor the findings.")
@json_option
@html_option
@click.pass_context
def command(
    ctx: click.Context,
    scenario: str,
    assignors: tuple[str, ...],
    partitioner: str | None,
    classpath: tuple[str, ...],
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
    play = partial(
        run,
        load_scenario(scenario),
        assignors,
        seed,
        partitioner=partitioner,
        classpath=classpath,
        time_limit=time_limit,
    )
    with progress("simulating"):
        ok, report, page = sandboxed(partial(_reported, play, as_json, full, bool(html)))
    if html and page:
        save_page(html, page)
    if isinstance(report, dict):
        print_json(report)
    else:
        print_lines(report)
    ctx.exit(0 if ok else 1)


def _reported(
    play: Callable[..., Result], as_json: bool, full: bool, html: bool, calls: Calls
) -> tuple[bool, dict[str, Any] | list[Line], str | None]:
    """Only the report leaves the sandbox, since a trace is large."""
    result = play(calls=calls)
    report = result.to_json() if as_json else list(render(result, full=full))
    return result.ok, report, page_of(result) if html else None
