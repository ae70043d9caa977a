"""Pasted output of Kafka's tools and of rpk, line by line, into what each line states."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from simulator import limits
from simulator.errors import InputError, Place, quote
from simulator.importers.clients import client_by_ids
from simulator.importers.other_input import advice_on
from simulator.importers.rpk import SUMMARY, rpk_header_in
from simulator.importers.snapshot import (
    CONSUMER_PROTOCOL_ID,
    Advance,
    GroupState,
    OffsetsByTopic,
    Protocol,
    Sample,
    SeenMember,
    state_named,
)
from simulator.importers.tables import NUMBER, Cells, Header, header_in, parse_assignment
from simulator.scenario.values import TOPIC_NAME

_QUOTING = " \t#>"
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
# What `docker compose logs`, `kubectl logs` and CI servers put in front of every line.
_LOG_PREFIX = re.compile(
    r"^(?:[\w.-]{1,250}+ ++\| |\[pod/\S++ |\[?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.Z+-]++\]? ){1,2}",
    re.MULTILINE,
)
_NOTICE = re.compile(
    r"onsumer group '(.{1,1000}?)' (has no active members|is rebalancing|does not exist)", re.I
)
_FAILURE = re.compile(r"Error(?:: Executing consumer group| while executing topic) command.*", re.I)
_GROUP_OPTION = re.compile(r"--group[ =]['\"]?([^\s'\"$]+)")
_RPK_COMMAND = re.compile(r"group describe (?:-c |--print-commits )?([\w.][^\s'\"$]*)")
_TOPIC_LINE = re.compile(
    r"Topic: ?([\w.-]{1,249})\s+(?:TopicId: ?\S{1,40}\s+)?"
    r"(PartitionCount|Partition): ?([0-9]{1,10})",
    re.I,
)
_REPLICATION = re.compile(r"ReplicationFactor: ?([0-9]{1,5})", re.I)
_REPLICAS = re.compile(r"Replicas: ?([0-9]{1,9}(?:,[0-9]{1,9})*)", re.I)
_NO_LEADER = re.compile(r"Leader: ?(none|-1)\b", re.I)
_ELLIPSES = ("...", "\u2026", "[...]", "(...)")
_PROGRESS_LINES = 20_000


class MemberRow(NamedTuple):
    member: SeenMember
    declared: int
    """What its #PARTITIONS cell says."""
    assignment: list[tuple[str, list[int]]] | None
    place: Place
    target: list[tuple[str, list[int]]] | None


@dataclass
class OffsetsTable:
    place: Place
    owners: dict[str, dict[int, tuple[str, ...]]] = field(default_factory=dict)
    """Topic -> partition -> member ids."""
    sample: Sample = field(default_factory=lambda: Sample({}, {}))


@dataclass
class PastedGroup:
    """Everything that the pastes say of one group."""

    offsets: list[OffsetsTable] = field(default_factory=list)
    owners: dict[str, SeenMember] = field(default_factory=dict)
    """By member id, everyone in an offsets table."""
    sole: dict[str, tuple[str, ...]] = field(default_factory=lambda: {"-": ()})
    """A CONSUMER-ID cell -> the owners that it stands for, as one object for all its rows."""
    lag: OffsetsByTopic = field(default_factory=dict)
    starts: OffsetsByTopic = field(default_factory=dict)
    leaderless: dict[str, set[int]] = field(default_factory=dict)
    members: dict[str, MemberRow] = field(default_factory=dict)
    states: set[GroupState] = field(default_factory=set)
    strategy: str | None = None
    size: int | None = None
    protocol: Protocol | None = None
    """If a table shows it beyond doubt."""
    epoch: int | None = None
    assignment_epoch: int | None = None


@dataclass
class PastedTopic:
    count: int | None = None
    replicas: int = 1
    placement: dict[int, tuple[int, ...]] = field(default_factory=dict)
    leaderless: set[int] = field(default_factory=set)


