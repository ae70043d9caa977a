"""Keeps a run within the memory that the manual gives. The sizes are measured, and rounded up."""

from simulator import limits
from simulator.scenario.resolved import Scenario

PARTITION = 500
"""Bytes for each group that reads it."""
PARTITION_WITH_RECORDS = 3_000
"""In addition."""
RECORD = 80
"""For one that goes through a partitioner, and each group that handles it."""
KEY = 50
SPAN = 500
MEMBER_REBALANCE = 700
"""For each member in each rebalance of the classic protocol."""
MEMBER_TARGET = 4_000
"""For each member whose part is new, in each target that a broker computes."""
REASSIGNED_PARTITION = 150
"""For each partition of an assignment that no member has had before."""


class Memory:
    def __init__(self, scenario: Scenario) -> None:
        """Refuses at once what the scenario's size alone rules out."""
        self._bytes = 0.0
        sizes = {name: topic.partitions for name, topic in scenario.topics.items()}
        fed = scenario.topics_with_records()
        readers = dict.fromkeys(fed, 0)
        for group in scenario.groups.values():
            for topic in group.topics():
                self.spend(sizes.get(topic, 0) * PARTITION)
                if topic in readers:
                    readers[topic] += 1
        for topic in fed:
            self.spend(sizes.get(topic, 0) * max(readers[topic], 1) * PARTITION_WITH_RECORDS)
        for producer in scenario.producers.values():
            if not producer.partition_rates and producer.records is None:
                settings = producer.settings
                records = settings.rate * (producer.stop_ms - settings.start_ms) / 1_000
                self.spend(records * RECORD * (1 + max(readers[settings.topic], 1)) / 2)
                if settings.keys.distribution != "uniform":
                    self.spend(settings.keys.count * KEY)

    def spend(self, size: float) -> None:
        self._bytes += size
        limits.MEMORY.check(self._bytes)
