"""Counts and lists as they read in a sentence."""

from collections.abc import Iterable

_LISTED = 5
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def seconds(ms: int) -> str:
    """A rough length of time: `0.5s`, `42s` or `5m 03s`."""
    if ms < 9_950:
        return f"{ms / 1_000:.1f}s"
    minutes, rest = divmod(round(ms / 1_000), 60)
    return f"{minutes:,}m {rest:02}s" if minutes >= 2 else f"{60 * minutes + rest}s"


def rough_duration(total_s: float) -> str:
    """To about two figures: `42s`, `5.5m`, `17h` or `3.2d`."""
    unit, size = next(((u, size) for u, size in _UNITS if total_s >= 2 * size), ("s", 1))
    count = total_s / size
    return f"{round(count, 1):g}{unit}" if count < 10 else f"{count:,.0f}{unit}"


def listing(names: Iterable[object], most: int = _LISTED) -> str:
    """`a, b and c`, or the first few and how many more."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def per_second(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
