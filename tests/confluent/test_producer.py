"""Our partitioners in confluent-kafka's producer."""

import pytest
from confluent_kafka import KafkaException
from kafka import KafkaProducer

from assignors import IdModPartitioner, KeyPartitioner, PartitionerError, ReservedPartitioner
from assignors.clients.confluent import producer as producer_module
from assignors.confluent import Producer
from tests.support.broker import unique
from tests.support.waiting import wait_until


def partitions_of(producer, topic, messages):
    """Where the broker says that they went."""
    found = {}
    for index, message in enumerate(messages):
        producer.produce(
            topic,
            **message,
            on_delivery=lambda error, sent, index=index: found.update(
                {index: error or sent.partition()}
            ),
        )
    producer.flush(60)
    return [found[index] for index in range(len(messages))]


@pytest.mark.parametrize(
    "partitioner",
    [
        KeyPartitioner(),
        ReservedPartitioner("7"),
        IdModPartitioner(),
        IdModPartitioner(source="key"),
    ],
)
def test_records_go_where_kafka_pythons_producer_sends_them(broker, partitioner):
    topic = broker.create_topic(5)
    messages = [{"key": b"%d" % (7 * n), "value": b'{"id": %d}' % n} for n in range(30)]
    with KafkaProducer(bootstrap_servers=broker.bootstrap, partitioner=partitioner) as peer:
        expected = [
            future.get(60).partition for future in [peer.send(topic, **each) for each in messages]
        ]
    with Producer({"bootstrap.servers": broker.bootstrap}, partitioner=partitioner) as producer:
        assert partitions_of(producer, topic, messages) == expected
        as_text = [{name: data.decode() for name, data in each.items()} for each in messages]
        assert partitions_of(producer, topic, as_text) == expected
    assert len(set(expected)) == 5


def test_it_follows_growth_and_obeys_a_named_partition(broker):
    topic = broker.create_topic(2)
    config = {"bootstrap.servers": broker.bootstrap, "topic.metadata.refresh.interval.ms": 100}
    with Producer(config, IdModPartitioner(source="key")) as producer:
        tombstone = {"key": "5", "value": None}
        assert partitions_of(producer, topic, [tombstone, tombstone | {"partition": 0}]) == [1, 0]
        broker.grow_topic(topic, 3)
        wait_until(lambda: partitions_of(producer, topic, [tombstone]) == [2])

        sent, batch = [], [{"key": "4"}, {"key": "4", "partition": 0}]
        producer.produce_batch(
            topic, batch, on_delivery=lambda error, message: sent.append(message.partition())
        )
        producer.flush(60)
        assert (sorted(sent), batch[0]) == ([0, 1], {"key": "4"})


def test_what_cannot_be_placed_is_not_sent(broker, monkeypatch):
    monkeypatch.setattr(producer_module, "_LOOKUP_SECONDS", 3)
    config = {"bootstrap.servers": broker.bootstrap, "allow.auto.create.topics": False}
    with Producer(config, IdModPartitioner(source="key")) as producer:
        topic = broker.create_topic(2)
        for key in (None, "abc", b"\x00\x07"):
            with pytest.raises(PartitionerError, match=f"key of a message for topic '{topic}'"):
                producer.produce(topic, key=key)
        with pytest.raises(KafkaException, match="missing-"):
            producer.produce(unique("missing"), key="1")
        assert len(producer) == 0
    with pytest.raises(TypeError, match="object"):
        Producer({}, IdModPartitioner)
