"""`groupsim watch`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import click

from simulator.cli.output import html_option, write_page
from simulator.cli.real_groups import command_config_option, duration, timeout_option
from simulator.common.files import check_destination, write_file
from simulator.common.wording import seconds as in_seconds
from simulator.report.terminal import note, print_json, print_lines
from simulator.report.watch import entry_line, render
from simulator.scenario import dump_scenario
from simulator.watch import Entry, watch
from simulator.watch.follow import EVERY_S, PATIENCE_S
from simulator.watch.replay import replay

_SHORTEST_S = 0.05
_HEADING = """What a real group went through. Replay it, or try other strategies on it:
  groupsim run FILE
  groupsim compare FILE"""


def _interval(ctx: click.Context, option: click.Parameter, given: str | None) -> float | None:
    seconds = duration(ctx, option, given)
    if seconds is not None and seconds < _SHORTEST_S:
        raise click.BadParameter("give at least 50ms")
    return seconds


@click.command("watch")
@click.option("--bootstrap-server", metavar="HOST:PORT", required=True)
@click.option("--group", metavar="GROUP", required=True)
@command_config_option
@timeout_option
@click.option(
    "--for", "seconds", metavar="DURATION", callback=_interval, help="By default, until Ctrl-C."
)
@click.option(
    "--every",
    default=f"{EVERY_S * 1_000:g}ms",
    show_default=True,
    metavar="DURATION",
    callback=_interval,
    help="How often to look. A large group is looked at less often.",
)
@click.option(
    "--patience",
    default=f"{PATIENCE_S:g}s",
    show_default=True,
    metavar="DURATION",
    callback=_interval,
    help="How long commits may stand still. A member may hold up a rebalance for a third of it.",
)
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object at the end.")
@html_option
@click.option("--output", "-o", metavar="SCENARIO", help="Write a scenario that replays it.")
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
    write_page(html, result)
    if output:
        data, departures = replay(result)
        write_file(output, dump_scenario(data, _HEADING))
        note("\n".join([*(f"note: {line}" for line in departures), f"wrote {output}"]))
    ctx.exit(int(not result.ok or (strict and result.status == "warning")))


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
