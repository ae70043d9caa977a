"""A producer that runs a real partitioner object over its own view of the metadata."""

from array import array
from collections import defaultdict
from collections.abc import Iterator

from simulator import trace
from simulator.engine.choices import Choices
from simulator.engine.clock import Clock
from simulator.engine.cluster import ClusterState
from simulator.engine.interfaces import Partitioner, ProducerRecord
from simulator.engine.metadata import View
from simulator.engine.records import bursts
from simulator.engine.records.outbox import ProducerBatches
from simulator.scenario import resolved

_NOWHERE = -1


class PartitioningProducer:
    def __init__(
        self,
        spec: resolved.ScenarioProducer,
        partitioner: Partitioner,
        cluster: ClusterState,
        clock: Clock,
        choices: Choices,
        written: trace.Trace,
    ) -> None:
        self._settings = settings = spec.settings
        self._topic = settings.topic
        self._partitioner = partitioner
        self._cluster = cluster
        self._clock = clock
        self._sent = written.sent
        self._outboxes: dict[int, ProducerBatches] = {}
        self._view = View(
            cluster.publisher, clock, settings.metadata_max_age_ms, [self._topic], self._refresh
        )
        self._refresh()

        keys, sending_ms = None, range(0)
        if spec.records is None:
            sending_ms = range(settings.start_ms, spec.stop_ms)
            random = choices.stream(f"producer/{spec.name}")
            self._bursts: Iterator[bursts.Burst] = bursts.generated(settings, spec.stop_ms, random)
        else:
            listed, keys = bursts.listed(spec.records)
            self._bursts = iter(listed)
        self._source = array("i", [len(self._sent.sources)])
        self._records = array("i")
        self._sent.sources.append(
            trace.Sender(
                spec.name,
                self._topic,
                self._records,
                settings.acks,
                settings.idempotent,
                keys,
                sending_ms,
            )
        )
        self._schedule()

    def _refresh(self) -> None:
        self._view.refresh()
        self._partitions = self._view.snapshot.counts([self._topic])[self._topic]

    def _schedule(self) -> None:
        if burst := next(self._bursts, None):
            self._clock.at(burst.at_ms, self._send, burst)

    def _send(self, burst: bursts.Burst) -> None:
        sent, count = self._sent, len(burst.keys)
        numbers = range(len(sent.key), len(sent.key) + count)
        sent.source.extend(self._source * count)
        self._records.extend(numbers)
        sent.key.fromlist(burst.keys)
        sent.keyless.extend([message[0] is None for message in burst.messages])
        sent.at_ms.extend(array("q", [self._clock.now]) * count)
        if self._partitions:
            self._dispatch(numbers, burst.messages)
        else:
            sent.partition.fromlist([_NOWHERE] * count)
            sent.failed.extend(numbers)
        self._schedule()

    def _dispatch(self, numbers: range, messages: list[ProducerRecord]) -> None:
        chosen = self._partitioner.partition(messages, self._view.metadata())
        batches: defaultdict[int, list[int]] = defaultdict(list)
        for number, partition in zip(numbers, chosen, strict=True):
            batches[partition].append(number)
        self._sent.partition.fromlist(chosen)
        for partition, records in batches.items():
            if partition not in self._outboxes:
                log = self._cluster.logs[self._topic][partition]
                outbox = ProducerBatches(log, self._settings, self._clock, self._sent.failed)
                self._outboxes[partition] = outbox
            self._outboxes[partition].send(array("i", records))

    def close(self) -> None:
        for outbox in self._outboxes.values():
            outbox.close()
