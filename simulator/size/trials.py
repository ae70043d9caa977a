"""One group scaled to one count, and played under steady traffic."""

from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any, Literal, NamedTuple, TypeAlias

from simulator.analysis.findings import name_partitions
from simulator.api import replay
from simulator.hosts.calls import Calls
from simulator.hosts.java.build import ClassPath
from simulator.hosts.plugins import PluginLike
from simulator.result import Result, assess
from simulator.scenario import Scenario, build_scenario, format_duration
from simulator.scenario.changes import with_settings
from simulator.scenario.resolved import Leave
from simulator.size.hot_partitions import partition_capacity
from simulator.size.traffic import Traffic
from simulator.trace import from_topics

Situation: TypeAlias = Literal["steady", "one lost", "deploy"]

RESTARTS = 3
"""A deploy is judged on this many members' restarts."""
_SETTLING_MS = 30_000
_SLACK_S = 0.25
"""A group has caught up if its lag is within one member's traffic of this time of the usual."""


class Setup(NamedTuple):
    """What all the runs for one scenario share."""

    scenario: Scenario
    traffic: Mapping[str, Traffic]
    assignor: PluginLike | None
    settings: Mapping[str, Any]
    pace: Mapping[str, str]
    classpath: ClassPath
    time_limit: float | None

    def traffic_of(self, group: str) -> dict[str, Traffic]:
        """For the topics that the group reads."""
        topics = self.scenario.groups[group].topics()
        return {
            topic: traffic
            for topic, traffic in self.traffic.items()
            if topic in topics and any(traffic.rates)
        }


class Job(NamedTuple):
    group: str
    members: int
    situation: Situation
    busiest: str | None = None
    """The member that crashes, or that restarts first."""


class TrialOutcome(NamedTuple):
    problem: str | None
    """Why it does not keep up."""
    broken: bool
    idle: int
    busiest: str | None
    busy: float
    """The busiest member's traffic as a share of what it can handle."""


def play(setup: Setup, calls: Calls, job: Job) -> TrialOutcome:
    """A task for the sandbox."""
    scenario, start_ms = _scenario(setup, job)
    played = replay(
        with_settings(scenario, lambda _: setup.settings),
        setup.assignor,
        classpath=setup.classpath,
        time_limit=setup.time_limit,
        calls=calls,
    )
    result = assess(played, optimum=False, delays=False)
    traffic, final = setup.traffic_of(job.group), result.groups[job.group].final
    loads = _loads(result, job.group, traffic)
    busiest = max(loads, key=loads.__getitem__, default=None)
    fed = {(topic, n) for topic in traffic for n, rate in enumerate(traffic[topic].rates) if rate}
    unread = fed.difference(*map(from_topics, final.values()))
    problems = [f"{each.rule}: {each.message}" for each in result.violations]
    problems += [each.message for each in result.hazards if each.rule == "overload"]
    if unread:
        problems.append(f"nobody reads {name_partitions(unread)}")
    if job.situation == "deploy" and not _caught_up(result, job, start_ms, traffic):
        problems.append("the lag of one restart is not cleared before the next")
    idle = sum(not any(held.values()) for held in final.values())
    busy = loads[busiest] if busiest else 0
    return TrialOutcome(next(iter(problems), None), not result.ok, idle, busiest, busy)


def _scenario(setup: Setup, job: Job) -> tuple[Scenario, int]:
    """The group as it starts, scaled, and only then given traffic.

    Also returns when its crash or deploy begins.
    """
    original, group = setup.scenario, job.group
    members = [member.settings for member in original.groups[group].members.values()]
    timeout_ms = max(settings.session_timeout_ms for settings in members)
    calm_ms = max(timeout_ms, original.cluster.consumer_session_timeout_ms) + _SETTLING_MS
    traffic_ms = _SETTLING_MS + calm_ms
    # Midway between two heartbeats, as a what-if is, and late enough for `weighted` to have acted.
    start_ms = traffic_ms + calm_ms + members[0].heartbeat_interval_ms // 2
    events: list[dict[str, Any]] = [{"at": format_duration(_SETTLING_MS), "scale": job.members}]
    until_ms = start_ms
    if job.situation == "one lost":
        events.append({"at": format_duration(start_ms), "crash": job.busiest})
        until_ms += calm_ms
    elif job.situation == "deploy":
        oldest = list(original.groups[group].members)[: job.members]
        first = dict.fromkeys([job.busiest, *oldest])
        # The one after them is planned only to learn when it would stop.
        names = list(islice(cycle(first), RESTARTS + 1))
        events.append({"at": format_duration(start_ms), "rolling_restart": names, **setup.pace})
    section = {
        key: value for key, value in original.written["groups"][group].items() if key != "lag"
    }
    kept = ("seed", "cluster", "brokers", "topics")
    written = {key: original.written[key] for key in kept if key in original.written}
    written |= {"groups": {group: section}, "events": events}
    if job.situation == "deploy":
        stops = [e.at_ms for e in build_scenario(written).events if type(e) is Leave]
        until_ms = stops[-1]
        events[-1]["rolling_restart"] = names[:-1]
    sending = {"start": format_duration(traffic_ms), "until": format_duration(until_ms)}
    written["producers"] = {
        topic: {
            "topic": topic,
            "partition_rates": list(rates),
            "hot_key_share": list(shares),
            **sending,
        }
        for topic, (rates, shares) in setup.traffic_of(group).items()
    }
    return build_scenario(written), start_ms


def _loads(result: Result, group: str, traffic: Mapping[str, Traffic]) -> dict[str, float]:
    settings = {member.name: member.settings for member in result.scenario.everyone()}
    loads = {}
    for name, held in result.groups[group].final.items():
        member, total, fullest = settings[name], 0.0, 0.0
        for topic in sorted(held.keys() & traffic.keys()):
            rates, shares = traffic[topic]
            for number in held[topic]:
                total += rates[number]
                fullest = max(fullest, rates[number] / partition_capacity(member, shares[number]))
        loads[name] = max(total / (member.rate * member.concurrency), fullest)
    return loads


def _caught_up(result: Result, job: Job, start_ms: int, traffic: Mapping[str, Traffic]) -> bool:
    lag, until_ms = result.groups[job.group].records.lag, result.scenario.until_ms
    usual = max(
        (n for at_ms, n in lag if start_ms - _SETTLING_MS / 3 < at_ms < start_ms), default=0
    )
    at_end = next((n for at_ms, n in reversed(lag) if at_ms <= until_ms), 0)
    per_member = sum(sum(each.rates) for each in traffic.values()) / job.members
    return at_end <= usual + 1 + _SLACK_S * per_member
