"""A scenario in which the simulated group goes through what the real one did."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import Any, TypeAlias

from simulator import trace
from simulator.diagnosis.history import CAUSED_ELSEWHERE, Membership
from simulator.diagnosis.result import Diagnosis
from simulator.importers.convert import scenario_data
from simulator.importers.settings import GroupSettings
from simulator.importers.snapshot import SeenMember, SeenTopic
from simulator.scenario.durations import format_duration

_Timed: TypeAlias = tuple[int, dict[str, Any]]

_HEARTBEAT_MS = 3_000
_SHORTEST_SESSION_MS = 1_000
_DEFAULT_TIMEOUTS_MS = {"poll timeout": 300_000, "session timeout": 45_000, "timeout": 45_000}


def replay(diagnosis: Diagnosis) -> tuple[dict[str, Any], list[str]]:
    """The scenario as plain data, and notes on where it departs from what was seen."""
    history, start, name = diagnosis.history, diagnosis.start, diagnosis.group
    changes = history.all(trace.TopicChanged)
    topics = {change.topic: SeenTopic(change.partitions) for change in reversed(changes)}
    topics |= start.topics
    group = replace(start.groups[name], members={})
    group.topics = sorted({*group.topics, *(change.topic for change in changes)})
    for each in history.memberships:
        if each.joined_ms is None:
            first, last = start.groups[name].members[each.name], diagnosis.members[each.member_id]
            subscribed = frozenset(each.subscriptions[0].topics) if each.subscriptions else None
            member = replace(first, client=last.client, topics=subscribed or first.topics)
            group.members[each.name] = member
    data, notes = scenario_data(replace(start, groups={name: group}, topics=topics))
    if group.latest is None:  # It was never described, so the advice on `import` does not help.
        notes = [*start.notes]
    section = data["groups"][name]
    if later := [topic for topic in group.topics if topic not in data["topics"]]:
        section.setdefault("topics", list(data["topics"]))
        data["topics"] |= {topic: topics[topic].partitions for topic in later}

    settings = GroupSettings(group, None, None)
    events: list[_Timed] = []
    silences = []
    for each in history.memberships:
        member = diagnosis.members[each.member_id]
        if each.joined_ms is None:
            section["members"][each.name] |= _timeouts(each, member)
        else:
            events.append((each.joined_ms, _join(each, member, settings)))
        events += _after_joining(each, history.end_ms)
        if member.epoch and (silent_ms := _silence(each)):
            silences.append(silent_ms)
    if silences:
        session_ms = median_low(silences)
        data["cluster"] = {
            "consumer_session_timeout": format_duration(session_ms),
            "consumer_heartbeat_interval": format_duration(min(5_000, session_ms // 2)),
        }
    events += [
        (change.at_ms, {"grow": change.topic, "partitions": change.partitions})
        for change in changes
        if change.partitions > topics[change.topic].partitions
    ]
    if events:
        events.sort(key=lambda event: event[0])
        data["events"] = [{"at": format_duration(at_ms)} | event for at_ms, event in events]
    if any(each.causes in ([], [CAUSED_ELSEWHERE]) for each in history.rebalances):
        notes.append("left out the rebalances whose cause was not seen")
    return data | {"until": format_duration(max(1, history.end_ms))}, notes


def _silence(membership: Membership) -> int:
    """For how long before a timeout it had stopped: as was seen, or else by Kafka's defaults."""
    if membership.silent_ms or membership.removal not in _DEFAULT_TIMEOUTS_MS:
        return membership.silent_ms
    present_ms = (membership.left_ms or 0) - (membership.joined_ms or 0)
    default_ms = _DEFAULT_TIMEOUTS_MS[membership.removal]
    return max(_SHORTEST_SESSION_MS, min(default_ms, present_ms // 2))


def _speaks_consumer_protocol(member: SeenMember) -> bool:
    return bool(member.epoch) and not member.classic


def _timeouts(membership: Membership, member: SeenMember) -> dict[str, str]:
    """A timeout is played as a crash, with a session as long as the member was silent."""
    silent_ms = _silence(membership)
    if not silent_ms or _speaks_consumer_protocol(member):
        return {}
    return {
        "session_timeout": format_duration(silent_ms),
        "heartbeat_interval": format_duration(min(_HEARTBEAT_MS, silent_ms // 10)),
    }


def _join(membership: Membership, member: SeenMember, settings: GroupSettings) -> dict[str, Any]:
    own = {key: value for key, value in settings.own(member).items() if value is not None}
    if _speaks_consumer_protocol(member) and settings.shared.get("protocol") is None:
        own |= {"protocol": "consumer", "client": member.client or "java"}
    if membership.subscriptions:
        own["topics"] = list(membership.subscriptions[0].topics)
    return {"join": membership.name} | own | _timeouts(membership, member)


def _after_joining(membership: Membership, last_ms: int) -> Iterator[_Timed]:
    name, start_ms, silent_ms = membership.name, membership.joined_ms or 0, _silence(membership)
    end_ms = last_ms + 1 if membership.left_ms is None else membership.left_ms - silent_ms
    if membership.successor:
        end_ms = min(end_ms, membership.successor.joined_ms or 0)
    for change in membership.subscriptions[1:]:
        if change.topics and change.at_ms < end_ms:
            yield change.at_ms, {"subscribe": name, "topics": list(change.topics)}
    free_ms = start_ms
    for delay in sorted(membership.delays, key=lambda delay: delay.since_ms):
        # It was busy already when the rebalance began.
        from_ms, to_ms = max(free_ms, delay.since_ms - 1), min(delay.until_ms, end_ms)
        if from_ms < to_ms and not (type(delay) is trace.Stalled and delay.reads_others):
            yield from_ms, {"slow_poll": name, "for": format_duration(to_ms - from_ms)}
            free_ms = to_ms + 1
    if membership.left_ms is not None:
        yield max(start_ms, end_ms), {"crash" if silent_ms else "leave": name}
