"""On a real broker: two hot partitions on one member, under one assignor."""

import threading
import time
from collections import Counter
from contextlib import ExitStack

from kafka import KafkaProducer

from assignors import GroupConsumer, confluent
from tests.consumer.support import place
from tests.support.broker import unique
from tests.support.waiting import wait_until

CAPACITY, HOT, COLD = 100, 75, 2
"""Records a second: what a member can handle, and what a partition gets."""


class Race(ExitStack):
    """Two members on four partitions."""

    def __init__(self, broker, assignor, client="kafka-python"):
        super().__init__()
        self._topic = broker.create_topic(4)
        self._producer = KafkaProducer(bootstrap_servers=broker.bootstrap)
        self.callback(self._producer.close)
        self.sent, self.handled = Counter(), []
        self.peak_lag = 0
        self.hot = self._started = None
        group = unique("race")
        self.members = [self._member(broker, group, assignor(), client) for _ in range(2)]

    def _member(self, broker, group, assignor, client):
        settings = {
            "bootstrap_servers": broker.bootstrap,
            "group_id": group,
            "auto_offset_reset": "earliest",
        }
        if client == "confluent":
            config = {name.replace("_", "."): value for name, value in settings.items()}
            consumer = confluent.GroupConsumer(config, [assignor])
        else:
            consumer = GroupConsumer(partition_assignment_strategy=[assignor], **settings)
        consumer.subscribe([self._topic])
        free_at = 0

        def handle(record):
            # Time lost to a busy machine is made up, so that the capacity is what it says.
            nonlocal free_at
            free_at = max(free_at, time.monotonic() - 0.5) + 1 / CAPACITY
            time.sleep(max(0, free_at - time.monotonic()))
            self.handled.append(place(record))

        thread = threading.Thread(target=consumer.run, args=[handle], daemon=True)
        thread.start()
        self.callback(consumer.close)
        self.callback(thread.join, 60)
        self.callback(consumer.stop)
        return consumer

    def shares(self):
        return [{partition.partition for partition in m.assignment()} for m in self.members]

    def wait_until_even(self):
        def even():
            first, second = self.shares()
            self.hot = first
            return len(first) == len(second - first) == 2

        wait_until(even, explain=self.shares)

    def parted(self):
        return all(len(share & self.hot) == 1 for share in self.shares())

    def lag(self):
        return self.sent.total() - len(self.handled)

    def feed(self):
        """Send what has fallen due since the first call."""
        self._started = self._started or time.monotonic()
        elapsed = time.monotonic() - self._started
        for number in range(4):
            while self.sent[number] < elapsed * (HOT if number in self.hot else COLD):
                self._producer.send(self._topic, b"", partition=number)
                self.sent[number] += 1
        self.peak_lag = max(self.peak_lag, self.lag())
