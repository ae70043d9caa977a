"""A finding about a real group, and the lines of its logs that show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from simulator.analysis.findings import Finding
from simulator.trace import Logged

_MOST_QUOTED = 4


@dataclass(frozen=True, slots=True)
class Diagnosed(Finding):
    stated: bool = False
    """A log states the cause. Otherwise it is inferred from what the group did."""
    lines: Sequence[Logged] = ()

    def to_json(self) -> dict[str, Any]:
        lines = [{"at_ms": e.at_ms, "file": e.file, "text": e.line} for e in self.lines]
        return Finding.to_json(self) | {"stated": self.stated, "lines": lines}


def sample_lines(lines: Iterable[Logged]) -> list[Logged]:
    """The first few, and the last."""
    ordered = sorted(dict.fromkeys(lines), key=lambda line: line.at_ms)
    return ordered[: _MOST_QUOTED - 1] + ordered[_MOST_QUOTED - 1 :][-1:]
