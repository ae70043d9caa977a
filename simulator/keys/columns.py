"""Keys from a column of CSV, or of a table that a SQL shell has printed."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from simulator import limits
from simulator.errors import InputError, Place, quote, unknown
from simulator.keys.lines import TITLE_LINES, Lines, Note

_AS_TEXT = "if a spreadsheet made it of a whole number, export the column as text"
_DELIMITERS = ",;\t|"
TABLE_RULE = re.compile(r"(?=.*[-=]{3})[-+|=: ]++")
_TABLE_END = re.compile(r"\(\d+ rows?( affected)?\)|Time: [\d.]+ ms.*|\d+ rows? in set.*|\+[-+]+")
# 7.0, 1.2E+15 and 1,234,567. Four numbers with points between are more likely an IP address.
_REFORMATTED_INTEGER = re.compile(
    r"-?(?:[0-9]++\.0++|[0-9](?:\.[0-9]++)?E\+[0-9]++"
    r"|[1-9][0-9]{0,2}(?:(?:[,' \xa0\u202f][0-9]{3})++|(?:\.[0-9]{3}){1,2}))"
)


def from_column(lines: Lines, column: str, note: Note) -> Iterator[bytes | None]:
    # The key may sit beside a large payload. The csv module has only this process-wide setting.
    csv.field_size_limit(max(csv.field_size_limit(), limits.KEY_LINE.most))
    rest = iter(lines)
    header, delimiter = _find_header(lines, rest, column)
    index = _column_index(lines, header, column)
    rest = _without_table_marks(rest)
    if delimiter != "\t":  # indentation would hide an opening quote
        rest = (line.strip() + "\n" for line in rest)
    noted = False
    try:
        for row in csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True):
            key = row[index].strip() if index < len(row) else ""
            if not key and not "".join(row).strip():
                continue
            if len(row) <= index or (len(row) > len(header) and any(row[len(header) :])):
                raise lines.error(f"the header has {len(header)} cells and this row {len(row)}")
            if key != header[index] or [cell.strip() for cell in row] != header:
                if not noted and _REFORMATTED_INTEGER.fullmatch(key):
                    noted = True
                    note(str(lines.error(f"{quote(key)} is hashed as written: {_AS_TEXT}")))
                yield key.encode() or None
    except csv.Error as error:
        raise lines.error(f"broken CSV, probably a stray or unclosed quote ({error})") from None


def _without_table_marks(rest: Iterator[str]) -> Iterator[str]:
    """SQL shells and Markdown rule off the header. The shells also close the table."""
    first = next(rest, "")
    if not TABLE_RULE.fullmatch(first.strip()):
        return chain([first], rest)
    return (line for line in rest if not _TABLE_END.fullmatch(line.strip()))


def _find_header(lines: Lines, rest: Iterator[str], column: str) -> tuple[list[str], str]:
    """Read up to the first line that names the column, and return its cells and delimiter."""
    widest: list[str] = []
    for line in islice(filter(str.strip, rest), TITLE_LINES):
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
