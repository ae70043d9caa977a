"""Consumers' statements, each with the member id that it is about.

A consumer logs its member id only now and then, and some log none. So its lines are cut into
memberships, each from a join to a departure, and all the lines of one get the id that any has.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from simulator.explain.logs import LogSource, Statement
from simulator.explain.messages import DEPARTURES, StatementKind
from simulator.explain.reasons import why_it_leaves
from simulator.importers.snapshot import CLASSIC_ID, CONSUMER_PROTOCOL_ID, SeenMember

_DEFAULT_CLIENT_ID = re.compile(r"|rdkafka|kafka-python-[\d.]+|kafka-assignors|consumer-.*\d")
_BEGINNINGS = ("join", "subscribe", "rejoin", "stable")
_SAME_EVENT_MS = 5_000
_BURST_MS = 100
_CUT_OFF_MS = 60_000


@dataclass(slots=True)
class LoggedMembership:
    source: LogSource
    member_id: str = ""
    lines: list[Statement] = field(default_factory=list)
    departures: list[Statement] = field(default_factory=list)
    """What it logged of its departure, from the first such line on."""
    first: bool = False
    """The first in its log."""
    last: bool = False

    @property
    def cause(self) -> StatementKind:
        return most_telling(each.kind for each in self.departures)

    @property
    def instance_id(self) -> str | None:
        """A classic member id begins with the instance id, or else with the client id."""
        first, classic = (self.lines or self.departures)[0], CLASSIC_ID.fullmatch(self.member_id)
        if classic and self.source.author == "kafka-python" and first.kind == "subscribe":
            # Only a static member is admitted without first being sent its id.
            return None if any(each.kind == "join" for each in self.lines) else classic[1]
        if classic and self.source.client_id not in ("", classic[1]):
            return classic[1]
        return first.fields.get("instance")


def most_telling(causes: Iterable[StatementKind]) -> StatementKind:
    return min(causes, key=DEPARTURES.index)


def memberships(statements: Iterable[Statement]) -> list[LoggedMembership]:
    by_source: dict[LogSource, list[LoggedMembership]] = {}
    for statement in statements:
        own = by_source.setdefault(
            statement.source, [LoggedMembership(statement.source, first=True)]
        )
        for each in _parts(statement):
            if _begins_another(own[-1], each):
                own.append(LoggedMembership(each.source, lines=_take_opening(own[-1])))
            _add(own[-1], each)
    for own in by_source.values():
        own[-1].last = True
    return [each for own in by_source.values() for each in own if each.lines or each.departures]


def _parts(statement: Statement) -> Iterator[Statement]:
    fields = statement.fields
    if statement.kind == "leave":
        yield statement._replace(kind=why_it_leaves(fields.get("reason") or ""))
    elif "seconds" in fields:  # Ours tells of a whole rebalance in one line.
        began = statement._replace(at_ms=statement.at_ms - round(1_000 * float(fields["seconds"])))
        joins = fields["reason"].startswith(("this member is joining", "this member was removed"))
        yield began._replace(kind="join" if joins else "request")
        yield began._replace(kind="hear")
        yield statement
        if "handed over" in fields["reason"]:
            yield statement._replace(kind="kept")
        yield statement._replace(kind="revoke", fields={"partitions": fields["given_up"]})
        yield statement._replace(kind="assign")
    else:
        yield statement


def _begins_another(current: LoggedMembership, statement: Statement) -> bool:
    if statement.member_id and current.member_id and statement.member_id != current.member_id:
        return True
    if not current.departures:
        return statement.kind == "join" and not statement.member_id and bool(current.lines)
    # At level WARN, a log has nothing but one departure after another.
    first = current.departures[0]
    again = statement.kind == first.kind and statement.at_ms - first.at_ms > _SAME_EVENT_MS
    return again or statement.kind in _BEGINNINGS


def _take_opening(previous: LoggedMembership) -> list[Statement]:
    """A new process subscribes and asks to join before it has an id."""
    opening: list[Statement] = []
    while not previous.departures and previous.lines and len(opening) < 2:
        if previous.lines[-1].kind not in ("subscribe", "rejoin"):
            break
        opening.insert(0, previous.lines.pop())
    return opening


def _add(membership: LoggedMembership, statement: Statement) -> None:
    membership.member_id = membership.member_id or statement.member_id
    lines, kind = membership.lines, statement.kind
    if kind == "timeout" and not membership.first and [each.kind for each in lines] == ["rejoin"]:
        return  # A late answer to a request of its last membership.
    if kind in DEPARTURES:
        if kind == "timeout" and not membership.departures:
            recent = (each for each in lines[-5:] if statement.at_ms - each.at_ms < _CUT_OFF_MS)
            cut_off = [each for each in recent if each.kind == "cut off"]
            membership.departures += [each._replace(kind="session timeout") for each in cut_off]
        membership.departures.append(statement)
    elif membership.departures:
        return
    elif lines and lines[-1].kind == kind == "subscribe" and len(lines) == 1 and membership.first:
        lines[0] = statement  # Another consumer of its process may have logged the one before.
    elif (
        lines
        and lines[-1].kind == kind
        and kind in ("assign", "revoke")
        and statement.at_ms - lines[-1].at_ms < _BURST_MS
    ):
        # librdkafka has a line for each partition.
        partitions = f"{lines[-1].fields['partitions']}, {statement.fields['partitions']}"
        lines[-1] = lines[-1]._replace(fields={"partitions": partitions})
    else:
        lines.append(statement)


def describe(
    member_id: str, instance_id: str | None, source: LogSource | None = None
) -> SeenMember:
    classic = CLASSIC_ID.fullmatch(member_id)
    seen = SeenMember(member_id, "", instance_id, client_id=classic[1] if classic else "")
    if CONSUMER_PROTOCOL_ID.fullmatch(member_id):
        seen.epoch = 1
    if source and source.author != "coordinator":
        seen.client, seen.host = source.author, source.origin
        seen.client_id = source.client_id or seen.client_id
        if name := name_by_log(seen, source):
            seen.host = source.origin or str(PurePath(source.file).with_name(name))
    return seen


def name_by_log(seen: SeenMember, source: LogSource) -> str | None:
    """A client id that nobody has set does not say which process it is. Its log's name does."""
    if seen.instance_id or not _DEFAULT_CLIENT_ID.fullmatch(seen.client_id):
        return None
    return source.origin or PurePath(source.file).name.split(".")[0].strip("<>") or "consumer"
