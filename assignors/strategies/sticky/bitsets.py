"""Sets of small numbers as the bits of an int, so that a union or an intersection is one step."""

from collections.abc import Iterable
from functools import reduce
from itertools import compress, count
from operator import or_
from typing import TypeAlias

Bitset: TypeAlias = int

_FLAGS = bytes.maketrans(b"01", b"\0\1")


def bitset(numbers: Iterable[int]) -> Bitset:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


def union(sets: Iterable[Bitset]) -> Bitset:
    return reduce(or_, sets, 0)


def elements(bits: Bitset) -> list[int]:
    """The numbers in the set, in ascending order."""
    if bits.bit_count() * 8 > bits.bit_length() + 32:  # So dense that one scan beats the loop.
        return list(compress(count(), bin(bits)[:1:-1].encode().translate(_FLAGS)))
    numbers = []
    while bits:
        numbers.append(number := bits.bit_length() - 1)
        bits ^= 1 << number
    numbers.reverse()
    return numbers
