"""The records a second that each partition can expect, without the luck of a sample."""

import random
from collections.abc import Iterator
from itertools import pairwise

from simulator.engine.interfaces import Partitioner
from simulator.engine.metadata import Metadata, Snapshot
from simulator.engine.records import feeds
from simulator.errors import InputError, quote
from simulator.hosts.calls import Calls
from simulator.hosts.host import Given, PluginHost
from simulator.scenario.resolved import Producer, Scenario

_MOST_KEYS = 200_000
"""Beyond these, keys are so many and so rare that they reach the partitions as the others do."""
_BATCHES_A_PARTITION = 20


def partition_rates(scenario: Scenario, calls: Calls, _: None) -> dict[str, list[float]]:
    """By topic, with every producer sending at once. A task for the sandbox."""
    random.seed(scenario.seed)
    host, rates = PluginHost(Given(), calls), dict[str, list[float]]()
    snapshot = Snapshot(scenario.topics, scenario.brokers, {})
    for producer in scenario.producers.values():
        topic = producer.settings.topic
        if topic not in scenario.topics:
            raise InputError(f"size needs {quote(topic)} under `topics:`", producer.place)
        of_topic = rates.setdefault(topic, [0.0] * scenario.topics[topic].partitions)
        metadata = Metadata(snapshot, frozenset([topic]))
        shares = _shares(producer, host.partitioner(producer), metadata, len(of_topic))
        for number, rate in (
            enumerate(producer.partition_rates) if producer.partition_rates else shares
        ):
            of_topic[number] += rate
    return rates


def _shares(
    producer: Producer, partitioner: Partitioner, metadata: Metadata, partitions: int
) -> Iterator[tuple[int, float]]:
    """A partition and a rate for each key."""
    settings = producer.settings
    count = min(settings.keys.count, _MOST_KEYS)
    messages = feeds.messages(list(range(count)), keyed=settings.keyed)
    if not settings.keyed:
        batches = range(_BATCHES_A_PARTITION * partitions)
        reached = {partitioner.partition(messages[:1], metadata)[0] for _ in batches}
        if len(reached) > 1:  # It does not go by the record, so in time all get as many.
            yield from ((number, settings.rate / len(reached)) for number in reached)
            return
    chosen = partitioner.partition(messages, metadata)
    totals = feeds.cumulative_weights(settings.keys) or range(1, count + 1)
    beyond = (totals[-1] - totals[count - 1]) / count
    for number, (before, after) in zip(chosen, pairwise([0, *totals[:count]]), strict=True):
        yield number, settings.rate * (after - before + beyond) / totals[-1]
