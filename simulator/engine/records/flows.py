"""Counted records: the backlog with which a scenario starts, and steady traffic."""

from collections.abc import Iterator

from simulator import trace
from simulator.engine.cluster import ClusterState
from simulator.scenario.resolved import Join, Scenario, ScenarioProducer, Subscribe

_GOLDEN = 0.618034
"""Its multiples lie evenly between whole numbers."""


def start_flows(scenario: Scenario, cluster: ClusterState, written: trace.Trace) -> None:
    """Fill each log to the largest lag that a group has on it, and place its readers in it."""
    if not cluster.counts_records:
        return
    readers = trace.groups_by_topic(_subscriptions(scenario))
    steady = {p.settings.topic: p for p in scenario.producers.values() if p.partition_rates}
    for topic, logs in cluster.logs.items():
        lags = {name: scenario.groups[name].lag.get(topic) for name in readers[topic]}
        lagging, producer = any(lags.values()), steady.get(topic)
        if not (lagging or producer):
            continue
        for number, log in enumerate(logs):
            behind = {name: lag[number] if lag else 0 for name, lag in lags.items() if lagging}
            backlog = max(behind.values(), default=0)
            log.preload(_flow(backlog, producer, number))
            for name, unread in behind.items():
                written.handled[name].first_offsets[log.partition] = backlog - unread
        written.sent.flows[topic] = [log.flow for log in logs]
        if producer:
            sending_ms = range(producer.settings.start_ms, producer.stop_ms)
            sender = trace.Sender(producer.name, topic, (), sending_ms=sending_ms, steady=True)
            written.sent.sources.append(sender)


def _flow(backlog: int, producer: ScenarioProducer | None, number: int) -> trace.Flow:
    if producer is None:
        return trace.Flow(backlog)
    share = producer.hot_key_shares[number] if producer.hot_key_shares else 0.0
    if not (rate := producer.partition_rates[number]):
        return trace.Flow(backlog, hot_key_share=share)
    phase = 0.01 + 0.98 * ((0.5 + number * _GOLDEN) % 1)
    start_ms = producer.settings.start_ms
    return trace.Flow(backlog, rate / 1_000, start_ms, producer.stop_ms, phase, share)


def _subscriptions(scenario: Scenario) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, group in scenario.groups.items():
        yield name, tuple(group.lag)
        yield from ((name, member.topics) for member in group.members.values())
    for event in scenario.events:
        if isinstance(event, Join):
            yield event.group, event.member.topics
        elif isinstance(event, Subscribe):
            yield event.group, event.topics
