"""Plans a stretch of work on counted records that needs no event for each batch.

While nothing else happens to it, a member gives equal turns to its partitions that have records.
So what it handles in a stretch is its capacity, shared out equally among those that want more.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

_FEWEST_BATCHES = 8
_FEWEST_BATCHES_OF_BACKLOG = 64
"""A shorter backlog is played batch by batch."""
_BRIEF_MS = 250
"""A member whose batches are this short is taken to be between two of them at any time."""


class Capacity(NamedTuple):
    step_ms: float
    """What one record takes."""
    concurrency: int
    batch_size: int

    def share_out(self, wants: Sequence[int], duration_ms: float) -> list[int]:
        """How many records of each partition are handled in this time."""
        most, left = (int(n * duration_ms / self.step_ms + 0.01) for n in (1, self.concurrency))
        served = [want if want < most else most for want in wants]
        if sum(served) > left:
            for turn, index in enumerate(sorted(range(len(served)), key=served.__getitem__)):
                served[index] = min(served[index], left // (len(served) - turn))
                left -= served[index]
        return served


class Demand(NamedTuple):
    """What one partition asks of its member."""

    lag: int
    per_ms: float


class Stretch(NamedTuple):
    duration_ms: float
    batch_ms: float = 0.0
    """It is made of full batches of this length. Zero if batches are brief."""
    catch_up_ms: float = 0.0
    """After this long the member has no lag, and handles records as they come."""


def plan(
    demands: Sequence[Demand], capacity: Capacity, horizon_ms: float, *, exact: bool
) -> Stretch | None:
    """The next stretch, if one is worth while. The rates hold for `horizon_ms`.

    If `exact`, it ends before any partition runs out of lag.
    """
    lag = sum(demand.lag for demand in demands)
    if lag >= 2 * capacity.batch_size:
        return _in_full_batches(demands, lag, capacity, horizon_ms, exact)
    if exact or horizon_ms == inf or min(lag, capacity.batch_size) * capacity.step_ms > _BRIEF_MS:
        return None
    one_handler = 1 / capacity.step_ms
    spare = capacity.concurrency * one_handler - sum(demand.per_ms for demand in demands)
    growth = max(-spare, sum(max(demand.per_ms - one_handler, 0) for demand in demands))
    if growth > 0:
        long_batch = min(2 * capacity.batch_size, _BRIEF_MS * one_handler)
        if capacity.batch_size <= long_batch:
            long_batch = 2 * capacity.batch_size
        return Stretch(min(horizon_ms, (long_batch + len(demands) - lag) / growth))
    each = (_time_to_clear(demand.lag, one_handler - demand.per_ms) for demand in demands)
    return Stretch(horizon_ms, catch_up_ms=max(_time_to_clear(lag, spare), *each))


def _in_full_batches(
    demands: Sequence[Demand], lag: int, capacity: Capacity, horizon_ms: float, exact: bool
) -> Stretch | None:
    one_handler = 1 / capacity.step_ms
    arriving = sum(demand.per_ms for demand in demands)
    lagging = [demand for demand in demands if demand.lag]
    keeping_up = sum(min(demand.per_ms, one_handler) for demand in demands if not demand.lag)
    served = min(capacity.concurrency * one_handler, keeping_up + len(lagging) * one_handler)
    batch_ms = capacity.batch_size / served
    turn = (served - keeping_up) / len(lagging)
    cleared = sorted(_time_to_clear(demand.lag, turn - demand.per_ms) for demand in lagging)
    # Stopping for each of many partitions would take quadratic time.
    many = not exact and len(lagging) > 4 * capacity.concurrency
    duration_ms = cleared[len(cleared) // 2 if many else 0]
    fewest = _FEWEST_BATCHES if horizon_ms < inf else _FEWEST_BATCHES_OF_BACKLOG
    if not exact and (capacity.concurrency == 1 or horizon_ms < inf):
        duration_ms = max(duration_ms, (fewest + 1) * batch_ms)
    while_full_ms = _time_to_clear(lag - capacity.batch_size, served - arriving)
    batches = int(min(duration_ms, while_full_ms, horizon_ms) / batch_ms)
    return Stretch(batches * batch_ms, batch_ms) if batches >= fewest else None


def _time_to_clear(lag: int, per_ms: float) -> float:
    return 0.0 if not lag else lag / per_ms if per_ms > 0 else inf
