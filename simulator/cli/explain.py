"""`groupsim explain`."""

import sys
from pathlib import Path

import click

from simulator.cli.diagnosis import diagnosis_options, finish
from simulator.common.files import STANDARD_INPUT, check_destination
from simulator.explain import explain
from simulator.report.explain import render
from simulator.report.terminal import print_json, print_lines, progress


@click.command("explain")
@click.argument("logs", nargs=-1, metavar="[LOG]...")
@click.option("--group", metavar="GROUP", help="By default all, with the timeline of the worst.")
@diagnosis_options
@click.pass_context
def command(
    ctx: click.Context,
    logs: tuple[str, ...],
    group: str | None,
    patience: float,
    strict: bool,
    as_json: bool,
    html: Path | None,
    output: str | None,
) -> None:
    """Say why a group rebalanced, from its coordinator's log, its consumers' logs, or both.

    A log may be compressed with gzip. Without LOG, or for -, it reads standard input.

    Exit status: 1 if a group is broken, 2 on bad input, otherwise 0.
    """
    if not logs and sys.stdin.isatty():
        raise click.UsageError("give a broker's server.log or a consumer's log, or pipe one in")
    check_destination(html, *logs)
    check_destination(output, *logs)
    with progress("Reading"):
        result = explain(logs or [STANDARD_INPUT], group=group, patience=patience)
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(render(result))
    finish(ctx, result.worst, result.worst.status, strict, html, output)
