"""From the figures that members gave to a cost for every partition."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

Loads: TypeAlias = Mapping[tuple[str, int], float]
"""Figures by topic and partition number."""

MAX_LOAD = 1e18
_NONE = -1.0
_NEGLIGIBLE = 1e-12


def costs_of(counts: Mapping[str, int], loads: Loads) -> list[float]:
    """Topic by topic, each partition's figure, or else the median of its topic or of the group.

    A figure that is negative, NaN or above `MAX_LOAD` counts as not given. Costs are scaled to at
    most 1, and what a sum would round away is 0, so that no figure can upset the arithmetic.
    """
    costs: list[float] = []
    for topic, count in counts.items():
        figures = [loads.get((topic, number), _NONE) for number in range(count)]
        known = [figure for figure in figures if 0 <= figure <= MAX_LOAD]
        if len(known) < count:
            typical = _median(known) if known else _NONE
            figures = [figure if 0 <= figure <= MAX_LOAD else typical for figure in figures]
        costs += figures
    if _NONE in costs:
        typical = _median([cost for cost in costs if cost != _NONE] or [1.0])
        costs = [typical if cost == _NONE else cost for cost in costs]
    most = max(costs, default=0)
    return [cost / most if cost > most * _NEGLIGIBLE else 0.0 for cost in costs]


def _median(figures: Sequence[float]) -> float:
    # Importing `statistics` would slow down `import assignors`.
    ordered, middle = sorted(figures), len(figures) // 2
    return (ordered[middle] + ordered[~middle]) / 2
