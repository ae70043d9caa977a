"""Many records for a `Rig`, and the same calls for both clients."""

import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import confluent_kafka
from kafka import TopicPartition

from assignors import confluent
from tests.consumer.support import field


def fill(rig, records, headers=None, **settings):
    """Write `(partition, key, value)`s, and add their places to `rig.sent`."""
    delivered = []
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": rig.broker.bootstrap, "enable.idempotence": True, "log_level": 0}
        | {name.replace("_", "."): value for name, value in settings.items()}
    )

    def note(error, message):
        delivered.append(error or (rig.topic, message.partition(), message.offset()))

    for partition, key, value in records:
        producer.produce(rig.topic, value, key, partition, on_delivery=note, headers=headers)
    assert producer.flush(120) == 0
    assert all(isinstance(each, tuple) for each in delivered), set(delivered)
    rig.sent += sorted(delivered)


def keyed(count, keys, partitions=1):
    """Records that take turns among so many keys, each of which keeps to one partition."""
    return [(n % keys % partitions, b"%d" % (n % keys), b"") for n in range(count)]


def polled(consumer, seconds=0.05):
    if isinstance(consumer, confluent.GroupConsumer):
        return consumer.consume(500, seconds)
    return [record for batch in consumer.poll(seconds * 1000).values() for record in batch]


def assigned(rig, **settings):
    """A consumer that reads the rig's partitions under `assign()`."""
    consumer = rig.consumer(**settings)
    consumer.unsubscribe()
    kind = confluent_kafka.TopicPartition if rig.client == "confluent" else TopicPartition
    consumer.assign([kind(*name) for name in rig.partitions])
    return consumer


def offsets_by_key(records):
    found = defaultdict(list)
    for record in records:
        found[field(record, "key")].append(field(record, "offset"))
    return dict(found)


def run_program(rig, text, timeout=90, **settings):
    """What a process prints. `make(stock=False)` gives it a subscribed consumer of the rig's."""
    settings |= {
        "bootstrap_servers": rig.broker.bootstrap,
        "group_id": rig.group,
        "auto_offset_reset": "earliest",
    }
    if rig.client == "confluent":
        config = {name.replace("_", "."): value for name, value in settings.items()}
        imports = "from confluent_kafka import Consumer; from assignors.confluent"
        arguments = repr(config)
    else:
        imports = "from kafka import KafkaConsumer as Consumer; from assignors"
        arguments = f"**{settings!r}"
    opening = f"""
        {imports} import GroupConsumer
        def make(stock=False):
            consumer = (Consumer if stock else GroupConsumer)({arguments})
            consumer.subscribe([{rig.topic!r}])
            return consumer
    """
    command = [sys.executable, "-c", textwrap.dedent(opening) + textwrap.dedent(text)]
    root = Path(__file__).parents[2]
    return subprocess.check_output(command, text=True, timeout=timeout, cwd=root)
