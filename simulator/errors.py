"""The one error that bad input raises, and the place that it points to."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

_LISTED = 12
_QUOTED = 80


class Place(NamedTuple):
    """Where something was written."""

    file: str | None = None
    line: int | None = None
    path: tuple[str | int, ...] = ()
    """The keys and list positions that lead to it in a scenario."""

    def __str__(self) -> str:
        if self.line is not None:
            return f"{self.file}:{self.line}"
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return ": ".join(part for part in (self.file, steps.removeprefix(".")) if part)


class InputError(ValueError):
    """Something that the user gave us cannot be used. `groupsim` prints it and exits with 2."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        where = str(self.place or "")
        return f"{where}: {self.message}" if where else self.message


def quote(value: object) -> str:
    """A user's value as it appears in a message: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= _QUOTED else f"{text[:_QUOTED]}..."


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and what was probably meant."""
    choices = list(known)
    parts = [part.strip() for part in name.split(",")]
    if len(parts) > 1 and not set(parts).isdisjoint(choices):
        return (
            f"{quote(name)} is taken as one {kind}: "
            "write a list in [brackets] in a file, or repeat the option in a command"
        )
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(name[:_QUOTED].casefold(), by_folded, n=1):
        return f"unknown {kind} {quote(name)}; did you mean {quote(by_folded[close[0]])}?"
    if not choices:
        return f"unknown {kind} {quote(name)}; there are none"
    more = ", ..." if len(choices) > _LISTED else ""
    return f"unknown {kind} {quote(name)}; choose from {', '.join(choices[:_LISTED])}{more}"
