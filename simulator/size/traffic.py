"""The records a second that each partition can expect, without the luck of a sample."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from simulator.engine.interfaces import Partitioner
from simulator.engine.metadata import Metadata, Snapshot
from simulator.engine.records import bursts
from simulator.errors import InputError, quote
from simulator.hosts.calls import Calls
from simulator.hosts.host import GivenPlugins, PluginHost
from simulator.scenario.resolved import Scenario, ScenarioProducer
from simulator.trace import NO_KEY

_MOST_KEYS = 200_000
"""Beyond these, keys are so many and so rare that they reach the partitions as the others do."""
_BATCHES_PER_PARTITION = 20


class Traffic(NamedTuple):
    """A topic's, with an entry for each partition."""

    rates: Sequence[float]
    hot_key_shares: Sequence[float]
    """The part of those records that the most frequent key has."""

    def times(self, factor: float) -> "Traffic":
        return Traffic([rate * factor for rate in self.rates], self.hot_key_shares)


def expected_traffic(scenario: Scenario, calls: Calls, _: None) -> dict[str, Traffic]:
    """By topic, with every producer sending at once. A task for the sandbox."""
    random.seed(scenario.seed)
    host = PluginHost(GivenPlugins(), calls)
    snapshot = Snapshot(scenario.topics, scenario.brokers, {})
    traffic = {}
    by_key: dict[str, list[defaultdict[int, float]]] = {}
    for producer in scenario.producers.values():
        topic = producer.settings.topic
        if topic not in scenario.topics:
            raise InputError(f"size needs {quote(topic)} under `topics:`", producer.place)
        size = scenario.topics[topic].partitions
        if producer.partition_rates:  # Then the topic has no other producer.
            traffic[topic] = Traffic(
                producer.partition_rates, producer.hot_key_shares or [0] * size
            )
            continue
        partitions = by_key.setdefault(topic, [defaultdict(float) for _ in range(size)])
        metadata = Metadata(snapshot, frozenset([topic]))
        for number, key, rate in _key_rates(producer, host.partitioner(producer), metadata, size):
            partitions[number][key] += rate
    for topic, partitions in by_key.items():
        rates = [sum(keys.values()) for keys in partitions]
        traffic[topic] = Traffic(rates, list(map(_hot_key_share, partitions)))
    return traffic


def _hot_key_share(rates: Mapping[int, float]) -> float:
    total = sum(rates.values())
    return max(rates.values()) / total if total else 0


def _key_rates(
    producer: ScenarioProducer, partitioner: Partitioner, metadata: Metadata, partitions: int
) -> Iterator[tuple[int, int, float]]:
    """A partition, a key that `order_by` would go by, and its records a second."""
    settings = producer.settings
    count = min(settings.keys.count, _MOST_KEYS)
    messages = bursts.messages(list(range(count)), keyed=settings.keyed)
    if not settings.keyed:
        batches = range(_BATCHES_PER_PARTITION * partitions)
        reached = {partitioner.partition(messages[:1], metadata)[0] for _ in batches}
        if len(reached) > 1:  # It does not go by the record, so in time all get as many.
            yield from ((number, NO_KEY, settings.rate / len(reached)) for number in reached)
            return
    chosen = partitioner.partition(messages, metadata)
    totals = bursts.cumulative_weights(settings.keys) or range(1, count + 1)
    beyond = (totals[-1] - totals[count - 1]) / count
    for key, (before, after) in enumerate(pairwise([0, *totals[:count]])):
        rate = settings.rate * (after - before + beyond) / totals[-1]
        yield chosen[key], key if settings.keyed else NO_KEY, rate
