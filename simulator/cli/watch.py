"""`groupsim watch`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

import click

from simulator.cli.diagnosis import diagnosis_options, finish, interval
from simulator.cli.output import write_page
from simulator.cli.real_groups import (
    all_groups_option,
    command_config_option,
    exit_status,
    none_to_judge,
    timeout_option,
)
from simulator.common.files import check_destination
from simulator.common.wording import seconds as in_seconds
from simulator.report.diagnosis import entry_line
from simulator.report.terminal import note, print_json, print_lines
from simulator.report.watch import render, render_all
from simulator.watch import ClusterWatch, Entry, Watch, watch, watch_all
from simulator.watch.follow import EVERY_S


@click.command("watch")
@click.option("--bootstrap-server", metavar="HOST:PORT", required=True)
@click.option("--group", metavar="GROUP")
@all_groups_option
@command_config_option
@timeout_option
@click.option(
    "--for", "seconds", metavar="DURATION", callback=interval, help="By default, until Ctrl-C."
)
@click.option(
    "--every",
    default=f"{EVERY_S * 1_000:g}ms",
    show_default=True,
    metavar="DURATION",
    callback=interval,
    help="How often to ask. It asks less often about a large group or cluster.",
)
@diagnosis_options
@click.pass_context
def command(
    ctx: click.Context,
    bootstrap_server: str,
    group: str | None,
    all_groups: bool,
    command_config: str | None,
    timeout: float,
    seconds: float | None,
    every: float,
    patience: float,
    strict: bool,
    as_json: bool,
    html: Path | None,
    output: str | None,
) -> None:
    """Follow a live consumer group, and say why it rebalances or falls behind.

    It only describes and lists, with the permissions that `audit` needs.

    Exit status: 1 if a group is broken, 2 on bad input, otherwise 0.
    """
    if all_groups == (group is not None):
        raise click.UsageError("give either --group or --all-groups")
    if all_groups and output:
        raise click.UsageError("a scenario replays one group: give --output with --group")
    check_destination(html, command_config)
    check_destination(output, command_config)
    announced = False

    def tell(entry: Entry, prefix: str = "") -> None:
        nonlocal announced
        if not announced:
            until = f"for {in_seconds(round(seconds * 1_000))}" if seconds else "until Ctrl-C"
            note(f"watching {until}; what takes under {every:g}s may pass unseen")
            announced = True
        # Of a whole cluster, only changes are worth a line.
        if all_groups and entry.kind in ("start", "lag"):
            return
        line = entry_line(
            entry._replace(text=prefix + entry.text), time.time() - entry.at_ms / 1_000
        )
        if as_json:
            note(line.text)
        else:
            print_lines([line])

    result: Watch | ClusterWatch
    with _until_signalled() as stop:
        options: dict[str, Any] = {"seconds": seconds, "every": every, "patience": patience}
        options |= {"command_config": command_config, "timeout": timeout, "stop": stop}
        if group is None:
            result = watch_all(
                bootstrap_server, on_entry=lambda name, entry: tell(entry, f"{name}: "), **options
            )
            if not result.watches:
                raise none_to_judge(result.skipped)
        else:
            result = watch(bootstrap_server, group, on_entry=tell, **options)
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(render(result) if isinstance(result, Watch) else render_all(result))
    if isinstance(result, Watch):
        finish(ctx, result, result.status, strict, html, output)
    write_page(html, result)
    ctx.exit(exit_status(result.status, strict))


@contextmanager
def _until_signalled() -> Iterator[Event]:
    """The first Ctrl-C or SIGTERM ends the watch in good order, and a second ends the command."""
    stop = Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def end(*_: object) -> None:
        restore()
        # The main thread may hold the event's lock, and this handler runs on that thread.
        Thread(target=stop.set).start()

    for number in usual:
        signal.signal(number, end)
    try:
        yield stop
    finally:
        restore()
