"""Partition numbers written as ranges (`0-3,7`), which keeps large assignments short."""

import re
from collections.abc import Iterable

from simulator.errors import InputError, quote

_RANGE = re.compile(r"\s*([0-9]{1,10})(?:-([0-9]{1,10}))?\s*")


def parse_ranges(text: str) -> list[range]:
    """The ranges in `text`, left unexpanded so that a huge one costs nothing."""
    if not text:
        return []
    ranges = []
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"{quote(part)} is not a partition or a range: write like 0-3,7")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ranges


def format_ranges(partitions: Iterable[int]) -> str:
    """The text that `parse_ranges` reads back as these partitions, in ascending order."""
    runs: list[list[int]] = []
    for partition in sorted(partitions):
        if runs and runs[-1][1] == partition - 1:
            runs[-1][1] = partition
        else:
            runs.append([partition, partition])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
