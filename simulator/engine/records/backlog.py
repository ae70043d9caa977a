"""The unread records with which a scenario starts."""

from array import array

from simulator import trace
from simulator.engine.cluster import Cluster
from simulator.scenario.resolved import Scenario


def write_backlogs(scenario: Scenario, cluster: Cluster, written: trace.Trace) -> None:
    """Fill each log to the largest lag that a group has on it, and place every group in it."""
    sent = written.sent
    for topic in cluster.logs:
        lags = {name: group.lag.get(topic) for name, group in scenario.groups.items()}
        if not any(lags.values()):
            continue
        source = len(sent.sources)
        sent.sources.append(trace.Source(trace.BACKLOG, topic))
        for number, log in enumerate(cluster.logs[topic]):
            behind = {name: lag[number] if lag else 0 for name, lag in lags.items()}
            count = max(behind.values())
            log.preload(range(len(sent.key), len(sent.key) + count))
            columns = (sent.source, sent.key, sent.partition, sent.at_ms)
            for column, value in zip(columns, (source, trace.NO_KEY, number, 0), strict=True):
                column.extend(array(column.typecode, [value]) * count)
            for name, unread in behind.items():
                written.handled[name].first_offsets[log.partition] = count - unread
