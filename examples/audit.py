"""Audit records, and nothing else, go to a topic's last partition.

python examples/audit.py localhost:9092
"""

import sys
import uuid
from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from assignors import ReservedPartitioner

servers, topic = sys.argv[1], f"events-{uuid.uuid4().hex[:8]}"
with KafkaAdminClient(bootstrap_servers=servers) as admin:
    admin.create_topics({topic: {"num_partitions": 4}})

with KafkaProducer(bootstrap_servers=servers, partitioner=ReservedPartitioner("audit")) as producer:
    for key in ["order-1", "audit-login", "order-2", "order-3", "refund-audit", "order-1"]:
        sent = producer.send(topic, key=key.encode(), value=b"...").get()
        print(f"{key} -> partition {sent.partition}")

# An auditor needs no group, and reads no order.
with KafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest") as auditor:
    auditor.assign([TopicPartition(topic, 3)])
    for record in islice(auditor, 2):
        print(f"the auditor read {record.key.decode()}")
