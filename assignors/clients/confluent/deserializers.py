"""Applies `key.deserializer` and `value.deserializer`, as `DeserializingConsumer` calls them."""

from typing import Any

from confluent_kafka.serialization import MessageField, SerializationContext

from assignors.internals.message import headers_of
from assignors.runtime.preparing import Deserialize


def deserializing(keys: Any, values: Any) -> Deserialize | None:
    for name, deserializer in (("key.deserializer", keys), ("value.deserializer", values)):
        if isinstance(deserializer, type) or not (deserializer is None or callable(deserializer)):
            raise ValueError(
                f"{name} must be an object such as StringDeserializer(), or a function"
            )

    def deserialize(message: Any) -> Any:
        key, value = message.key(), message.value()
        context = SerializationContext(
            message.topic(), MessageField.KEY, headers_of(message) or None
        )
        if keys is not None:
            key = keys(key, context)
        if values is not None:
            context.field = MessageField.VALUE
            value = values(value, context)
        message.set_key(key)
        message.set_value(value)
        return message

    return None if keys is None and values is None else deserialize
