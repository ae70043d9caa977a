"""Changes to organisations are applied to a database once each, parents before children.

pip install sqlalchemy
python examples/organisations.py localhost:9092
"""

import sys
import uuid

import sqlalchemy as sa
from kafka import KafkaAdminClient, KafkaProducer
from kafka.consumer.fetcher import ConsumerRecord
from kafka.serializer import JsonSerializer

from assignors import GroupConsumer, KeyPartitioner
from assignors.sql import ProcessedRecords

CHANGES = [
    ("change-1", "acme", "add", "Acme"),
    ("change-2", "acme/sales", "add", "Sales"),
    ("change-3", "globex", "add", "Globex"),
    ("change-2", "acme/sales", "add", "Sales"),  # The sender tried again.
    ("change-4", "acme/sales/north", "add", "North"),
    ("change-5", "acme/sales", "rename", "Sales and Marketing"),
    ("change-6", "globex/labs", "add", "Labs"),
    ("change-7", "globex/labs", "remove", None),
]
STATEMENTS = {
    "add": sa.text("insert into unit values (:path, :parent, :name)"),
    "rename": sa.text("update unit set name = :name where path = :path"),
    "remove": sa.text("delete from unit where path = :path"),
}

servers, topic = sys.argv[1], f"organisations-{uuid.uuid4().hex[:8]}"
with KafkaAdminClient(bootstrap_servers=servers) as admin:
    admin.create_topics({topic: {"num_partitions": 6}})

# All units of one root organisation share a partition, and so keep their order.
by_root = KeyPartitioner(route=lambda key: key.split(b"/")[0])
with KafkaProducer(
    bootstrap_servers=servers, partitioner=by_root, value_serializer=JsonSerializer()
) as producer:
    for change, path, operation, name in CHANGES:
        value = {"change": change, "operation": operation, "name": name}
        producer.send(topic, key=path.encode(), value=value)
    producer.flush()

engine = sa.create_engine("sqlite://")
with engine.begin() as connection:
    connection.exec_driver_sql("pragma foreign_keys = on")
    connection.exec_driver_sql("create table unit (path primary key, parent references unit, name)")


def apply(record: ConsumerRecord, connection: sa.Connection) -> None:
    path = record.key.decode()
    unit = {"path": path, "parent": path.rpartition("/")[0] or None, "name": record.value["name"]}
    connection.execute(STATEMENTS[record.value["operation"]], unit)


# The id of the change, not of the unit: a unit changes many times.
processed = ProcessedRecords(engine, message_id=lambda record: record.value["change"])
with GroupConsumer(
    topic,
    bootstrap_servers=servers,
    group_id=f"{topic}-directory",
    value_deserializer=JsonSerializer(),
    auto_offset_reset="earliest",
    consumer_timeout_ms=1000,  # A service leaves this out, and runs until it is stopped.
) as consumer:
    consumer.run(apply, "effectively-once", processed=processed)

with engine.connect() as connection:
    for path, name in connection.exec_driver_sql("select path, name from unit order by path"):
        print(f"{path}: {name}")
