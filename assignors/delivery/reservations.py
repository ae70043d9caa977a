"""At-most-once: which records to commit before they are handled.

A crash loses them, so they are no more than the handlers get through in about a second.
"""

from assignors.delivery.partition import Lane, Partition
from assignors.delivery.scheduler import Scheduler

_SECONDS_AHEAD = 1.0


class Reservations:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lanes: list[Lane] = []

    @property
    def wanted_now(self) -> bool:
        """Whether a worker is idle for want of a commit."""
        scheduler = self._scheduler
        busy = len(scheduler.running) + len(scheduler.ready)
        return (
            scheduler.accepting
            and bool(scheduler.unreserved)
            and busy < scheduler.policy.concurrency
        )

    def plan(self, now: float) -> None:
        """Decide afresh what the next commit covers. Call it only while none is in flight."""
        scheduler, policy = self._scheduler, self._scheduler.policy
        if not policy.commits_ahead:
            return
        # What a running turn may still begin cannot be taken back.
        asked = {
            turn.lane: len(turn.records)
            if now <= turn.deadline
            else min(turn.done + turn.unit, len(turn.records))
            for turn in scheduler.running
            if turn.lane.records
        }
        for lane in [lane for lane in scheduler.unreserved if not _has_work(lane)]:
            del scheduler.unreserved[lane]
            lane.in_line = False
        if scheduler.accepting:
            lanes = [*filter(_has_work, [*scheduler.ready, *scheduler.unreserved, *asked])]
            idle = policy.concurrency - len(scheduler.running)
            budget = max(int(scheduler.rate * _SECONDS_AHEAD), idle * policy.unit)
            share = max(budget // max(len(lanes), 1), policy.unit)
            for lane in lanes:
                if budget <= 0:
                    break
                begun = lane.turn.done + lane.turn.unit if lane.turn else 0
                more = max(min(share, len(lane.records) - begun), 0)
                asked[lane] = max(asked.get(lane, 0), min(begun + more, len(lane.records)))
                budget -= more
        for lane in (*self._lanes, *asked):
            if lane.asked != (count := asked.get(lane, 0)):
                lane.asked, lane.reserved = count, min(lane.reserved, count)
                scheduler.advanced.add(lane.partition)
        self._lanes = [*asked]

    def sent(self) -> None:
        for lane in self._lanes:
            lane.in_commit = lane.asked

    def committed(self, partitions: set[Partition]) -> None:
        scheduler = self._scheduler
        for lane in self._lanes:
            if lane.partition in partitions:
                lane.reserved = lane.in_commit
                if lane.reserved and scheduler.unreserved.pop(lane, lane) is None:
                    lane.in_line = False
                    scheduler.offer(lane)


def _has_work(lane: Lane) -> bool:
    return bool(lane.records) and lane.partition.open
