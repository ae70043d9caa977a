"""Keys from a file: one a line, a CSV column, or a JSON Lines field."""

import re
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path

from simulator.errors import InputError, Place
from simulator.keys.columns import TABLE_RULE, from_column
from simulator.keys.json_lines import from_field
from simulator.keys.lines import CONSOLE_CONSUMER_REMARK, Lines, Note, ignore

_OPTION_FOR_SUFFIX = {".csv": "column", ".tsv": "column", ".jsonl": "field", ".ndjson": "field"}
_PROMPT = re.compile(
    r"(\(\S+\) )?(\[.*\]|\S+@\S+( \S+)? ?|\S*sh-[\d.]+|[~/]\S* ?|PS .*)?[$#%>] +\S"
)


def read_keys(
    path: str | PathLike[str],
    *,
    column: str | None = None,
    field: str | None = None,
    note: Note = ignore,
    advance: Callable[[int], object] = ignore,
) -> Iterator[bytes | None]:
    """Stream each record's key, or None where it has none. A `path` of "-" is standard input.

    `note` hears of lines taken for something other than keys; `advance`, of characters read.
    """
    lines = Lines(path, advance)
    if column is not None and field is not None:
        raise InputError("give --column for CSV or --field for JSON Lines, not both")
    if column is not None:
        return from_column(lines, column.strip(), note)
    if field is not None:
        return from_field(lines, field, note)
    if option := _OPTION_FOR_SUFFIX.get(Path(path).suffix.lower()):
        raise InputError(
            f"say which {option} holds the key with --{option} NAME "
            "(or pipe the file to `groupsim keys -` if each whole line is a key)",
            Place(lines.name),
        )
    return _from_lines(lines, note)


def _from_lines(lines: Lines, note: Note) -> Iterator[bytes]:
    keys = 0
    for key in filter(None, map(str.strip, lines)):
        if not keys and _PROMPT.match(key):
            # Not quoted in the note, since a command line may hold a password.
            note(str(lines.error("skipped a shell prompt or comment")))
        elif " " in key and CONSOLE_CONSUMER_REMARK.match(key):
            note(str(lines.error("skipped a remark by the console consumer")))
        else:
            if keys < 2:
                keys += 1
                _refuse_tables(key, lines)
            yield key.encode()


def _refuse_tables(line: str, lines: Lines) -> None:
    if "\t" in line:
        raise lines.error(
            "this line has a tab, so it holds more than a key: keep the keys alone with `cut -f`, "
            "or the console consumer's print.value=false, or add a heading and name its --column"
        )
    if TABLE_RULE.fullmatch(line):
        raise lines.error("this is a table with a heading: name the keys' --column")
