"""The bytes of `consumer_group_metadata()`.

librdkafka calls their layout private, and confluent-kafka has no other way to make them.
"""

import struct
from functools import cache

from confluent_kafka import Consumer, KafkaError

from assignors.clients.confluent.errors import refusal
from assignors.protocol.client import NO_GENERATION


def group_metadata(group: str, generation: int, member_id: str, instance_id: str | None) -> bytes:
    _check_layout()
    return _layout(group, generation, member_id, instance_id)


@cache
def _check_layout() -> None:
    """On a client that has no brokers, and so connects nowhere."""
    consumer = Consumer({"group.id": "g", "log_level": 0})
    found = consumer.consumer_group_metadata()
    consumer.close()
    if found != _layout("g", NO_GENERATION, "", None):
        reason = "this version of librdkafka lays out its group metadata in an unknown way"
        raise refusal(KafkaError._NOT_IMPLEMENTED, reason)


def _layout(group: str, generation: int, member_id: str, instance_id: str | None) -> bytes:
    instance = "\1" if instance_id is None else f"\0{instance_id}\0"
    return b"CGMDv2:" + struct.pack("=i", generation) + f"{group}\0{member_id}\0{instance}".encode()
