"""The hashes by which Kafka's clients place keys: partition = hash(key) % partition count."""

from collections.abc import Callable
from struct import Struct
from typing import Literal, TypeAlias
from zlib import crc32

HashName: TypeAlias = Literal["murmur2", "crc32"]


def _words_reader(length: int) -> Callable[[bytes], tuple[int, ...]]:
    return Struct(f"<{length // 4}I").unpack_from


_WORDS_READERS = [_words_reader(length) for length in range(256)]


def murmur2(key: bytes) -> int:
    """Java's `toPositive(murmur2(key))`.

    The constants are written out, and results are cut to 32 bits only before a right shift or a
    new round, because each operation saved is about 3% of the cost of placing a short key.
    """
    length = len(key)
    state = 0x9747B28C ^ length
    for word in (_WORDS_READERS[length] if length < 256 else _words_reader(length))(key):
        word = word * 0x5BD1E995 & 0xFFFFFFFF
        state = (state * 0x5BD1E995 ^ (word ^ word >> 24) * 0x5BD1E995) & 0xFFFFFFFF
    if spare := length & 3:
        tail = key[-1]
        if spare > 1:
            tail = tail << 8 | key[-2]
            if spare > 2:
                tail = tail << 8 | key[-3]
        state = (state ^ tail) * 0x5BD1E995 & 0xFFFFFFFF
    state = (state ^ state >> 13) * 0x5BD1E995 & 0xFFFFFFFF
    return (state ^ state >> 15) & 0x7FFFFFFF


HASHES: dict[str, Callable[[bytes], int]] = {"murmur2": murmur2, "crc32": crc32}


def hash_named(name: str) -> Callable[[bytes], int]:
    if name not in HASHES:
        raise ValueError(f"hash must be 'murmur2' (Java) or 'crc32' (librdkafka), not {name!r}")
    return HASHES[name]
