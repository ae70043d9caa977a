"""Place keys where Java's or librdkafka's producer would."""

from collections.abc import Callable

from assignors.partitioners.base import PartitionerError
from assignors.partitioners.hashes import HashName, hash_named
from assignors.partitioners.keyed import KeyedPartitioner


class KeyPartitioner(KeyedPartitioner):
    """Hashes the serialized key, and spreads records without one at random.

    Args:
        hash: "murmur2" agrees with Java and kafka-python, "crc32" with librdkafka.
        route: Given the serialized key, returns the bytes or text to hash in its place.
        partitions: Use only this many partitions, so that growing the topic moves no key.
    """

    def __init__(
        self,
        hash: HashName = "murmur2",
        route: Callable[[bytes], bytes | str] | None = None,
        partitions: int | None = None,
    ) -> None:
        super().__init__(partitions)
        if route is not None and not callable(route):
            raise ValueError(f"route must be a function of the serialized key, not {route!r}")
        self._hash = hash_named(hash)
        self._route = route

    def place(self, key: bytes, count: int) -> int:
        if self._route is not None:
            key = _as_bytes(self._route(key))
        return self._hash(key) % count


def _as_bytes(routing_key: object) -> bytes:
    if isinstance(routing_key, str):
        return routing_key.encode()
    if isinstance(routing_key, bytes | bytearray | memoryview):
        return bytes(routing_key)
    raise PartitionerError(f"route must return bytes or str, not {type(routing_key).__name__}")
