"""Reads a consumer's state for `status()` and its like. It changes nothing."""

from heapq import nsmallest
from typing import NamedTuple

from kafka.structs import OffsetAndMetadata, TopicPartition

from assignors.delivery.lane import Lane
from assignors.delivery.machine import ConsumerMachine
from assignors.delivery.partition import FETCHED, Partition
from assignors.delivery.partition import State as PartitionState
from assignors.delivery.records import RecordPosition
from assignors.delivery.status import PartitionStatus, Rebalance, State, Status

_MOST_STUCK = 100
_LONG_IN_HAND = 30.0


class PartitionView(NamedTuple):
    """What a client's own methods need to know of a partition."""

    paused: bool
    placed_at: int | None
    committed: int | None
    stored: OffsetAndMetadata | None
    log_end: int | None
    buffered: int


def view(partition: Partition) -> PartitionView:
    return PartitionView(
        partition.paused,
        partition.placed_at,
        partition.committed and partition.committed.offset,
        partition.stored,
        partition.log_end,
        partition.buffer.count,
    )


def announced(machine: ConsumerMachine) -> dict[TopicPartition, Partition]:
    """The assignment, as far as the application has been told of it."""
    return {each.name: each for each in machine.owned if each.state is not PartitionState.ASSIGNED}


def status(machine: ConsumerMachine, now: float, wall: float) -> Status:
    """`wall` is `now` as `time.time()` counts."""
    scheduler, partitions = machine.scheduler, announced(machine)
    uncounted: dict[Lane, int] = {}
    for turn in scheduler.running:
        left = turn.done - turn.counted
        for lane in turn.lanes:
            uncounted[lane] = max(min(left, lane.in_hand), 0)
            left -= lane.taken
    figures = {name: _figures(each, uncounted) for name, each in partitions.items()}
    waiting = any(figures[name].lag and not each.paused for name, each in partitions.items())
    rebalance = None
    if machine.last_rebalance:
        at, (_, cause, seconds, gained, given_up) = machine.last_rebalance
        rebalance = Rebalance(wall - now + at, seconds, cause, gained, given_up)
    fronts = {
        lane: lane.records[done]
        for partition in partitions.values()
        for lane in partition.buffer.lanes.values()
        if (done := uncounted.get(lane, 0)) < len(lane.records)
    }
    stamps = [stamp for stamp in map(machine.format.timestamp, fronts.values()) if (stamp or 0) > 0]
    counts, running = scheduler.counts, scheduler.running
    return Status(
        state=_state(machine, now),
        generation=machine.member.generation,
        partitions=figures,
        last_progress=wall - now + scheduler.progress_at if waiting else wall,
        last_rebalance=rebalance,
        handled=counts.done
        - counts.dead
        + sum(t.done - t.counted - t.dead_letters for t in running),
        retried=counts.retried,
        dead=counts.dead,
        in_hand=sum(len(turn.current_unit()) for turn in running) if machine.handled else 0,
        oldest_waiting=max(wall - min(filter(None, stamps)) / 1000, 0) if stamps else None,
        outage=scheduler.pacing.outage_since is not None,
        stuck=_stuck(machine, fronts, now),
        rebalances=machine.rebalance_count,
    )


def is_busy(machine: ConsumerMachine, now: float, since: float) -> bool:
    """Joining, looking up offsets, or fetching a known backlog is not idle time."""
    member, scheduler = machine.member, machine.scheduler
    rebalancing = member.active and not member.settled
    if scheduler.running:
        return True
    if member.route.unreachable_since is None and (
        rebalancing or any(each.buffer.count and each.deliverable for each in machine.owned)
    ):
        return True
    if now > max(since, scheduler.progress_at) + member.settings.request_timeout:
        return False  # Whatever it waits for is not coming.
    awaited = (p for p in machine.owned if member.metadata.count(p.name.topic) and not p.paused)
    return (
        rebalancing
        or not member.metadata.known
        or any(p.log_end is None or p.unfetched or p.state not in FETCHED for p in awaited)
    )


def _figures(partition: Partition, uncounted: dict[Lane, int]) -> PartitionStatus:
    buffer, committed = partition.buffer, partition.committed and partition.committed.offset
    progress = buffer.progress(ahead=lambda lane: uncounted.get(lane, 0))
    if progress is None or (partition.log_end is None and not buffer.count):
        return PartitionStatus(progress and progress.offset, committed, None)
    done = sum(uncounted.get(lane, 0) for lane in buffer.lanes.values())
    return PartitionStatus(
        progress.offset, committed, buffer.undone_below(partition.log_end) - done
    )


def _stuck(
    machine: ConsumerMachine, fronts: dict[Lane, object], now: float
) -> tuple[RecordPosition, ...]:
    records = [
        record
        for lane, record in fronts.items()
        if lane.setback and (lane.setback.attempts or lane.setback.waits)
    ]
    for turn in machine.scheduler.running if machine.handled else ():
        if now - machine.watchdog.in_one_call_since(turn, now) >= _LONG_IN_HAND:
            records.append(turn.current_record())
    return tuple(nsmallest(_MOST_STUCK, set(map(machine.format.position, records))))


def _state(machine: ConsumerMachine, now: float) -> State:
    member = machine.member
    if machine.closed:
        return "closed"
    if machine.stuck:
        return "stuck"
    if machine.failed or member.fenced:
        return "failed"
    if machine.manual:
        return "stable"
    if not member.active:
        return "rebalancing" if machine.is_handing_over and len(machine.owned) else "idle"
    if member.route.unreachable_since is not None or -float("inf") < member.session_ends <= now:
        return "disconnected"
    if member.session_ends <= now:
        return "joining"
    return "stable" if member.settled else "rebalancing"
