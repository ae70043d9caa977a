"""Keys, or whole records, from JSON Lines."""

import json
from collections.abc import Iterator
from itertools import islice
from os import PathLike

from simulator.errors import InputError, Place, quote
from simulator.keys.lines import CONSOLE_CONSUMER_REMARK, TITLE_LINES, Lines, Note, ignore

_MOST_RECORDS = 12_000


def read_records(path: str | PathLike[str]) -> list[tuple[object, object]]:
    """The first keys and values in JSON Lines of `{"key": ..., "value": ...}`."""
    lines = Lines(path, ignore)
    records = []
    for record in islice(filter(None, _json_objects(lines, ignore)), _MOST_RECORDS):
        if record.keys().isdisjoint(("key", "value")):
            raise lines.error('write each record as {"key": ..., "value": ...}')
        if type(key := record.get("key")) not in (str, int, type(None)):
            raise lines.error(f"the key is {quote(key)}, not text or an integer")
        records.append((key, record.get("value")))
    if not records:
        raise InputError("there are no records", Place(lines.name))
    return records


def from_field(lines: Lines, field: str, note: Note) -> Iterator[bytes | None]:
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
        elif at_top and titles < TITLE_LINES:
            titles += 1
        elif not CONSOLE_CONSUMER_REMARK.match(line):
            raise lines.error("expected a JSON object on each line")
    if at_top and titles:
        raise lines.error("expected a JSON object on each line")
