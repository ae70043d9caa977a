"""A service to copy: many organisations at once, and each one's changes in order.

    KAFKA=localhost:9092 python service.py

Create the topics changes, changes.notices and changes.dead. deployment.yaml deploys the service,
and test_service.py tests it without a broker.

A record's key is its organisation, and its value is JSON:

    producer.send("changes", key=b"7", value=b'{"change": "rename"}')
"""

import json
import logging
import os
import threading
import time
from pathlib import Path

from kafka import KafkaProducer
from kafka.consumer.fetcher import ConsumerRecord

from assignors import GroupConsumer, Out, Retry

TOPIC = os.environ.get("TOPIC", "changes")
NOTICES, DEAD_LETTERS = f"{TOPIC}.notices", f"{TOPIC}.dead"
SETTINGS = {"group_id": f"{TOPIC}-service", "auto_offset_reset": "earliest"}


def handle(record: ConsumerRecord, out: Out) -> None:
    """Your work goes here. It may run twice after a crash, and every call in it needs a timeout."""
    change = json.loads(record.value)["change"]
    # A reader drops a notice whose version is not above the last that it saw for that key.
    notice = {"change": change, "version": record.offset}
    out.send(NOTICES, json.dumps(notice).encode(), key=record.key)


def serve(consumer: GroupConsumer, producer: KafkaProducer) -> None:
    """On SIGTERM it works on until the other pods have taken over, and then exits."""
    consumer.run(
        handle,
        concurrency=32,
        order_by="key",
        output=producer,
        # List what your database or HTTP client raises in an outage, which is then waited out.
        # Any other error makes a dead letter after three attempts, and 100 in a row slow it down.
        retry=[Retry(on=(ConnectionError, TimeoutError), outage=True), Retry(attempts=3)],
        dead_letter=DEAD_LETTERS,
    )


def keep_probes_fresh(consumer: GroupConsumer, folder: Path) -> None:
    """Kubernetes looks at the age of two files."""
    while True:
        status = consumer.status()
        if status.ready:
            (folder / "ready").touch()
        if status.alive:
            (folder / "alive").touch()
        time.sleep(1)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("kafka").setLevel(logging.WARNING)
    servers, probes = os.environ["KAFKA"], Path(os.environ.get("PROBES", "/tmp"))
    with (
        KafkaProducer(bootstrap_servers=servers) as producer,
        GroupConsumer(TOPIC, bootstrap_servers=servers, **SETTINGS) as consumer,
    ):
        for topic in (NOTICES, DEAD_LETTERS):
            producer.partitions_for(topic)  # If it is missing, fail now and not at need.
        threading.Thread(target=keep_probes_fresh, args=[consumer, probes], daemon=True).start()
        serve(consumer, producer)


if __name__ == "__main__":
    main()
