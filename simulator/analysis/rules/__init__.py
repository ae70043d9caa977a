"""The rules that a run must keep, and the hazards that Kafka permits. They read only the trace."""

from collections.abc import Sequence

from simulator.analysis.account import RecordAccount
from simulator.analysis.findings import Finding
from simulator.analysis.rules import (
    coverage,
    delivery,
    liveness,
    order,
    overload,
    ownership,
    subscribed,
)
from simulator.trace import Event


def judge(group: str, events: Sequence[Event], account: RecordAccount) -> list[Finding]:
    """All violations and hazards in one group."""
    return [
        *ownership.check(events),
        *subscribed.check(events),
        *coverage.check(events),
        *liveness.check(events),
        *order.check(group, events, account),
        *delivery.check(group, events, account),
        *overload.check(group, events, account),
    ]
