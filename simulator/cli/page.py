"""The `--html` option of `run`, `compare` and `audit`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simulator.common.files import write_file
from simulator.report.terminal import note, progress

if TYPE_CHECKING:
    from simulator.report.html import Outcome


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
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
