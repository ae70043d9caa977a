"""`groupsim audit`."""

from pathlib import Path
from typing import Any

import click

from simulator.audit import audit
from simulator.audit.offsets import MAX_LAG
from simulator.cli.output import html_option, json_option, write_page
from simulator.cli.real_groups import (
    all_groups_option,
    exit_status,
    read_snapshot,
    real_group_inputs,
)
from simulator.common.files import check_destination
from simulator.report.audit import print_audit
from simulator.report.overview import print_overview
from simulator.report.terminal import console, note, print_json, progress


@click.command("audit")
@real_group_inputs
@all_groups_option
@json_option
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings, and 3 in mid-rebalance.")
@click.option(
    "--max-lag",
    type=click.IntRange(min=1),
    default=MAX_LAG,
    show_default=True,
    metavar="N",
    help="A partition with this many records waiting is far behind.",
)
@html_option
@click.pass_context
def command(
    ctx: click.Context,
    /,
    as_json: bool,
    strict: bool,
    max_lag: int,
    all_groups: bool,
    html: Path | None,
    **inputs: Any,
) -> None:
    """Judge a real consumer group as it stands. Takes the same inputs as `import`.

    Exit status: 1 if a group is broken, 2 on bad input, otherwise 0.
    """
    check_destination(html, *inputs["files"], inputs["command_config"])
    snapshot = read_snapshot(**inputs, all_groups=all_groups)
    with progress("Judging"):
        result = audit(snapshot, max_lag=max_lag)
    if all_groups:
        result = result.worst_first()
    for line in result.notes:
        note(f"note: {line}")
    write_page(html, result)
    if as_json:
        print_json(result.to_json())
    elif all_groups:
        print_overview(result)
    else:
        print_audit(result, console())
    ctx.exit(exit_status(result.status, strict))
