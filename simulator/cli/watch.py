"""`groupsim watch`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import click

from simulator.cli.diagnosis import diagnosis_options, finish, interval
from simulator.cli.real_groups import command_config_option, timeout_option
from simulator.common.files import check_destination
from simulator.common.wording import seconds as in_seconds
from simulator.report.diagnosis import entry_line
from simulator.report.terminal import note, print_json, print_lines
from simulator.report.watch import render
from simulator.watch import Entry, watch
from simulator.watch.follow import EVERY_S


@click.command("watch")
@click.option("--bootstrap-server", metavar="HOST:PORT", required=True)
@click.option("--group", metavar="GROUP", required=True)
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
    help="How often to look. A large group is looked at less often.",
)
@diagnosis_options
@click.pass_context
def command(
    ctx: click.Context,
    bootstrap_server: str,
    group: str,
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

    Exit status: 1 if the group is broken, 2 on bad input, otherwise 0.
    """
    check_destination(html, command_config)
    check_destination(output, command_config)

    def tell(entry: Entry) -> None:
        if entry.kind == "start":
            until = f"for {in_seconds(round(seconds * 1_000))}" if seconds else "until Ctrl-C"
            note(f"watching {until}; what takes under {every:g}s may pass unseen")
        line = entry_line(entry, time.time() - entry.at_ms / 1_000)
        if as_json:
            note(line.text)
        else:
            print_lines([line])

    with _until_signalled() as stop:
        result = watch(
            bootstrap_server,
            group,
            seconds=seconds,
            every=every,
            patience=patience,
            command_config=command_config,
            timeout=timeout,
            on_entry=tell,
            stop=stop,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(render(result))
    finish(ctx, result, result.status, strict, html, output)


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
