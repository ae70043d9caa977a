"""What every command needs to write safely: to the terminal, to a pipe and to files."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simulator.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console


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


def check_destination(path: str | Path | None, *inputs: str | None) -> None:
    """Refuse, before the long work, a path that cannot be written or is one of the inputs."""
    if not path:
        return
    if str(path) == "-":
        raise InputError("cannot write to -: the report goes to standard output, so name a file")
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    files = [read for read in inputs if read and Path(read).is_file()]
    if target.is_file() and any(map(target.samefile, files)):
        raise InputError(f"cannot write {path}: it is also an input, so choose another name")


def write_file(path: str | os.PathLike[str], text: str) -> None:
    """Replace a file with `text` in one step, so that a failure leaves it as it was."""
    data = text.encode(errors="backslashreplace")
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # A device or a pipe has no contents to protect.
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".groupsim-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # Renaming would overwrite a read-only file.
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
