"""Kafka's big-endian primitives, for subscriptions, assignments and the user data in them."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

_INTEGERS = {form.size: form for form in map(struct.Struct, (">b", ">h", ">i", ">q"))}
_NULL = -1
_NULL_BYTES, _NULL_STRING = b"\xff" * 4, b"\xff" * 2
_length, _pair = struct.Struct(">i").pack, struct.Struct(">ii").pack


class GarbledError(ValueError):
    """The bytes are not in the expected layout."""


class Reader:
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
        count = self._array_length()
        data, at = self._data, self.position
        # The length of a legal topic name starts with a zero byte, and the name has none.
        before, *pieces = data[at:].split(b"\0", max(count, 0))
        found = [] if before else [*map(_legal_name, pieces[:-1])]
        if not all(found):
            del found[found.index("") :]
        at += len("".join(found)) + 2 * len(found)
        try:
            for _ in range(count - len(found)):
                start = at + 2
                at = start + (data[at] << 8 | data[at + 1])
                found.append(data[start:at].decode())
        except (IndexError, UnicodeDecodeError) as error:
            raise GarbledError(f"name {len(found) + 1} of {count} cannot be read") from error
        self.take(at - self.position)
        return found

    def partitions(self) -> dict[str, list[int]]:
        """An array of topics, each with partition numbers. A repeated topic's are joined."""
        if (count := self._array_length()) <= 0:
            return {}
        # The padding lets one step read a first partition too, even where a last topic has none.
        data, at = self._data + bytes(4), self.position
        found: dict[str, list[int]] = {}
        name_size = _NULL
        try:
            for _ in range(count):
                if data[at] or data[at + 1] != name_size:
                    head = _topic_head(name_size := data[at] << 8 | data[at + 1])
                    read_head, head_size = head.unpack_from, head.size
                name, size, first = read_head(data, at)
                if size == 1:
                    numbers = [first]
                    at += head_size
                else:
                    at += head_size - 4
                    numbers = [*_numbers(size).unpack_from(data, at)]
                    at += 4 * len(numbers)
                if (topic := _text(name)) in found:
                    found[topic] += numbers
                else:
                    found[topic] = numbers
        except (IndexError, UnicodeDecodeError, struct.error) as error:
            raise GarbledError(f"the topic at byte {at} cannot be read") from error
        self.take(at - self.position)
        return found

    def _too_short(self, size: int) -> GarbledError:
        return GarbledError(
            f"{size} bytes are declared at byte {self.position}, of {len(self._data)}"
        )

    def _array_length(self) -> int:
        if (count := self.integer()) < _NULL:
            raise GarbledError(f"an array of {count} is declared at byte {self.position - 4}")
        return count


@lru_cache(maxsize=256)
def _topic_head(name_size: int) -> struct.Struct:
    return struct.Struct(f">2x{name_size}sii")


@lru_cache(maxsize=256)
def _numbers(count: int) -> struct.Struct:
    return struct.Struct(f">{max(count, 0)}i")


@lru_cache(maxsize=256)
def _array_writer(count: int) -> Callable[..., bytes]:
    return partial(_numbers(count + 1).pack, count)


_text = lru_cache(maxsize=2**14)(bytes.decode)


@lru_cache(maxsize=2**14)
def _legal_name(piece: bytes) -> str:
    """The name in a length byte and as many ASCII characters; empty if that is not what this is."""
    name = piece[1:]
    return name.decode() if name and piece[0] == len(name) and name.isascii() else ""


def integer(value: int, size: int = 4) -> bytes:
    return value.to_bytes(size, signed=True)


def nullable_bytes(data: bytes | None) -> bytes:
    return _NULL_BYTES if data is None else _length(len(data)) + data


def nullable_string(text: str | None) -> bytes:
    return _NULL_STRING if text is None else string(text)


@lru_cache(maxsize=2**14)
def string(text: str) -> bytes:
    encoded = text.encode()
    return integer(len(encoded), 2) + encoded


def strings(texts: Sequence[str]) -> bytes:
    return _length(len(texts)) + b"".join(map(string, texts))


def partitions(by_topic: Iterable[tuple[str, Sequence[int]]]) -> bytes:
    entries = [
        string(topic) + _pair(1, numbers[0])
        if len(numbers) == 1
        else string(topic) + _array_writer(len(numbers))(*numbers)
        for topic, numbers in by_topic
    ]
    return _length(len(entries)) + b"".join(entries)
