"""What all partitioners share: how many partitions a topic has, now or by decree."""

from kafka.cluster import ClusterMetadata
from kafka.partitioner import Partitioner
from kafka.structs import TopicPartition


class PartitionerError(ValueError):
    """A record cannot be placed. `send()` raises it, and nothing is sent."""


class CountingPartitioner(Partitioner):
    """Follows each topic's partition count at a cost that does not grow with the topic."""

    def __init__(self, partitions: int | None = None) -> None:
        if partitions is not None and (type(partitions) is not int or partitions < 1):
            raise ValueError(f"partitions must be a whole number above 0, not {partitions!r}")
        self._pinned = partitions
        # topic -> (count to use, last partition, the one after it). Entries are replaced whole and
        # checked on every use, so threads, and even producers of different clusters, can share.
        self._known: dict[str, tuple[int, TopicPartition, TopicPartition]] = {}

    def usable_count(self, actual: int, topic: str | None = None) -> int:
        """How many of a topic's `actual` partitions records may go to."""
        if self._pinned is None:
            return actual
        if actual < self._pinned:
            raise PartitionerError(
                f"{type(self).__name__} is pinned to partitions={self._pinned}, but "
                f"{describe(topic)} has only {actual}: grow the topic or lower the pin"
            )
        return self._pinned

    def _count(self, topic: str, cluster: ClusterMetadata) -> int:
        # Listing the partitions copies them all, and adding a metadata listener from this thread
        # can break a refresh in progress. But partitions are numbered without gaps, so a count
        # holds while its last partition exists (leader -1 if it has none) and the next does not.
        if known := self._known.get(topic):
            count, last, beyond = known
            if (
                cluster.leader_for_partition(beyond) is None
                and cluster.leader_for_partition(last) is not None
            ):
                return count
        partitions = cluster.partitions_for_topic(topic)
        if not partitions:
            raise PartitionerError(f"the producer knows no partitions of {describe(topic)}")
        actual = max(partitions) + 1
        count = self.usable_count(actual, topic)
        self._known[topic] = count, TopicPartition(topic, actual - 1), TopicPartition(topic, actual)
        return count


def describe(topic: str | None) -> str:
    """Name a topic in an error; aiokafka does not tell a partitioner which it is."""
    return "the topic" if topic is None else f"topic {topic!r}"
