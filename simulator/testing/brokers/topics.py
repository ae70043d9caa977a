"""Which topics exist, and all that changes their logs."""

from collections.abc import Callable
from functools import partial
from random import Random
from uuid import UUID

from kafka import errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import TopicPartition
from kafka.util import ensure_valid_topic_name

from assignors.network import messages
from simulator import limits
from simulator.engine.metadata import Metadata, Publisher, Snapshot
from simulator.errors import quote, unknown
from simulator.hosts.clusters import kafka_python_cluster
from simulator.scenario.resolved import ScenarioTopic
from simulator.testing.brokers.log import PartitionLog, Payload, Transaction
from simulator.testing.recording import Recording

CLUSTER_ID, BROKER_ID, ADDRESS = "simulated", 0, ("simulated", 9092)


class Topics:
    def __init__(self, chance: Random, recording: Recording) -> None:
        self.logs: dict[str, list[PartitionLog]] = {}
        self.publisher = Publisher(Snapshot({}, {BROKER_ID: None}, {}))
        self.watchers: dict[Callable[[], None], None] = {}
        """They are told when a topic is made, grows or is deleted."""
        self.commits_by_id = True
        """Whether a commit's topic ids are checked, as they are from Kafka 4.2 on."""
        self.counts_told: dict[object, dict[str, int]] = {}
        """For the trace: the partition counts that each member was last sent."""
        self._ids: dict[str, int] = {}
        self._chance, self._recording = chance, recording
        self._for_partitioners: object = None

    def find(self, partition: TopicPartition) -> PartitionLog | None:
        logs = self.logs.get(partition.topic, ())
        return logs[partition.partition] if 0 <= partition.partition < len(logs) else None

    def logs_of(self, topic: str) -> list[PartitionLog]:
        if topic not in self.logs:
            raise ValueError(unknown("topic", topic, self.logs))
        return self.logs[topic]

    def log(self, topic: str, number: int) -> PartitionLog:
        logs = self.logs_of(topic)
        if not 0 <= number < len(logs):
            raise ValueError(f"{quote(topic)} has partitions 0 to {len(logs) - 1}, not {number}")
        return logs[number]

    def log_with(self, topic: str, number: int, offset: int) -> PartitionLog:
        log = self.log(topic, number)
        if not log.start <= offset <= log.end():
            raise ValueError(
                f"{topic}[{number}] goes from {log.start} to {log.end()}, not {offset}"
            )
        return log

    def id_of(self, topic: str) -> UUID | None:
        return UUID(int=self._ids[topic]) if topic in self._ids else None

    def append(
        self, payload: Payload, sender: str, transaction: Transaction | None = None
    ) -> ConsumerRecord:
        if (log := self.find(payload.partition)) is None:
            raise errors.UnknownTopicOrPartitionError(payload.partition)
        return log.append(payload, self._recording.sent(sender, payload), transaction)

    # Changes

    def resize(self, topic: str, partitions: int) -> None:
        """Make a topic, or grow it."""
        ensure_valid_topic_name(topic)
        had, most = len(self.logs.get(topic, ())), limits.PARTITIONS.most
        if type(partitions) is not int or not had < partitions <= most:
            raise ValueError(
                f"{quote(topic)} needs {had + 1} to {most:,} partitions, not {partitions!r}"
            )
        if not had:
            self._ids[topic] = self._chance.getrandbits(128)
        logs = self.logs.setdefault(topic, [])
        logs += [PartitionLog(TopicPartition(topic, number)) for number in range(had, partitions)]
        self._publish(topic)

    def delete(self, topic: str) -> None:
        for log in self.logs_of(topic):
            self._recording.vanished(log, range(log.start, log.end()), "deletion")
        del self.logs[topic], self._ids[topic]
        self._publish(topic)

    def truncate(self, log: PartitionLog, length: int) -> None:
        self._recording.vanished(log, range(length, log.end()), "unclean election")
        log.elect(length)

    def expire(self, log: PartitionLog, before: int) -> None:
        self._recording.vanished(log, range(log.start, before), "deletion")
        log.expire(before)

    def _publish(self, changed: str) -> None:
        placement = ((BROKER_ID,),)
        topics = {
            name: ScenarioTopic(name, len(logs), placement, 1, True)
            for name, logs in self.logs.items()
        }
        self._for_partitioners = None
        self._recording.topic_changed(changed, len(self.logs.get(changed, ())), placement)
        self.publisher.publish(Snapshot(topics, {BROKER_ID: None}, {}, dict(self._ids)))
        for watcher in self.watchers:
            watcher()

    # Metadata

    def metadata(self, sender: object, request: messages.FetchMetadata) -> messages.MetadataReply:
        names = frozenset(self.logs) if request.topics is None else request.topics
        topics = {name: self._describe(name) for name in sorted(names)}
        known = Metadata(self.publisher.snapshot, names)
        self.counts_told.setdefault(sender, {}).update(known.snapshot.counts(names))
        return messages.MetadataReply(
            {BROKER_ID: ADDRESS}, {}, topics, partial(kafka_python_cluster, known), CLUSTER_ID
        )

    def _describe(self, topic: str) -> messages.TopicMetadata | Exception:
        if (logs := self.logs.get(topic)) is None:
            return errors.UnknownTopicOrPartitionError(topic)
        leaders, epochs = [BROKER_ID] * len(logs), [log.epoch for log in logs]
        return messages.TopicMetadata(self.id_of(topic), leaders, epochs, [[BROKER_ID]] * len(logs))

    def for_partitioners(self) -> object:
        """kafka-python's `ClusterMetadata`."""
        if self._for_partitioners is None:
            everything = Metadata(self.publisher.snapshot, frozenset(self.logs))
            self._for_partitioners = kafka_python_cluster(everything)
        return self._for_partitioners
