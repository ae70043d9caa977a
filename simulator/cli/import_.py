"""`groupsim import`."""

from math import isnan
from typing import Any, get_args

import click

from simulator.cli.real_groups import read_snapshot, real_group_inputs
from simulator.common.files import check_destination, write_file
from simulator.errors import InputError
from simulator.importers import scenario_data
from simulator.report.terminal import note, progress
from simulator.scenario import dump_scenario, parse_scenario
from simulator.scenario.settings import ClientKind

_SAMPLE_S = 12.0
"""Long enough to see two automatic commits, five seconds apart."""
_LONGEST_SAMPLE_S = 60.0
_HEADING = """A real group as it stood. Add events, or try:
  groupsim compare FILE --what-if rolling-restart"""


@click.command("import")
@real_group_inputs
@click.option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
@click.option(
    "--rate",
    type=click.FloatRange(0, 1e9, min_open=True),
    metavar="N",
    help="The records that one member can handle in a second, in place of what is measured.",
)
@click.option(
    "--client",
    type=click.Choice(get_args(ClientKind), case_sensitive=False),
    help="The members' client, in place of what is recognised.",
)
def command(
    output: str | None, rate: float | None, client: ClientKind | None, **inputs: Any
) -> None:
    """Write a real consumer group as a scenario, with its members, assignment, lag and traffic.

    It is read from a live cluster, which is sampled for 12s or more and left unchanged, or from
    FILEs or a pipe that hold the output of `kafka-consumer-groups.sh --describe`, `rpk group
    describe` and `kafka-topics.sh --describe`.
    """
    if rate is not None and isnan(rate):  # It passes every range.
        raise click.BadParameter("nan is not a number", param_hint="'--rate'")
    output = None if output == "-" else output
    check_destination(output, *inputs["files"], inputs["command_config"])
    if inputs["sample"] is None and inputs["bootstrap_server"] is not None:
        inputs |= {"sample": _SAMPLE_S, "longest_sample": 0 if rate else _LONGEST_SAMPLE_S}
    snapshot = read_snapshot(**inputs)
    with progress("Writing the scenario"):
        data, departures = scenario_data(snapshot, rate=rate, client=client)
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
