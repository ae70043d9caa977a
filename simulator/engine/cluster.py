"""Topics and brokers: what exists, who is alive, and the logs of topics that hold records."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Protocol

from simulator import trace
from simulator.engine.clock import Clock
from simulator.engine.memory import Memory
from simulator.engine.metadata import Publisher, Snapshot
from simulator.engine.records.log import BrokerStates, Log
from simulator.scenario.resolved import Scenario, ScenarioTopic

LOAD_WINDOW_MS = 60_000


class FastForwarder(Protocol):
    def interrupt(self) -> None: ...


class ClusterState:
    def __init__(self, scenario: Scenario, clock: Clock, written: trace.Trace) -> None:
        self.memory = Memory(scenario)
        self._scenario = scenario
        self._clock = clock
        self._trace = written
        self._topics: dict[str, ScenarioTopic] = {}
        self._topic_ids: dict[str, int] = {}
        self._draw = Random(scenario.seed).getrandbits
        self.brokers = BrokerStates(set(scenario.brokers), set(scenario.brokers), [])
        self._crashed_at_ms: dict[int, int] = {}
        self.logs: dict[str, list[Log]] = {topic: [] for topic in scenario.topics_with_records()}
        self.keeps_records = bool(self.logs)
        self.counts_records = any(group.lag for group in scenario.groups.values()) or any(
            producer.partition_rates for producer in scenario.producers.values()
        )
        self.fast_forwarding: dict[FastForwarder, None] = {}
        """Those that count on the logs staying as they are."""
        self.sending_until_ms = max((p.stop_ms for p in scenario.producers.values()), default=0)
        self.fetch_delay_ms = scenario.cluster.network_delay_ms
        for topic in scenario.topics.values():
            self._set(topic)
        self.publisher = Publisher(self._snapshot())

    def log(self, partition: trace.Partition) -> Log | None:
        topic, number = partition
        logs = self.logs.get(topic, ())
        return logs[number] if 0 <= number < len(logs) else None

    def all_logs(self) -> Iterator[Log]:
        return (log for logs in self.logs.values() for log in logs)

    def load(self, topic: str, number: int) -> float:
        """The records a second that were lately sent to a partition."""
        log = self.log((topic, number))
        window_ms = min(self._clock.now, LOAD_WINDOW_MS)
        if log is None or not window_ms:
            return 0.0
        return log.count_since(self._clock.now - window_ms) * 1_000 / window_ms

    def _interrupt_readers(self) -> None:
        for reader in list(self.fast_forwarding):
            reader.interrupt()

    def create(self, topic: ScenarioTopic) -> None:
        self._set(topic)
        self._publish()

    def grow(self, name: str, partitions: int) -> None:
        self.create(replace(self._topics[name], partitions=partitions))

    def delete(self, name: str) -> None:
        self._interrupt_readers()
        del self._topics[name], self._topic_ids[name]
        self._trace.events.append(trace.TopicChanged(self._clock.now, None, name, 0))
        for log in self.logs.get(name, ()):
            log.delete()
        self._publish()

    def _set(self, topic: ScenarioTopic) -> None:
        first_new = self._topics[topic.name].partitions if topic.name in self._topics else 0
        self._topics[topic.name] = topic
        if topic.name not in self._topic_ids:
            self._topic_ids[topic.name] = self._draw(128)
        self._trace.events.append(
            trace.TopicChanged(self._clock.now, None, topic.name, topic.partitions, topic.placement)
        )
        if (logs := self.logs.get(topic.name)) is None:
            return
        delay_ms = self._scenario.cluster.replication_delay_ms
        for number in range(first_new, topic.partitions):
            # A log outlives its topic, because members and producers still refer to it.
            if number == len(logs):
                partition = (topic.name, number)
                logs.append(Log(partition, self.brokers, self._clock, delay_ms, self._trace))
            logs[number].create(topic)

    def crash_broker(self, broker: int) -> None:
        self._interrupt_readers()
        for log in self.all_logs():
            log.before_crash(broker)
        self.brokers.running.remove(broker)
        self._crashed_at_ms[broker] = self._clock.now
        timeout_ms = self._scenario.cluster.broker_session_timeout_ms
        self._clock.after(timeout_ms, self._fence, broker, self._clock.now)

    def _fence(self, broker: int, crashed_at_ms: int) -> None:
        """The controller notices that the broker is gone."""
        if self._crashed_at_ms.get(broker) == crashed_at_ms:
            del self._crashed_at_ms[broker]
            self._interrupt_readers()
            self.brokers.registered.remove(broker)
            for log in self.all_logs():
                log.fence(broker)
            self._publish()

    def start_broker(self, broker: int) -> None:
        if broker in self._crashed_at_ms:
            self._fence(broker, self._crashed_at_ms[broker])
        self._interrupt_readers()
        self.brokers.running.add(broker)
        self.brokers.registered.add(broker)
        for log in self.all_logs():
            log.welcome(broker)
        self._publish()

    def _publish(self) -> None:
        self.publisher.publish(self._snapshot())

    def _snapshot(self) -> Snapshot:
        racks, registered = self._scenario.brokers, self.brokers.registered
        return Snapshot(
            dict(self._topics),
            {broker: rack for broker, rack in racks.items() if broker in registered},
            {topic: [log.leader for log in logs] for topic, logs in self.logs.items()},
            dict(self._topic_ids),
        )
