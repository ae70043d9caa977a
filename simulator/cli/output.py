"""The options that ask for a report in another form: `--json` and `--html`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from simulator.common.files import write_file
from simulator.report.terminal import note, progress

if TYPE_CHECKING:
    from simulator.report.html import Reportable


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, readable=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Also write one self-contained page.",
)


def write_page(path: Path | None, outcome: "Reportable") -> None:
    if path is not None:
        with progress("drawing"):
            page = page_of(outcome)
        save_page(path, page)


def page_of(outcome: "Reportable") -> str:
    from simulator.report.html import to_html

    return to_html(outcome)


def save_page(path: Path, page: str) -> None:
    write_file(path, page)
    note(f"wrote {path}")
