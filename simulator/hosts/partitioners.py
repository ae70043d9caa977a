"""Partitioners for kafka-python 3, and those of the form `(key, all, available)`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from simulator.engine.interfaces import CallFailed, ProducerRecord
from simulator.engine.metadata import Metadata
from simulator.errors import InputError, quote
from simulator.hosts import clusters
from simulator.hosts.calls import Calls
from simulator.scenario.resolved import ScenarioProducer


def takes_three_arguments(plugin: Any) -> bool:
    """Whether it is a partitioner as aiokafka and kafka-python 2 call one."""
    if not callable(plugin) or inspect.isclass(plugin) or hasattr(plugin, "partition"):
        return False
    try:
        # Asked about the object, `inspect` misreads a `__call__` that is a class method.
        called = plugin.__call__ if inspect.ismethod(plugin.__call__) else plugin
        signature = inspect.signature(called)
        signature.bind(None, [], [])
    except (TypeError, ValueError):
        return False
    # A function that builds an assignor may have three parameters too, but they have defaults.
    first = next(iter(signature.parameters.values()))
    return first.default is first.empty and first.kind is not first.VAR_POSITIONAL


def partition_method(partitioner: Any) -> Callable[..., Any]:
    """Either kind, as kafka-python 3's `partition`."""
    if hasattr(partitioner, "partition"):
        return partitioner.partition  # type: ignore[no-any-return]

    def partition(topic: str, key: Any, key_bytes: bytes | None, *rest: Any) -> Any:
        cluster = rest[-1]
        everything = sorted(cluster.partitions_for_topic(topic))
        available = sorted(cluster.available_partitions_for_topic(topic))
        return partitioner(key_bytes, everything, available)

    return partition


class HostedPartitioner:
    """A simulated producer's partitioner. No rule covers its failure, so that is bad input."""

    def __init__(self, partitioner: Any, producer: ScenarioProducer, calls: Calls) -> None:
        self._partitioner = partitioner
        self._producer = producer
        self._topic = producer.settings.topic
        self._calls = calls
        self._metadata: Metadata | None = None
        self._cluster: Any = None
        self._last_unkeyed: int | None = None

    def partition(self, messages: Sequence[ProducerRecord], metadata: Metadata) -> list[int]:
        try:
            chosen = self._calls.run("partition", self._choose, messages, metadata)
        except CallFailed as failure:
            where = f" at {failure.where}" if failure.where else ""
            raise self._unusable(failure.problem + where) from failure.error
        count = metadata.snapshot.topics[self._topic].partitions
        for partition in chosen:
            if not isinstance(partition, int) or not 0 <= partition < count:
                topic = f"{self._topic} has {count} partitions"
                raise self._unusable(f"returned {quote(partition)}, but {topic}")
        return chosen

    def _choose(self, messages: Sequence[ProducerRecord], metadata: Metadata) -> list[Any]:
        if not metadata.same_as(self._metadata):
            self._metadata = metadata
            self._cluster = clusters.kafka_python_cluster(metadata, self._cluster)
        partitioner, topic, cluster = self._partitioner, self._topic, self._cluster
        if self._last_unkeyed is not None and hasattr(partitioner, "on_new_batch"):
            partitioner.on_new_batch(topic, cluster, self._last_unkeyed)
        choose = partition_method(partitioner)
        chosen = [
            choose(topic, key, key_bytes, value, value_bytes, cluster)
            for key, key_bytes, value, value_bytes in messages
        ]
        self._last_unkeyed = chosen[-1] if messages[-1][1] is None else None
        return chosen

    def _unusable(self, problem: str) -> InputError:
        name = quote(self._producer.name)
        return InputError(f"the partitioner of {name} {problem}", self._producer.place)
