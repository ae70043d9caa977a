"""One real group: its processes, the order of their joins, and what they reported."""

import time
from collections import deque

from simulator.scenario import resolved
from tests.conformance.real import reports
from tests.conformance.real.process import Process

_STEPS = (reports.Knocked, reports.Joined, reports.RoundEnded, reports.Adopted, reports.Refused)


class RealGroup:
    def __init__(self, group_id, stage, effects):
        self.id = group_id
        self.effects = effects
        self.log = []
        """(member name, report), in order for each member."""
        self.processes = []
        self.holding_joins = False
        self.last_step_at = 0.0
        self._stage = stage
        self._waiting = deque()
        self._latest = {}
        self._owing_sync = set()

    def prepare(self, role):
        """Fork and connect a process ahead of its join, so that it starts on time."""
        self.processes.append(process := Process(role))
        self._waiting.append(process)

    def start_next(self):
        process = self._waiting.popleft()
        self._latest[process.member.name] = process
        process.subscribe(self._stage.real_names(process.member.topics))
        return process

    def process_for(self, event: resolved.MemberEvent):
        return self._latest[event.member]

    def running(self):
        return [process for process in self._latest.values() if not process.ended]

    def hear(self, process, at, report):
        if not isinstance(report, reports.Beat):
            self.log.append((process.member.name, report))
        if isinstance(report, _STEPS):
            self.last_step_at = max(self.last_step_at, at)
        if isinstance(report, reports.RoundEnded | reports.Knocked):
            self._owing_sync.discard(process)
        elif isinstance(report, reports.Joined) and report.members:
            instance_ids = set(report.members.values()) - {None}
            self._owing_sync = {
                each
                for each in self.running()
                if each.in_round
                and (each.member_id in report.members or each.member.instance_id in instance_ids)
            }

    def latest_news(self):
        beats = [(process.member.name, process.beat) for process in self.running()]
        return "\n".join(f"{name}: {report}" for name, report in self.log[-8:] + beats)

    def admit_joins(self):
        """Nobody starts a round before everybody who can has had the last one's assignment."""
        if not self.holding_joins and not self._syncing():
            for process in self.running():
                process.admit()

    def is_working(self):
        """Whether a handler has gone on to a second record."""
        return sum(isinstance(report, reports.Handling) for _, report in self.log) > 1

    def _syncing(self):
        return any(process.well for process in self._owing_sync)

    def is_still(self):
        """Whether no round is advancing. One may be waiting for a member that is away."""
        running = [process for process in self.running() if process.well]
        beat_ms = max((p.member.settings.heartbeat_interval_ms for p in running), default=0)
        return time.monotonic() > self.last_step_at + 2 * beat_ms / 1000 and not (
            self._syncing() or any(process.knocking for process in running)
        )

    def lists(self, process):
        """Whether the broker has taken its join. A static member learns its id only later."""
        listed = {
            each["member_id"]: each["group_instance_id"] for each in self._describe()["members"]
        }
        heard_of = {report.member_id for _, report in self.log if isinstance(report, reports.Named)}
        newcomers = {listed[member_id] for member_id in listed.keys() - heard_of} - {None}
        return process.member_id in listed or process.member.instance_id in newcomers

    def _describe(self):
        return self._stage.admin.describe_groups([self.id])[self.id]

    def is_at_rest(self, since):
        """Whether nothing more would happen, however long one waited."""
        running, sizes = self.running(), self._stage.sizes
        since = max(since, self.last_step_at)
        for beat, topics in ((process.beat, process.topics) for process in running):
            if not (beat and beat.idle and beat.sent_at > since and beat.topics == topics):
                return False
            if any(size != sizes.get(topic, 0) for topic, size in beat.known.items()):
                return False
        described = self._describe()
        listed = {member["member_id"] for member in described["members"]}
        return (
            described["group_state"] in ("Stable", "Empty", "Dead")
            and listed == {process.member_id for process in running}
            and self._stage.is_read(self.id, [p for each in running for p in each.beat.held])
        )
