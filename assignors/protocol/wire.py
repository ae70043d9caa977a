"""Kafka's big-endian primitives, for subscriptions, assignments and the user data in them."""

import struct
from collections.abc import Iterable, Sequence

_INTEGERS = {form.size: form for form in map(struct.Struct, (">b", ">h", ">i", ">q"))}
_NULL = -1


class GarbledError(ValueError):
    """The bytes are not in the expected layout."""


class FieldReader:
    """Reads fields in turn. A declared length is checked against the bytes that remain."""

    __slots__ = ("_data", "position")

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def take(self, size: int) -> bytes:
        start = self.position
        if not start <= (end := start + size) <= len(self._data):
            raise self._too_short(size)
        self.position = end
        return self._data[start:end]

    def integer(self, size: int = 4) -> int:
        start = self.position
        try:
            value: int = _INTEGERS[size].unpack_from(self._data, start)[0]
        except struct.error:
            raise self._too_short(size) from None
        self.position = start + size
        return value

    def nullable_bytes(self, length_size: int = 4) -> bytes | None:
        size = self.integer(length_size)
        return None if size < 0 else self.take(size)

    def nullable_string(self) -> str | None:
        data = self.nullable_bytes(2)
        return None if data is None else data.decode(errors="replace")

    def string(self) -> str:
        return self.take(self.integer(2)).decode(errors="replace")

    def strings(self) -> list[str]:
        """An array of strings. A null array is an empty one."""
        return [self._name() for _ in range(self._array_length())]

    def partitions(self) -> dict[str, list[int]]:
        """An array of topics, each with partition numbers. A repeated topic's are joined."""
        found: dict[str, list[int]] = {}
        for _ in range(self._array_length()):
            topic, count = self._name(), max(self.integer(), 0)
            numbers = struct.unpack(f">{count}i", self.take(4 * count))
            found.setdefault(topic, []).extend(numbers)
        return found

    def _name(self) -> str:
        start = self.position
        try:
            return self.take(self.integer(2)).decode()
        except UnicodeDecodeError as error:
            raise GarbledError(f"the name at byte {start} is not UTF-8") from error

    def _too_short(self, size: int) -> GarbledError:
        return GarbledError(
            f"{size} bytes are declared at byte {self.position}, of {len(self._data)}"
        )

    def _array_length(self) -> int:
        if (count := self.integer()) < _NULL:
            raise GarbledError(f"an array of {count} is declared at byte {self.position - 4}")
        return count


def integer(value: int, size: int = 4) -> bytes:
    return value.to_bytes(size, signed=True)


def nullable_bytes(data: bytes | None) -> bytes:
    return integer(_NULL) if data is None else integer(len(data)) + data


def nullable_string(text: str | None) -> bytes:
    return integer(_NULL, 2) if text is None else string(text)


def string(text: str) -> bytes:
    encoded = text.encode()
    return len(encoded).to_bytes(2, signed=True) + encoded


def strings(texts: Sequence[str]) -> bytes:
    return integer(len(texts)) + b"".join(map(string, texts))


def partitions(by_topic: Iterable[tuple[str, Sequence[int]]]) -> bytes:
    entries = [
        string(topic) + struct.pack(f">i{len(numbers)}i", len(numbers), *numbers)
        for topic, numbers in by_topic
    ]
    return integer(len(entries)) + b"".join(entries)
