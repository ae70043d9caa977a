"""The lines of a key file of any size."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from typing import TypeAlias

from simulator import limits
from simulator.common.files import STANDARD_INPUT, display_name
from simulator.errors import InputError, Place

Note: TypeAlias = Callable[[str], object]

TITLE_LINES = 50
"""The most that may stand above a header, or above the first record."""
_PROGRESS_STEP = 2**18
_CODE_FENCE = re.compile(r"\s*+```\w*+\s*+")
CONSOLE_CONSUMER_REMARK = re.compile(
    r"Processed a total of \d+ messages$"
    r"|Option --\S+ is deprecated |The consumer rebalance protocol "
)


def ignore(_: object) -> None:
    pass


class Lines:
    """Streams UTF-8 text with any line ends, and knows which line it has reached."""

    def __init__(self, path: str | PathLike[str], advance: Callable[[int], object]) -> None:
        self.name = display_name(path)
        self._path = path
        self._advance = advance
        self._number = 0

    def error(self, message: str) -> InputError:
        """An error at the line last read."""
        return InputError(message, Place(self.name, self._number))

    def __iter__(self) -> Iterator[str]:
        longest, unreported = limits.KEY_LINE.most, 0
        source = sys.stdin.fileno() if self._path == STANDARD_INPUT else self._path
        try:
            with open(source, encoding="utf-8-sig", closefd=self._path != STANDARD_INPUT) as file:
                for line in iter(partial(file.readline, longest + 1), ""):
                    self._number += 1
                    unreported += len(line)
                    if unreported > _PROGRESS_STEP:
                        limits.KEY_LINE.check(len(line), Place(self.name, self._number))
                        self._advance(unreported)
                        unreported = 0
                    if "```" not in line or not _CODE_FENCE.fullmatch(line):
                        yield line
        except UnicodeDecodeError as error:
            line_number = self._number + 1 + error.object.count(b"\n", 0, error.start)
            raise InputError(
                "this is not UTF-8 text; save the file as UTF-8", Place(self.name, line_number)
            ) from None
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", Place(self.name)) from None
