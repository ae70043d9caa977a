"""The `--html` option of `run`, `compare` and `audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simulator.cli.output import note, progress, write_file
from simulator.errors import InputError

if TYPE_CHECKING:
    from simulator.report.html import Outcome


def _check_folder(ctx: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Find a mistyped folder before the long work, not after."""
    if path and not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    callback=_check_folder,
    metavar="FILE",
    help="Also write one self-contained page.",
)


def write_page(path: Path | None, outcome: "Outcome") -> None:
    if path is None:
        return
    from simulator.report.html import to_html

    with progress("drawing"), redirect_stdout(sys.stderr):
        page = to_html(outcome)
    write_file(path, page)
    note(f"wrote {path}")
