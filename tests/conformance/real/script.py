"""A scenario's timeline, cut into acts at its long gaps."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from simulator.scenario import resolved
from simulator.scenario.settings import Record
from tests.conformance.real.producers import planned_records

REST_MS = 30_000
"""A gap this long means "once everything has come to rest", and is not sat out."""


class Unplayable(ValueError):
    """A real cluster cannot be made to follow this scenario."""


@dataclass(frozen=True)
class Recover:
    at_ms: int
    fault: resolved.Stall | resolved.SlowPoll | resolved.Cut


@dataclass(frozen=True)
class Send:
    at_ms: int
    producer: str
    record: Record


@dataclass(frozen=True)
class HoldBackFollowers:
    at_ms: int
    broker: int


def acts(scenario):
    """A list of acts; an act is a list of instants; an instant is a list of cues."""
    _check(scenario)
    result, last_ms = [], -REST_MS
    at_ms = attrgetter("at_ms")
    for now_ms, cues in groupby(sorted(_cues(scenario), key=at_ms), key=at_ms):
        if now_ms - last_ms >= REST_MS:
            result.append([])
        result[-1].append(list(cues))
        last_ms = now_ms
    return result


def starts_ms(scenario):
    return [act[0][0].at_ms for act in acts(scenario)]


def stalls(scenario, join):
    """Whether the process that this join starts is ever frozen."""
    for event in scenario.events:
        is_its = isinstance(event, resolved.MemberEvent) and event.at_ms >= join.at_ms
        if is_its and (event.group, event.member) == (join.group, join.member.name):
            if isinstance(event, resolved.Stall):
                return True
            if isinstance(event, resolved.Leave | resolved.Crash) and event.at_ms > join.at_ms:
                return False
    return False


def _cues(scenario):
    for name, group in scenario.groups.items():
        yield from (resolved.Join(0, name, member) for member in group.members.values())
    for event in scenario.events:
        if isinstance(event, resolved.CrashBroker):
            delay_ms = scenario.cluster.replication_delay_ms
            yield HoldBackFollowers(event.at_ms - delay_ms, event.broker)
        yield event
        if isinstance(event, resolved.Stall | resolved.SlowPoll | resolved.Cut):
            yield Recover(event.at_ms + event.for_ms, event)
    for name, producer in scenario.producers.items():
        records = planned_records(producer, scenario.seed)
        yield from (Send(at_ms, name, record) for at_ms, record in records)


def _check(scenario):
    groups, brokers = scenario.groups.values(), list(scenario.brokers)
    crashed = {e.broker for e in scenario.events if isinstance(e, resolved.CrashBroker)}
    problems = {
        "a real group cannot start settled": any(group.assignment for group in groups),
        "only a lone group can have `lag`": len(groups) > 1 and any(g.lag for g in groups),
        "members that start together race, unless there is an initial rebalance delay": (
            not scenario.cluster.initial_rebalance_delay_ms
            and any(len(group.members) > 1 for group in groups)
        ),
        "a coordinator cannot be made to fail over on cue": any(
            isinstance(event, resolved.Failover) for event in scenario.events
        ),
        "brokers must be numbered from 1": brokers != list(range(1, len(brokers) + 1)),
        "the last broker is the coordinator, and cannot crash": brokers[-1] in crashed,
    }
    for problem, applies in problems.items():
        if applies:
            raise Unplayable(f"{scenario.name}: {problem}")
