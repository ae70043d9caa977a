"""YAML 1.2 or JSON text to plain data that remembers its lines.

libyaml parses. Values are put together here from its events, because that is the only point at
which nesting and aliases can be refused before they cost anything. It is also quicker:
for 20,000 events it took 0.31 s, where PyYAML's `CSafeLoader` took 1.16 s.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from simulator import limits
from simulator.errors import InputError, Place, quote

KeyPath: TypeAlias = tuple[str | int, ...]

_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
NUMBER = re.compile(
    r"(?:(?P<whole>[-+]?[0-9]{1,99})|(?P<based>0o[0-7]{1,64}|0x[0-9a-fA-F]{1,64})"
    r"|[-+]?(?:\.[0-9]{1,99}|[0-9]{1,99}(?:\.[0-9]{0,99})?)(?:[eE][-+]?[0-9]{1,3})?)\Z"
)
_JSON_ESCAPE = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_CHARACTERS_A_VALUE = 64
_MERGE = object()
_HINTS = {
    "cannot start any token": "indent with spaces, not tabs, and quote text that starts with @",
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
    "could not find expected ':'": "write `key: value`, or start a comment with #",
    "did not find expected ','": "a bracket or a comma is missing",
    "did not find expected": "check the indentation",
}


@dataclass(frozen=True, slots=True)
class ScenarioSource:
    """Plain data, and where it came from."""

    data: Any
    file: str | None = None
    lines: dict[int, dict[Any, int]] = field(default_factory=dict)
    """For the `id` of each mapping or list, the line of each of its entries."""

    def place(self, *path: str | int) -> Place:
        """The place of `path`, or of as much of it as was written."""
        node, line = self.data, 1 if self.file else None
        for step in path:
            entries = self.lines.get(id(node), {})
            key = step if isinstance(node, list) else str(step)
            if key not in entries:
                break
            node, line = node[key], entries[key]
        return Place(self.file, line, path)


def parse_source(text: str, file: str) -> ScenarioSource:
    """Read one YAML or JSON document. Keys are always text."""
    if text.lstrip().startswith("{"):
        # JSON writes an emoji as two escapes, which libyaml refuses.
        text = _JSON_ESCAPE.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)
    # Each of these is a key and a value, and counting them is far quicker than parsing.
    limits.VALUES.check(2 * text.count(": "), Place(file))
    encoded = text.encode(errors="surrogatepass")
    builder = _Builder(file, yaml.CBaseLoader(encoded).get_event)
    try:
        return ScenarioSource(builder.document(), file, builder.lines)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, file, text) from None
    except yaml.reader.ReaderError as error:
        place = Place(file, encoded.count(b"\n", 0, error.position) + 1)
        raise InputError(f"{error.reason}: save the file as plain UTF-8", place) from None


def _syntax_error(error: yaml.MarkedYAMLError, file: str, text: str) -> InputError:
    problem = str(error.problem)
    mark = error.problem_mark
    if "nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit first.
        limits.NESTING.check(math.inf, Place(file, mark.line + 1 if mark else None))
    if error.context_mark and ("':'" in problem or "','" in problem or "end of" in problem):
        mark = error.context_mark  # Where the unfinished thing began.
    hint = next((f": {hint}" for sign, hint in _HINTS.items() if sign in problem), "")
    if "\xa0" in text:
        hint += "; the file has no-break spaces, as from a web page: replace them with spaces"
    return InputError(
        f"not valid YAML ({problem}){hint}", Place(file, mark.line + 1 if mark else None)
    )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _plain(text: str) -> Any:
    """What an unquoted scalar means in YAML 1.2, where `no` and `1:30` are text."""
    if number := NUMBER.match(text):
        if number["whole"] or number["based"]:
            return int(text, 10 if number["whole"] else 0)
        return float(text) if math.isfinite(float(text)) else text
    return _WORDS.get(text, text)


class _Builder:
    def __init__(self, file: str, next_event: Callable[[], Any]) -> None:
        self.file = file
        self.next = next_event
        self.lines: dict[int, dict[Any, int]] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """Name -> the value, how many values it holds and how deep it goes."""
        self.values = 0
        self.aliases = 0
        self.deepest = 0

    def document(self) -> Any:
        self.next()
        if isinstance(self.next(), yaml.StreamEndEvent):
            return None
        data = self.value(self.next(), 0)
        self.next()
        while isinstance(start := self.next(), yaml.DocumentStartEvent):
            if self.value(self.next(), 0) is not None:
                raise InputError("a second document starts here: keep one a file", self.at(start))
            self.next()
        return data

    def at(self, event: Any) -> Place:
        return Place(self.file, _line(event))

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        if event.tag:
            raise InputError(f"remove the tag {quote(event.tag)}: none is read", self.at(event))
        before = self.values
        if event.anchor:
            outer_deepest, self.deepest = self.deepest, depth
        if kind is yaml.ScalarEvent:
            self.count(1 + len(event.value) // _CHARACTERS_A_VALUE, event)
            value = event.value if event.style else _plain(event.value)
        else:
            self.count(1, event)
            self.reach(depth + 1, event)
            value = (self.mapping if kind is yaml.MappingStartEvent else self.sequence)(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before, self.deepest - depth
            self.deepest = max(self.deepest, outer_deepest)
        return value

    def count(self, values: int, event: Any) -> None:
        self.values += values
        if self.values > limits.VALUES.most:
            limits.VALUES.check(self.values, self.at(event))

    def reach(self, depth: int, event: Any) -> None:
        if depth > self.deepest:
            limits.NESTING.check(depth, self.at(event))
            self.deepest = depth

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise InputError(
                f"*{event.anchor} names no finished anchor: define &{event.anchor} above it",
                self.at(event),
            )
        self.aliases += 1
        limits.ALIASES.check(self.aliases, self.at(event))
        value, size, height = self.anchors[event.anchor]
        self.count(size, event)
        self.reach(depth + height, event)
        return value

    def sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self.lines[id(items)] = {}
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            lines[len(items)] = _line(event)
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        entries: dict[Any, Any] = {}
        lines = self.lines[id(entries)] = {}
        while type(event := self.next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise InputError("a key must be plain text", self.at(event))
            key = _MERGE if event.value == "<<" and not event.style else event.value
            if key in lines:
                raise InputError(
                    f"duplicate key {quote(event.value)}, first on line {lines[key]}: "
                    "remove or rename one",
                    self.at(event),
                )
            self.count(1, event)
            lines[key] = _line(event)
            entries[key] = self.value(self.next(), depth)
        if _MERGE in entries:
            self.merge(entries, lines)
        return entries

    def merge(self, entries: dict[Any, Any], lines: dict[Any, int]) -> None:
        merged, line = entries.pop(_MERGE), lines.pop(_MERGE)
        if not isinstance(merged, list):
            merged = [merged]
        for other in merged:
            if not isinstance(other, dict):
                raise InputError("<< takes a mapping, such as *defaults", Place(self.file, line))
            for key, value in other.items():
                entries.setdefault(key, value)
                lines.setdefault(key, self.lines[id(other)][key])
