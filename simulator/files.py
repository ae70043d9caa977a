"""Reading the text files that users give us."""

import sys
from os import PathLike
from pathlib import Path

from simulator.errors import InputError, Place
from simulator.limits import Limit

STANDARD_INPUT = "-"


def display_name(path: str | PathLike[str]) -> str:
    return "<stdin>" if path == STANDARD_INPUT else str(path)


def read_text(path: str | PathLike[str], limit: Limit) -> str:
    """The UTF-8 text of a file, or of standard input for `-`."""
    name = display_name(path)
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(limit.most + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit.most + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(name)) from None
    limit.check(len(data), Place(name))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(name, data.count(b"\n", 0, error.start) + 1)
        raise InputError("this is not UTF-8 text: save the file as UTF-8", place) from None
