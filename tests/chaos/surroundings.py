"""What every group meets alike: the records that are sent, and brokers that fail."""

import json
import time
from contextlib import AbstractContextManager, suppress

from confluent_kafka import Producer
from kafka.errors import KafkaError

from tests.chaos.evidence import Topic
from tests.support.broker import Broker
from tests.support.waiting import wait_until

IDS_PER_PARTITION = 20
CLIENT_ID = "chaos-member"
QUOTA = {"request_percentage": 1, "consumer_byte_rate": 50_000}


class Traffic:
    """Numbered records for two topics. Ids keep their partitions; a new one gets new ids."""

    def __init__(self, broker, chance, unclean=False):
        self._broker, self._chance = broker, chance
        layout = {"replicas": 3 if len(broker.nodes) > 1 else 1}
        if unclean:
            configs = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
            layout = {"replicas": 2, "configs": configs}
        self.topics = [broker.create_topic(count, **layout) for count in (8, 4)]
        self._places = [(self.topics[0], n) for n in range(8)] + [
            (self.topics[1], n) for n in range(4)
        ]
        self.sent, self._refused = 0, []
        self.new_producer()

    def new_producer(self):
        config = {
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
            "linger.ms": 50,
            "log_level": 0,
            "socket.timeout.ms": 10_000,
        }
        self._producer = Producer(config | {"bootstrap.servers": self._broker.bootstrap})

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
        began, before = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(round(rate * (elapsed + 0.1)) - (self.sent - before))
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

    def log(self):
        """Every (id, number) that the brokers hold."""
        return [e for name in self.topics for e in Topic(self._broker.bootstrap, name).entries()]

    def _on_delivery(self, error, message):
        if error:
            self._refused.append(error)


class Brokers(AbstractContextManager):
    def __init__(self, cluster):
        self._cluster = cluster
        self._mend, self._due = None, 0.0

    def strike(self, fault, seconds):
        cluster = self._cluster
        if fault == "quota":
            cluster.set_quota(CLIENT_ID, **QUOTA)
            self._mend = lambda: cluster.set_quota(CLIENT_ID, **dict.fromkeys(QUOTA))
        elif fault == "freeze coordinator":
            (node := cluster.coordinator()).freeze()
            self._mend = node.thaw
        else:
            topic = "__transaction_state" if "transaction" in fault else "__consumer_offsets"
            (node := cluster.coordinator(topic)).kill()
            self._mend = node.start
        self._due = time.monotonic() + seconds

    def elect_uncleanly(self, traffic, flow):
        """A leader goes on alone for a while and dies, and the replica that missed it all leads."""
        nodes, topic = self._cluster.nodes, traffic.topics[0]

        def partition():
            with suppress(KafkaError), Broker(bystander.address).admin() as admin:
                return admin.describe_topics([topic])[0]["partitions"][0]
            return {}

        bystander = nodes[1]
        before = wait_until(partition)
        (follower,) = set(before["replica_nodes"]) - {leader := before["leader_id"]}
        (bystander,) = (nodes[each] for each in {1, 2, 3} - {leader, follower})
        nodes[follower].freeze()
        try:
            while partition().get("isr_nodes") != [leader]:
                flow(0.5)
            flow(2)
            # Or the producer would send again what the leader had, and the log hold it twice.
            traffic.flush()
            nodes[leader].kill()
        finally:
            nodes[follower].thaw()
        wait_until(lambda: partition().get("leader_id") == follower, explain=partition)
        traffic.new_producer()  # The new leader would refuse the old one's sequence numbers.
        self._mend, self._due = nodes[leader].start, time.monotonic()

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
