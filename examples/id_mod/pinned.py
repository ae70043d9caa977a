"""A service whose pod n always reads the partitions n mod REPLICAS. statefulset.yaml deploys it.

    KAFKA=localhost:9092 REPLICAS=1 POD_NAME=changes-0 python pinned.py

Use it where a pod must keep its partitions, as for a cache on its disk. Otherwise copy ../service,
which also shows retries, dead letters and probes.

A pod that stops keeps its place for 45 s, and its partitions wait for it. So scale down in two
steps. After the rollout, the pods that are to go own nothing:

    kubectl set env statefulset/changes REPLICAS=2
    kubectl rollout status statefulset/changes
    kubectl scale statefulset/changes --replicas=2

To scale up, change both numbers at once.
"""

import os
from collections.abc import Callable
from functools import partial

from kafka.consumer.fetcher import ConsumerRecord

from assignors import GroupConsumer, IdModAssignor

TOPIC = os.environ.get("TOPIC", "changes")


def handle(record: ConsumerRecord) -> None:
    print(record.partition, record.value, flush=True)


def serve(new_consumer: Callable[..., GroupConsumer], pod_name: str, replicas: int) -> None:
    consumer = new_consumer(
        TOPIC,
        group_id=f"{TOPIC}-pinned",
        group_instance_id=pod_name,  # The number that ends it is the pod's slot.
        partition_assignment_strategy=[IdModAssignor(slots=replicas)],
        auto_offset_reset="earliest",
    )
    is_surplus = int(pod_name.rpartition("-")[2]) >= replicas
    try:
        consumer.run(handle)
    finally:
        consumer.close(leave_group=is_surplus)


if __name__ == "__main__":
    connect = partial(GroupConsumer, bootstrap_servers=os.environ["KAFKA"])
    serve(connect, os.environ["POD_NAME"], int(os.environ["REPLICAS"]))
