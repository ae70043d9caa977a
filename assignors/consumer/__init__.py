"""`GroupConsumer` and its delivery guarantees."""

from assignors.consumer.group_consumer import Delivery, GroupConsumer

__all__ = ["Delivery", "GroupConsumer"]
