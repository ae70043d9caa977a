"""Kafka's big-endian primitives, for the user data inside subscriptions and assignments."""

import struct

from assignors.group import Partitions


class GarbledError(ValueError):
    """The bytes are not in the expected layout."""


class Reader:
    """Reads fields in turn. A declared length is checked against the bytes that remain."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise GarbledError(f"{size} bytes declared, {self.remaining} remain")
        self._position += size
        return self._data[self._position - size : self._position]

    def integer(self, size: int = 4) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def string(self) -> str:
        return self.take(self.integer(2)).decode(errors="replace")

    def partitions(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        topics = self.integer()
        if topics < 0:
            raise GarbledError(f"{topics} topics declared")
        for _ in range(topics):
            topic, count = self.string(), self.integer()
            numbers = self.take(4 * count)
            found.setdefault(topic, []).extend(struct.unpack(f">{count}i", numbers))
        return found


def integer(value: int, size: int = 4) -> bytes:
    return value.to_bytes(size, signed=True)


def string(text: str) -> bytes:
    encoded = text.encode()
    return integer(len(encoded), 2) + encoded


def partitions(by_topic: Partitions) -> bytes:
    return integer(len(by_topic)) + b"".join(
        string(topic) + struct.pack(f">{len(numbers) + 1}i", len(numbers), *numbers)
        for topic, numbers in by_topic.items()
    )
