"""One account of a group from all its logs, in which each thing happens once.

For the time that a coordinator's log covers, that log says who came and went and when the group
rebalanced. The consumers' logs then add the reasons, the subscriptions and the partitions.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter

from simulator.explain import coordinator
from simulator.explain.consumers import (
    LoggedMembership,
    describe,
    memberships,
    most_telling,
    name_by_log,
)
from simulator.explain.logs import Statement
from simulator.explain.messages import DEPARTURES, StatementKind
from simulator.importers.snapshot import SeenMember

_CLOCKS_APART_MS = 5_000
_LOGGED_LATE_MS = 600_000
"""A consumer may learn of its removal, or log it, only at its next poll."""


class MergedLogs:
    def __init__(self, statements: Sequence[Statement]) -> None:
        """`statements` are in order of time."""
        self.told = coordinator.tidy(e for e in statements if e.source.author == "coordinator")
        """What the coordinator told."""
        self.members: dict[str, SeenMember] = {}
        """By member id, those whose own logs are here."""
        self.names: dict[str, str | None] = {}
        """By member id, where its log has a better name than its ids."""
        self.rejoins: dict[str, dict[str, Statement]] = {}
        """By generation and member id, the line with which a member asked to be in it."""
        self.first_heard_ms: dict[str, dict[str, int]] = {}
        """Likewise, when it first knew of that rebalance."""
        self.told_to_rejoin: dict[str, Statement] = {}
        """By member id, for a rebalance whose end its log does not have."""
        self.last_lines: dict[str, Statement] = {}
        """By member id."""
        self.own_departures: dict[tuple[str, int], list[Statement]] = {}
        """By member id and time, what its own log says of a departure."""
        self._departures = [n for n, each in enumerate(self.told) if each.kind in DEPARTURES]
        self._joins_ms: dict[str, list[int]] = {}
        for each in self.told:
            if each.kind in ("join", "return"):
                self._joins_ms.setdefault(each.member_id, []).append(each.at_ms)
        self._explained: set[int] = set()
        self._made_up_ids: Counter[str] = Counter()

        own = memberships(each for each in statements if each.source.author != "coordinator")
        heard = [each for membership in own for each in self._statements_of(membership)]
        self.statements = sorted(self.told + heard, key=attrgetter("at_ms"))
        self.start_ms = (self.statements or statements)[0].at_ms

    def elapsed_ms(self, statement: Statement) -> int:
        return statement.at_ms - self.start_ms

    def covers(self, at_ms: int) -> bool:
        told = self.told
        margin_ms = _CLOCKS_APART_MS
        return bool(told) and told[0].at_ms - margin_ms <= at_ms <= told[-1].at_ms + margin_ms

    def _statements_of(self, membership: LoggedMembership) -> Iterator[Statement]:
        source, lines, departures = membership.source, membership.lines, membership.departures
        place = self._same_departure(membership) if departures else None
        member_id = membership.member_id or ("" if place is None else self.told[place].member_id)
        first, last = (lines or departures)[0], (departures or lines)[-1]
        instance_id = membership.instance_id
        if member_id:
            self.members[member_id] = describe(member_id, instance_id, source)
        elif self.covers(first.at_ms) and not departures:
            return  # The coordinator knows it under an id, and it would be counted twice.
        else:
            member_id = self._make_up_id(membership, instance_id)
        self.names[member_id] = name_by_log(self.members[member_id], source)
        if last.at_ms >= self.last_lines.get(member_id, last).at_ms:
            self.last_lines[member_id] = last

        joins = not membership.first or first.kind == "subscribe"
        joins |= any(each.kind == "join" for each in lines)
        if joins and not self.covers(first.at_ms):
            yield first._replace(kind="join" if lines else "present", member_id=member_id)
        # It subscribes before the coordinator knows of it.
        joins_ms = self._joins_ms.get(member_id, []) if joins else []
        joined_ms = min(joins_ms, key=lambda at_ms: abs(at_ms - first.at_ms), default=0)
        for each in self._with_generations(membership, member_id):
            if not (each.kind in ("hear", "stable") and self.covers(each.at_ms)):
                yield each._replace(at_ms=max(each.at_ms, joined_ms))
        if place is not None:
            told = self.told[place]
            self.told[place] = told._replace(kind=most_telling([told.kind, membership.cause]))
            self.own_departures[told.member_id, told.at_ms] = departures
        elif departures:
            cause: StatementKind = membership.cause
            if cause == "close" and self.members[member_id].instance_id:
                cause = "away"
            telling = next(each for each in departures if each.kind == membership.cause)
            yield telling._replace(at_ms=departures[0].at_ms, kind=cause, member_id=member_id)

    def _with_generations(self, membership: LoggedMembership, member_id: str) -> list[Statement]:
        """Its lines. Those that begin a rebalance get the generation that came of it."""
        lines: list[Statement] = []
        generation = None
        # Of a rebalance that it did not see to the end, its log cannot tell the length.
        still_there = membership.last and not membership.departures
        for each in reversed(membership.lines):
            each = each._replace(member_id=member_id)
            if each.kind == "stable":
                generation = each.fields["generation"]
            elif each.kind in ("hear", "rejoin"):
                if generation is None and not still_there:
                    continue
                if each.kind == "rejoin":
                    self.rejoins.setdefault(generation or "", {})[member_id] = each
                elif generation is None:
                    self.told_to_rejoin.setdefault(member_id, each)
                self.first_heard_ms.setdefault(generation or "", {})[member_id] = each.at_ms
                each = each._replace(kind="hear", fields={"generation": generation or ""})
            if each.kind not in ("join", "cut off"):
                lines.append(each)
        return lines[::-1]

    def _make_up_id(self, membership: LoggedMembership, instance_id: str | None) -> str:
        seen = describe("", instance_id, membership.source)
        name = name_by_log(seen, membership.source) or seen.client_id
        self._made_up_ids[name] += 1
        number = self._made_up_ids[name]
        seen.id = name if number == 1 else f"{name}#{number}"
        self.members[seen.id] = seen
        return seen.id

    def _same_departure(self, membership: LoggedMembership) -> int | None:
        """Where in `told` the coordinator logs the departure that the consumer logs too."""
        told, at_ms = self.told, membership.departures[0].at_ms

        def is_its(statement: Statement) -> bool:
            if membership.member_id:
                return statement.member_id == membership.member_id
            client_ids = describe(statement.member_id, None).client_id, membership.source.client_id
            return not all(client_ids) or client_ids[0] == client_ids[1]

        low, high = (
            bisect_left(self._departures, edge_ms, key=lambda place: told[place].at_ms)
            for edge_ms in (at_ms - _LOGGED_LATE_MS, at_ms + _LOGGED_LATE_MS)
        )
        places = [n for n in self._departures[low:high] if n not in self._explained]
        # The coordinator notices later only if a static member stops polling, or a leave is lost.
        nearest = min(
            (place for place in places if is_its(told[place])),
            key=lambda place: (
                told[place].at_ms > at_ms + _CLOCKS_APART_MS,
                abs(told[place].at_ms - at_ms),
            ),
            default=None,
        )
        if nearest is not None:
            self._explained.add(nearest)
        return nearest
