"""The options and the ending that `watch` and `explain` share."""

from pathlib import Path

import click

from simulator.audit.result import Health
from simulator.cli.options import Command
from simulator.cli.output import html_option, write_page
from simulator.cli.real_groups import duration, exit_status
from simulator.common.files import write_file
from simulator.diagnosis import Diagnosis
from simulator.diagnosis.rules import PATIENCE_S
from simulator.report.terminal import note

_SHORTEST_S = 0.05
_HEADING = """What a real group went through. Replay it, or try other strategies on it:
  groupsim run FILE
  groupsim compare FILE"""


def interval(ctx: click.Context, option: click.Parameter, given: str | None) -> float | None:
    seconds = duration(ctx, option, given)
    if seconds is not None and seconds < _SHORTEST_S:
        raise click.BadParameter("give at least 50ms")
    return seconds


_OPTIONS = [
    click.option(
        "--patience",
        default=f"{PATIENCE_S:g}s",
        show_default=True,
        metavar="DURATION",
        callback=interval,
        help="How long a group may stand still. One member may hold it up for a third of that.",
    ),
    click.option("--strict", is_flag=True, help="Exit with 1 on warnings too."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object at the end."),
    html_option,
    click.option("--output", "-o", metavar="SCENARIO", help="Write a scenario that replays it."),
]


def diagnosis_options(command: Command) -> Command:
    for add in reversed(_OPTIONS):
        command = add(command)
    return command


def finish(
    ctx: click.Context,
    diagnosis: Diagnosis,
    status: Health,
    strict: bool,
    html: Path | None,
    output: str | None,
) -> None:
    """Write the page and the scenario, and exit."""
    write_page(html, diagnosis)
    if output:
        from simulator.diagnosis.replay import replay
        from simulator.scenario import dump_scenario

        data, departures = replay(diagnosis)
        write_file(output, dump_scenario(data, _HEADING))
        note("\n".join([*(f"note: {line}" for line in departures), f"wrote {output}"]))
    ctx.exit(exit_status(status, strict))
