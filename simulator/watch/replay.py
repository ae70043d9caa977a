"""A scenario in which the simulated group goes through what the watched one did."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import Any, TypeAlias

from simulator.importers.convert import scenario_data
from simulator.importers.settings import GroupSettings
from simulator.importers.snapshot import SeenTopic
from simulator.scenario.durations import format_duration
from simulator.watch.history import History, Stay
from simulator.watch.result import Watch

_Timed: TypeAlias = tuple[int, dict[str, Any]]

_HEARTBEAT_MS = 3_000


def replay(watch: Watch) -> tuple[dict[str, Any], list[str]]:
    """The scenario as plain data, and notes on where it departs from what was seen."""
    history, ((name, first),) = watch.history, watch.start.groups.items()
    there = [stay for stay in history.stays if stay.joined_ms is None]
    members = {s.name: replace(first.members[s.name], client=s.member.client) for s in there}
    for stay in there:
        members[stay.name].topics = stay.joined_with or members[stay.name].topics
    group = replace(first, members=members, strategy=first.strategy or watch.final.strategy)
    group.topics = sorted({*first.topics, *(growth.topic for growth in history.growths)})
    topics = dict(watch.start.topics)
    for growth in reversed(history.growths):
        if growth.topic not in watch.start.topics:
            topics[growth.topic] = SeenTopic(growth.partitions)
    data, notes = scenario_data(replace(watch.start, groups={name: group}, topics=topics))
    section = data["groups"][name]
    if later := [topic for topic in group.topics if topic not in data["topics"]]:
        section.setdefault("topics", list(data["topics"]))
        data["topics"] |= {topic: topics[topic].partitions for topic in later}
    for stay in there:
        section["members"][stay.name] |= _timeouts(stay)
    if silences := [s.silent_ms for s in history.stays if s.silent_ms and s.member.epoch]:
        session_ms = median_low(silences)
        data["cluster"] = {
            "consumer_session_timeout": format_duration(session_ms),
            "consumer_heartbeat_interval": format_duration(min(5_000, session_ms // 2)),
        }
    settings = GroupSettings(group, None, None)
    events = [event for stay in history.stays for event in _events(stay, history, settings)]
    events += [
        (growth.at_ms, {"grow": growth.topic, "partitions": growth.partitions})
        for growth in history.growths
        if growth.partitions > topics[growth.topic].partitions
    ]
    if events:
        events.sort(key=lambda event: event[0])
        data["events"] = [{"at": format_duration(at_ms)} | event for at_ms, event in events]
    if any(not rebalance.causes for rebalance in history.rebalances):
        notes.append("left out the rebalances whose cause was not seen")
    return data | {"until": format_duration(history.end_ms)}, notes


def _timeouts(stay: Stay) -> dict[str, str]:
    """A timeout is played as a crash, with a session as long as the member was silent."""
    if not stay.silent_ms or (stay.member.epoch and not stay.member.classic):
        return {}
    return {
        "session_timeout": format_duration(stay.silent_ms),
        "heartbeat_interval": format_duration(min(_HEARTBEAT_MS, stay.silent_ms // 10)),
    }


def _events(stay: Stay, history: History, settings: GroupSettings) -> Iterator[_Timed]:
    name, start_ms = stay.name, stay.joined_ms or 0
    end_ms = history.end_ms + 1 if stay.left_ms is None else stay.left_ms - stay.silent_ms
    if stay.joined_ms is not None:
        own = {key: value for key, value in settings.own(stay.member).items() if value is not None}
        if (
            stay.member.epoch
            and not stay.member.classic
            and settings.shared.get("protocol") is None
        ):
            own |= {"protocol": "consumer", "client": stay.member.client or "java"}
        if stay.joined_with:
            own["topics"] = sorted(stay.joined_with)
        yield start_ms, {"join": name} | own | _timeouts(stay)
    for change in history.resubscriptions:
        if change.stay is stay and change.topics and change.at_ms < end_ms:
            yield change.at_ms, {"subscribe": name, "topics": sorted(change.topics)}
    delays = [delay for rebalance in history.rebalances for delay in rebalance.held_up]
    delays += [stall for stall in history.stalls if not stall.reads_others]
    free_ms = start_ms
    for delay in sorted((d for d in delays if d.stay is stay), key=lambda d: d.start_ms):
        # It was busy already when the rebalance began.
        from_ms, to_ms = max(free_ms, delay.start_ms - 1), min(delay.end_ms, end_ms)
        if from_ms < to_ms:
            yield from_ms, {"slow_poll": name, "for": format_duration(to_ms - from_ms)}
            free_ms = to_ms + 1
    if stay.left_ms is not None:
        yield max(start_ms, end_ms), {"crash" if stay.silent_ms else "leave": name}
