"""Messages with one id reach one consumer, in order: id -> partition -> slot.

python examples/id_mod.py localhost:9092
"""

import sys
import uuid

from kafka import KafkaAdminClient, KafkaProducer
from kafka.consumer.fetcher import ConsumerRecord
from kafka.serializer import JsonSerializer

from assignors import GroupConsumer, IdModAssignor, IdModPartitioner

servers, topic = sys.argv[1], f"users-{uuid.uuid4().hex[:8]}"
with KafkaAdminClient(bootstrap_servers=servers) as admin:
    admin.create_topics({topic: {"num_partitions": 2}})


def show(record: ConsumerRecord) -> None:
    print(f"consumer {slot}, partition {record.partition}: {record.value}")


# Each of these would be a process of its own that calls consumer.run(show).
consumers = [
    GroupConsumer(
        topic,
        bootstrap_servers=servers,
        group_id=f"{topic}-directory",
        partition_assignment_strategy=[IdModAssignor(slot=slot, slots=2)],
        value_deserializer=JsonSerializer(),
        auto_offset_reset="earliest",
    )
    for slot in range(2)
]
while not all(consumer.assignment() for consumer in consumers):
    for consumer in consumers:
        consumer.poll(50)

with KafkaProducer(
    bootstrap_servers=servers, partitioner=IdModPartitioner(), value_serializer=JsonSerializer()
) as producer:
    producer.send(topic, {"id": 1, "operation": "add", "name": "Ada"})
    producer.send(topic, {"id": 2, "operation": "add", "name": "Bo"})
    producer.send(topic, {"id": 2, "operation": "update", "name": "Bob"})
    producer.flush()

handled = 0
while handled < 3:
    for slot in range(2):
        handled += consumers[slot].run_once(show)
for consumer in consumers:
    consumer.close()
