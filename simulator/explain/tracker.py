"""From the account that a group's logs give to its trace."""

from collections.abc import Callable
from math import inf
from typing import cast

from simulator import trace
from simulator.common.wording import plural, seconds
from simulator.diagnosis.history import CAUSED_ELSEWHERE, SUBSCRIPTION_CHANGED
from simulator.diagnosis.recorder import Member, Recorder
from simulator.explain.consumers import describe
from simulator.explain.logs import Statement
from simulator.explain.merge import Account
from simulator.explain.messages import DEPARTURES, Kind
from simulator.explain.partitions import partitions_in, topics_in
from simulator.explain.reasons import reason_of, why_it_rejoins
from simulator.importers.snapshot import Protocol, SeenMember

_HEARTBEAT_MS = 5_000
_JOIN_MS = 1_000
"""From a member's getting its id to the start of its rebalance."""
_SESSION_MS = 45_000
_FOLLOW_UP_MS = 5_000
_HAND_OVER_MS = 60_000
_SAME_GENERATION_MS = 600_000
_MOST_UNNAMED = 1_000
_UNEXPLAINED = "its subscription or its assignor's data changed, or it leads the group"
_WORDS: dict[Kind, str] = {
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
_TOO_LATE = ("join timeout", "sync timeout", "rebalance timeout")


class Tracker:
    def __init__(self, group: str, account: Account, start_ms: int, patience_ms: float) -> None:
        """`patience_ms` is infinite for logs without times."""
        self.recorder = Recorder(group)
        self.protocol: Protocol = "classic"
        self.missing_generations = 0
        self._generation: int | None = None
        self._account, self._start_ms, self._patience_ms = account, start_ms, patience_ms
        self._static: dict[str, Member] = {}
        """By instance id."""
        self._unnamed: list[int | None] = []
        """When each member joined that the coordinator counts and no line names. None: before."""
        self._counted = False
        self._left_ms: dict[tuple[str, str], int] = {}
        """By origin, the latest departure."""
        self._asked: set[Member] = set()
        """Those that have asked for the coming rebalance."""
        self._began_ms = self._ended_ms = self._follow_up_ms = 0
        """The latest rebalance, and how soon after it a member may rejoin just to finish it."""
        self._last_end: int | None = None
        """Where in the trace the latest rebalance ended."""
        self._formed_ms: dict[str, int] = {}
        self._revoked: dict[trace.Partition, tuple[Member, Statement]] = {}
        self._served: set[Member] = set()

    def run(self) -> trace.Trace:
        handlers: dict[Kind, Callable[[Statement], None]] = {
            **dict.fromkeys(DEPARTURES, self._depart),
            **dict.fromkeys(("join", "return", "present"), self._join),
            **dict.fromkeys(("assign", "revoke", "hold"), self._reassign),
            "rebalance": self._prepare,
            "epoch": self._raise_epoch,
            "hear": self._hear,
            "request": self._request,
            "stable": self._stabilise,
            "subscribe": self._subscribe,
            "protocol": self._convert,
            "loaded": self._load,
            "id": self._notice,
        }
        recorder, account = self.recorder, self._account
        for statement in account.statements:
            if statement.kind == "rebalance" and recorder.rebalancing_since is not None:
                self._end("")  # The line that ended the last one is missing.
            recorder.now_ms = max(recorder.now_ms, statement.at_ms - self._start_ms)
            handlers[statement.kind](statement)
            if recorder.causes and recorder.rebalancing_since is not None:
                recorder.rebalance()
            elif (
                recorder.causes
                and self.protocol == "consumer"
                and not account.covers(statement.at_ms)
            ):
                self._begin()  # The group as a whole has no phase of rebalancing.
                self._end("")
        if recorder.rebalancing_since is not None:
            self._blame_those_yet_to_rejoin()
            if account.told and not self._formed_ms:
                self._end("")  # Somebody has picked out the lines that start rebalances.
        for number, joined_ms in enumerate(self._unnamed, 1):
            self._add_earlier(SeenMember(f"unnamed-{number}"), joined_ms)
        self._infer_topics()
        return recorder.finish()

    # Members

    def _member(self, statement: Statement) -> Member | None:
        """The one that it is about, which a log may name only long after it joined."""
        recorder, member_id = self.recorder, statement.member_id
        if member := recorder.present.get(member_id):
            return member
        if member_id in recorder.everyone:
            return None
        seen = self._describe(statement)
        if static := self._static.get(seen.instance_id or seen.client_id):
            return static
        # Kafka 2.8 logs no join during a rebalance, and only the count of members shows it.
        left_ms = self._left_ms.get((seen.client_id, seen.host))
        later = [ms for ms in self._unnamed if ms is not None and ms >= (left_ms or 0)]
        joined_ms = later[0] if later and (left_ms or None not in self._unnamed) else None
        if joined_ms in self._unnamed:
            self._unnamed.remove(joined_ms)
        return self._add_earlier(seen, joined_ms)

    def _add_earlier(self, seen: SeenMember, joined_ms: int | None) -> Member:
        recorder, now_ms = self.recorder, self.recorder.now_ms
        if joined_ms is None:
            return self._note(recorder.find(seen))
        recorder.now_ms = joined_ms
        member, _ = recorder.admit(seen)
        recorder.now_ms = now_ms
        return self._note(member)

    def _describe(self, statement: Statement) -> SeenMember:
        instance_id = statement.fields.get("instance")
        member_id = statement.member_id or f"{instance_id}#{len(self.recorder.events)}"
        seen = self._account.members.get(member_id) or describe(member_id, instance_id)
        seen.instance_id = seen.instance_id or instance_id
        return seen

    def _note(self, member: Member) -> Member:
        if member.seen.instance_id:
            self._static.setdefault(member.seen.instance_id, member)
        if member.seen.epoch:
            self.protocol = "consumer"
        return member

    def _notice(self, statement: Statement) -> None:
        self._member(statement)

    def _quote(self, statement: Statement, member: Member | None, subject: str) -> None:
        recorder, name = self.recorder, member.name if member else None
        where = statement.source.file, statement.line
        recorder.events.append(trace.Logged(recorder.now_ms, recorder.group, name, subject, *where))

    def _join(self, statement: Statement) -> None:
        recorder, kind = self.recorder, statement.kind
        if statement.member_id in recorder.present:
            return
        seen = self._describe(statement)
        previous = self._predecessor(seen, statement)
        if previous and seen.instance_id:
            self._remove(previous, "leave")
            self._quote(statement, previous, "leave")
        member, again = recorder.admit(seen)
        self._note(member)
        if kind == "return" or (
            again and seen.instance_id and statement.source.writer != "coordinator"
        ):
            recorder.say("restart", f"{member.name} restarted, as a static member", member)
        elif kind == "join":
            origin = f" from {statement.source.origin}" if statement.source.origin else ""
            recorder.cause("join", f"{member.name} joined{' again' * again}", member, origin)
            self._follow_up_ms = _HAND_OVER_MS
        self._quote(statement, member, "join")
        if previous and not seen.instance_id:
            # It was removed once its session had ended, which no consumer's log tells.
            recorder.now_ms += 1
            self._remove(previous, "timeout")
            detail = recorder.pass_name_on(previous, member.joined_ms or 0)
            recorder.cause("timeout", f"{previous.name} never left", previous, detail)

    def _predecessor(self, seen: SeenMember, statement: Statement) -> Member | None:
        """From consumers' logs alone: the process before this one, if that just fell silent."""
        if statement.source.writer == "coordinator":
            return None
        account, origin = self._account, (seen.client_id, seen.host)
        alike = [
            member
            for member in self.recorder.present.values()
            if (member.seen.client_id, member.seen.host) == origin
        ]
        silent = [
            member
            for member in alike
            if account.last_heard_ms.get(member.seen.id, statement.at_ms) < statement.at_ms
        ]
        own = [each for each in silent if account.sources[each.seen.id] == statement.source]
        return next(iter(own or (silent if len(alike) == 1 else ())), None)

    def _remove(self, member: Member, cause: trace.Removal) -> None:
        self.recorder.remove(member, cause)
        self._left_ms[member.origin] = self.recorder.now_ms
        if self._static.get(member.seen.instance_id or "") is member:
            del self._static[member.seen.instance_id or ""]

    def _depart(self, statement: Statement) -> None:
        recorder, kind = self.recorder, statement.kind
        if not (member := self._member(statement)):
            return
        if kind == "away":
            member.seen.instance_id = (
                member.seen.instance_id or statement.fields.get("instance") or member.seen.client_id
            )
        evidence = self._account.more_evidence.get((statement.member_id, statement.at_ms), ())
        for each in [statement, *(each for each in evidence if each.kind == kind)][:2]:
            self._quote(each, member, "leave" if kind == "away" else kind)
        if kind in _TOO_LATE:
            if self._last_end is None:
                self._begin()
            recorder.held_up(member, max(self._began_ms, member.joined_ms or 0), recorder.now_ms)
        self._remove(member, "leave" if kind in _CLEAN else cast("trace.Removal", kind))
        detail = self._find_next_process(member) if kind == "session timeout" else ""
        text = f"{member.name} {_WORDS[kind]}"
        if kind in ("away", "replaced"):
            recorder.say("leave", text, member)
            return
        recorder.cause("leave" if kind in _CLEAN else "timeout", text, member, detail)
        self._follow_up_ms = _HAND_OVER_MS

    def _find_next_process(self, expired: Member) -> str:
        """One of its origin that joined while the group waited for its session to end."""
        recorder = self.recorder
        if self.protocol == "consumer":
            since_ms = recorder.now_ms - _SESSION_MS
        elif recorder.rebalancing_since is not None:
            since_ms = recorder.rebalancing_since - _JOIN_MS
        else:
            return ""
        heard_ms = self._account.last_heard_ms.get(expired.seen.id, 0) - self._start_ms
        if expired.joined_ms is not None:
            since_ms = max(since_ms, expired.joined_ms + 1)
        return recorder.pass_name_on(expired, max(since_ms, heard_ms))

    # Subscriptions and partitions

    def _subscribe(self, statement: Statement) -> None:
        topics = topics_in(statement.fields["topics"])
        if topics and (member := self._member(statement)):
            if member.topics is not None and member.topics != topics:
                self._asked.add(member)
                self._quote(statement, member, "subscription")
            self.recorder.subscribe(member, topics)

    def _reassign(self, statement: Statement) -> None:
        recorder, partitions = self.recorder, partitions_in(statement.fields["partitions"])
        if not (member := self._member(statement)):
            return
        if statement.kind == "revoke":
            recorder.hold(member, member.holds - partitions)
            self._revoked |= dict.fromkeys(partitions, (member, statement))
            return
        recorder.hold(
            member, member.holds | partitions if statement.kind == "assign" else partitions
        )
        moves = recorder.count_moves()
        if self._last_end is not None:  # Members log what they got after the rebalance has ended.
            ended = cast("trace.Rebalanced", recorder.events[self._last_end])
            recorder.events[self._last_end] = ended._replace(moves=ended.moves + moves)
        if partitions and member not in self._served:
            self._served.add(member)
            if self.protocol == "consumer" and member.joined_ms is not None and self._last_end:
                self._blame_last_owner(member.joined_ms, min(partitions))

    def _blame_last_owner(self, joined_ms: int, partition: trace.Partition) -> None:
        """A new member has its first partition: who kept that from it, if that took long?"""
        recorder = self.recorder
        if partition not in self._revoked:
            return
        owner, revocation = self._revoked[partition]
        revoked_ms = revocation.at_ms - self._start_ms
        stays = recorder.present.get(owner.seen.id) is owner
        if stays and revoked_ms - joined_ms - _HEARTBEAT_MS >= self._patience_ms / 3:
            recorder.held_up(owner, joined_ms, revoked_ms)
            self._quote(revocation, owner, "late")

    def _infer_topics(self) -> None:
        """Logs name only the partitions that somebody held."""
        recorder = self.recorder
        sizes: dict[str, int] = {}
        for event in recorder.events:
            if type(event) is trace.Held:
                for topic, number in event.partitions:
                    sizes[topic] = max(sizes.get(topic, 0), number + 1)
            elif type(event) is trace.Subscribed:
                sizes = dict.fromkeys(event.topics, 1) | sizes
        recorder.events += [trace.TopicChanged(0, None, *size) for size in sorted(sizes.items())]
        # librdkafka and GroupConsumer log no subscription.
        if sizes and not any(member.topics for member in recorder.everyone.values()):
            member = next(iter(recorder.everyone.values()))
            who = member.joined_ms or 0, recorder.group, member.name
            recorder.events.append(trace.Subscribed(*who, tuple(sorted(sizes))))

    # Rebalances

    def _request(self, statement: Statement) -> None:
        recorder, reason = self.recorder, reason_of(statement)
        why = why_it_rejoins(reason)
        if why is None and (statement.source.writer != "coordinator" or recorder.causes):
            return
        if not (member := self._member(statement)) or member in self._asked:
            return
        self._asked.add(member)
        follows = recorder.now_ms - self._ended_ms < self._follow_up_ms
        self._follow_up_ms = _FOLLOW_UP_MS
        if why == "hand-over" or (why is None and follows):
            self._follow_up_ms = 0
            recorder.causes.append(f"{member.name} finished the last rebalance")
        elif why == "subscription":
            recorder.ask_to_rejoin(member, SUBSCRIPTION_CHANGED)
            recorder.cause("subscription", f"{member.name} changed its subscription", member)
            self._quote(statement, member, "subscription")
        else:
            recorder.ask_to_rejoin(member, f'"{reason}"' if why else _UNEXPLAINED)
            detail = f": {reason}" if why else ""
            recorder.cause("rejoin", f"{member.name} asked to rebalance", member, detail)
            self._quote(statement, member, "rejoin")

    def _begin(self) -> None:
        if self.recorder.rebalancing_since is None:
            self._began_ms = self.recorder.now_ms
        self.recorder.rebalance()

    def _end(self, outcome: str) -> None:
        self._last_end, self._ended_ms = len(self.recorder.events), self.recorder.now_ms
        self.recorder.end_rebalance(0, outcome)
        self._asked.clear()

    def _prepare(self, statement: Statement) -> None:
        recorder, text = self.recorder, "rebalancing"
        if not recorder.causes and (reason := reason_of(statement)):
            recorder.causes.append(reason)
            text += f": {reason}"
            if "when storing" in reason:
                self._quote(statement, None, "storing failed")
        self._follow_generation(int(statement.fields["generation"]))
        self._begin()
        recorder.say("rebalance", text)
        self._quote(statement, None, "rebalance")

    def _hear(self, statement: Statement) -> None:
        recorder = self.recorder
        if not self._member(statement) or self._has_formed(statement.fields["generation"]):
            return
        if recorder.rebalancing_since is None:
            recorder.causes = recorder.causes or [CAUSED_ELSEWHERE]
            recorder.say("rebalance", "rebalancing")
            self._quote(statement, None, "rebalance")
        self._begin()

    def _follow_generation(self, previous: int) -> None:
        if self._generation is not None and self.protocol == "classic":
            self.missing_generations += max(0, previous - self._generation)
        self._generation = previous

    def _has_formed(self, generation: str) -> bool:
        formed_ms = self._formed_ms.get(generation)
        return formed_ms is not None and self.recorder.now_ms - formed_ms < _SAME_GENERATION_MS

    def _stabilise(self, statement: Statement) -> None:
        recorder, generation = self.recorder, statement.fields["generation"]
        if statement.source.writer != "coordinator" and self._has_formed(generation):
            return
        self._formed_ms[generation] = recorder.now_ms
        self._follow_generation(int(generation) - 1)
        self._generation = int(generation)
        if recorder.rebalancing_since is None:
            recorder.causes = recorder.causes or [CAUSED_ELSEWHERE]
        self._begin()
        self._blame_last_to_rejoin(generation)
        self._quote(statement, None, "stable")
        text = f"generation {generation}"
        if self._patience_ms < inf and (length_ms := recorder.now_ms - self._began_ms):
            text += f" after {seconds(length_ms)}"
        count = statement.fields.get("count") or ("0" if "is now empty" in statement.line else "")
        if count:
            self._count_members(int(count))
            text += f": {plural(int(count), 'member')}"
        self._end(text)

    def _blame_last_to_rejoin(self, generation: str) -> None:
        rejoins = self._account.rejoins.get(generation)
        if not rejoins or self.protocol == "consumer":
            return
        recorder, last = self.recorder, max(rejoins.values(), key=lambda each: each.at_ms)
        member, rejoined_ms = recorder.present.get(last.member_id), last.at_ms - self._start_ms
        late = rejoined_ms - self._began_ms >= self._patience_ms / 3
        ended_it = recorder.now_ms - rejoined_ms < _HEARTBEAT_MS
        if member and late and ended_it and (member.joined_ms or -1) < self._began_ms:
            recorder.held_up(member, self._began_ms, rejoined_ms)
            self._quote(last, member, "late")

    def _blame_those_yet_to_rejoin(self) -> None:
        """At the end of the logs, their heartbeats still tell them that the group rebalances."""
        recorder, account = self.recorder, self._account
        for member_id, last in account.last_told_to_rejoin.items():
            member, told_ms = recorder.present.get(member_id), last.at_ms - self._start_ms
            late = told_ms - self._began_ms >= self._patience_ms / 3
            if member and late and member_id not in account.rejoins.get("", ()):
                recorder.held_up(member, self._began_ms, told_ms)
                self._quote(last, member, "late")

    def _count_members(self, count: int) -> None:
        unnamed = max(0, min(count - len(self.recorder.present), _MOST_UNNAMED))
        del self._unnamed[unnamed:]
        joined_ms = self.recorder.now_ms if self._counted else None
        self._unnamed += [joined_ms] * (unnamed - len(self._unnamed))
        self._counted = True

    def _raise_epoch(self, statement: Statement) -> None:
        self.protocol = "consumer"
        self._begin()
        self._quote(statement, None, "rebalance")
        self._end(f"group epoch {statement.fields['generation']}")

    def _convert(self, statement: Statement) -> None:
        self.protocol = "consumer" if statement.fields["reason"] == "consumer" else "classic"
        self.recorder.cause("protocol", f"the group changed to the {self.protocol} protocol")

    def _load(self, statement: Statement) -> None:
        if self.recorder.rebalancing_since is not None:
            self._end("")  # A new coordinator knows nothing of it.
        self.recorder.say("coordinator", "a broker took over as the group's coordinator")