class Pastes:
    """Gathers any number of pastes. Lines that belong to no table are passed over."""

    def __init__(self) -> None:
        self.groups: dict[str, PastedGroup] = {}
        """A table without a GROUP column, under no command that names one, is under ""."""
        self.topics: dict[str, PastedTopic] = {}
        self.failures: list[InputError] = []
        """Errors that the tools themselves printed."""
        self._header: Header | None = None
        self._header_place = Place()
        self._last: Cells | None = None
        self._tables: dict[str, OffsetsTable] = {}
        self._commanded = ""
        self._summarised: str | None = None
        """The group whose rpk summary is being read."""
        self._understood = 0

    def read(self, text: str, file: str, advance: Advance) -> None:
        limits.PASTE_LINES.check(max(text.count("\n"), text.count("\r")), Place(file))
        text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
        lines = _LOG_PREFIX.sub("", _COLOUR.sub("", text.replace("\ufeff", ""))).split("\n")
        limits.LINE_LENGTH.check(max(map(len, lines)), Place(file))
        self._header, self._commanded, before = None, "", self._understood
        for number, line in enumerate(lines, 1):
            try:
                self._line(line.lstrip(_QUOTING).rstrip(), file, number)
            except InputError as error:
                raise InputError(error.message, Place(file, number)) from None
            if number % _PROGRESS_LINES == 0:
                advance(_PROGRESS_LINES / len(lines))
        advance(len(lines) % _PROGRESS_LINES / len(lines))
        nothing = self._understood == before
        # A line of a log may pass for a topic's description.
        if (nothing or not (self.groups or self.failures)) and (advice := advice_on(text)):
            raise InputError(advice, Place(file))
        if nothing:
            raise InputError(
                "found no output of `kafka-consumer-groups.sh --describe`, `rpk group describe` "
                "or `kafka-topics.sh --describe`: paste one of them with its header line, or "
                "read the cluster with --bootstrap-server",
                Place(file),
            )

    def _line(self, line: str, file: str, number: int) -> None:
        if not line:
            return
        if ":" in line and (topic := _TOPIC_LINE.search(line)):
            self._topic_line(topic, line)
            # Some versions end a table without a newline, so its last row may stand before.
            self._line(line[: topic.start()].rstrip(), file, number)
            self._header = None
        elif self._header and (row := self._header.cut(line)):
            self._row(self._header, row, file, number)
            self._note_command(line)
        elif header := rpk_header_in(line) or header_in(line):
            self._understood += 1
            self._header, self._header_place = header, Place(file, number)
            self._last, self._tables, self._summarised = None, {}, None
        elif (fact := SUMMARY.fullmatch(line)) and self._summary(fact, Place(file, number)):
            pass
        elif notice := _NOTICE.search(line):
            self._notice(notice[1], notice[2].lower(), Place(file, number))
        elif failure := _FAILURE.search(line):
            self._understood += 1
            message = f"the tool failed: {quote(failure[0].partition('due to ')[2] or failure[0])}"
            self.failures.append(InputError(message, Place(file, number)))
        elif self._header and self._last and line in _ELLIPSES:
            raise InputError("rows were left out here, and would pass for unread: paste them all")
        elif self._header and self._header.resembles_row(line, self._last):
            raise InputError(
                f"this row does not fit the header on line {self._header_place.line}: "
                "was it cut short, wrapped or edited?"
            )
        else:
            self._note_command(line)

    def _summary(self, fact: re.Match[str], place: Place) -> bool:
        """A line of rpk's. One that starts with "group" may be only a title, until more follow."""
        key, value = fact[1].upper(), fact[2] or ""
        if key == "GROUP":
            self._summarised = value or None
        if key == "GROUP" or self._summarised is None:
            return False
        self._understood += 1
        self._header, self._commanded = None, self._summarised
        group = self._group(self._summarised)
        if key == "STATE" and value.lower() == "dead":
            self._notice(self._summarised, "does not exist", place)
            del self.groups[self._summarised]
            self._summarised = None
        elif key == "STATE":
            _state(group, value)
        elif key == "BALANCER":
            group.strategy = _given(value)
        elif key == "MEMBERS" and value.isdecimal():
            group.size = int(value[:9])
        return True

    def _note_command(self, line: str) -> None:
        if "rpk " in line and (command := _RPK_COMMAND.search(line)):
            self._commanded = command[1]
        if "--group" in line:
            named = _GROUP_OPTION.findall(line)
            self._commanded = named[0] if len(named) == 1 else ""

    def _notice(self, name: str, what: str, place: Place) -> None:
        self._understood += 1
        if what == "does not exist":
            self.failures.append(InputError(f"group {quote(name)} does not exist", place))
        else:
            self._group(name).states.add("rebalancing" if what == "is rebalancing" else "empty")

    def _group(self, name: str) -> PastedGroup:
        if name not in self.groups:
            limits.NAME_LENGTH.check(len(name))
            self.groups[name] = PastedGroup()
        return self.groups[name]

    def _row(self, header: Header, row: Cells, file: str, number: int) -> None:
        self._last = row
        name = row.get("GROUP", self._commanded)
        group = self._group(name)
        if header.kind == "offsets":
            if name not in self._tables:
                self._tables[name] = OffsetsTable(self._header_place)
                group.offsets.append(self._tables[name])
            _offsets_row(group, self._tables[name], row)
        elif header.kind == "members":
            _members_row(group, row, Place(file, number))
        else:
            _state(group, row["STATE"])
            group.epoch = _epoch(row, "GROUP-EPOCH")
            group.assignment_epoch = _epoch(row, "TARGET-ASSIGNMENT-EPOCH")
            if "GROUP-EPOCH" in row:
                group.protocol = "classic" if group.epoch is None else "consumer"
            group.strategy = _given(row["ASSIGNMENT-STRATEGY"])
            group.size = int(row["#MEMBERS"][:9])

    def _topic_line(self, match: re.Match[str], line: str) -> None:
        self._understood += 1
        name, number = match[1], int(match[3])
        limits.PARTITIONS.check(number)
        if name not in self.topics:
            self.topics[name] = PastedTopic()
        topic = self.topics[name]
        if match[2].lower() == "partition":
            if replicas := _REPLICAS.search(line, match.end()):
                topic.placement[number] = tuple(map(int, replicas[1].split(",")))
            if _NO_LEADER.search(line, match.end()):
                topic.leaderless.add(number)
            return
        if topic.count not in (None, number):
            raise InputError(
                f"{quote(name)} has {number} partitions here and {topic.count} above: "
                "keep the newer output only"
            )
        topic.count = number
        if factor := _REPLICATION.search(line, match.end()):
            topic.replicas = max(1, int(factor[1]))


