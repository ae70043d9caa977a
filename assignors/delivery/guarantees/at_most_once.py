"""Commit, then handle. A crash loses what is committed ahead, so that is about a second's work."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.guarantees.at_least_once import AtLeastOnce, Parts
from assignors.delivery.guarantees.with_output import AtLeastOnceWithOutput
from assignors.delivery.lane import Action, Lane, Turn, Verdict
from assignors.delivery.outputs import FailedOutput
from assignors.delivery.partition import Partition
from assignors.delivery.policy import Policy
from assignors.delivery.turns import can_begin

SECONDS_AHEAD = 1.0


class AtMostOnce(AtLeastOnce):
    commits_ahead = True

    def __init__(self, policy: Policy, parts: Parts) -> None:
        super().__init__(policy, parts)
        self._held: dict[Lane, None] = {}
        """They wait for a commit of their next record, in order of arrival."""
        self._asked: dict[Lane, int] = {}
        """The last commit covers each one's records below this offset."""

    def allowance(self, lane: Lane) -> int:
        return self._count_below(lane, lane.reserved_until)

    def hold(self, lane: Lane) -> None:
        self._held[lane] = None

    def judge(self, turn: Turn, error: Exception, *, at_fault: bool) -> Verdict:
        """No call is repeated, so a batch's records all share its fate."""
        action = Action.DEAD_LETTER if self._policy.dead_letter else Action.RAISE
        return Verdict(action, error)

    def commit_wanted_at(self) -> float:
        """As soon as a worker is idle for want of a commit."""
        scheduler = self._parts.scheduler
        busy = len(scheduler.running) + len(scheduler.ready)
        if not (self._held and scheduler.accepting and busy < self._policy.concurrency):
            return math.inf
        return scheduler.batch_due_at(self._held)

    def prepare_commit(self, now: float) -> None:
        """Decide afresh what is committed ahead. What is taken back goes to the next owner."""
        scheduler = self._parts.scheduler
        self._held = {lane: None for lane in self._held if can_begin(lane)}
        running = [lane for turn in scheduler.running for lane in turn.lanes]
        for turn in list(scheduler.running):
            if now > turn.deadline:
                scheduler.take_back(turn, now)
        due = self._held if now >= scheduler.batch_due_at(self._held) else ()
        lanes = dict.fromkeys(filter(can_begin, [*scheduler.ready, *due, *running]))
        before, self._asked = self._asked, self._share_out([*lanes]) if scheduler.accepting else {}
        for lane in {**before, **self._asked, **dict.fromkeys(running)}:
            lane.reserve(min(lane.reserved_until, self._asked.get(lane, 0)))
            lane.partition.buffer.note_progress()

    def progress(self, partition: Partition) -> Progress | None:
        return partition.buffer.progress(ahead=self._committed_ahead)

    def committed(self, progress: Mapping[Partition, Progress]) -> None:
        for lane, asked in self._asked.items():
            if lane.partition in progress:
                lane.reserve(min(asked, progress[lane.partition].horizon))
                if lane in self._held:
                    del self._held[lane]
                    self._parts.scheduler.offer(lane)

    def end(self, now: float) -> None:
        for lane in self._asked:
            lane.reserve(0)
            lane.partition.buffer.note_progress()
        super().end(now)

    def _share_out(self, lanes: list[Lane]) -> dict[Lane, int]:
        scheduler, policy = self._parts.scheduler, self._policy
        idle = policy.concurrency - len(scheduler.running)
        rate = min(scheduler.rate, (policy.rate_limit or math.inf) * policy.unit)
        budget = max(int(rate * SECONDS_AHEAD), idle * policy.unit)
        share = max(budget // max(len(lanes), 1), policy.unit)
        asked = {}
        for lane in lanes:
            if budget <= 0:
                break
            begun = min(lane.in_hand, policy.unit)
            count = min(begun + share, len(lane.records))
            asked[lane] = self._parts.format.offset(lane.records[count - 1]) + 1
            budget -= count - begun
        return asked

    def _committed_ahead(self, lane: Lane) -> int:
        """What a running turn may still begin cannot be taken back."""
        return max(lane.in_hand, self._count_below(lane, self._asked.get(lane, 0)))

    def _count_below(self, lane: Lane, offset: int) -> int:
        return offset and bisect_left(lane.records, offset, key=self._parts.format.offset)


class AtMostOnceWithOutput(AtMostOnce, AtLeastOnceWithOutput):
    def _on_failed_outputs(self, failures: list[FailedOutput], now: float) -> None:
        """Their records are committed already, and cannot be handled again."""
        for failure in failures:
            self._raise(failure)

    def _go_back(self, now: float, only: Collection[tuple[str, int]] | None = None) -> None:
        """Nothing that was begun may be read again."""
