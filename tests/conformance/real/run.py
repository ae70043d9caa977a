"""One run's topics on a cluster that other runs may share."""

import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from uuid import UUID

from kafka import TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import KafkaError

from tests.conformance.real.coordinator import OFFSETS, Describer
from tests.support.broker import unique
from tests.support.waiting import wait_until


class RealRun(ExitStack):
    """Real names carry a prefix, which keeps their order."""

    def __init__(self, cluster, slowdown):
        super().__init__()
        self.cluster = cluster
        self.slowdown = slowdown
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.describer = self.enter_context(closing(Describer(cluster.bootstrap)))
        self.prefix = unique("conformance") + "."
        self.admin = self.enter_context(cluster.admin())
        self.sizes = {}
        """By real name, for the topics that exist."""
        self.fed = set()
        """The real names of those that were sent records."""
        self.topic_names = {}
        """By topic id."""
        self._topics = {}
        self.callback(self._tidy)

    def _tidy(self):
        with suppress(KafkaError), self.cluster.admin() as admin:
            admin.delete_topics(list(self.sizes))

    def meet_brokers_again(self):
        """An admin client keeps its list of brokers for minutes, and so misses one that returns."""
        self.admin = self.enter_context(self.cluster.admin())

    def slowed(self, ms):
        return round(ms * self.slowdown)

    def end_of_coordinators_log(self):
        return self.admin.list_partition_offsets({OFFSETS: OffsetSpec.LATEST})[OFFSETS].offset

    def configure_group(self, group_id, settings):
        """Give one group the scenario's KIP-848 timers."""
        timers = {
            "consumer.heartbeat.interval.ms": settings.consumer_heartbeat_interval_ms,
            "consumer.session.timeout.ms": self.slowed(settings.consumer_session_timeout_ms),
            "consumer.assignment.interval.ms": self.slowed(
                settings.consumer_assignment_interval_ms
            ),
        }
        wanted = {name: str(ms) for name, ms in timers.items()}
        self.admin.alter_configs([ConfigResource("group", group_id, wanted)])

        def applied():
            described = self.admin.describe_configs(
                [ConfigResource("group", group_id)], config_filter="all"
            )["group"][group_id]
            return all(described[name]["value"] == ms for name, ms in wanted.items())

        wait_until(applied)

    def real_names(self, names):
        return [self.prefix + name for name in names]

    def create(self, topic):
        name = self.prefix + topic.name
        self._topics[name] = topic
        layout = {
            "assignments": dict(enumerate(self._replicas(topic, 0, topic.partitions))),
            "configs": {
                "min.insync.replicas": str(topic.min_insync_replicas),
                "unclean.leader.election.enable": str(topic.unclean_election).lower(),
            },
        }
        (created,) = self.admin.create_topics({name: layout})["topics"]
        self.topic_names[UUID(str(created["topic_id"]))] = name
        self._await_size(name, topic.partitions)

    def grow(self, topic, partitions):
        name = self.prefix + topic
        replicas = self._replicas(self._topics[name], self.sizes[name], partitions)
        self.admin.create_partitions({name: {"count": partitions, "assignments": replicas}})
        self._await_size(name, partitions)

    def delete(self, topic):
        self.admin.delete_topics([self.prefix + topic])
        del self.sizes[self.prefix + topic]

    def _replicas(self, topic, start, stop):
        return [self.cluster.node_ids(topic.replicas(number)) for number in range(start, stop)]

    def _await_size(self, name, size):
        self.sizes[name] = size
        wait_until(lambda: len(self._led(name)) == size)

    def _led(self, name):
        (topic,) = self.admin.describe_topics([name])
        return [(name, p["partition_index"]) for p in topic["partitions"] if p["leader_id"] >= 0]

    def why_unread(self, group_id, partitions):
        """None if the group has committed all that can be read of these partitions."""
        try:
            led = {
                partition for name in self.fed & set(self.sizes) for partition in self._led(name)
            }
            wanted = [TopicPartition(*partition) for partition in led.intersection(partitions)]
            if not wanted:
                return None
            ends = self.admin.list_partition_offsets(dict.fromkeys(wanted, OffsetSpec.LATEST))
            committed = self.admin.list_group_offsets({group_id: wanted})[group_id]
        except KafkaError as error:
            return repr(error)
        behind = any(max(committed[p].offset, 0) != ends[p].offset for p in wanted)
        return f"{ends=} {committed=}" if behind else None