def _given(cell: str | None) -> str | None:
    return None if cell in ("", "-") else cell


def _epoch(row: Cells, column: str) -> int | None:
    cell = _given(row.get(column))
    if cell is not None and not NUMBER.fullmatch(cell):
        raise InputError(f"{quote(cell)} is no {column}: was the row edited?")
    return None if cell is None else int(cell)


def _state(group: PastedGroup, state: str) -> None:
    group.states.add(state_named(state))
    if state.lower() in ("assigning", "reconciling"):
        group.protocol = "consumer"


def _check_topic(name: str) -> None:
    if not TOPIC_NAME.fullmatch(name):
        raise InputError(f"{quote(name)} is no topic name: was the row edited?")


def _offsets_row(group: PastedGroup, table: OffsetsTable, row: Cells) -> None:
    owner, topic = row["CONSUMER-ID"], row["TOPIC"]
    if owner not in group.sole:
        group.sole[owner] = (owner,)
        limits.NAME_LENGTH.check(len(owner))
        group.owners[owner] = _member(row)
        limits.MEMBERS.check(len(group.owners))
    if row["PARTITION"] == "-":
        return  # Old tools show an idle member so.
    partition = int(row["PARTITION"])
    if partition < 0:
        raise InputError(f"{partition} is no partition number")
    limits.PARTITIONS.check(partition)
    if topic not in table.owners:
        _check_topic(topic)
    owners = table.owners.setdefault(topic, {})
    stated = group.sole[owner]
    if (known := owners.setdefault(partition, stated)) is not stated and owner not in known:
        owners[partition] = known + stated
    committed, end = row["CURRENT-OFFSET"], row.get("LOG-END-OFFSET", "")
    if committed[0] != "-":
        table.sample.committed.setdefault(topic, {})[partition] = int(committed)
    if end.startswith("-"):
        # Some versions print no end for any partition without a commit.
        if committed[0] != "-" or "LEADER" in row.get("ERROR", ""):
            group.leaderless.setdefault(topic, set()).add(partition)
        return
    if end:
        table.sample.log_ends.setdefault(topic, {})[partition] = int(end)
    if (start := row.get("LOG-START-OFFSET", "-"))[0] != "-":
        group.starts.setdefault(topic, {})[partition] = int(start)
    elif end and committed[0] == "-" and row["LAG"][0] != "-":
        # Without a commit, rpk's lag is all that the log holds.
        group.starts.setdefault(topic, {})[partition] = max(0, int(end) - int(row["LAG"]))
    if row["LAG"] != "-" and committed[0] != "-":
        # A commit can overtake the end offset that the tool read a moment before.
        group.lag.setdefault(topic, {})[partition] = max(0, int(row["LAG"]))


def _member(row: Cells) -> SeenMember:
    instance_id = _given(row.get("GROUP-INSTANCE-ID"))
    member = SeenMember(row["CONSUMER-ID"], row.get("HOST", ""), instance_id)
    # A shell prompt may stick to this cell, and a classic member's id starts with it anyway.
    if CONSUMER_PROTOCOL_ID.fullmatch(member.id):
        member.client_id = row.get("CLIENT-ID", "")
    limits.NAME_LENGTH.check(max(len(member.id), len(instance_id or ""), len(member.client_id) + 9))
    member.classic = row.get("UPGRADED") == "false"
    member.client = client_by_ids(row.get("CLIENT-ID", ""), "" if member.classic else member.id)
    return member


def _members_row(group: PastedGroup, row: Cells, place: Place) -> None:
    member = _member(row)
    member.epoch = _epoch(row, "CURRENT-EPOCH")
    cell = row.get("ASSIGNMENT", row.get("CURRENT-ASSIGNMENT"))
    assignment = None if cell is None else parse_assignment(cell)
    target = None
    if "CURRENT-EPOCH" in row:
        group.protocol = "classic" if member.epoch is None else "consumer"
        if member.epoch is not None:
            target = parse_assignment(row.get("TARGET-ASSIGNMENT", ""))
    for topic in filter(None, dict([*(assignment or ()), *(target or ())])):
        _check_topic(topic)
    if earlier := group.members.get(member.id):
        if assignment is None:
            return
        if earlier.assignment not in (None, assignment):
            raise InputError(
                f"{quote(member.id)} has another assignment at {earlier.place}: "
                "keep the newer output only"
            )
    count = int(_given(row["#PARTITIONS"]) or 0)
    group.members[member.id] = MemberRow(member, count, assignment, place, target)
    limits.MEMBERS.check(len(group.members))
