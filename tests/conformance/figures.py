"""Paused time, peak lag and duplicates, from a real run or a simulated one."""

from collections import Counter, defaultdict
from itertools import accumulate
from typing import NamedTuple

import simulator


class Figures(NamedTuple):
    paused_partition_s: float
    peak_lag: int
    duplicates: int


def simulated_figures(scenario):
    (metrics,) = simulator.run(scenario, optimum=False).groups.values()
    records = metrics.records
    return Figures(metrics.paused_partition_ms / 1000, records.peak_lag, records.duplicated)


def real_figures(scenario, recording):
    """For one group that reads every topic. This shares no code with the simulator's metrics."""
    (log,) = recording.seen.values()
    first_handled, times_handled = {}, Counter()
    for seen in log:
        if seen.kind == "handled":
            first_handled.setdefault(seen.detail["serial"], seen.at_ms)
            times_handled[seen.detail["serial"]] += 1
    changes = [(ms, 1) for _, _, ms in recording.sent] + [(ms, -1) for ms in first_handled.values()]
    return Figures(
        _paused_ms(scenario, log) / 1000,
        max(accumulate(change for _, change in sorted(changes))),
        times_handled.total() - len(times_handled),
    )


def _paused_ms(scenario, log):
    """From the first assignment on, the time for which partitions had no owner that could read."""
    partitions = sum(topic.partitions for topic in scenario.topics.values())
    # Stock kafka-python returns no record during a rebalance, even from partitions that it keeps.
    blocked_by_joins = {m.name for m in scenario.everyone() if m.settings.client == "kafka-python"}
    owned, joining, away = defaultdict(set), set(), set()
    total, since_ms = 0, None
    for _, at_ms, member, kind, detail in log:
        if since_ms is not None:
            read = set().union(*(owned[each] for each in owned.keys() - joining - away))
            total += (partitions - len(read)) * (at_ms - since_ms)
        if since_ms is not None or kind in ("target", "broker target"):
            since_ms = at_ms
        match kind:
            case "assigned":
                owned[member].update(map(tuple, detail["partitions"]))
            case "synced":
                joining.discard(member)
            case "revoked" | "lost":
                owned[member].difference_update(map(tuple, detail["partitions"]))
            case "ended":
                owned[member].clear()
            case "joins" if member in blocked_by_joins:
                joining.add(member)
            case "suffers" if detail["fault"] != "Cut":
                away.add(member)
            case "recovers":
                away.discard(member)
    return total
