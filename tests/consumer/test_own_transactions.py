"""A program that commits its offsets in Kafka transactions of its own."""

import confluent_kafka
import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata

from assignors import Retry
from tests.chaos.evidence import Topic
from tests.consumer.support import place
from tests.consumer.traffic import polled


def copier(rig, consumer, output):
    """A function that writes a record's place to `output`, and commits it in that transaction."""
    servers, on_confluent = rig.broker.bootstrap, rig.client == "confluent"
    if on_confluent:
        config = {"bootstrap.servers": servers, "transactional.id": rig.group, "log_level": 0}
        producer = confluent_kafka.Producer(config)
    else:
        producer = KafkaProducer(bootstrap_servers=servers, transactional_id=rig.group)
        rig.callback(producer.close, timeout=1)
    producer.init_transactions()

    def copy(record):
        topic, partition, offset = place(record)
        value = b'{"partition": %d, "offset": %d}' % (partition, offset)
        producer.begin_transaction()
        if on_confluent:
            producer.produce(output, value)
            offsets = [confluent_kafka.TopicPartition(topic, partition, offset + 1)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        else:
            producer.send(output, value)
            offsets = {TopicPartition(topic, partition): OffsetAndMetadata(offset + 1, "", -1)}
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()

    return copy


@pytest.mark.parametrize(
    "how", [{}, {"concurrency": 2, "retry": Retry(), "dead_letter": print}], ids=["plain", "retry"]
)
def test_run_refuses_it_and_names_the_cure(group, how):
    """Its own commits would move the transactions' offsets back."""
    group.send(1, group.partitions[:1])
    consumer = group.consumer()
    group.start(copier(group, consumer, group.broker.create_topic(1)), consumer, **how)
    assert "output=" in str(consumer.outcome.exception(60))
    consumer.close()
    assert not any(group.committed().values())


def test_a_poll_loop_may_commit_in_transactions(group):
    group.send(3)
    output = group.broker.create_topic(1)
    consumer, copied = group.consumer(enable_auto_commit=False), []
    copy = copier(group, consumer, output)
    group.wait(lambda: copied.extend(map(copy, polled(consumer))) or len(copied) == 12)
    consumer.close()
    group.wait_until_committed()
    written = Topic(group.broker.bootstrap, output).entries()
    assert sorted(written) == [each[1:] for each in group.sent]
