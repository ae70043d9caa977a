"""What every group meets alike: the records that are sent, and brokers that fail."""

import json
import time
from contextlib import AbstractContextManager, suppress

from confluent_kafka import Producer
from kafka.errors import KafkaError

IDS_PER_PARTITION = 20


class Traffic:
    """Numbered records for two topics. Ids keep their partitions; a new one gets new ids."""

    def __init__(self, broker, chance):
        self._broker, self._chance = broker, chance
        replicas = 3 if len(broker.nodes) > 1 else 1
        self.topics = [broker.create_topic(count, replicas=replicas) for count in (8, 4)]
        self._places = [(self.topics[0], n) for n in range(8)] + [
            (self.topics[1], n) for n in range(4)
        ]
        config = {
            "enable.idempotence": True,
            "linger.ms": 50,
            "log_level": 0,
            "socket.timeout.ms": 10_000,
        }
        self._producer = Producer(config | {"bootstrap.servers": broker.bootstrap})
        self.sent, self._refused = 0, []

    @property
    def partitions(self):
        return len(self._places)

    def send(self, records):
        for number in range(self.sent, self.sent + records):
            key = self._chance.randrange(IDS_PER_PARTITION * len(self._places))
            topic, partition = self._places[key // IDS_PER_PARTITION]
            value = json.dumps({"id": key, "number": number})
            self._producer.produce(topic, value, str(key), partition, on_delivery=self._on_delivery)
        self.sent += records
        self._producer.poll(0)

    def flow(self, rate, seconds, meanwhile):
        for _ in range(round(seconds * 10)):
            self.send(rate // 10)
            meanwhile()
            time.sleep(0.1)

    def grow(self):
        topic = self._chance.choice(self.topics)
        count = sum(name == topic for name, _ in self._places)
        self._broker.grow_topic(topic, count + 1)
        while len(self._producer.list_topics(topic, 60).topics[topic].partitions) <= count:
            time.sleep(0.1)
        self._places.append((topic, count))

    def flush(self):
        assert self._producer.flush(240) == 0
        assert not self._refused

    def _on_delivery(self, error, message):
        if error:
            self._refused.append(error)


class Brokers(AbstractContextManager):
    def __init__(self, cluster):
        self._cluster = cluster
        self._mend, self._due = None, 0.0

    def strike(self, fault, seconds):
        node = self._cluster.coordinator()
        strike, self._mend = (
            (node.freeze, node.thaw) if "freeze" in fault else (node.kill, node.start)
        )
        strike()
        self._due = time.monotonic() + seconds

    def mend_if_due(self):
        if self._mend and time.monotonic() >= self._due:
            self.__exit__()

    def healthy(self):
        if self._mend:
            return False
        with suppress(KafkaError), self._cluster.admin() as admin:
            topics = admin.describe_topics(None if self._cluster.nodes else ["__consumer_offsets"])
            partitions = (each for topic in topics for each in topic["partitions"])
            return all(len(each["isr_nodes"]) == len(each["replica_nodes"]) for each in partitions)
        return False

    def __exit__(self, *_):
        if self._mend:
            self._mend()
            self._mend = None
