"""Between sets of `TopicPartition`s and partition numbers by topic, as requests have them."""

from collections import defaultdict
from collections.abc import Iterable

from kafka.structs import TopicPartition

from assignors.group import PartitionsByTopic


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for topic, number in sorted(partitions):
        numbers[topic].append(number)
    return dict(numbers)


def each_of(partitions: PartitionsByTopic) -> frozenset[TopicPartition]:
    return frozenset(TopicPartition(t, n) for t, numbers in partitions.items() for n in numbers)
