"""Durations as people write them (`1m30s`), to and from integer milliseconds."""

import re
from fractions import Fraction

from simulator import limits
from simulator.errors import InputError, quote

DAY_MS = 86_400_000
_UNITS = {"d": DAY_MS, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER}) ?(ms|s|m|h|d) ?")
PATTERN = rf"^(?:{_PART.pattern}){{1,5}}$"


def parse_duration(written: object) -> int:
    """Milliseconds in `written`. Only zero may go without a unit."""
    text = str(written).strip()
    if text == "0":
        return 0
    if re.fullmatch(_NUMBER, text):
        raise InputError(f"the duration {text} needs a unit: write {text}s or {text}ms")
    if not re.fullmatch(PATTERN, text):
        raise InputError(
            f"{quote(written)} is not a duration: write one like 250ms, 45s, 1m30s, 2h or 1d"
        )
    total = sum(Fraction(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    if total != int(total):
        raise InputError(f"{text} is finer than the simulator's clock: use whole milliseconds")
    limits.DAYS.check(int(total) / DAY_MS)
    return int(total)


def format_duration(ms: int) -> str:
    """The short text that `parse_duration` reads back as `ms`."""
    parts = []
    for unit, size in _UNITS.items():
        count, ms = divmod(ms, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
