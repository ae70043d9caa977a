"""Changes to try on a scenario that has no events of its own, such as an imported group."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import ceil
from typing import Any

from assignors.membership.heartbeats import fast_period
from simulator.compare import effort
from simulator.engine.member.models import MODELS
from simulator.errors import InputError, quote, unknown
from simulator.scenario import Scenario, build_scenario, format_duration
from simulator.scenario.resolved import Crash, Join, Leave

ROLLING_RESTART = "rolling-restart"
_FORMS = {
    ROLLING_RESTART: ROLLING_RESTART,
    "scale": "scale=N",
    "lose-rack": "lose-rack=R",
    "protocol": "protocol=consumer",
    "traffic": "traffic=N",
}
_MOST_TRAFFIC = 1e6
_LEAD_IN_MS = 15_000
_SETTLING_MS = 15_000


def affordable(scenario: Scenario, what_if: str) -> str:
    """As given, unless it is a bare rolling restart of more members than a minute allows."""
    if _parts(what_if) != (ROLLING_RESTART, "", ""):
        return what_if
    members = max(effort.RESTART_STEPS // max(effort.rebalance_steps(scenario), 1), 1)
    if all(len(_running(scenario, group)) <= members for group in scenario.groups):
        return what_if
    return f"{ROLLING_RESTART}={members}"


def only_adds_traffic(what_ifs: Iterable[str]) -> bool:
    return all(_parts(what_if)[0] == "traffic" for what_if in what_ifs)


def new_protocol(what_ifs: Iterable[str]) -> str | None:
    """The protocol that the groups end up moving to, if they move."""
    moves = [value.lower() for name, _, value in map(_parts, what_ifs) if name == "protocol"]
    return moves[-1] if moves else None


def suppose(scenario: Scenario, what_if: str, pace: Mapping[str, str]) -> Scenario:
    """The scenario with this befalling every group, once its own events are over.

    `pace` has those keys of a rolling restart that say how fast it goes.
    """
    name, _, value = _parts(what_if)
    try:
        if name == "traffic":
            return _with_traffic(scenario, _factor(value))
        start = format_duration(_start_ms(scenario))
        timed = [{"at": start, **event} for event in _events(scenario, what_if)]
        for event in timed:
            if "rolling_restart" in event:
                event.update(pace)
        written = {**scenario.written, "events": [*scenario.written.get("events", ()), *timed]}
        if name == "protocol":
            # A scenario that names no client means Java under the consumer protocol.
            groups = written["groups"].items()
            written["groups"] = {group: {"client": "java", **(of or {})} for group, of in groups}
        changed = build_scenario(written)
        if scenario.producers:
            # Records must flow until the group has dealt with it, or it would cause no lag.
            until_ms = max(_calm_ms(changed), scenario.until_ms)
            changed = build_scenario(written | {"until": format_duration(until_ms)})
    except InputError as error:
        raise InputError(f"what-if {quote(what_if)}: {error.message}") from None
    return replace(changed, name=scenario.name)


def _events(scenario: Scenario, what_if: str) -> list[dict[str, Any]]:
    name, equals, value = _parts(what_if)
    if name not in _FORMS:
        raise InputError(unknown("what-if", name, _FORMS.values()))
    if name == ROLLING_RESTART and (not equals or value.lower() == "all"):
        return [{"rolling_restart": "all", "group": group} for group in scenario.groups]
    if name == ROLLING_RESTART and re.fullmatch("[1-9][0-9]{0,8}", value):
        first = {group: _running(scenario, group)[: int(value)] for group in scenario.groups}
        return [{"rolling_restart": names or "all", "group": g} for g, names in first.items()]
    if name == "scale" and re.fullmatch("[0-9]{1,9}", value):
        return [{"scale": int(value), "group": group} for group in scenario.groups]
    if name == "protocol" and (protocol := value.lower()) in ("consumer", "classic"):
        if all(member.settings.protocol == protocol for member in scenario.everyone()):
            raise InputError(f"every member has `protocol: {protocol}` already")
        restart = {"rolling_restart": "all", "protocol": protocol}
        return [restart | {"group": group} for group in scenario.groups]
    if name == "lose-rack" and value:
        return [{"lose_rack": value}]
    if name == ROLLING_RESTART:
        raise InputError(f"write it as {ROLLING_RESTART}, or with =N or =all")
    raise InputError(f"write it as {_FORMS[name]}")


def _factor(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+x?", text):
        raise InputError("write it as traffic=2, for twice the records a second")
    return float(text.removesuffix("x"))


def check_traffic(scenario: Scenario, factor: float) -> None:
    """Refuse a scenario whose traffic cannot be multiplied by this."""
    if not 1 / _MOST_TRAFFIC <= factor <= _MOST_TRAFFIC:
        raise InputError(
            f"traffic is a factor above 0 and up to {_MOST_TRAFFIC:,.0f}, not {factor:g}"
        )
    if not scenario.producers:
        raise InputError(
            f"{quote(scenario.name)} has no traffic: add `producers:`, or measure a live group's "
            "with `groupsim import --bootstrap-server S --group G`"
        )
    for name, producer in scenario.producers.items():
        if producer.records is not None:
            raise InputError(f"{quote(name)} lists its records: give it a `rate` in their place")


def _with_traffic(scenario: Scenario, factor: float) -> Scenario:
    check_traffic(scenario, factor)
    producers = dict(scenario.written["producers"])
    for name, producer in scenario.producers.items():
        rates = [rate * factor for rate in producer.partition_rates]
        faster = {"partition_rates": rates} if rates else {"rate": producer.settings.rate * factor}
        producers[name] = {**producers[name], **faster}
    return replace(build_scenario({**scenario.written, "producers": producers}), name=scenario.name)


def _parts(what_if: str) -> tuple[str, str, str]:
    name, equals, value = (part.strip() for part in what_if.partition("="))
    return name.lower().replace("_", "-"), equals, value


def _running(scenario: Scenario, group: str) -> list[str]:
    """The members that run once the scenario's events are over, oldest first."""
    running = dict.fromkeys(scenario.groups[group].members, True)
    for event in scenario.events:
        if isinstance(event, Join) and event.group == group:
            running[event.member.name] = True
        elif isinstance(event, Leave | Crash) and event.group == group:
            running[event.member] = False
    return [name for name, runs in running.items() if runs]


def _start_ms(scenario: Scenario) -> int:
    """A moment that flatters nobody: the group is quiet, and midway between two heartbeats.

    At a round number of seconds, a member would leave just as the others send theirs.
    """
    quiet_ms = _calm_ms(scenario) if scenario.events else _LEAD_IN_MS
    settings = (member.settings for member in scenario.everyone())
    beat_ms = max((MODELS[s.client].heartbeat_interval_ms(s) for s in settings), default=1)
    if any(group.assignment is None for group in scenario.groups.values()):
        quiet_ms = max(quiet_ms, _LEAD_IN_MS + round(fast_period(beat_ms)))
    next_beat_ms = ceil(quiet_ms / beat_ms) * beat_ms
    return next_beat_ms + beat_ms // 2


def _calm_ms(scenario: Scenario) -> int:
    """When the last event has run its course, and a member that it killed has been missed."""
    over_ms = max((e.at_ms + getattr(e, "for_ms", 0) for e in scenario.events), default=0)
    timeouts = (member.settings.session_timeout_ms for member in scenario.everyone())
    return over_ms + max(timeouts, default=0) + _SETTLING_MS
