"""`key.deserializer` and `value.deserializer`, with confluent-kafka's Avro classes and registry."""

import json
from collections import Counter

import pytest
import sqlalchemy as sa
from confluent_kafka import DeserializingConsumer, Producer, SerializingProducer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationError, StringDeserializer, StringSerializer

from assignors import Retry, confluent
from assignors.sql import ProcessedRecords
from tests.clients.test_writers import contents
from tests.consumer.support import Rig, stop
from tests.support.broker import unique
from tests.support.waiting import wait_until

FIELDS = [{"name": "id", "type": "int"}, {"name": "account", "type": "string"}]
SCHEMA = json.dumps({"type": "record", "name": "Payment", "fields": FIELDS})
PAYMENTS = [{"id": number, "account": f"a{number % 3}"} for number in range(12)]


class Avro(Rig):
    def __init__(self, broker):
        super().__init__(broker, partitions=1, client="confluent")
        self.registry = SchemaRegistryClient.new_client({"url": "mock://"})
        self.where = {"bootstrap.servers": broker.bootstrap}

    def producer(self, **more):
        serializers = {"key.serializer": StringSerializer()}
        serializers["value.serializer"] = AvroSerializer(self.registry, SCHEMA)
        return SerializingProducer(self.where | serializers | more)

    def write(self, payments):
        with self.producer() as producer:
            for payment in payments:
                producer.produce(self.topic, payment["account"], payment)
            producer.flush()

    def decoding(self, kind=confluent.GroupConsumer, decode=None, topic=None):
        settings = {
            "group.id": self.group if kind is confluent.GroupConsumer else unique("group"),
            "auto.offset.reset": "earliest",
            "key.deserializer": StringDeserializer(),
            "value.deserializer": decode or AvroDeserializer(self.registry),
        }
        consumer = kind(self.where | settings)
        self.callback(consumer.close)
        consumer.subscribe([topic or self.topic])
        return consumer


@pytest.fixture
def avro(broker):
    with Avro(broker) as made:
        yield made


def polled(consumer, count):
    messages = (wait_until(lambda: [*filter(None, [consumer.poll(0.1)])])[0] for _ in range(count))
    return [(message.key(), message.value()) for message in messages]


def test_poll_gives_what_a_deserializing_consumer_gives(avro):
    avro.write(PAYMENTS[:2])
    with Producer(avro.where) as raw:
        raw.produce(avro.topic, b"not Avro")
    for kind in (DeserializingConsumer, confluent.GroupConsumer):
        consumer = avro.decoding(kind)
        assert polled(consumer, 2) == [(each["account"], each) for each in PAYMENTS[:2]]
        with pytest.raises(SerializationError, match="magic byte"):
            polled(consumer, 1)


def test_a_record_is_decoded_once_for_order_by_message_id_and_the_handler(avro, tmp_path):
    decoded, applied, decode = [], [], AvroDeserializer(avro.registry)

    def counting(data, context):
        decoded.append(context.topic)
        return decode(data, context)

    avro.write([*PAYMENTS, PAYMENTS[0]])
    engine = sa.create_engine(f"sqlite:///{tmp_path}/db")
    avro.start(
        lambda message, connection: applied.append(message.value()),
        avro.decoding(decode=counting),
        delivery="effectively-once",
        processed=ProcessedRecords(engine, message_id=lambda message: message.value()["id"]),
        order_by=lambda message: message.value()["account"],
        concurrency=3,
    )
    avro.wait(lambda: avro.committed() == {(avro.topic, 0): 13})
    assert sorted(applied, key=lambda each: each["account"]) == sorted(
        PAYMENTS, key=lambda each: each["account"]
    )
    assert decoded == [avro.topic] * 13


def test_a_registry_that_is_down_for_a_moment_costs_no_record(avro):
    tries, handled, decode = Counter(), [], AvroDeserializer(avro.registry)

    def flaky(data, context):
        tries[data] += 1
        if tries[data] == 1:
            raise ConnectionError
        return decode(data, context)

    avro.write(PAYMENTS[:3])
    how = {"retry": Retry(on=ConnectionError, backoff=0.01), "dead_letter": lambda *_: 1 / 0}
    avro.start(lambda m: handled.append((m.key(), m.value())), avro.decoding(decode=flaky), **how)
    avro.wait(lambda: len(handled) == 3)
    assert handled == [(each["account"], each) for each in PAYMENTS[:3]]


def test_outputs_are_serialized_and_a_dead_letter_keeps_its_bytes(avro, broker):
    def forward(message, out):
        if message.value()["id"] == 1:
            raise LookupError
        out.send(onward, message.value(), message.key())

    onward, dead = broker.create_topic(1), broker.create_topic(1)
    avro.write(PAYMENTS[:3])
    how = {"output": avro.producer(**{"transactional.id": avro.group}), "dead_letter": dead}
    consumer = avro.start(forward, avro.decoding(), delivery="exactly-once", **how)
    avro.wait(lambda: avro.committed() == {(avro.topic, 0): 3})
    stop(consumer)
    found = polled(avro.decoding(DeserializingConsumer, topic=onward), 2)
    assert found == [(each["account"], each) for each in (PAYMENTS[0], PAYMENTS[2])]
    (letter,), original = (
        wait_until(lambda: contents(broker, dead)),
        contents(broker, avro.topic)[1],
    )
    assert (letter.key(), letter.value()) == (original.key(), original.value())
