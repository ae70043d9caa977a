"""Plans a period of work on counted records that needs no event for each batch.

While nothing else happens to it, a member gives equal turns to its partitions that have records.
So what it handles in a period is its capacity, shared out equally among those that want more.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from simulator.engine.records.capacity import Capacity

_FEWEST_BATCHES = 8
_FEWEST_BATCHES_OF_BACKLOG = 64
"""A shorter backlog is played batch by batch."""
_BRIEF_MS = 250
"""A member whose batches are this short is taken to be between two of them at any time."""


class Demand(NamedTuple):
    """What a member's partitions ask of it. Each list has an entry for each partition."""

    lags: Sequence[int]
    arriving: Sequence[float]
    """Records a millisecond."""
    handlers: Sequence[float]
    """How many can work on it at once."""
    horizon_ms: float
    """For how long the records go on arriving at these rates."""
    exact: bool
    """The period must end before any partition runs out of lag."""


class Period(NamedTuple):
    duration_ms: float
    batch_ms: float = 0.0
    """It is made of full batches of this length. Zero if batches are brief."""
    catch_up_ms: float = inf
    """After this long the member has no lag, and handles records as they come."""


def plan(demand: Demand, capacity: Capacity) -> Period | None:
    """The next period, if one is worth while."""
    lag = sum(demand.lags)
    batch_size = capacity.batch_records(min(sum(demand.handlers), capacity.concurrency))
    if lag >= 2 * batch_size:
        return _in_full_batches(demand, capacity)
    if demand.exact or demand.horizon_ms == inf:
        return None
    brief_batch = _BRIEF_MS / capacity.step_ms * min(demand.handlers)
    if min(lag, batch_size) > brief_batch:
        return None
    spare = capacity.concurrency / capacity.step_ms - sum(demand.arriving)
    spare_each = [
        handlers / capacity.step_ms - arriving
        for handlers, arriving in zip(demand.handlers, demand.arriving, strict=True)
    ]
    growth = max(-spare, sum(-each for each in spare_each if each < 0))
    if growth > 0:
        # It falls behind, so the period ends when its batches are brief no longer.
        long_batch = 2 * batch_size if batch_size <= brief_batch else brief_batch
        return Period(min(demand.horizon_ms, (long_batch + len(demand.lags) - lag) / growth))
    slowest_ms = max(map(_time_to_clear, demand.lags, spare_each)) if lag else 0
    return Period(demand.horizon_ms, catch_up_ms=max(_time_to_clear(lag, spare), slowest_ms))


class _Lagging(NamedTuple):
    lag: int
    arriving: float
    most: float
    """The records a millisecond that its handlers could take, if no other partition had any."""


def _in_full_batches(demand: Demand, capacity: Capacity) -> Period | None:
    lagging: list[_Lagging] = []
    keeping_up = 0.0
    for lag, arriving, handlers in zip(demand.lags, demand.arriving, demand.handlers, strict=True):
        most = handlers / capacity.step_ms
        if lag:
            lagging.append(_Lagging(lag, arriving, most))
        else:
            keeping_up += min(arriving, most)
    all_handlers = capacity.concurrency / capacity.step_ms
    wanted = sum(each.most for each in lagging)
    served = min(all_handlers, keeping_up + wanted)
    batch_size = capacity.batch_records(served * capacity.step_ms)
    batch_ms = batch_size / served
    cleared = _times_to_clear(lagging, served - keeping_up)
    # Stopping for each of many partitions would take quadratic time.
    many = not demand.exact and wanted > 4.001 * all_handlers and len(lagging) > 4
    duration_ms = cleared[len(cleared) // 2 if many else 0]
    fewest = _FEWEST_BATCHES if demand.horizon_ms < inf else _FEWEST_BATCHES_OF_BACKLOG
    if not demand.exact and (capacity.concurrency == 1 or demand.horizon_ms < inf):
        duration_ms = max(duration_ms, (fewest + 1) * batch_ms)
    while_full_ms = _time_to_clear(sum(demand.lags) - batch_size, served - sum(demand.arriving))
    batches = int(min(duration_ms, while_full_ms, demand.horizon_ms) / batch_ms)
    return Period(batches * batch_ms, batch_ms) if batches >= fewest else None


def _times_to_clear(lagging: Sequence[_Lagging], per_ms: float) -> list[float]:
    """Ascending. What one partition cannot use of its equal share goes to the others."""
    times = []
    for number, each in enumerate(sorted(lagging, key=lambda each: each.most)):
        share = min(each.most, per_ms / (len(lagging) - number))
        per_ms -= share
        times.append(_time_to_clear(each.lag, share - each.arriving))
    return sorted(times)


def _time_to_clear(lag: float, per_ms: float) -> float:
    if not lag:
        return 0.0
    return lag / per_ms if per_ms > 0 else inf
