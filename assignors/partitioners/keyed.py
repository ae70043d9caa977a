"""Partitioners that read only the key, and so can serve any client."""

import random
from abc import abstractmethod
from collections.abc import Callable

from kafka.cluster import ClusterMetadata
from kafka.structs import TopicPartition

from assignors.partitioners.base import CountingPartitioner

_DRAWS_BEFORE_LISTING = 8


class KeyedPartitioner(CountingPartitioner):
    """Places a record by its serialized key, or scatters it if its order does not matter."""

    @abstractmethod
    def place(self, key: bytes, count: int) -> int | None:
        """The partition of `key` among `count`, or None if it is to be scattered."""

    def scatter(self, count: int, has_leader: Callable[[int], bool]) -> int:
        """A random partition, with a leader if any has one. `random.seed()` fixes the draws.

        Taking turns would not do: kafka-python asks twice about a record that opens a batch, so
        a slow producer would reach only every other partition.
        """
        for _ in range(_DRAWS_BEFORE_LISTING):
            drawn = int(random.random() * count)
            if self._is_open(drawn, count) and has_leader(drawn):
                return drawn
        open_ = [partition for partition in range(count) if self._is_open(partition, count)]
        return random.choice(list(filter(has_leader, open_)) or open_)

    def _is_open(self, partition: int, count: int) -> bool:
        """Whether scattered records may land on `partition`."""
        return True

    def partition(
        self,
        topic: str,
        key: object,
        serialized_key: bytes | bytearray | memoryview | None,
        value: object,
        serialized_value: object,
        cluster: ClusterMetadata,
    ) -> int:
        count = self._count(topic, cluster)
        if serialized_key is not None:
            if type(serialized_key) is not bytes:
                serialized_key = bytes(serialized_key)
            if (placed := self.place(serialized_key, count)) is not None:
                return placed
        return self.scatter(count, _leader_check(topic, cluster))


def _leader_check(topic: str, cluster: ClusterMetadata) -> Callable[[int], bool]:
    return lambda partition: cluster.leader_for_partition(TopicPartition(topic, partition)) != -1
