"""Keys from a file: one a line, a CSV column, or a JSON Lines field."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from simulator import limits
from simulator.errors import InputError, Place, quote, unknown
from simulator.keys.lines import Lines

Note: TypeAlias = Callable[[str], object]

_TITLE_LINES = 50
_MOST_RECORDS = 12_000
_DELIMITERS = ",;\t|"
_OPTION_FOR_SUFFIX = {".csv": "column", ".tsv": "column", ".jsonl": "field", ".ndjson": "field"}
_PROMPT = re.compile(
    r"(\(\S+\) )?(\[.*\]|\S+@\S+( \S+)? ?|\S*sh-[\d.]+|[~/]\S* ?|PS .*)?[$#%>] +\S"
)
_TABLE_RULE = re.compile(r"(?=.*[-=]{3})[-+|=: ]++")
_TABLE_END = re.compile(r"\(\d+ rows?( affected)?\)|Time: [\d.]+ ms.*|\d+ rows? in set.*|\+[-+]+")
_REFORMATTED_INTEGER = re.compile(r"-?[0-9]+\.0+|-?[0-9](\.[0-9]+)?E\+[0-9]+")
_CONSOLE_CONSUMER_REMARK = re.compile(
    r"Processed a total of \d+ messages$"
    r"|Option --\S+ is deprecated |The consumer rebalance protocol "
)


def _ignore(_: object) -> None:
    pass


def read_keys(
    path: str | PathLike[str],
    *,
    column: str | None = None,
    field: str | None = None,
    note: Note = _ignore,
    advance: Callable[[int], object] = _ignore,
) -> Iterator[bytes | None]:
    """Stream each record's key, or None where it has none. A `path` of "-" is standard input.

    `note` hears of lines taken for something other than keys; `advance`, of characters read.
    """
    lines = Lines(path, advance)
    if column is not None and field is not None:
        raise InputError("give --column for CSV or --field for JSON Lines, not both")
    if column is not None:
        return _from_column(lines, column.strip(), note)
    if field is not None:
        return _from_field(lines, field, note)
    if option := _OPTION_FOR_SUFFIX.get(Path(path).suffix.lower()):
        raise InputError(
            f"say which {option} holds the key with --{option} NAME "
            "(or pipe the file to `groupsim keys -` if each whole line is a key)",
            Place(lines.name),
        )
    return _from_lines(lines, note)


def read_records(path: str | PathLike[str]) -> list[tuple[object, object]]:
    """The first keys and values in JSON Lines of `{"key": ..., "value": ...}`."""
    lines = Lines(path, _ignore)
    records = []
    for record in islice(filter(None, _json_objects(lines, _ignore)), _MOST_RECORDS):
        if record.keys().isdisjoint(("key", "value")):
            raise lines.error('write each record as {"key": ..., "value": ...}')
        if type(key := record.get("key")) not in (str, int, type(None)):
            raise lines.error(f"the key is {quote(key)}, not text or an integer")
        records.append((key, record.get("value")))
    if not records:
        raise InputError("there are no records", Place(lines.name))
    return records


def _from_lines(lines: Lines, note: Note) -> Iterator[bytes]:
    keys = 0
    for key in filter(None, map(str.strip, lines)):
        if not keys and _PROMPT.match(key):
            # Not quoted in the note, since a command line may hold a password.
            note(str(lines.error("skipped a shell prompt or comment")))
        elif " " in key and _CONSOLE_CONSUMER_REMARK.match(key):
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
    if _TABLE_RULE.fullmatch(line):
        raise lines.error("this is a table with a heading: name the keys' --column")


def _from_column(lines: Lines, column: str, note: Note) -> Iterator[bytes | None]:
    # The key may sit beside a large payload. The csv module has only this process-wide setting.
    csv.field_size_limit(max(csv.field_size_limit(), limits.KEY_LINE.most))
    rest = iter(lines)
    header, delimiter = _find_header(lines, rest, column)
    index = _column_index(lines, header, column)
    rest = _without_table_marks(rest)
    if delimiter != "\t":  # indentation would hide an opening quote
        rest = (line.strip() + "\n" for line in rest)
    first = True
    try:
        for row in csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True):
            key = row[index].strip() if index < len(row) else ""
            if not key and not "".join(row).strip():
                continue
            if len(row) <= index or (len(row) > len(header) and any(row[len(header) :])):
                raise lines.error(f"the header has {len(header)} cells and this row {len(row)}")
            if key != header[index] or [cell.strip() for cell in row] != header:
                if first and key:
                    first = False
                    _note_if_reformatted(key, lines, note)
                yield key.encode() or None
    except csv.Error as error:
        raise lines.error(f"broken CSV, probably a stray or unclosed quote ({error})") from None


def _without_table_marks(rest: Iterator[str]) -> Iterator[str]:
    """SQL shells and Markdown rule off the header. The shells also close the table."""
    first = next(rest, "")
    if not _TABLE_RULE.fullmatch(first.strip()):
        return chain([first], rest)
    return (line for line in rest if not _TABLE_END.fullmatch(line.strip()))


def _note_if_reformatted(key: str, lines: Lines, note: Note) -> None:
    if _REFORMATTED_INTEGER.fullmatch(key):
        advice = "if a spreadsheet made it of a whole number, export the column as text"
        note(str(lines.error(f"{quote(key)} is hashed as written: {advice}")))


def _find_header(lines: Lines, rest: Iterator[str], column: str) -> tuple[list[str], str]:
    """Read up to the first line that names the column, and return its cells and delimiter."""
    widest: list[str] = []
    for line in islice(filter(str.strip, rest), _TITLE_LINES):
        if line.lstrip().startswith("$ "):  # a command line, which no error may repeat
            continue
        readings = [(_cells(line, delimiter), delimiter) for delimiter in _DELIMITERS]
        for cells, delimiter in sorted(readings, key=lambda reading: -len(reading[0])):
            if column.casefold() in map(str.casefold, cells):
                return cells, delimiter
            widest = max(widest, list(filter(None, cells)), key=len)
    raise InputError(unknown("column", column, widest), Place(lines.name))


def _cells(line: str, delimiter: str) -> list[str]:
    line = line if delimiter == "\t" else line.strip()
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _column_index(lines: Lines, header: list[str], column: str) -> int:
    exact = [index for index, name in enumerate(header) if name == column]
    alike = [index for index, name in enumerate(header) if name.casefold() == column.casefold()]
    if len(exact or alike) > 1:
        raise lines.error(f"more than one column is called {quote(column)}")
    return (exact or alike)[0]


def _from_field(lines: Lines, field: str, note: Note) -> Iterator[bytes | None]:
    path, any_key = field.split("."), False
    first: dict[str, object] | None = None
    for record in _json_objects(lines, note):
        first = first or record
        found: object = record
        if field in record:  # a flattened export writes the dots into the name
            found = record[field]
        else:
            for name in path:
                found = found.get(name) if isinstance(found, dict) else None
        if found is None:
            yield None
            continue
        if type(found) not in (str, int):
            raise lines.error(f"field {quote(field)} holds {quote(found)}, not text or an integer")
        any_key = True
        yield str(found).encode(errors="replace")  # as Java encodes half a surrogate pair
    if first is not None and not any_key:
        raise InputError(
            f"field {quote(field)} is missing or null in every record; "
            f"the first has {quote(list(first))}",
            Place(lines.name),
        )


def _json_objects(lines: Lines, note: Note) -> Iterator[dict[str, object]]:
    titles, at_top = 0, True
    for line in filter(None, map(str.strip, lines)):
        if line.startswith("{"):
            if at_top and titles:
                note(f"{lines.name}: skipped {titles} line(s) above the first JSON object")
            at_top = False
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = error.msg if isinstance(error, json.JSONDecodeError) else "too large"
                raise lines.error(f"not one whole JSON object on a line ({reason})") from None
        elif line == "null":  # as the console consumer prints a tombstone
            yield {}
        elif line.startswith("[{") or line == "[":
            raise lines.error("this is a JSON array; `jq -c '.[]'` turns it into JSON Lines")
        elif at_top and titles < _TITLE_LINES:
            titles += 1
        elif not _CONSOLE_CONSUMER_REMARK.match(line):
            raise lines.error("expected a JSON object on each line")
    if at_top and titles:
        raise lines.error("expected a JSON object on each line")
