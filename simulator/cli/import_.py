"""`groupsim import`."""

from typing import Any

import click

from simulator.cli.real_groups import read_snapshot, real_group_inputs
from simulator.common.files import check_destination, write_file
from simulator.errors import InputError
from simulator.importers import scenario_data
from simulator.report.terminal import note, progress
from simulator.scenario import dump_scenario, parse_scenario

_HEADING = """A real group as it stood. Add events and producers, or try:
  groupsim compare FILE --what-if rolling-restart"""


@click.command("import")
@real_group_inputs
@click.option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
def command(output: str | None, **inputs: Any) -> None:
    """Write a real consumer group as a scenario, with its members, assignment and lag.

    It is read from a live cluster, which is left unchanged, or from FILEs or a pipe that hold
    the output of `kafka-consumer-groups.sh --describe` and `kafka-topics.sh --describe`.
    """
    output = None if output == "-" else output
    check_destination(output, *inputs["files"], inputs["command_config"])
    snapshot = read_snapshot(**inputs)
    with progress("Writing the scenario"):
        data, departures = scenario_data(snapshot)
        text = dump_scenario(data, _HEADING)
        try:
            parse_scenario(text)
        except InputError as error:
            raise InputError(f"cannot make a scenario of this: {error.message}") from None
    for line in (*snapshot.notes, *departures):
        note(f"note: {line}")
    if output:
        write_file(output, text)
    else:
        click.echo(text.encode(), nl=False)
