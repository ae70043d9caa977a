"""Whether a cluster has come to rest, and what it waits for if not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from simulator.analysis.findings import name_partitions
from simulator.common.wording import listing, plural
from simulator.testing.brokers.log import PartitionLog

if TYPE_CHECKING:
    from simulator.testing.clients.session import ConsumerSession
    from simulator.testing.world import World


class StuckError(AssertionError):
    """A simulated run cannot end. The message says what it waits for."""


def stuck(world: World, for_ms: int) -> StuckError:
    reasons = [*unrest(world)] or ["all is at rest, and the test's own thread still waits for more"]
    heading = f"nothing was handled or committed for {for_ms // 60_000} virtual minutes:"
    return StuckError("\n- ".join([heading, *reasons]))


def unrest(world: World) -> Iterator[str]:
    """The cheapest reasons come first, since one is enough to go on waiting."""
    for process in world.running():
        if process.threads.frozen or not process.link.up:
            yield f"{process.name} is {'stalled' if process.threads.frozen else 'cut off'}"
        elif process.stopping:
            yield f"{process.name} was told to stop, and its main function has not returned"
        elif not any(each.in_use for each in world.sessions if each.process is process):
            yield f"{process.name} runs, and neither polls nor runs a consumer"
    for process in (world.own, *world.running()):
        if any(process.queues):
            yield f"a producer of {process.name} has records to send"
    groups: dict[str, list[ConsumerSession]] = {}
    for session in world.sessions:
        if session.calls_in_hand:
            yield f"{session.name} has {plural(session.calls_in_hand, 'handler call')} in hand"
        if session.group is not None and session.member.active:
            groups.setdefault(session.group, []).append(session)
        elif session.attended and session.is_about_to_join:
            yield f"{session.name} has not begun to join group {session.group}"
        elif session.attended and (unread := session.reader.unread()):
            yield f"{session.name} has not read {name_partitions(unread)} to the end"
    for name, sessions in groups.items():
        if any(each.attended for each in sessions):
            yield from _unrest_of_group(world, name, sessions)
    for session in world.sessions:
        if session.attended and (lag := session.lag()):
            yield f"{session.name} has not finished {plural(lag, 'record')}"
            if session.last_failure:
                yield session.last_failure
    if not (world.sessions or world.running()):
        yield from _left_unread(world)


def _unrest_of_group(world: World, name: str, sessions: Sequence[ConsumerSession]) -> Iterator[str]:
    group, now = world.brokers.group(name), world.clock.now / 1_000
    given = group.settled_members()
    if given is None:
        yield f"group {name} is rebalancing"
    elif gone := given.keys() - {each.member.member_id for each in sessions}:
        yield f"group {name} still counts {plural(len(gone), 'member')} that went without leaving"
    for each in sessions:
        member = each.member
        content = member.settled and now < member.session_ends
        if not content or (
            given is not None and given.get(member.member_id) != member.ownership.owned
        ):
            idle = "" if each.attended else ": the test neither polls nor closes it"
            yield f"{each.name} has not settled in group {name}{idle}"
    topics = sorted(set[str]().union(*(each.member.metadata.subscribed for each in sessions)))
    read_committed = all(each.reader.reads_committed for each in sessions)
    for topic in topics:
        for log in world.brokers.topics.logs.get(topic, ()):
            if (offset := _first_uncommitted(world, name, log, read_committed)) is not None:
                owners = [s.name for s in sessions if log.partition in s.member.ownership.owned]
                yield (
                    f"group {name} has not committed {name_partitions([log.partition])} from offset"
                    f" {offset} on, which {listing(owners) or 'nobody'} owns"
                )


def _first_uncommitted(
    world: World, group: str, log: PartitionLog, read_committed: bool
) -> int | None:
    committed = world.brokers.group(group).offsets.get(log.partition)
    start = committed.offset if committed else world.recording.first_position(group, log.partition)
    for offset in range(max(start, log.start), log.end()):
        if log.records[offset] and not (read_committed and log.is_aborted(offset)):
            return offset
    return None


def _left_unread(world: World) -> Iterator[str]:
    for group, topics in world.recording.subscriptions().items():
        logs = [log for topic in topics for log in world.brokers.topics.logs.get(topic, ())]
        behind = [log for log in logs if _first_uncommitted(world, group, log, True) is not None]
        if behind:
            partitions = name_partitions([log.partition for log in behind])
            yield f"no process is running, and group {group} has records left in {partitions}"
