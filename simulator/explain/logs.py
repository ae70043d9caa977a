"""What the logs state, sorted by group. Most of it waits on disk, so memory stays flat."""

import marshal
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from os import PathLike
from typing import IO, Any, Final, NamedTuple

from simulator.common.files import display_name
from simulator.errors import InputError, Place
from simulator.explain.files import lines_about_groups
from simulator.explain.messages import Author, Fields, StatementKind, recognise
from simulator.explain.prefixes import dated_time, origin_of, undated_time, unwrap

UNNAMED_GROUP = "(unnamed)"
MOST_STATEMENTS = 100_000
"""Of one group. Only the last that were read are judged."""
_MOST_IN_MEMORY = 20_000
_PREFIX_LENGTH = 200
_QUOTED_LENGTH = 600

EXAMPLES = """It looks for lines like these, from a broker's or a consumer's log:
  INFO [GroupCoordinator 1]: Preparing to rebalance group billing in state PreparingRebalance ...
  INFO [GroupCoordinator id=1] [GroupId billing] Member 9GElxZWOQsu2t8l37goQpg joins the ...
  INFO [Consumer clientId=worker-1, groupId=billing] (Re-)joining group
  %4|1767225600.123|MAXPOLL|rdkafka#consumer-1| [thrd:main]: Application maximum poll interval ...
Only the broker that coordinates a group logs it: `kafka-consumer-groups.sh --describe --state`
names that one. For that tool's own output, use `groupsim audit`"""


class LogSource(NamedTuple):
    """One consumer's lines in one file, or all the coordinators' lines in it."""

    author: Author
    file: str
    origin: str = ""
    """The pod, container or host, if a prefix names it."""
    client_id: str = ""
    handle: str = ""
    """What tells librdkafka's consumers of one process apart."""


class Statement(NamedTuple):
    at_ms: int
    """0 if its log has no times."""
    kind: StatementKind
    member_id: str
    fields: Fields
    source: LogSource
    line: str


_Row = tuple[int, StatementKind, str, Fields, int, str]
"""A statement as plain values, with the number of its source."""
_TIME: Final = 0
_SOURCE: Final = 4


class Logs:
    def __init__(self, spill: IO[bytes], only: str | None) -> None:
        self.counts: Counter[str] = Counter()
        """How many statements there are of each group."""
        self.unknown_files: list[str] = []
        """Those in which nothing was recognised."""
        self._spill, self._only = spill, only
        self._sources: dict[tuple[Any, ...], int] = {}
        self._last_group: dict[int, str] = {}
        self._rows: dict[str, list[_Row]] = {}
        self._rows_in_memory = 0
        self._spilled: dict[str, list[tuple[int, int, int]]] = {}
        """By group: the offset, length and count of each batch on disk."""

    def read(self, path: str | PathLike[str]) -> None:
        file, previous_ms, authors = display_name(path), None, set[Author]()
        unplaced: dict[int, list[_Row]] = {}
        for raw in lines_about_groups(path, lambda: "kafka-python" in authors):
            line, at_ms, origin = unwrap(raw)
            if not (found := recognise(line)):
                continue
            author, kind, fields = found
            authors.add(author)
            prefix = line[:_PREFIX_LENGTH]
            at_ms = at_ms or dated_time(prefix) or undated_time(prefix, previous_ms) or previous_ms
            previous_ms = at_ms
            key: tuple[Any, ...] = (author, file)
            if author != "coordinator":
                key += origin or origin_of(line), fields.pop("client", ""), fields.pop("handle", "")
            source = self._sources.setdefault(key, len(self._sources))
            group, member_id = fields.pop("group", ""), fields.pop("member", None) or ""
            row = at_ms or 0, kind, member_id, fields, source, line[:_QUOTED_LENGTH]
            if not group and author == "kafka-python":
                # One process may have several groups, and its next line names the right one.
                unplaced.setdefault(source, []).append(row)
                continue
            group = self._last_group[source] = group or self._last_group.get(source, "")
            for each in (*unplaced.pop(source, ()), row):
                self._add(group, each)
        for source, rows in unplaced.items():
            for row in rows:
                self._add(self._last_group.setdefault(source, ""), row)
        if not authors:
            self.unknown_files.append(file)

    def finish(self) -> None:
        """Give the statements that name no group to the likeliest, and refuse to judge nothing."""
        if not self.counts:
            place = Place(self.unknown_files[0]) if len(self.unknown_files) == 1 else None
            raise InputError(f"found no line about a consumer group. {EXAMPLES}", place)
        if self.counts.pop("", None):
            sole = next(iter(self.counts)) if len(self.counts) == 1 else UNNAMED_GROUP
            for row in [*self._load("")]:
                self._add(self._last_group[row[_SOURCE]] or self._only or sole, row)

    def statements(self, group: str) -> list[Statement]:
        """Not yet in order of time, as their logs may differ in time zone."""
        sources = [LogSource(*key) for key in self._sources]
        rows = [*self._load(group)]
        # Lines of the same millisecond keep their order. Log viewers export the newest first,
        # and rotated files come in any order.
        if _is_newest_first(rows):
            rows.reverse()
        runs: list[list[Statement]] = []
        for at_ms, kind, member_id, fields, source, line in rows:
            if not runs or at_ms < runs[-1][-1].at_ms:
                runs.append([])
            runs[-1].append(Statement(at_ms, kind, member_id, fields, sources[source], line))
        return [*chain.from_iterable(sorted(runs, key=lambda run: run[0].at_ms))]

    def _add(self, group: str, row: _Row) -> None:
        self.counts[group] += 1
        if self._only and group not in (self._only, ""):
            return
        self._rows.setdefault(group, []).append(row)
        self._rows_in_memory += 1
        if self._rows_in_memory >= _MOST_IN_MEMORY:
            self._spill.seek(0, 2)
            for name, rows in self._rows.items():
                batch = self._spill.tell(), self._spill.write(marshal.dumps(rows)), len(rows)
                self._spilled.setdefault(name, []).append(batch)
            self._rows, self._rows_in_memory = {}, 0

    def _load(self, group: str) -> Iterator[_Row]:
        excess = self.counts[group] - MOST_STATEMENTS
        for offset, length, count in self._spilled.pop(group, ()):
            if excess <= 0:
                self._spill.seek(offset)
                yield from marshal.loads(self._spill.read(length))
            excess -= count
        yield from self._rows.pop(group, ())


def _is_newest_first(rows: list[_Row]) -> bool:
    steps = [b[_TIME] - a[_TIME] for a, b in pairwise(rows) if a[_SOURCE] == b[_SOURCE]]
    return sum(step < 0 for step in steps) > sum(step > 0 for step in steps)
