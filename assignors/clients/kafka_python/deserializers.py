"""Applies `key_deserializer` and `value_deserializer` to a record of bytes."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from kafka.consumer.fetcher import ConsumerRecord
from kafka.serializer.abstract import Deserializer

from assignors.runtime.preparing import Deserialize

_KEY, _VALUE = ConsumerRecord._fields.index("key"), ConsumerRecord._fields.index("value")


def deserializing(keys: Any, values: Any) -> Deserialize | None:
    key, value = _decoder(keys), _decoder(values)

    def deserialize(record: ConsumerRecord) -> ConsumerRecord:
        fields: list[Any] = [*record]
        if key:
            fields[_KEY] = key(record.topic, record.headers, record.key)
        if value:
            fields[_VALUE] = value(record.topic, record.headers, record.value)
        return ConsumerRecord._make(fields)

    return deserialize if key or value else None


def _decoder(deserializer: Any) -> Callable[[str, Any, Any], Any] | None:
    if deserializer is None:
        return None
    if not isinstance(deserializer, Deserializer):
        return lambda topic, headers, data: deserializer(data)
    method: Any = deserializer.deserialize
    try:
        signature(method).bind("topic", [], b"")
    except TypeError:  # As kafka-python 2 called it.
        return lambda topic, headers, data: method(topic, data)
    return deserializer.deserialize
