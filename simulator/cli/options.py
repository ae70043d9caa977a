"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from simulator.errors import InputError
from simulator.hosts.plugins import parse_arguments
from simulator.scenario.durations import parse_duration

Command = TypeVar("Command", bound=Callable[..., Any])

_SHORTEST_LIMIT_S, _LONGEST_LIMIT_S = 0.01, 86_400


def seconds(text: str) -> float:
    """A duration such as 30m, or a bare number of seconds."""
    return parse_duration(f"{text}s" if text.replace(".", "").isdecimal() else text) / 1_000


def _time_limit(text: str) -> float:
    if not _SHORTEST_LIMIT_S <= (limit := seconds(text)) <= _LONGEST_LIMIT_S:
        raise InputError("give from 10ms to 1d")
    return limit


def time_limit_option(default: float) -> Callable[[Command], Command]:
    return click.option(
        "--time-limit",
        type=_time_limit,
        default=f"{default:g}s",
        show_default=True,
        metavar="SECONDS",
        help="When one call into a plug-in counts as hanging.",
    )


jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Processes.  [default: one a core]"
)
classpath_option = click.option(
    "--classpath",
    multiple=True,
    metavar="JARS",
    help="Jars and folders for a java:CLASS, Kafka's own among them. May be repeated.",
)


def _pace(ctx: click.Context, option: click.Parameter, text: str | None) -> dict[str, str]:
    try:
        positional, keys = parse_arguments(f"({text or ''})")
    except InputError:
        positional, keys = (text,), {}
    if positional or not keys.keys() <= {"down", "every"}:
        raise click.BadParameter("write like down=2s,every=10s")
    for duration in keys.values():
        parse_duration(duration)
    return keys


pace_option = click.option(
    "--pace",
    callback=_pace,
    metavar="down=T,every=T",
    help="Of a rolling restart: how long each member is down (5s), and from one stop to the next "
    "(25s more).",
)
