"""What `rpk group describe` prints: a summary of one line a fact, and then a table."""

import re

from simulator.errors import InputError
from simulator.importers.tables import NUMBER, Cells, Header

SUMMARY = re.compile(
    r"(GROUP|COORDINATOR(?:-NODE|-PARTITION)?|STATE|BALANCER|MEMBERS|TOTAL-LAG)(?:\s+(.+))?", re.I
)
_HEADER = re.compile(r"(?<![\w-])TOPIC\s+PARTITION\s+CURRENT-OFFSET\s.*\bMEMBER-ID\b.*", re.I)
_OWNER = ("CONSUMER-ID", "GROUP-INSTANCE-ID", "CLIENT-ID", "HOST")
_ERROR = re.compile(r"[A-Z]+(_[A-Z]+)+:?")


class RpkHeader(Header):
    """Gives its rows the column names of Kafka's tool. rpk leaves a missing owner blank."""

    def __init__(self, line: str) -> None:
        super().__init__("offsets", line)

    def _name(self, word: str) -> str:
        return {"MEMBER-ID": "CONSUMER-ID", "INSTANCE-ID": "GROUP-INSTANCE-ID"}.get(word, word)

    def _check_order(self) -> None:
        rest = self.columns[self.columns.index("CONSUMER-ID") :]
        if "LAG" in rest or not {*rest} <= {*_OWNER, "ERROR"}:
            raise InputError("these columns are not in the tool's order: paste its output unedited")

    def cut(self, line: str) -> Cells | None:
        first = self.columns.index("CONSUMER-ID")
        words = line.split()
        if len(words) < first or not all(map(NUMBER.fullmatch, words[1:first])):
            return None
        row = dict(zip(self.columns, words[:first], strict=False))
        rest, owner = words[first:], [name for name in self.columns if name in _OWNER]
        if "ERROR" in self.columns:
            at = next((n for n, word in enumerate(rest) if _ERROR.fullmatch(word)), len(rest))
            rest, row["ERROR"] = rest[:at], " ".join(rest[at:])
        if rest and len(rest) != len(owner):
            if (cells := self._aligned(line)) and cells[first]:
                rest = cells[first : first + len(owner)]
            elif len(rest) == len(owner) - 1 and "GROUP-INSTANCE-ID" in owner:
                rest.insert(1, "")
            else:
                return None
        if rest and not rest[-1]:
            return None
        return row | {"CONSUMER-ID": "-"} | dict(zip(owner, rest, strict=False))


def rpk_header_in(line: str) -> Header | None:
    match = _HEADER.search(line)
    return RpkHeader(match[0].upper()) if match else None
