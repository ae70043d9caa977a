"""The inputs that `import`, `audit` and `watch` share."""

import sys
from collections.abc import Mapping

import click

from simulator.audit.result import Health
from simulator.audit.wording import name_skipped
from simulator.cli.options import Command
from simulator.common.files import STANDARD_INPUT
from simulator.errors import InputError, quote
from simulator.importers import Snapshot, add_racks, read_files, read_live
from simulator.importers.infer import Subscriptions
from simulator.report.terminal import progress
from simulator.scenario.durations import parse_duration


def _pairs(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [pair.strip().rpartition("=") for text in given for pair in text.split(",")]
    for key, _, rack in pairs:
        if not key or not rack or (option.name == "broker_rack" and not _is_broker_id(key)):
            raise click.BadParameter(f"write {option.metavar}, not {quote(','.join(given))}")
    return {key: rack for key, _, rack in pairs}


def _is_broker_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def duration(ctx: click.Context, option: click.Parameter, given: str | None) -> float | None:
    """An option's value in seconds."""
    try:
        return None if given is None else parse_duration(given) / 1000
    except InputError as error:
        raise click.BadParameter(error.message) from None


command_config_option = click.option(
    "--command-config", metavar="FILE", help="Client properties, for TLS and SASL."
)
all_groups_option = click.option(
    "--all-groups", is_flag=True, help="Every group, worst first, in a line each."
)
timeout_option = click.option(
    "--timeout",
    default="15s",
    show_default=True,
    metavar="DURATION",
    callback=duration,
    help="How long a live cluster may take for an answer.",
)
_INPUTS = [
    click.argument("files", nargs=-1, metavar="[FILE]..."),
    click.option("--bootstrap-server", metavar="HOST:PORT", help="Read a live cluster."),
    click.option("--group", "groups", metavar="GROUP", multiple=True, help="May be repeated."),
    command_config_option,
    timeout_option,
    click.option(
        "--sample",
        metavar="DURATION",
        callback=duration,
        help="Live: how long to sample the offsets. For files that hold them twice: the time "
        "between.",
    ),
    click.option(
        "--subscriptions",
        type=click.Choice(["alike", "owned"]),
        default="alike",
        show_default=True,
        help="For files: members subscribe to all the group's topics, or to those they read.",
    ),
    click.option(
        "--broker-rack", metavar="ID=RACK", multiple=True, callback=_pairs, help="May be repeated."
    ),
    click.option(
        "--member-rack",
        metavar="PATTERN=RACK",
        multiple=True,
        callback=_pairs,
        help="For members whose name or host matches, as in 10.0.1.*=a. May be repeated.",
    ),
]


def real_group_inputs(command: Command) -> Command:
    """Add the arguments that `read_snapshot` takes."""
    for add in reversed(_INPUTS):
        command = add(command)
    return command


def read_snapshot(
    files: tuple[str, ...],
    bootstrap_server: str | None,
    groups: tuple[str, ...],
    command_config: str | None,
    timeout: float,
    sample: float | None,
    subscriptions: Subscriptions,
    broker_rack: dict[str, str],
    member_rack: dict[str, str],
    longest_sample: float = 0,
    all_groups: bool = False,
) -> Snapshot:
    if all_groups and groups:
        raise click.UsageError("give --group or --all-groups, not both")
    live = bootstrap_server is not None
    if live and files:
        raise click.UsageError("give files or --bootstrap-server, not both")
    if command_config and not live:
        raise click.UsageError("--command-config needs --bootstrap-server")
    if not live and not files and sys.stdin.isatty():
        raise click.UsageError("give a file, pipe one in, or give --bootstrap-server and --group")
    with progress("Reading", total=1) as advance:
        if bootstrap_server is not None:
            snapshot = read_live(
                bootstrap_server,
                None if all_groups else groups,
                command_config=command_config,
                timeout=timeout,
                sample=sample,
                longest_sample=longest_sample,
                advance=advance,
            )
        else:
            paths = files or [STANDARD_INPUT]
            snapshot = read_files(
                paths, groups=groups, subscriptions=subscriptions, sample=sample, advance=advance
            )
    if not snapshot.groups:
        raise none_to_judge(snapshot.skipped)
    add_racks(snapshot, {int(broker): rack for broker, rack in broker_rack.items()}, member_rack)
    return snapshot


def none_to_judge(skipped: Mapping[str, str]) -> InputError:
    why = name_skipped(skipped) or "a group is listed only to those who may describe it"
    return InputError(f"found no group of consumers to judge ({why})")


def exit_status(status: Health, strict: bool) -> int:
    if strict:
        return {"healthy": 0, "warning": 1, "rebalancing": 3, "broken": 1}[status]
    return 1 if status == "broken" else 0
