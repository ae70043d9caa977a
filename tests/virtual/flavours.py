"""The two clients' consumers behind one small interface, for an application that uses either."""

import confluent_kafka
from kafka.errors import KafkaError
from kafka.structs import TopicPartition

TOPIC, GROUP = "in", "g"
KAFKAS_ERRORS = (KafkaError, confluent_kafka.KafkaException)


class KafkaPython:
    not_assigned = (ValueError, KeyError)

    def __init__(self, cluster, settings, assignor):
        settings = {name.replace(".", "_"): value for name, value in settings.items()}
        if assignor:
            settings["partition_assignment_strategy"] = [assignor]
        self.consumer = cluster.consumer(TOPIC, **settings)

    @staticmethod
    def producer(cluster, transactional_id):
        return cluster.producer(transactional_id=transactional_id, transaction_timeout_ms=20_000)

    @staticmethod
    def value(record):
        return record.value

    def poll(self, seconds, most):
        polled = self.consumer.poll(seconds * 1_000, most)
        return [record for records in polled.values() for record in records]

    def seek(self, number, offset):
        self.consumer.seek(TopicPartition(TOPIC, number), offset)

    def pause(self, number):
        self.consumer.pause(TopicPartition(TOPIC, number))

    def resume(self, number):
        self.consumer.resume(TopicPartition(TOPIC, number))

    def commit(self, wait):
        self.consumer.commit() if wait else self.consumer.commit_async()


class Confluent:
    not_assigned = confluent_kafka.KafkaException

    def __init__(self, cluster, settings, assignor):
        self.consumer = cluster.confluent_consumer(settings, assignor and [assignor])
        self.consumer.subscribe([TOPIC])

    @staticmethod
    def producer(cluster, transactional_id):
        config = {"transactional.id": transactional_id, "transaction.timeout.ms": 20_000}
        return cluster.confluent_producer(config if transactional_id else {})

    @staticmethod
    def value(record):
        return record.value()

    def poll(self, seconds, most):
        if most > 1:
            return self.consumer.consume(most, seconds)
        return [*filter(None, [self.consumer.poll(seconds)])]

    def seek(self, number, offset):
        self.consumer.seek(confluent_kafka.TopicPartition(TOPIC, number, offset))

    def pause(self, number):
        self.consumer.pause([confluent_kafka.TopicPartition(TOPIC, number)])

    def resume(self, number):
        self.consumer.resume([confluent_kafka.TopicPartition(TOPIC, number)])

    def commit(self, wait):
        self.consumer.commit(asynchronous=not wait)


FLAVOURS = {"kafka-python": KafkaPython, "confluent": Confluent}
