"""What we keep in a commit's metadata. docs/internals/bytes.md gives the format.

Anything else that is found there is somebody else's, and counts as empty.
"""

import string
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

MAX_UNFINISHED = 900
"""Brokers take 4,096 characters by default, and a gap below a million offsets takes four."""

_HEADER_LENGTH, _LENGTH_OF_A_GAP = 32, 4
_PREFIX = "assignors/1:"
_END_IN_C = "\0"
"""confluent-kafka commits this after the text, in a transaction."""
_DIGITS = string.ascii_letters + string.digits + "-_"
_VALUES = {digit: value for value, digit in enumerate(_DIGITS)}
_MORE = 32
_LARGEST = 2**63 - 1


class Progress(NamedTuple):
    """Every record below `horizon` is done, but for the `unfinished`. None from there on is."""

    horizon: int
    unfinished: Sequence[int] = ()
    """Ascending offsets."""

    @property
    def offset(self) -> int:
        """Where a consumer must start to miss nothing."""
        return self.unfinished[0] if self.unfinished else self.horizon

    def before(self, end: int) -> "Progress":
        """What is done below `end`."""
        return Progress(min(self.horizon, end), [each for each in self.unfinished if each < end])


def write(progress: Progress, original_count: int | None) -> str:
    """`original_count` is how many partitions the topic had when the group began to read it."""
    if original_count is None and not progress.unfinished:
        return ""
    count = 0 if original_count is None else original_count + 1
    steps = (b - a for a, b in pairwise([*progress.unfinished, progress.horizon]))
    return _PREFIX + "".join(map(_encode, [count, progress.offset, *steps]))


def shortened(progress: Progress, original_count: int | None, length: int) -> tuple[Progress, str]:
    """As much of `progress` as fits into `length` characters. What it leaves out is repeated."""
    while len(text := write(progress, original_count)) > length:
        if progress.unfinished:
            progress = progress.before(progress.unfinished[len(progress.unfinished) // 2])
        else:
            original_count = None
    return progress, text


def room_for_unfinished(length: int) -> int:
    """How many unfinished offsets always fit into `length` characters."""
    return max((length - _HEADER_LENGTH) // _LENGTH_OF_A_GAP, 1)


def read(offset: int, metadata: str | None) -> tuple[Progress, int | None]:
    plain = Progress(offset), None
    if not (metadata and metadata.startswith(_PREFIX)):
        return plain
    numbers = list(_decode(metadata.removeprefix(_PREFIX).removesuffix(_END_IN_C)))
    if len(numbers) < 2 or min(numbers) < 0 or 0 in numbers[2:]:
        return plain
    count = numbers[0] - 1 if numbers[0] else None
    *unfinished, horizon = accumulate(numbers[1:])
    # A tool that resets the offset may leave the metadata as it was.
    if numbers[1] != offset or horizon > _LARGEST:
        return Progress(offset), count
    return Progress(horizon, unfinished), count


def _encode(number: int) -> str:
    text = ""
    while number >= _MORE:
        number, low = divmod(number, _MORE)
        text += _DIGITS[_MORE + low]
    return text + _DIGITS[number]


def _decode(text: str) -> Iterator[int]:
    """Ends with -1 if the text is garbled."""
    number, scale = 0, 1
    for digit in text:
        if (value := _VALUES.get(digit)) is None or scale > _LARGEST:
            yield -1
            return
        number += value % _MORE * scale
        if value < _MORE:
            yield number
            number, scale = 0, 1
        else:
            scale *= _MORE
    if scale > 1:
        yield -1
