"""The tables that `kafka-consumer-groups.sh --describe` prints, from Kafka 1.1 to 4.x."""

import re
from collections.abc import Sequence
from typing import Literal

from simulator.errors import InputError, quote

_WORD = re.compile(r"\S+")
_FIRST_COLUMN = re.compile(r"(?<![\w-])(?:GROUP|TOPIC|CONSUMER-ID|COORDINATOR)\s", re.IGNORECASE)
_OLD_ASSIGNMENT = re.compile(r"([^\s(),]*)\(([0-9,\s]*)\)[,\s]*")
_NEW_ASSIGNMENT = re.compile(r"([^\s:;]+):([0-9,\s]*);?\s*")
NUMBER = re.compile(r"-|-?[0-9]{1,19}")
_NUMERIC = ("PARTITION", "LEADER-EPOCH", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "#PARTITIONS")
_NEEDED: dict[Literal["offsets", "members", "state"], tuple[str, ...]] = {
    "offsets": ("CURRENT-OFFSET", "TOPIC", "PARTITION", "LAG", "CONSUMER-ID"),
    "members": ("#PARTITIONS", "CONSUMER-ID"),
    "state": ("ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"),
}
# Kafka 1.1 to 2.1 put no space between a long member id and the host.
_ID_AND_HOST = re.compile(r"(?<=-[0-9a-f]{12})(?=[\w.-]{0,253}/[0-9a-f:.]+(?:\s|$))")
_ORDER = (
    *("GROUP", "TOPIC", *_NUMERIC[:-1], "CONSUMER-ID", "GROUP-INSTANCE-ID", "HOST", "CLIENT-ID"),
    *("#PARTITIONS", "ASSIGNMENT", "COORDINATOR", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"),
)
_SIGNS = re.compile("|".join(columns[0] for columns in _NEEDED.values()), re.IGNORECASE)

Cells = dict[str, str]


class Header:
    """A table's first line, which knows how to cut the lines below it into cells."""

    def __init__(self, kind: Literal["offsets", "members", "state"], line: str) -> None:
        self.kind = kind
        words = [word for word in _WORD.finditer(line) if word[0] != "(ID)"]
        self.columns = [self._name(word[0]) for word in words]
        starts = [word.start() for word in words]
        self._spans = list(zip(starts, [*starts[1:], None], strict=True))
        self._numeric = [index for index, name in enumerate(self.columns) if name in _NUMERIC]
        if missing := [name for name in _NEEDED[kind] if name not in self.columns]:
            raise InputError(
                f"this header has no {missing[0]} column: paste whole lines, without wrapping"
            )
        self._check_order()

    def _name(self, word: str) -> str:
        return word

    def _check_order(self) -> None:
        ranks = [_ORDER.index(name) for name in self.columns if name in _ORDER]
        if ranks != sorted(set(ranks)):
            raise InputError("these columns are not in the tool's order: paste its output unedited")

    def cut(self, line: str) -> Cells | None:
        """The cells of `line`, or None if it is no row of this table."""
        words = line.split()
        if self.kind == "offsets" and len(words) == len(self.columns) and self._fits(words):
            return dict(zip(self.columns, words, strict=True))
        words = _ID_AND_HOST.sub(" ", line, count=1).split()
        # Only alignment can tell a blank cell, or a name with spaces, for sure.
        for cells in (self._aligned(line), self._unaligned(words)):
            if cells and len(cells) == len(self.columns) and self._fits(cells):
                return dict(zip(self.columns, cells, strict=True))
        return None

    def resembles_row(self, line: str, last: Cells | None) -> bool:
        """Whether a line that is no row looks like what is left of one."""
        words = line.split()
        if self.kind == "state" or not words:
            return False
        second = words[1] if last and len(words) > 1 and words[0] == last.get("GROUP") else ""
        if self.kind == "members":
            return "-" in second or any(re.match(r"/[0-9]", word) for word in words[1:4])
        numbers = words[self._numeric[0] :][:2]
        if last and second and (second == last["TOPIC"] or "".join(numbers).isdigit()):
            return True
        return len(numbers) == 2 and numbers[0].isdigit() and bool(NUMBER.match(numbers[1]))

    def _fits(self, cells: Sequence[str]) -> bool:
        if self.kind == "state":
            return cells[self.columns.index("#MEMBERS")].isdecimal()
        return all(NUMBER.fullmatch(cells[index]) for index in self._numeric) and bool(
            cells[self.columns.index("CONSUMER-ID")]
        )

    def _aligned(self, line: str) -> list[str] | None:
        cells = [line[start:end].rstrip() for start, end in self._spans]
        gaps = "".join(line[start - 1 : start] for start, _ in self._spans[1:])
        return None if gaps.strip(" ") or any(cell[:1].isspace() for cell in cells) else cells

    def _unaligned(self, words: list[str]) -> list[str] | None:
        columns = self.columns
        if self.kind == "state":
            words = [word for word in words if not re.fullmatch(r"\(-?[0-9]+\)", word)]
            if len(words) == len(columns) - 1:
                words.insert(columns.index("ASSIGNMENT-STRATEGY"), "")
            return words
        if self.kind == "offsets":
            # Nothing after the owner is needed, and a shell prompt may stick to the last cell.
            host = columns.index("CONSUMER-ID") + 1
            if len(words) <= host or not ("/" in words[host] or words[host] == "-"):
                return None
            missing = [""] * (len(columns) - len(words))
            return words[: len(columns)] + missing
        count = columns.index("#PARTITIONS")
        if "GROUP-INSTANCE-ID" in columns and not _has_instance_id(words, columns):
            words = words.copy()
            words.insert(columns.index("GROUP-INSTANCE-ID"), "")
        if columns[-1] == "ASSIGNMENT" and len(words) > count + 1:
            return [*words[: len(columns) - 1], " ".join(words[len(columns) - 1 :])]
        return words


def _has_instance_id(words: list[str], columns: list[str]) -> bool:
    at, count = columns.index("GROUP-INSTANCE-ID"), columns.index("#PARTITIONS")
    return len(words) > count and not words[at].startswith("/") and words[count].isdecimal()


def header_in(line: str) -> Header | None:
    """The header on this line, if there is one. A prompt may stand before it."""
    if not _SIGNS.search(line) or not (first := _FIRST_COLUMN.search(line)):
        return None
    line = line[first.start() :].upper()
    words = set(line.split())
    for kind, columns in _NEEDED.items():
        if columns[0] in words and len(words & {*columns, "GROUP", "HOST", "(ID)"}) >= 3:
            return Header(kind, line)
    return None


def parse_assignment(cell: str) -> list[tuple[str, list[int]]]:
    """`a(0,1), b(2)` or `a:0,1;b:2`. The topic is "" where the tool left it out."""
    pattern = _OLD_ASSIGNMENT if "(" in cell else _NEW_ASSIGNMENT
    found, position = [], 0
    while cell not in ("", "-") and position < len(cell):
        match = pattern.match(cell, position)
        numbers = match[2].replace(",", " ").split() if match else []
        if not match or any(len(number) > 10 for number in numbers):
            raise InputError(
                f"cannot read the assignment {quote(cell[position:])}: "
                "was the line cut short or wrapped?"
            )
        found.append((match[1], [int(number) for number in numbers]))
        position = match.end()
    return found
