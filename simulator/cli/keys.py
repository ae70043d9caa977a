"""`groupsim keys`."""

from dataclasses import asdict
from pathlib import Path

import click

from simulator.cli.output import json_option
from simulator.keys import analyse_keys, read_keys
from simulator.keys.analysis import HASH_NAMES
from simulator.report.keys import render
from simulator.report.terminal import console, note, print_json, progress


@click.command("keys")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--partitions", type=int, required=True, metavar="N", help="The topic's count today.")
@click.option("--column", metavar="NAME", help="Read CSV, and take the key from this column.")
@click.option("--field", metavar="PATH", help="Read JSON Lines, and take this field: id, order.id.")
@click.option(
    "--hash",
    "hash_name",
    type=click.Choice(HASH_NAMES, case_sensitive=False),
    default="murmur2",
    help="How the producers place keys: murmur2 (Java and kafka-python; the default), "
    "crc32 (librdkafka) or id-mod.",
)
@click.option(
    "--grow-to",
    type=int,
    multiple=True,
    metavar="N",
    help="A larger count to try; repeatable. By default, half as many again and double.",
)
@click.option("--top", default=10, show_default=True, metavar="N", help="Hottest keys to list.")
@json_option
def command(
    file: str,
    partitions: int,
    column: str | None,
    field: str | None,
    hash_name: str,
    grow_to: tuple[int, ...],
    top: int,
    as_json: bool,
) -> None:
    """Show the skew of real keys, and what growing the topic would move.

    FILE holds one record's key on each line, or is CSV or JSON Lines. Use - for standard input.
    """
    size = 0 if file == "-" else Path(file).stat().st_size
    with progress("reading keys", size or None) as advance:
        keys = read_keys(file, column=column, field=field, note=note, advance=advance)
        report = analyse_keys(keys, partitions, hash=hash_name, grow_to=grow_to, top=top)
    if as_json:
        print_json(asdict(report))
    else:
        console().print(render(report))
