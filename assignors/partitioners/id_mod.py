"""Place a message by an integer id: a field of its value, or its key."""

import json
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from numbers import Number
from typing import Any, Literal

from kafka.cluster import ClusterMetadata

from assignors.partitioners.base import CountingPartitioner, PartitionerError, describe

_LARGEST_EXACT_FLOAT = 2**53 - 1
_DIGITS = re.compile(r"[+-]?[0-9]+")


class IdModPartitioner(CountingPartitioner):
    """Partition = the message's id mod the partition count.

    Args:
        field: Where the id is in a dict, an object, or JSON text or bytes; "order.id" descends.
        partitions: Use only this many partitions, so that growing the topic moves no id.
        source: With "key", the id is the key itself, a number or its digits, and the value may
            be anything.
    """

    def __init__(
        self,
        field: str = "id",
        partitions: int | None = None,
        *,
        source: Literal["value", "key"] = "value",
    ) -> None:
        super().__init__(partitions)
        if source not in ("value", "key"):
            raise ValueError(f"source must be 'value' or 'key', not {source!r}")
        if source == "key" and field != "id":
            raise ValueError("with source='key' the id is the whole key: leave field out")
        self.reads_key = source == "key"
        if not isinstance(field, str) or not all(field.split(".")):
            raise ValueError(f"field must be a name or a path such as 'order.id', not {field!r}")
        self._field = field
        self._path = field.split(".")

    def partition(
        self,
        topic: str,
        key: object,
        serialized_key: object,
        value: object,
        serialized_value: object,
        cluster: ClusterMetadata,
    ) -> int:
        if self.reads_key:
            return self.id_in_key(key, topic) % self._count(topic, cluster)
        try:
            id_ = self._id_of(value)
        except ValueError as problem:
            raise PartitionerError(
                f"IdModPartitioner cannot use field {self._field!r} of a message "
                f"for topic {topic!r}: {problem}"
            ) from None
        return id_ % self._count(topic, cluster)

    def id_in_key(self, key: object, topic: str | None = None) -> int:
        if type(key) is bytes and key.isdigit() and len(key) < 20:
            return int(key)
        try:
            text = str(key, "latin-1") if isinstance(key, bytes | bytearray | memoryview) else key
            return whole_number(text)
        except ValueError as problem:
            raise PartitionerError(
                f"IdModPartitioner cannot use the key of a message for {describe(topic)}: {problem}"
            ) from None

    def _id_of(self, found: Any) -> int:
        if type(found) is not dict and isinstance(found, (bytes, str, bytearray, memoryview)):
            found = _parse(found)
        for name in self._path:
            if type(found) is dict or isinstance(found, Mapping):
                found = found.get(name)
            else:
                found = getattr(found, name, None)
        return found if type(found) is int else whole_number(found)


def _parse(text: str | bytes | bytearray | memoryview) -> object:
    try:
        return json.loads(text if isinstance(text, str) else str(text, "utf-8"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the value is not readable as JSON ({error})") from None


def whole_number(id_: Any) -> int:
    """The integer that an id stands for; a ValueError says why it stands for none."""
    if isinstance(id_, str):
        if _DIGITS.fullmatch(id_):
            return int(id_)
    elif id_ is None:
        raise ValueError("it is missing or null")
    elif isinstance(id_, bool):
        raise ValueError(f"{id_} is a boolean, not a whole number")
    elif isinstance(id_, float) and abs(id_) > _LARGEST_EXACT_FLOAT:
        raise ValueError(f"{id_} is a float too large to be exact; send an integer or its digits")
    elif isinstance(id_, Number):
        number: Any = id_
        with suppress(TypeError, ValueError, ArithmeticError):  # complex, NaN, infinity
            if number == int(number):
                return int(number)
    raise ValueError(f"{reprlib.repr(id_)} is not a whole number")
