"""Gives lanes their turns: fairly, in order, and again after a failure."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from assignors.delivery import turns
from assignors.delivery.batch_timer import BatchTimer
from assignors.delivery.errors import DatabaseBusyError
from assignors.delivery.lane import Action, Lane, Setback, Turn, Verdict
from assignors.delivery.pacing import Pacing
from assignors.delivery.partition import Partition
from assignors.delivery.partition_buffer import BufferTotals
from assignors.delivery.policy import MAX_BATCH, Batch, Policy
from assignors.delivery.records import Fetched
from assignors.delivery.retry import RetryAfter

LONGEST_TURN = 0.1
# However many lanes wait, each should have its turn within about this long.
_CYCLE = 1.0
_SHORTEST_TURN = 0.002
# A turn takes further lanes only while all of it should fit into the shortest turn. If it has not
# ended after this long, one of them is slow, and the others are taken back.
_SHARED_TURN_OVERDUE = 0.03
_MOST_LANES_IN_A_TURN = 500
# A turn copies its records. Below this rate, the longest turn gets through half of these at most.
_SLOW_RATE, _MOST_RECORDS_IN_A_SLOW_TURN = 1_000, 200
_PACE_HALF_LIFE = 0.25
# A batch stops waiting for more when the buffer holds this much: the reader may soon stop.
_LARGEST_WAITING_BATCH = 16 * 2**20
# From so many failures on, a batch that never runs out of attempts is halved at each.
_HALVED_AFTER = 2


class Gate(Protocol):
    """What the scheduler asks of the guarantee."""

    commits_ahead: bool

    @property
    def is_open(self) -> bool: ...

    def allowance(self, lane: Lane) -> int: ...

    def hold(self, lane: Lane) -> None: ...

    def collect_outputs(self, turn: Turn, done: int) -> None: ...


@dataclass(slots=True)
class Counts:
    done: int = 0
    retried: int = 0
    dead: int = 0


class Scheduler:
    _gate: Gate

    def __init__(self, totals: BufferTotals, chance: Callable[[], float]) -> None:
        self.policy = Policy()
        self.pacing = Pacing(self.policy)
        self.accepting = False
        """Whether turns are given."""
        self.ready: deque[Lane] = deque()
        self.running: dict[Turn, None] = {}
        self.counts = Counts()
        self.progress_at = -math.inf
        """When a record was last finished, or arrived with none waiting."""
        self._totals, self._chance = totals, chance
        self._delayed: list[tuple[float, int, Lane]] = []
        self._order = count()
        self._shared: dict[Turn, None] = {}
        """The turns of several lanes, oldest first."""
        self._tried_alone: Lane | None = None
        self._batch_timer: BatchTimer | None = None
        self._busy_seconds = self._handled = 0.0

    def use(self, policy: Policy, gate: Gate) -> None:
        """No turn may be running."""
        self.policy, self._gate, self.pacing = policy, gate, Pacing(policy)
        batch = policy.batch
        self._batch_timer = (
            BatchTimer(batch) if isinstance(batch, Batch) and batch.max_wait else None
        )
        self._busy_seconds = self._handled = 0.0

    def start(self) -> None:
        self.accepting = True

    def stop(self) -> None:
        """Needs no lock, so that a signal handler can call it."""
        self.accepting = False
        for turn in list(self.running):
            turn.halt()

    @property
    def rate(self) -> float:
        """The records a second that the handlers have lately been able to do; 0 if unknown."""
        return self._handled and self._handled * self.policy.concurrency / self._busy_seconds

    # Lining up

    def add(self, partition: Partition, fetched: Fetched, now: float) -> None:
        if not self._totals.records:
            self.progress_at = now
        self.offer_all(partition.buffer.add(fetched))
        if self._batch_timer:
            self._batch_timer.note_records(partition.buffer, len(fetched.records))

    def expect_records(self, now: float) -> None:
        """New partitions have come, and the wait for their records starts now."""
        if not self._totals.records:
            self.progress_at = now

    def offer_all(self, lanes: Iterable[Lane]) -> None:
        for lane in lanes:
            self.offer(lane)

    def offer(self, lane: Lane, *, first: bool = False) -> None:
        """Put a lane in line, if it has something to do and is not there yet."""
        if self._batch_timer and not lane.turn and turns.can_begin(lane):
            self._batch_timer.note_lane(lane)
        if lane.in_line or lane.turn or not (lane.records and lane.partition.deliverable):
            return
        if not self._gate.allowance(lane):
            self._gate.hold(lane)
            return
        lane.in_line = True
        if first:
            self.ready.appendleft(lane)
        else:
            self.ready.append(lane)

    # Time

    def next_turn_at(self) -> float:
        """When `take` can give a turn, unless something happens before."""
        pacing = self.pacing
        if not (self.ready and self.accepting and len(self.running) < pacing.most_turns):
            return math.inf
        if not self._gate.is_open:
            return math.inf
        if self._gate.commits_ahead:  # A batch has done its waiting before its commit.
            return pacing.next_call_at
        return max(pacing.next_call_at, self.batch_due_at(self.ready))

    def batch_due_at(self, lanes: Iterable[Lane]) -> float:
        if self._batch_timer is None or self.pacing.braking:
            return -math.inf
        if self._totals.size >= _LARGEST_WAITING_BATCH:
            return -math.inf
        return self._batch_timer.due_at(lanes)

    def next_step_at(self, now: float) -> float:
        due = self.next_turn_at()
        if due <= now:
            due = math.inf
        if self._delayed:
            due = min(due, self._delayed[0][0])
        if self._shared:
            due = min(due, next(iter(self._shared)).began + _SHARED_TURN_OVERDUE)
        return due

    def step(self, now: float) -> None:
        while self._delayed and self._delayed[0][0] <= now:
            lane = heapq.heappop(self._delayed)[-1]
            lane.in_line = False
            self.offer(lane)
        while self._shared:
            oldest = next(iter(self._shared))
            if now < oldest.began + _SHARED_TURN_OVERDUE:
                break
            self.take_back(oldest, now)

    # Turns

    def take(self, now: float, until: float, worker: int, most: int, longest: float) -> Turn | None:
        """The next turn, of at most `most` records. No record may begin after `until`."""
        if self._delayed:
            self.step(now)
        while now < until and now >= self.next_turn_at():
            lane = self.ready.popleft()
            lane.in_line = False
            if self._batch_timer:
                self._batch_timer.count_again()
            if not (turns.can_begin(lane) and self._gate.allowance(lane)):
                self.offer(lane)
                continue
            share = _CYCLE * self.policy.concurrency / (len(self.ready) + 1)
            turn = self._new_turn(lane, now, worker, most)
            turn.deadline = until
            if len(turn.records) > turn.unit:  # One call begins, however long it took to collect.
                turn.deadline = min(now + max(min(share, longest), _SHORTEST_TURN), until)
            self.running[turn] = None
            self.pacing.began(now)
            if not self.accepting:  # `stop` came too soon to see this turn.
                turn.halt()
            return turn
        return None

    def count_done(self, turn: Turn, now: float) -> None:
        """Take what a turn has done so far out of its lanes. The worker may be going on."""
        done, lanes = turn.done, turn.lanes
        if (left := done - turn.counted) <= 0:
            return
        if turn.outputs:
            self._gate.collect_outputs(turn, done)
        turn.counted = done
        # No record begins late in a turn, so those before the one in hand ended early too.
        self.progress_at = max(self.progress_at, min(now, turn.began + LONGEST_TURN))
        self.counts.done += left
        partitions: dict[Partition, None] = {}
        while left and lanes:
            lane = lanes[0]
            finished = lane.taken if lane.taken < left else left
            partitions[lane.partition] = None
            buffered = min(finished, lane.in_hand) if lane.dropped else finished
            if buffered:
                lane.partition.buffer.complete(lane, buffered)
                if lane.setback:
                    _move_on(lane, buffered)
            left -= finished
            lane.taken -= finished
            if lane.taken:
                lane.dropped = min(lane.dropped, lane.taken)
            else:
                self._end_turn_of(lanes.popleft())
        for partition in partitions:
            self.offer_all(partition.buffer.fill_window())

    def count_all_done(self, now: float) -> None:
        for turn in self.running:
            self.count_done(turn, now)

    def take_back(self, turn: Turn, now: float) -> None:
        """End a turn after its unit in hand, and put the rest back in line at once."""
        turn.halt()
        self._shared.pop(turn, None)
        self.count_done(turn, now)
        in_hand = turn.unit
        for lane in [*turn.lanes]:
            returned = max(lane.taken - in_hand, 0)
            lane.taken, lane.dropped = lane.taken - returned, max(lane.dropped - returned, 0)
            in_hand -= lane.taken
        while turn.lanes and not turn.lanes[-1].taken:
            self._end_turn_of(turn.lanes.pop(), first=True)

    def take_back_partition(self, partition: Partition, now: float) -> None:
        lanes = partition.buffer.lanes.values()
        for turn in dict.fromkeys(lane.turn for lane in lanes):
            if turn:
                self.take_back(turn, now)

    def finish(self, turn: Turn, now: float, *, first: bool = False) -> None:
        """`first` puts what is left of it at the front of the line."""
        verdict = turn.verdict
        succeeded = turn.done > turn.dead_letters
        if self._gate.commits_ahead and turn.has_failed_in_handler:
            turn.done = min(turn.done + turn.unit, len(turn.records))  # It must not begin again.
        self.count_done(turn, now)
        del self.running[turn]
        self._shared.pop(turn, None)
        if turn.done:
            self.progress_at = now
            self._measure(now - turn.began if turn.seconds is None else turn.seconds, turn.done)
        if succeeded:
            self.pacing.succeeded(turn.began, now)
        if verdict:
            self._follow_verdict(turn, verdict, now)
        while turn.lanes:
            self._end_turn_of(turn.lanes.pop(), first=first)

    def abandon(self, turn: Turn, now: float) -> None:
        """End a turn without waiting for its unit in hand. What the worker does later is void."""
        self.take_back(turn, now)
        del self.running[turn]
        while turn.lanes:
            lane = turn.lanes.pop()
            if self._gate.commits_ahead and lane.in_hand:
                lane.partition.buffer.complete(lane, lane.in_hand)
            self._end_turn_of(lane)

    def reset(self) -> None:
        """Forget every lane and turn without looking at them."""
        for turn in list(self.running):
            turn.halt()
        self.ready, self.running, self._shared, self._delayed = deque(), {}, {}, []

    def _new_turn(self, lane: Lane, now: float, worker: int, most: int) -> Turn:
        policy, pacing, allowance = self.policy, self.pacing, self._gate.allowance
        turn = Turn(1 if pacing.braking else policy.unit, now, worker)
        if pacing.braking and lane is not self._tried_alone:
            self._tried_alone = lane
            if lane.setback:  # Or all that failed beside the others would go at their next try.
                lane.setback.attempts = 0
        if policy.unit == 1 and 0 < self.rate < _SLOW_RATE:
            most = min(most, _MOST_RECORDS_IN_A_SLOW_TURN)
        turns.begin_with(turn, lane, min(most, allowance(lane)))
        if turn.rejection:
            pass
        elif isinstance(policy.batch, Batch):
            turns.fill_batch(turn, self.ready, allowance, policy.batch)
        elif pacing.single_calls:
            del turn.records[turn.unit :]
            lane.taken = len(turn.records)
        elif policy.order_by is not None and turn.unit == 1 and self._handled:
            fitting = int(_SHORTEST_TURN * self._handled / self._busy_seconds)
            turns.add_other_lanes(
                turn, self.ready, allowance, min(most, fitting, _MOST_LANES_IN_A_TURN)
            )
            if len(turn.lanes) > 1 and policy.concurrency > 1:
                self._shared[turn] = None
        if policy.processed or policy.needs_original_bytes:
            for each in turn.lanes:
                turn.topic_ids[each.partition.name.topic] = each.partition.topic_id
                turn.originals[each.partition.name] = each.partition.buffer.originals
        return turn

    def _end_turn_of(self, lane: Lane, *, first: bool = False) -> None:
        lane.turn, lane.taken, lane.dropped = None, 0, 0
        if lane.records:
            self.offer(lane, first=first or self._is_critical(lane))
            return
        buffer = lane.partition.buffer
        buffer.remove(lane)
        if not buffer.lanes:  # A record may have waited to be alone.
            self.offer_all(buffer.fill_window())

    # Failures

    def _follow_verdict(self, turn: Turn, verdict: Verdict, now: float) -> None:
        if verdict.action is Action.DEAD_LETTER:
            self.counts.dead += turn.dead_letters
            self._tried_alone = None
            if verdict.retry:
                self.pacing.spent_attempts()
            else:
                self.pacing.gave_up_at_once()
            return
        if verdict.action not in (Action.RETRY, Action.WAIT, Action.SPLIT):
            return
        failed, left = {}, turn.unit
        while turn.lanes and left > 0:
            lane = turn.lanes.popleft()
            failed[lane] = min(lane.in_hand, left)
            left -= lane.taken
        while turn.lanes:
            self._end_turn_of(turn.lanes.pop(), first=True)
        if verdict.action is Action.SPLIT:
            self._split(failed)
        else:
            self._try_again(failed, turn, verdict, now)

    def _split(self, failed: dict[Lane, int]) -> None:
        halves = isinstance(self.policy.batch, Batch)
        largest = (sum(failed.values()) + 1) // 2 if halves else 1
        for lane, records in reversed(failed.items()):
            if records:
                lane.setback = Setback(records, largest, is_spent=True)
            self._end_turn_of(lane, first=True)

    def _try_again(self, failed: dict[Lane, int], turn: Turn, verdict: Verdict, now: float) -> None:
        retry, pacing = verdict.retry, self.pacing
        assert retry is not None
        self.counts.retried += sum(failed.values())
        setbacks = []
        for lane, records in failed.items():
            if records:
                lane.setback = lane.setback or Setback()
                setbacks.append(lane.setback)
        for setback in setbacks:
            if verdict.action is Action.RETRY:
                setback.attempts = verdict.attempt
            else:
                setback.waits += 1
        waits = max((setback.waits for setback in setbacks), default=1)
        if turn.rejection:  # It has been read again after each, and so has a new lane.
            waits = max(waits, turn.rejection.failed_sends)
        failures = verdict.attempt if verdict.action is Action.RETRY else waits
        until = now + self._wait(verdict, failures)
        if failures >= _HALVED_AFTER and self._may_hold_up_others(verdict):
            _halve(failed)

        # A record that fails again while others succeed is no sign of a new outage.
        if retry.outage and (waits == 1 or pacing.outage_since is not None):
            if probes := pacing.met_outage(turn.began, now, verdict.error):
                pacing.hold_until(now + self._wait(verdict, probes))
            for other in list(self.running):
                self.take_back(other, now)
        keeps_its_place = pacing.braking and retry.attempts is not None
        if keeps_its_place:
            pacing.hold_until(until)
        for lane, records in failed.items():
            if records and not keeps_its_place:
                lane.in_line = True
                heapq.heappush(self._delayed, (until, next(self._order), lane))
            self._end_turn_of(lane, first=True)

    def _may_hold_up_others(self, verdict: Verdict) -> bool:
        """A batch that is tried for ever would keep its good records behind a bad one."""
        assert verdict.retry is not None
        is_endless = verdict.retry.attempts is None
        is_told_to_wait = isinstance(verdict.error, RetryAfter | DatabaseBusyError)
        return isinstance(self.policy.batch, Batch) and is_endless and not is_told_to_wait

    def _wait(self, verdict: Verdict, failures: int) -> float:
        if isinstance(verdict.error, RetryAfter):
            return verdict.error.seconds
        assert verdict.retry is not None
        return verdict.retry.wait(failures, self._chance())

    # Fairness

    def _is_critical(self, lane: Lane) -> bool:
        """A lane with more than one worker's share of what waits decides when the work ends.

        Fewer lanes than there are workers can be so long, which leaves a worker for the rest.
        """
        buffer = lane.partition.buffer
        share = len(lane.records) / max(buffer.in_lanes, 1)
        return share * buffer.count * self.policy.concurrency > self._totals.records

    def _measure(self, seconds: float, records: int) -> None:
        kept = 0.5 ** (seconds / self.policy.concurrency / _PACE_HALF_LIFE)
        # Quick handlers age nothing by the clock, so each turn ages what came before a little.
        kept = min(kept, 1 - min(records / MAX_BATCH, 0.05))
        self._busy_seconds = self._busy_seconds * kept + max(seconds, 1e-7)
        self._handled = self._handled * kept + records


def _halve(failed: dict[Lane, int]) -> None:
    if (total := sum(failed.values())) > 1:
        for lane, records in failed.items():
            if records and lane.setback:
                lane.setback.suspects, lane.setback.largest_batch = records, (total + 1) // 2


def _move_on(lane: Lane, done: int) -> None:
    """The records that had failed are done. Those that failed with them are still suspects."""
    setback = lane.setback
    assert setback is not None
    left = setback.suspects - done
    lane.setback = Setback(left, setback.largest_batch, setback.is_spent) if left > 0 else None
