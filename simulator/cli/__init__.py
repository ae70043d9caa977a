"""The `groupsim` command. A subcommand's module is loaded only when that command runs."""

import gc
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import click

from simulator.errors import InputError, unknown
from simulator.report.terminal import note

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

# Name -> (module, summary). The summaries are here so that `--help` imports no command.
COMMANDS = {
    "demo": ("demo", "Replay a rolling restart, then catch a broken assignor."),
    "run": ("run", "Replay a scenario and judge it."),
    "compare": ("compare", "Play one scenario under several strategies."),
    "size": ("size", "Find the fewest members that keep up."),
    "check": ("check", "Search for a scenario that breaks an assignor."),
    "import": ("import_", "Write a real consumer group as a scenario."),
    "audit": ("audit", "Judge a real consumer group as it stands."),
    "watch": ("watch", "Follow a live group, and say why it rebalances or falls behind."),
    "explain": ("explain", "Say why a group rebalanced, from brokers' or consumers' logs."),
    "keys": ("keys", "Show the skew of real keys, and what growing would move."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(unknown("command", cmd_name, COMMANDS))
        try:
            importlib.import_module("assignors")
        except ImportError as error:
            raise InputError(str(error)) from error
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name][0]}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _clean_endings(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _clean_endings(ctx):
            return super().invoke(ctx)


@contextmanager
def _clean_endings(ctx: click.Context) -> Iterator[None]:
    """click would end these with status 1, which here means that a rule is broken."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except InputError as error:
        _last_words(f"error: {error}")
        ctx.exit(BAD_INPUT)
    except (KeyboardInterrupt, click.Abort):
        _last_words("interrupted")
        ctx.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard(sys.stdout)
        _discard(sys.stderr)
        ctx.exit(PIPE_CLOSED)
    except OSError as error:
        _discard(sys.stdout)
        _last_words(f"error: {error}")
        ctx.exit(BAD_INPUT)
    except (click.ClickException, click.exceptions.Exit):
        raise
    except MemoryError:
        _last_words("error: out of memory")
        ctx.exit(BAD_INPUT)
    except Exception:
        _last_words(f"error: internal failure: {traceback.format_exc()}")
        ctx.exit(BAD_INPUT)


def _last_words(text: str) -> None:
    try:
        note(text)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Keep Python's last flush of a stream from failing again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kafka-assignors")
def groupsim() -> None:
    """Replay, check and audit Kafka consumer groups.

    Exit status: 0 the rules hold, 1 a rule is broken, 2 bad input or an internal failure.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `groupsim`, and exit with its status."""
    # A large group is millions of small objects with no cycles, which the collector would scan.
    gc.set_threshold(100_000)
    # Some supervisors start a command with a stream closed, which Python gives as None.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115
    # A name that the terminal's encoding lacks must not end a report half way.
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    groupsim(arguments, prog_name="groupsim")
