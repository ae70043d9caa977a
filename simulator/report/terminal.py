"""Writing to a terminal or a pipe, so that users' text stays text."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from textwrap import wrap
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import click

if TYPE_CHECKING:
    from rich.console import Console

Tone: TypeAlias = Literal["plain", "strong", "faint", "good", "warning", "bad"]

_WIDTH = 100
_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green", "bold": True},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red", "bold": True},
}


class Line(NamedTuple):
    text: str = ""
    tone: Tone = "plain"


def wrapped(text: str, indent: str = "") -> Iterator[Line]:
    lines = wrap(text, _WIDTH - len(indent), break_on_hyphens=False, break_long_words=False)
    return (Line(indent + line) for line in lines)


def print_lines(lines: Iterable[Line]) -> None:
    click.echo("\n".join(click.style(safe(text), **_STYLES[tone]) for text, tone in lines))


def safe(text: object) -> str:
    """Users' text on one line, with anything that a terminal would obey shown as an escape."""
    plain = str(text)
    if plain.isprintable():
        return plain
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in plain)


def note(text: str) -> None:
    """Tell the user something on standard error."""
    click.echo("\n".join(map(safe, text.split("\n"))), err=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2 if sys.stdout.isatty() else None))


def console(*, stderr: bool = False) -> "Console":
    """A rich console that reads no markup in strings. Pass users' text through `safe` first."""
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else 120
    return Plain(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Show a passing bar if standard error is a terminal. Yields `advance(steps=1)`."""
    if not sys.stderr.isatty():
        yield lambda steps=1: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(safe(what)), total=total)
        yield lambda steps=1: bar.advance(task, steps)
