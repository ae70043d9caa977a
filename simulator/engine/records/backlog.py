"""The unread records with which a scenario starts."""

from array import array
from collections.abc import Iterator

from simulator import trace
from simulator.engine.cluster import Cluster
from simulator.scenario.resolved import Join, Scenario, Subscribe


def write_backlogs(scenario: Scenario, cluster: Cluster, written: trace.Trace) -> None:
    """Fill each log to the largest lag that a group has on it, and place its readers in it."""
    if not cluster.logs:
        return
    sent, readers = written.sent, trace.groups_by_topic(_subscriptions(scenario))
    for topic, logs in cluster.logs.items():
        lags = {name: scenario.groups[name].lag.get(topic) for name in readers[topic]}
        if not any(lags.values()):
            continue
        source, first = len(sent.sources), len(sent.key)
        for number, log in enumerate(logs):
            behind = {name: lag[number] if lag else 0 for name, lag in lags.items()}
            count = max(behind.values())
            log.preload(range(len(sent.key), len(sent.key) + count))
            columns = (sent.source, sent.key, sent.partition, sent.at_ms)
            for column, value in zip(columns, (source, trace.NO_KEY, number, 0), strict=True):
                column.extend(array(column.typecode, [value]) * count)
            for name, unread in behind.items():
                written.handled[name].first_offsets[log.partition] = count - unread
        sent.sources.append(trace.Source(trace.BACKLOG, topic, range(first, len(sent.key))))


def _subscriptions(scenario: Scenario) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, group in scenario.groups.items():
        yield name, tuple(group.lag)
        yield from ((name, member.topics) for member in group.members.values())
    for event in scenario.events:
        if isinstance(event, Join):
            yield event.group, event.member.topics
        elif isinstance(event, Subscribe):
            yield event.group, event.topics
