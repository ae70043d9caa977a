"""When a group rebalances, by its logs: why, for how long, and whom it waits for."""

from math import inf
from typing import cast

from simulator import trace
from simulator.common.wording import plural, seconds
from simulator.diagnosis.history import CAUSED_ELSEWHERE, SUBSCRIPTION_CHANGED
from simulator.diagnosis.recorder import RecordedMember, Recorder
from simulator.explain.logs import Statement
from simulator.explain.merge import MergedLogs
from simulator.explain.reasons import reason_of, why_it_rejoins
from simulator.explain.roster import Roster

_LAST_REJOIN_MS = 5_000
"""From the last member's rejoining to the end of the rebalance."""
_FOLLOW_UP_MS = 5_000
_HAND_OVER_MS = 60_000
"""After a join or a leave, a cooperative member rejoins once more at its next poll."""
_SAME_GENERATION_MS = 600_000
_UNEXPLAINED = "its subscription or its assignor's data changed, or it leads the group"


class RebalanceTracker:
    def __init__(
        self, recorder: Recorder, merged: MergedLogs, roster: Roster, patience_ms: float
    ) -> None:
        self.missing_generations = 0
        self.asking: set[RecordedMember] = set()
        """Those that have asked for the coming rebalance."""
        self._recorder, self._merged, self._roster = recorder, merged, roster
        self._patience_ms = patience_ms
        self._began_ms = self._ended_ms = 0
        self._follow_up_ms = 0
        """How soon after the latest rebalance a member may rejoin just to finish it."""
        self._last_end: int | None = None
        """Where in the trace the latest rebalance ended."""
        self._generation: int | None = None
        self._formed_ms: dict[str, int] = {}
        """By generation."""

    @property
    def going_on(self) -> bool:
        return self._recorder.rebalancing_since is not None

    def begin(self) -> None:
        if not self.going_on:
            self._began_ms = self._recorder.now_ms
        self._recorder.rebalance()

    def end(self, outcome: str = "") -> None:
        self._last_end, self._ended_ms = len(self._recorder.events), self._recorder.now_ms
        self._recorder.end_rebalance(0, outcome)
        self.asking.clear()

    def finish(self) -> None:
        if not self.going_on:
            return
        # Their heartbeats still tell these that the group rebalances.
        for member_id, told in self._merged.told_to_rejoin.items():
            if member_id not in self._merged.rejoins.get("", ()):
                self.blame(told, self._began_ms)
        if self._merged.told and not self._formed_ms:
            self.end()  # Somebody has picked out the lines that start rebalances.

    def expect_hand_over(self) -> None:
        self._follow_up_ms = _HAND_OVER_MS

    def add_moves(self, moves: int) -> None:
        """Members log what they got after the rebalance has ended."""
        if self._last_end is not None:
            ended = cast("trace.Rebalanced", self._recorder.events[self._last_end])
            self._recorder.events[self._last_end] = ended._replace(moves=ended.moves + moves)

    def blame(self, statement: Statement, since_ms: int, until_ms: int | None = None) -> None:
        """Say that its member has held up the group, if for long. By default, until it logged."""
        member = self._recorder.present.get(statement.member_id)
        until_ms = until_ms or self._merged.elapsed_ms(statement)
        long = until_ms - since_ms >= self._patience_ms / 3
        began = self.going_on or self._last_end is not None
        if member and long and began and (member.joined_ms or -1) < since_ms:
            self._recorder.held_up(member, since_ms, until_ms)
            self._roster.quote(statement, member, "late")

    def blame_keeper(self, statement: Statement) -> None:
        """GroupConsumer rejoins once it has released. It is not to blame if others waited too."""
        heard_ms = dict(self._merged.first_heard_ms.get(statement.fields["generation"], {}))
        own_ms = heard_ms.pop(statement.member_id, statement.at_ms)
        if all(at_ms - own_ms > _LAST_REJOIN_MS for at_ms in heard_ms.values()):
            self.blame(statement, own_ms - self._merged.start_ms)

    def blame_removed(self, statement: Statement) -> None:
        if member := self._roster.member(statement):
            if self._last_end is None:
                self.begin()
            since_ms = max(self._began_ms, member.joined_ms or 0)
            self._recorder.held_up(member, since_ms, self._recorder.now_ms)

    def request(self, statement: Statement) -> None:
        recorder, reason = self._recorder, reason_of(statement)
        why = why_it_rejoins(reason)
        if why is None and (statement.source.author != "coordinator" or recorder.causes):
            return
        member = self._roster.member(statement)
        # A classic member's request is in its own log and in the coordinator's, and often repeated.
        if not member or (member in self.asking and self._roster.protocol == "classic"):
            return
        self.asking.add(member)
        follows = recorder.now_ms - self._ended_ms < self._follow_up_ms
        self._follow_up_ms = _FOLLOW_UP_MS
        if why == "hand-over" or (why is None and follows):
            self._follow_up_ms = 0
            recorder.causes.append(f"{member.name} finished the last rebalance")
        elif why == "subscription":
            recorder.ask_to_rejoin(member, SUBSCRIPTION_CHANGED)
            recorder.cause("subscription", f"{member.name} changed its subscription", member)
            self._roster.quote(statement, member, "subscription")
        else:
            recorder.ask_to_rejoin(member, f'"{reason}"' if why else _UNEXPLAINED)
            detail = f": {reason}" if why else ""
            recorder.cause("rejoin", f"{member.name} asked to rebalance", member, detail)
            self._roster.quote(statement, member, "rejoin")

    def prepare(self, statement: Statement) -> None:
        recorder, text = self._recorder, "rebalancing"
        if not recorder.causes and (reason := reason_of(statement)):
            recorder.causes.append(reason)
            text += f": {reason}"
            if "when storing" in reason:
                self._roster.quote(statement, None, "storing failed")
        self._follow_generation(int(statement.fields["generation"]))
        self.begin()
        recorder.say("rebalance", text)
        self._roster.quote(statement, None, "rebalance")

    def hear(self, statement: Statement) -> None:
        """A member takes part in one. Its log may say so after another's has told of the end."""
        if not self._roster.member(statement) or self._has_formed(statement.fields["generation"]):
            return
        if not self.going_on:
            self._begin_unexplained()
            self._recorder.say("rebalance", "rebalancing")
            self._roster.quote(statement, None, "rebalance")

    def stabilise(self, statement: Statement) -> None:
        recorder, generation = self._recorder, statement.fields["generation"]
        if statement.source.author != "coordinator" and self._has_formed(generation):
            return
        self._formed_ms[generation] = recorder.now_ms
        self._follow_generation(int(generation) - 1)
        self._generation = int(generation)
        if not self.going_on:
            self._begin_unexplained()
        if rejoins := self._merged.rejoins.get(generation):
            last = max(rejoins.values(), key=lambda each: each.at_ms)
            if statement.at_ms - last.at_ms < _LAST_REJOIN_MS:
                self.blame(last, self._began_ms)
        self._roster.quote(statement, None, "stable")
        text = f"generation {generation}"
        if self._patience_ms < inf and (length_ms := recorder.now_ms - self._began_ms):
            text += f" after {seconds(length_ms)}"
        count = "0" if "is now empty" in statement.line else statement.fields.get("count")
        if count:
            self._roster.count(int(count))
            text += f": {plural(int(count), 'member')}"
        self.end(text)

    def raise_epoch(self, statement: Statement) -> None:
        self._roster.protocol = "consumer"
        self.begin()
        self._roster.quote(statement, None, "rebalance")
        self.end(f"group epoch {statement.fields['generation']}")

    def change_coordinator(self, statement: Statement) -> None:
        if self.going_on:
            self.end()  # The new one knows nothing of it.
        self._recorder.say("coordinator", "a broker took over as the group's coordinator")

    def _begin_unexplained(self) -> None:
        self._recorder.causes = self._recorder.causes or [CAUSED_ELSEWHERE]
        self.begin()

    def _follow_generation(self, previous: int) -> None:
        if self._generation is not None and self._roster.protocol == "classic":
            self.missing_generations += max(0, previous - self._generation)
        self._generation = previous

    def _has_formed(self, generation: str) -> bool:
        formed_ms = self._formed_ms.get(generation)
        return formed_ms is not None and self._recorder.now_ms - formed_ms < _SAME_GENERATION_MS
