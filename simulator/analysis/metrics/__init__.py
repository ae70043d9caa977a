"""What a run cost. Like the rules, metrics read only the trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from simulator.analysis.account import RecordAccount
from simulator.analysis.changes import SettledChange
from simulator.analysis.metrics.optimality import Optimality, compare_with_optimum
from simulator.analysis.metrics.ownership import Balance, OwnershipMetrics
from simulator.analysis.metrics.records import RecordMetrics, measure_records
from simulator.trace import Event

__all__ = ["Balance", "GroupMetrics", "Optimality", "RecordMetrics", "measure"]


@dataclass(frozen=True, slots=True)
class GroupMetrics:
    """The figures of one group in one run."""

    generations: int
    """Rebalances that reached the end of their join phase with somebody there."""
    moves: int
    """Times that a partition went to another member than its last holder."""
    paused_partition_ms: int
    """Time that subscribed partitions went unread, summed, from the first assignment on."""
    final: dict[str, dict[str, list[int]]]
    """Member -> topic -> partitions, for every member that runs at the end."""
    balance: Balance
    records: RecordMetrics
    optimum: Optimality | None
    """None if it was not asked for, or the assignment never changed."""


def measure(
    events: Sequence[Event],
    changes: Sequence[SettledChange],
    account: RecordAccount,
    end_ms: int,
    *,
    optimum: float,
    delays: bool,
) -> GroupMetrics:
    """`optimum` is the group's part of the work that a run may spend on the optimum."""
    ownership = OwnershipMetrics(events, end_ms)
    return GroupMetrics(
        ownership.generations,
        ownership.moves,
        ownership.paused_partition_ms,
        ownership.final(),
        ownership.balance(),
        measure_records(account, end_ms, quantiles=delays),
        compare_with_optimum(changes, optimum) if optimum else None,
    )
