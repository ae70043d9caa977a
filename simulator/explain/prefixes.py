"""What loggers and log collectors put around a message: JSON, the time, the pod's name."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

DAY_MS = 86_400_000
_LAST_MS = 100 * 365 * DAY_MS

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_CLOCK = r"(?P<minute>\d\d?:\d\d):(?P<second>[0-5]\d)(?:[.,:](?P<fraction>\d{1,3})\d*)?"
_ZONE = r"(?P<zone>Z| UTC| ?[+-][01]\d:?\d\d)?"
_DATED = re.compile(rf"(?P<date>(?:20)?\d\d[-/]\d\d[-/]\d\d)[T ]{_CLOCK}{_ZONE}", re.ASCII)
_EPOCH = re.compile(r"%\d\|(\d{10}\.\d+)\|", re.ASCII)  # librdkafka's own.
_DAY_FIRST = re.compile(rf"(?P<day>\d\d)[ -]{_MONTH}[ -](?P<year>20\d\d) {_CLOCK}", re.ASCII)
_MONTH_FIRST = re.compile(
    rf"{_MONTH} +(?P<day>\d\d?),? (?:(?P<year>20\d\d) (?:@ )?)?{_CLOCK}", re.ASCII
)
_UNDATED = re.compile(rf"(?<![\w:]){_CLOCK}(?P<half> [AP]M\b)?", re.ASCII)

_ORIGIN = re.compile(
    r"\[pod/(?P<kubectl>[^/\]]+)/"
    r"|(?P<compose>[A-Za-z][\w.-]*[-_]\w+) +\| "
    r"|(?P<stern>[a-z][a-z0-9-]*-[a-z0-9]+) [a-z][a-z0-9-]* "
    r"|(?P<grep>[\w./-]+\.(?:log|out|txt))[\w.-]*:"
    r"|(?:\w{3} [ \d]\d [\d:.]{8,15}|[\d-]{10}T[\d:.+-]{8,21}) "
    r"(?P<journal>[\w.-]+ [\w@.-]+)\[\d+\]: "
)
_TIME_KEYS = (
    "@timestamp",
    "timestamp",
    "time",
    "ts",
    "asctime",
    "timeMillis",
    "instant",
    "__REALTIME_TIMESTAMP",
)
_MESSAGE_KEYS = ("message", "msg", "log", "MESSAGE", "textPayload", "line", "event", "body")
_ORIGIN_KEYS = ("pod_name", "pod", "container_name", "hostname", "host", "_HOSTNAME")
_NESTED_KEYS = ("kubernetes", "resource", "labels")


def unwrap(line: str) -> tuple[str, int | None, str]:
    """A line of JSON as its message, its time and its origin. Any other line is its own message."""
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    if 'roup ""' in line:  # librdkafka's, in a cell of CSV.
        line = line.replace('""', '"')
    if not line.endswith(("}", "},")) or (start := line.find('{"')) < 0:
        return line, None, ""
    try:
        record = json.loads(line[start:].rstrip(","))
    except (ValueError, RecursionError):
        return line, None, ""
    if not (message := next(_texts(record, _MESSAGE_KEYS), None)):
        return line, None, ""
    message, at_ms, origin = unwrap(message.strip())  # Docker wraps a program's own JSON.
    times = (_json_time(record[key]) for key in _TIME_KEYS if key in record)
    at_ms = at_ms or next(filter(None, times), None)
    return message, at_ms, origin_of(line) or next(_origins(record), origin)


def _texts(record: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[str]:
    return (record[key] for key in keys if isinstance(record.get(key), str))


def _origins(record: Mapping[str, Any]) -> Iterator[str]:
    for key in _NESTED_KEYS:
        if isinstance(record.get(key), dict):
            yield from _origins(record[key])
    yield from _texts(record, _ORIGIN_KEYS)


def _json_time(value: object) -> int | None:
    if isinstance(value, dict):  # Log4j's instant.
        whole, nanos = value.get("epochSecond"), value.get("nanoOfSecond", 0)
        value = whole * 10**9 + nanos if type(whole) is int and type(nanos) is int else None
    if isinstance(value, str):
        if not re.fullmatch(r"[0-9]{10,19}(\.[0-9]+)?", value):
            return dated_time(value)
        value = float(value)
    if not isinstance(value, int | float) or not 10**9 <= value < 10**19:
        return None
    # Since the epoch, in seconds or in thousandths, millionths or billionths of one.
    while value >= 10**10:
        value /= 1_000
    return round(1_000 * value) if 1_000 * value < _LAST_MS else None


def origin_of(line: str) -> str:
    """The pod, container or host that a collector has put in front of a line."""
    match = _ORIGIN.match(line)
    return match[match.lastgroup] if match and match.lastgroup else ""


def dated_time(prefix: str) -> int | None:
    """Milliseconds since the epoch. A time without a zone is local."""
    if match := _DATED.search(prefix):
        date, minute, second, fraction, zone = match.groups()
        start_ms = _minute_ms(date, minute, zone)
    elif match := _EPOCH.search(prefix):
        return _json_time(match[1])
    elif match := _DAY_FIRST.search(prefix) or _MONTH_FIRST.search(prefix):
        month, today = _MONTHS.index(match["month"]) + 1, time.localtime()
        year = match["year"] or today.tm_year - (month > today.tm_mon)
        second, fraction = match.group("second", "fraction")
        start_ms = _minute_ms(f"{year}-{month:02}-{match['day']:0>2}", match["minute"], None)
    else:
        return None
    return start_ms and start_ms + _into_minute_ms(second, fraction)


def undated_time(prefix: str, previous_ms: int | None) -> int | None:
    """A time of day, on the day that brings it closest to the line before."""
    if not (match := _UNDATED.search(prefix)):
        return None
    if not (start_ms := _minute_ms("1970-02-01", match["minute"], None)):
        return None
    at_ms = start_ms + _into_minute_ms(match["second"], match["fraction"])
    if match["half"] and (match["half"] == " PM") != match["minute"].startswith("12"):
        at_ms += DAY_MS // 2
    return at_ms + DAY_MS * round(((previous_ms or at_ms) - at_ms) / DAY_MS)


def _into_minute_ms(second: str, fraction: str | None) -> int:
    return int(second + (fraction or "").ljust(3, "0"))


@lru_cache(maxsize=1_024)
def _minute_ms(date: str, minute: str, zone: str | None) -> int | None:
    zone = (zone or "").strip().replace("UTC", "Z")
    date = date.replace("/", "-") if len(date) == 10 else "20" + date.replace("/", "-")
    try:
        return round(1_000 * datetime.fromisoformat(f"{date}T{minute:0>5}{zone}").timestamp())
    except ValueError:
        return None
