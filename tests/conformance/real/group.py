"""One real group: its members, what was seen of them, and whether they have come to rest."""

import math
import sqlite3
import time
from collections import deque
from contextlib import closing

from tests.conformance.real import coordinator
from tests.conformance.real.member import RealMember, is_classic

SYNC_TIMEOUT = 1.5
"""Seconds after which a member that has not synced is taken to be busy with records."""


class RealGroup:
    def __init__(self, name, scenario, run, *, ordered):
        self.id = run.prefix + name
        self.ordered = ordered
        self.database = run.folder / f"{name}.sqlite"
        self.members = []
        self.holding_joins = False
        self.last_step_at = self._syncs_due = -math.inf
        self.owing_sync = set()
        self._run = run
        self._wire = []
        self._listed = set()
        self._waiting = deque()
        self._latest = {}
        self._may_convert = not all(is_classic(each.settings) for each in scenario.everyone(name))
        self._quiet_for = 0
        if self._may_convert:
            self._quiet_for = run.slowed(scenario.cluster.consumer_assignment_interval_ms) / 1000
            self._first_offset = run.end_of_coordinators_log()
            run.configure_group(self.id, scenario.cluster)

    def prepare(self, planned, jvm):
        member = self._run.enter_context(RealMember(planned, self, self._run, jvm))
        self.members.append(member)
        self._waiting.append(member)

    def start_next(self):
        member = self._waiting.popleft()
        self._latest[member.name] = member
        self.note(member.name, "started")
        member.subscribe(self._run.real_names(member.planned.topics))
        return member

    def member(self, name):
        return self._latest[name]

    def running(self):
        return [member for member in list(self._latest.values()) if not member.process.ended]

    # For the observers, on the proxy's thread

    def note(self, member, kind, **detail):
        self._wire.append((time.time(), member, kind, detail))

    def plain(self, partitions):
        return sorted([topic.removeprefix(self._run.prefix), n] for topic, n in partitions)

    def named(self, topics):
        names = self._run.topic_names
        return [(names[topic.TopicId], n) for topic in topics for n in topic.Partitions]

    def expect_syncs(self, instance_ids):
        self._syncs_due = time.time() + SYNC_TIMEOUT * self._run.slowdown
        static = set(instance_ids.values()) - {None}
        self.owing_sync = {
            each.wire
            for each in self.running()
            if each.wire.rebalancing
            and (each.wire.member_id in instance_ids or each.planned.instance_id in static)
        }

    def admits(self):
        """Nobody starts a rebalance before everybody who can has had the last one's assignment."""
        return not (self.holding_joins or self._is_syncing())

    def _is_syncing(self):
        owing = (each.well and each.wire in self.owing_sync for each in self.running())
        return time.time() < self._syncs_due and any(owing)

    # For the director

    def is_working(self):
        return any(member.process.of_kind("handled") for member in self.members)

    def is_still(self):
        """Whether no rebalance is advancing. One may be waiting for a member that is away."""
        well = [each for each in self.running() if each.well and is_classic(each.planned.settings)]
        beat_ms = max((each.planned.settings.heartbeat_interval_ms for each in well), default=0)
        return time.time() > self.last_step_at + 2 * beat_ms / 1000 and not (
            self._is_syncing() or any(member.wire.knocking for member in well)
        )

    def lists(self, member):
        """Whether the broker has taken its join. A static member learns its id only later."""
        _, listed = self._describe()
        heard_of = {detail["member_id"] for _, _, kind, detail in self._wire if kind == "named"}
        newcomers = {listed[member_id] for member_id in listed.keys() - heard_of} - {None}
        return member.wire.member_id in listed or member.planned.instance_id in newcomers

    def _describe(self):
        return self._run.describer.describe(self.id, may_be_converted=self._may_convert)

    def why_restless(self, since):
        """None if nothing more would happen, however long one waited."""
        running, sizes = self.running(), self._run.sizes
        for member in running:
            wire, process = member.wire, member.process
            news = (e.at for e in reversed(process.events) if e.kind != "starved")
            handling = 2 * self._run.slowdown / member.planned.settings.rate
            topics = member.topics & sizes.keys()
            if wire.beats[0] < max(since, self.last_step_at, next(news) + handling):
                return f"{member.name} has not had two quiet heartbeats"
            if wire.rebalancing or (wire.topics or set()) & sizes.keys() != topics:
                return f"{member.name} has not joined with its topics"
            if any(topic in topics for topic, _ in wire.assignment ^ process.owned):
                return f"{member.name} was sent {wire.assignment}, and owns {process.owned}"
        state, listed = self._describe()
        # Only a join computes a target for classic members, and nothing may be asking them to.
        stranded = state == "Assigning" and all(is_classic(m.planned.settings) for m in running)
        if state not in ("Stable", "Empty", "Dead") and not stranded:
            return f"it is {state}"
        if listed.keys() != self._listed:
            self._listed, self.last_step_at = set(listed), time.time()
            return "its members have just changed"
        if listed.keys() != {member.wire.member_id for member in running}:
            return f"the broker lists {list(listed)}"
        if time.time() < self.last_step_at + self._quiet_for:
            return "the assignment interval has not passed"
        return self._run.why_unread(self.id, [p for m in running for p in m.process.owned])

    def seen(self):
        """(time, member name or None, kind, detail) for all that was seen, in order of time."""
        seen = [*self._wire, *(entry for each in self.members for entry in self._told(each))]
        if self._may_convert:
            records = coordinator.history(self._run.cluster.bootstrap, self, self._first_offset)
            seen += [(at, None, kind, detail) for at, kind, detail in records]
        if self.database.exists():
            with closing(sqlite3.connect(self.database, timeout=60)) as database:
                effects = database.execute("select serial from effects").fetchall()
            seen += [(time.time(), None, "handled", {"serial": serial}) for (serial,) in effects]
        return sorted(seen, key=lambda entry: entry[0])

    def _told(self, member):
        """What the application learnt through its client's public interface."""
        transactional = member.planned.settings.delivery == "effectively-once"
        for at, kind, detail in member.process.events:
            if kind in ("assigned", "revoked", "lost"):
                closing = at > member.stopped_at
                yield at, member.name, kind, {"partitions": self.plain(detail), "closing": closing}
            elif kind == "handled" and not transactional:
                yield at, member.name, kind, {"serial": detail[-1]}
            elif kind == "died":
                yield at, member.name, kind, {"error": detail}
            elif kind in ("ended", "asleep"):
                yield at, member.name, kind, {}
