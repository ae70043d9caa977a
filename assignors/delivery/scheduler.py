"""Gives lanes their turns: fairly, in order, and again after a failure."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from itertools import count

from assignors.delivery.commit_metadata import Progress
from assignors.delivery.partition import Lane, Partition, Turn
from assignors.delivery.policy import Policy, Verdict
from assignors.delivery.records import Fetched

LONGEST_TURN = 0.1
# However many lanes wait, each should have its turn within about this long.
_CYCLE = 1.0
_SHORTEST_TURN = 0.002
_PACE_HALF_LIFE = 0.25
_POSTPONEMENT = 0.01


class Scheduler:
    def __init__(self, chance: Callable[[], float]) -> None:
        self.policy = Policy()
        self.accepting = False
        """Whether turns are given. Safe to clear from any thread, through `stop`."""
        self.ready: deque[Lane] = deque()
        self.unreserved: dict[Lane, None] = {}
        """At-most-once: lanes that wait for a commit of their next record, in order of arrival."""
        self.running: set[Turn] = set()
        self.advanced: set[Partition] = set()
        """Those whose progress may differ from their last commit."""
        self.buffered = 0
        self.progress_at = -math.inf
        """When a record was last finished, or arrived with none waiting."""
        self._chance = chance
        self._delayed: list[tuple[float, int, Lane]] = []
        self._order = count()
        self._busy_seconds = self._handled = 0.0

    @property
    def rate(self) -> float:
        """The records a second that the handlers have lately been able to do; 0 if unknown."""
        return self._handled and self._handled * self.policy.concurrency / self._busy_seconds

    @property
    def next_retry(self) -> float:
        return self._delayed[0][0] if self._delayed else math.inf

    def add(self, partition: Partition, fetched: Fetched, now: float) -> None:
        if not self.buffered:
            self.progress_at = now
        self.buffered -= partition.buffered
        self._offer_all(partition.add(fetched))
        self.buffered += partition.buffered
        if not partition.buffered:
            self.advanced.add(partition)

    def restart(self, partition: Partition, progress: Progress | None, epoch: int = -1) -> None:
        self.halt(partition)
        self.buffered -= partition.buffered
        partition.restart(progress, epoch)

    def halt(self, partition: Partition) -> None:
        """End its turns after their records in hand."""
        self.advanced.add(partition)
        if partition.running:
            for lane in partition.lanes.values():
                if lane.turn:
                    lane.turn.halt()

    def reopen(self, partition: Partition) -> None:
        """Call this when the partition may have become `open`."""
        self._offer_all(partition.lanes.values())

    def stop(self) -> None:
        """Needs no lock, so that a signal handler can call it."""
        self.accepting = False
        for turn in self.running.copy():
            turn.halt()

    def release_retries(self, now: float) -> None:
        while self._delayed and self._delayed[0][0] <= now:
            lane = heapq.heappop(self._delayed)[-1]
            lane.in_line = False
            self.offer(lane)

    def take(
        self, now: float, until: float, most: int = 10_000, longest: float = LONGEST_TURN
    ) -> Turn | None:
        """The next turn, of at most `most` records. No record may begin after `until`."""
        if self._delayed:
            self.release_retries(now)
        while self.ready and self.accepting and now < until:
            lane = self.ready.popleft()
            lane.in_line, partition = False, lane.partition
            if self.policy.commits_ahead and not lane.reserved:
                self.offer(lane)
            elif lane.records and partition.open:
                share = _CYCLE * self.policy.concurrency / (len(self.ready) + 1)
                turn = self._turn(lane, most, now)
                turn.deadline = min(now + max(min(share, longest), _SHORTEST_TURN), until)
                self.running.add(turn)
                if not self.accepting:  # `stop` came too soon to see this turn.
                    turn.halt()
                return turn
        return None

    def finish(self, turn: Turn, now: float, *, first: bool = False) -> None:
        """`first` puts what is left of its lane at the front of the line."""
        if turn not in self.running:
            return  # It was abandoned.
        self.running.remove(turn)
        lane, done = turn.lane, turn.done
        partition, lane.turn = lane.partition, None
        partition.running -= 1
        self.advanced.add(partition)
        if done:
            self.progress_at = now
            self._measure(now - turn.began, done)
        if not lane.records:  # A seek has dropped them.
            partition.orphans -= 1
            self.reopen(partition)
            return
        if done:
            self.buffered -= done
            self._offer_all(partition.complete(lane, done))
        if turn.verdict is Verdict.RETRY:
            assert self.policy.retry is not None
            lane.failures += 1
            self._delay(lane, now + self.policy.retry.wait(lane.failures, self._chance()))
        elif turn.verdict is Verdict.POSTPONE:
            self._delay(lane, now + _POSTPONEMENT)
        else:
            if turn.verdict is Verdict.SPLIT:
                lane.singly, lane.failures = min(turn.unit, len(turn.records) - done), 0
            self.offer(lane, first=first or self._is_critical(lane))

    def abandon(self, turn: Turn, now: float) -> None:
        """End a turn without waiting for its record in hand."""
        turn.halt()
        if self.policy.commits_ahead:
            turn.done = min(turn.done + turn.unit, len(turn.records))
        self.finish(turn, now)

    def offer(self, lane: Lane, *, first: bool = False) -> None:
        """Put a lane in line, if it has something to do and is not there yet."""
        if lane.in_line or lane.turn or not (lane.records and lane.partition.open):
            return
        lane.in_line = True
        if self.policy.commits_ahead and not lane.reserved:
            self.unreserved[lane] = None
        elif first:
            self.ready.appendleft(lane)
        else:
            self.ready.append(lane)

    def _offer_all(self, lanes: Iterable[Lane]) -> None:
        for lane in lanes:
            self.offer(lane)

    def _turn(self, lane: Lane, most: int, now: float) -> Turn:
        partition, unit = lane.partition, self.policy.unit
        if lane.singly:
            most, unit = min(most, lane.singly), 1
        records = lane.records[: min(most, lane.reserved) if self.policy.commits_ahead else most]
        error = None
        if partition.rejected:
            # A record that cannot be handled has a turn of its own.
            offsets = map(partition.format.offset, records)
            bad = next(
                (i for i, offset in enumerate(offsets) if offset in partition.rejected), None
            )
            if bad == 0:
                error = partition.rejected[partition.format.offset(records[0])]
            records = records if bad is None else records[: bad or 1]
        turn = lane.turn = Turn(lane, records, unit, now)
        turn.error = error
        partition.running += 1
        return turn

    def _delay(self, lane: Lane, until: float) -> None:
        lane.in_line = True
        heapq.heappush(self._delayed, (until, next(self._order), lane))

    def _is_critical(self, lane: Lane) -> bool:
        """A lane with more than one worker's share of what waits decides when the work ends.

        Fewer lanes than there are workers can be so long, which leaves a worker for the rest.
        """
        partition = lane.partition
        share = len(lane.records) / max(partition.in_lanes, 1)
        return share * partition.buffered * self.policy.concurrency > self.buffered

    def _measure(self, seconds: float, records: int) -> None:
        kept = 0.5 ** (seconds / self.policy.concurrency / _PACE_HALF_LIFE)
        self._busy_seconds = self._busy_seconds * kept + max(seconds, 1e-7)
        self._handled = self._handled * kept + records
