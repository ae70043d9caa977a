"""From the account that a group's logs give to its trace."""

from collections.abc import Callable

from simulator import trace
from simulator.diagnosis.history import TOO_LATE
from simulator.diagnosis.recorder import RecordedMember, Recorder
from simulator.explain.logs import Statement
from simulator.explain.merge import MergedLogs
from simulator.explain.messages import DEPARTURES, StatementKind
from simulator.explain.partitions import partitions_in, topics_in
from simulator.explain.rebalances import RebalanceTracker
from simulator.explain.roster import Roster

_HEARTBEAT_MS = 5_000


class LogTracker:
    def __init__(self, group: str, merged: MergedLogs, patience_ms: float) -> None:
        """`patience_ms` is infinite for logs without times."""
        self.recorder, self._merged = Recorder(group), merged
        self.roster = Roster(self.recorder, merged)
        self.rebalances = RebalanceTracker(self.recorder, merged, self.roster, patience_ms)
        self._sizes: dict[str, int] = {}
        """Of each topic, as far as the partitions that the logs name."""
        self._revoked: dict[trace.Partition, Statement] = {}
        self._served: set[RecordedMember] = set()
        self._changed_ms = 0
        """When something last happened that moves partitions."""

    def run(self) -> trace.Trace:
        recorder, roster, rebalances = self.recorder, self.roster, self.rebalances
        handlers: dict[StatementKind, Callable[[Statement], object]] = {
            **dict.fromkeys(DEPARTURES, self._depart),
            **dict.fromkeys(("join", "return", "present"), self._join),
            **dict.fromkeys(("assign", "revoke", "hold"), self._reassign),
            "subscribe": self._subscribe,
            "id": roster.member,
            "protocol": roster.convert,
            "request": rebalances.request,
            "rebalance": rebalances.prepare,
            "hear": rebalances.hear,
            "kept": rebalances.blame_keeper,
            "stable": rebalances.stabilise,
            "epoch": rebalances.raise_epoch,
            "loaded": rebalances.change_coordinator,
        }
        for statement in self._merged.statements:
            if statement.kind == "rebalance" and rebalances.going_on:
                rebalances.end()  # The line that ended the last one is missing.
            recorder.now_ms = max(recorder.now_ms, self._merged.elapsed_ms(statement))
            handlers[statement.kind](statement)
            if recorder.causes:
                self._take_up_causes(statement)
        rebalances.finish()
        roster.finish()
        self._write_topics()
        return recorder.finish()

    def _take_up_causes(self, statement: Statement) -> None:
        self._changed_ms = self.recorder.now_ms
        if self.rebalances.going_on:
            self.rebalances.begin()
        elif self.roster.protocol == "consumer" and not self._merged.covers(statement.at_ms):
            # No member's log will tell of it, as the group as a whole never stops.
            self.rebalances.begin()
            self.rebalances.end()

    def _join(self, statement: Statement) -> None:
        self.roster.join(statement)
        self.rebalances.expect_hand_over()

    def _depart(self, statement: Statement) -> None:
        if statement.kind in TOO_LATE:
            self.rebalances.blame_removed(statement)
        self.roster.depart(statement)
        self.rebalances.expect_hand_over()

    def _subscribe(self, statement: Statement) -> None:
        topics = topics_in(statement.fields["topics"])
        if topics and (member := self.roster.member(statement)):
            if member.topics is not None and member.topics != topics:
                self.rebalances.asking.add(member)
                self.roster.quote(statement, member, "subscription")
            self.recorder.subscribe(member, topics)
            for topic in topics:
                self._sizes.setdefault(topic, 1)

    def _reassign(self, statement: Statement) -> None:
        recorder, partitions = self.recorder, partitions_in(statement.fields["partitions"])
        if not (member := self.roster.member(statement)):
            return
        for topic, number in partitions:
            self._sizes[topic] = max(self._sizes.get(topic, 0), number + 1)
        if statement.kind == "revoke":
            recorder.hold(member, member.holds - partitions)
            self._revoked |= dict.fromkeys(partitions, statement)
            return
        kept = member.holds if statement.kind == "assign" else trace.NOTHING
        recorder.hold(member, kept | partitions)
        self.rebalances.add_moves(recorder.count_moves())
        revocations = [self._revoked.pop(p) for p in sorted(partitions) if p in self._revoked]
        # A newcomer waits for its first partition until the last owner has released it.
        newcomer = member.joined_ms is not None and member not in self._served
        if revocations and newcomer and self.roster.protocol == "consumer":
            since_ms = max(self._changed_ms, member.joined_ms or 0) + _HEARTBEAT_MS
            self.rebalances.blame(revocations[0], since_ms, recorder.now_ms)
        if partitions:
            self._served.add(member)

    def _write_topics(self) -> None:
        recorder, topics = self.recorder, tuple(sorted(self._sizes))
        recorder.events += [trace.TopicChanged(0, None, name, self._sizes[name]) for name in topics]
        # librdkafka and GroupConsumer log no subscription.
        if topics and not any(member.topics for member in recorder.everyone.values()):
            member = next(iter(recorder.everyone.values()))
            at_ms = member.joined_ms or 0
            recorder.events.append(trace.Subscribed(at_ms, recorder.group, member.name, topics))
