"""Lower the busiest member's level, if that gains enough, by moving few partitions."""

from assignors.strategies.weighted.chains import chains
from assignors.strategies.weighted.packing import Packing
from assignors.strategies.weighted.search import SMALL, search
from assignors.strategies.weighted.shuffle import shuffle
from assignors.strategies.weighted.swaps import swaps

_PRECISION = 0.002
_PRECISION_WHEN_LARGE = 0.01
_ROUNDING = 1 + 1e-9


def relieve(packing: Packing, tolerance: float) -> Packing:
    """`packing` itself, unless its peak is more than `tolerance` above one within reach.

    Bisects for the lowest level that fits. It stops a little short, where a move buys least.
    """
    precision = _PRECISION if len(packing.costs) <= SMALL else _PRECISION_WHEN_LARGE
    enough = packing.peak() / (1 + max(tolerance, precision))
    if enough <= packing.floor:
        return packing
    slack = 1 + max(tolerance / 4, precision)
    out_of_reach = min(packing.floor * slack, enough)
    if best := _fit(packing, out_of_reach):
        return best
    if not (best := _fit(packing, enough)):
        return packing
    while (reached := best.peak()) > out_of_reach * slack > 0:
        level = reached**0.5 * out_of_reach**0.5
        if better := _fit(best, level):
            best = better
        else:
            out_of_reach = level
    return best


def _fit(start: Packing, level: float) -> Packing | None:
    """A packing near `start` in which nobody is above `level`, if one can be found."""
    packing = shuffle(start, level) or swaps(start, level) or chains(start, level)
    if not packing and len(start.costs) <= SMALL:
        packing = search(start, level)
    if not packing or packing.peak() > level * _ROUNDING:
        return None
    return packing
