"""Who is in a group, by its logs: joins, departures, and members that no line has named yet."""

from typing import cast

from simulator import trace
from simulator.diagnosis.recorder import RecordedMember, Recorder
from simulator.explain.consumers import describe
from simulator.explain.logs import Statement
from simulator.explain.merge import MergedLogs
from simulator.explain.messages import StatementKind
from simulator.importers.snapshot import Protocol, SeenMember

_SESSION_MS = 45_000
_JOIN_MS = 1_000
"""From a member's getting its id to the start of its rebalance."""
_MOST_UNNAMED = 1_000
_WORDS: dict[StatementKind, str] = {
    "leave": "left",
    "close": "closed its consumer",
    "away": "stopped, as a static member",
    "poll timeout": "left, as it had not polled for max.poll.interval.ms",
    "session timeout": "was removed, as its session had expired",
    "timeout": "found that it had been removed",
    "join timeout": "was removed, as it had not rejoined in time",
    "sync timeout": "was removed, as it had not asked for its assignment in time",
    "rebalance timeout": "was removed, as it had not given up its partitions in time",
    "replaced": "was fenced, as another process has its instance id",
}
_CLEAN = ("leave", "close", "away")


class Roster:
    def __init__(self, recorder: Recorder, merged: MergedLogs) -> None:
        self.protocol: Protocol = "classic"
        self._recorder, self._merged = recorder, merged
        self._static: dict[str, RecordedMember] = {}
        """By instance id."""
        self._unnamed: list[int | None] = []
        """When each member joined that the coordinator counts and no line names. None: before."""
        self._counted = False
        self._left_ms: dict[tuple[str, str], int] = {}
        """By origin, the latest departure."""

    def quote(self, statement: Statement, member: RecordedMember | None, subject: str) -> None:
        recorder, name = self._recorder, member.name if member else None
        where = statement.source.file, statement.line
        recorder.events.append(trace.Logged(recorder.now_ms, recorder.group, name, subject, *where))

    def member(self, statement: Statement) -> RecordedMember | None:
        """The one that it is about, unless that has gone. A log may first name one at any time."""
        if statement.member_id in self._recorder.everyone:
            return self._recorder.present.get(statement.member_id)
        seen = self._describe(statement)
        if static := self._static.get(seen.instance_id or seen.client_id):
            return static
        return self._add_earlier(seen, self._claim_unnamed(seen))

    def join(self, statement: Statement) -> None:
        recorder, from_consumer = self._recorder, statement.source.author != "coordinator"
        if statement.member_id in recorder.present:
            return
        seen = self._describe(statement)
        previous = self._silent_predecessor(seen, statement) if from_consumer else None
        if previous and seen.instance_id:  # A static member stops without a word.
            self._remove(previous, "leave")
            self.quote(statement, previous, "leave")
        member, again = recorder.admit(seen, self._merged.names.get(seen.id))
        self._register(member)
        self.quote(statement, member, "join")
        if statement.kind == "return" or (again and seen.instance_id and from_consumer):
            recorder.say("restart", f"{member.name} restarted, as a static member", member)
        elif statement.kind == "join":
            origin = f" from {statement.source.origin}" if statement.source.origin else ""
            joined = "joined again" if again else "joined"
            recorder.cause("join", f"{member.name} {joined}", member, origin)
        if previous and not seen.instance_id:
            recorder.now_ms += 1  # It was removed later, though no consumer's log tells when.
            self._remove(previous, "timeout")
            detail = recorder.pass_name_on(previous, member.joined_ms or 0)
            recorder.cause("timeout", f"{previous.name} never left", previous, detail)

    def depart(self, statement: Statement) -> None:
        recorder, kind = self._recorder, statement.kind
        if not (member := self.member(statement)):
            return
        if kind == "away" and not member.seen.instance_id:
            member.seen.instance_id = statement.fields.get("instance")
        own_lines = self._merged.own_departures.get((statement.member_id, statement.at_ms), ())
        agreeing = [each for each in own_lines if each.kind == kind]
        for each in [statement, *agreeing[:1]]:
            self.quote(each, member, "leave" if kind == "away" else kind)
        self._remove(member, "leave" if kind in _CLEAN else cast("trace.Removal", kind))
        text = f"{member.name} {_WORDS[kind]}"
        if kind in ("away", "replaced"):
            recorder.say("leave", text, member)
        else:
            detail = self._find_next_process(member) if kind == "session timeout" else ""
            recorder.cause("leave" if kind in _CLEAN else "timeout", text, member, detail)

    def convert(self, statement: Statement) -> None:
        self.protocol = "consumer" if statement.fields["reason"] == "consumer" else "classic"
        self._recorder.cause("protocol", f"the group changed to the {self.protocol} protocol")

    def count(self, members: int) -> None:
        """The coordinator says how many there are."""
        unnamed = max(0, min(members - len(self._recorder.present), _MOST_UNNAMED))
        del self._unnamed[unnamed:]
        joined_ms = self._recorder.now_ms if self._counted else None
        self._unnamed += [joined_ms] * (unnamed - len(self._unnamed))
        self._counted = True

    def finish(self) -> None:
        for number, joined_ms in enumerate(self._unnamed, 1):
            self._add_earlier(SeenMember(f"unnamed-{number}"), joined_ms)

    def _describe(self, statement: Statement) -> SeenMember:
        instance_id = statement.fields.get("instance")
        member_id = statement.member_id or f"{instance_id}#{len(self._recorder.events)}"
        seen = self._merged.members.get(member_id) or describe(member_id, instance_id)
        seen.instance_id = seen.instance_id or instance_id
        return seen

    def _claim_unnamed(self, seen: SeenMember) -> int | None:
        """When it joined. Kafka 2.8 logs no join during a rebalance, but the count shows it."""
        left_ms = self._left_ms.get((seen.client_id, seen.host))
        later = [ms for ms in self._unnamed if ms is not None and ms >= (left_ms or 0)]
        joined_ms = None
        if later and (left_ms is not None or None not in self._unnamed):
            joined_ms = later[0]
        if joined_ms in self._unnamed:
            self._unnamed.remove(joined_ms)
        return joined_ms

    def _add_earlier(self, seen: SeenMember, joined_ms: int | None) -> RecordedMember:
        recorder, now_ms = self._recorder, self._recorder.now_ms
        recorder.now_ms = joined_ms or 0
        name = self._merged.names.get(seen.id)
        member = recorder.find(seen, name) if joined_ms is None else recorder.admit(seen, name)[0]
        recorder.now_ms = now_ms
        self._register(member)
        return member

    def _register(self, member: RecordedMember) -> None:
        if member.seen.instance_id:
            self._static.setdefault(member.seen.instance_id, member)
        if member.seen.epoch:
            self.protocol = "consumer"

    def _remove(self, member: RecordedMember, cause: trace.Removal) -> None:
        self._recorder.remove(member, cause)
        self._left_ms[member.origin] = self._recorder.now_ms
        instance_id = member.seen.instance_id
        if instance_id and self._static.get(instance_id) is member:
            del self._static[instance_id]

    def _silent_predecessor(self, seen: SeenMember, statement: Statement) -> RecordedMember | None:
        """The process before this one, if its log just ends: in the same log, or the only one."""
        alike = [
            member
            for member in self._recorder.present.values()
            if (member.seen.client_id, member.seen.host) == (seen.client_id, seen.host)
        ]
        for member in alike:
            last = self._merged.last_lines.get(member.seen.id, statement)
            if last.at_ms < statement.at_ms and (
                last.source == statement.source or len(alike) == 1
            ):
                return member
        return None

    def _find_next_process(self, expired: RecordedMember) -> str:
        """One of its origin that joined while the group waited for its session to end."""
        recorder = self._recorder
        if self.protocol == "consumer":
            since_ms = recorder.now_ms - _SESSION_MS
        elif recorder.rebalancing_since is not None:
            since_ms = recorder.rebalancing_since - _JOIN_MS
        else:
            return ""
        if expired.joined_ms is not None:
            since_ms = max(since_ms, expired.joined_ms + 1)
        if last := self._merged.last_lines.get(expired.seen.id):
            since_ms = max(since_ms, self._merged.elapsed_ms(last))
        return recorder.pass_name_on(expired, since_ms)
