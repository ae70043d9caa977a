"""A service to copy: many organisations at once, and each one's messages in order.

    KAFKA=localhost:9092 TOPIC=changes REPLICAS=1 POD_NAME=changes-0 python service.py

Create the topic, and another with ".dead" after its name. statefulset.yaml deploys it.

Messages are JSON. Their producer keeps an organisation on one partition, and so on one pod:

    producer = KafkaProducer(bootstrap_servers=KAFKA, partitioner=IdModPartitioner("organisation"))
    producer.send(TOPIC, b'{"organisation": 7, "change": "rename"}').get()
"""

import json
import logging
import os
import signal
import threading
import time
from pathlib import Path

from kafka import KafkaProducer
from kafka.consumer.fetcher import ConsumerRecord

from assignors import GroupConsumer, IdModAssignor, Retry

KAFKA, TOPIC = os.environ["KAFKA"], os.environ["TOPIC"]
PROBES = Path(os.environ.get("PROBES", "/tmp"))

log = logging.getLogger("service")


def handle(record: ConsumerRecord) -> None:
    """Your work goes here. It may run twice after a crash, and every call in it needs a timeout."""
    message = json.loads(record.value)
    log.info("organisation %s: %s", message["organisation"], message["change"])


def organisation(record: ConsumerRecord) -> int:
    return int(json.loads(record.value)["organisation"])


def keep_probes_fresh(consumer: GroupConsumer) -> None:
    """Kubernetes looks at the age of two files."""
    while (status := consumer.status()).state != "closed":
        if status.ready:
            (PROBES / "ready").touch()
        # A restart cures a handler that hangs. It does not cure a broker that is down.
        if status.state not in ("stuck", "failed"):
            (PROBES / "alive").touch()
        time.sleep(1)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("kafka").setLevel(logging.WARNING)
    consumer = GroupConsumer(
        TOPIC,
        bootstrap_servers=KAFKA,
        group_id=f"{TOPIC}-service",
        # The number that ends the pod's name is its slot: n reads the partitions n mod REPLICAS.
        group_instance_id=os.environ["POD_NAME"],
        partition_assignment_strategy=[IdModAssignor(slots=int(os.environ["REPLICAS"]))],
        auto_offset_reset="earliest",
    )
    with consumer, KafkaProducer(bootstrap_servers=KAFKA) as producer:
        producer.partitions_for(f"{TOPIC}.dead")  # If it is missing, fail now and not at need.

        def dead_letter(record: ConsumerRecord, error: Exception) -> None:
            origin = f"{record.topic}-{record.partition}@{record.offset}"
            headers = [("origin", origin.encode()), ("error", type(error).__name__.encode())]
            # The record counts as done when this returns, so wait until the broker has it.
            producer.send(f"{TOPIC}.dead", record.value, record.key, headers).get(timeout=60)

        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, lambda *_: consumer.stop())
        threading.Thread(target=keep_probes_fresh, args=[consumer], daemon=True).start()
        consumer.run(
            handle,
            concurrency=32,
            order_by=organisation,
            # List what your database or HTTP client raises in an outage, which is then waited out.
            # Any other error sends the message to the dead-letter topic at once.
            retry=Retry(on=(ConnectionError, TimeoutError)),
            dead_letter=dead_letter,
        )


if __name__ == "__main__":
    main()
