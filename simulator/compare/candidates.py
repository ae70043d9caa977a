"""The strategies that take part: those that the group's client can run, and a change of client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simulator.hosts import plugins
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.hosts.calls import Calls
from simulator.hosts.factory import PluginDescription, describe, factory_of
from simulator.hosts.java.build import ClassPath
from simulator.hosts.plugins import PluginLike
from simulator.scenario import Scenario
from simulator.scenario.plugins import ASSIGNORS
from simulator.scenario.settings import Plugin, Settings

AS_WRITTEN = "as written"

# Among equals, advise the strategy that suits most groups and that other clients share.
_IN_JAVA = ("cooperative-sticky", "sticky", "range", "roundrobin")
_IN_PYTHON = tuple(dict.fromkeys([*_IN_JAVA, *ASSIGNORS]))
OFFERED = {
    "kafka-python": _IN_PYTHON,
    "group-consumer": _IN_PYTHON,
    "java": _IN_JAVA,
    "librdkafka": ("cooperative-sticky", "range", "roundrobin"),
}
_PYTHON_CLIENTS = {"kafka-python", "group-consumer"}
_RUNS_IN = {
    "kafka-python": _PYTHON_CLIENTS,
    "aiokafka": _PYTHON_CLIENTS,
    "java": {"java"},
    "broker": {"java", "librdkafka", "group-consumer"},
}


@dataclass(frozen=True)
class Candidate:
    label: str
    assignor: PluginLike | None
    """What `run` is given. None leaves it to the members' settings."""
    listed: Sequence[PluginDescription]
    """The assignors that every member lists, or the broker's; empty if members differ."""
    current: bool = False
    """It is what the scenario itself names."""
    given: bool = False
    """The user asked about it, so the comparison fails if it breaks a rule."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """In place of those of every member."""

    @property
    def switches_client(self) -> bool:
        return "client" in self.settings

    @property
    def protocol(self) -> str | None:
        if not self.listed:
            return None
        return "consumer" if self.listed[0].interface == "broker" else "classic"


def describe_given(
    given: Sequence[PluginLike], scenario: Scenario, classpath: ClassPath, calls: Calls
) -> list[PluginDescription]:
    """It imports those that are names, so it belongs in the sandbox."""
    sample = next(scenario.everyone()).settings.arguments
    return [
        describe(
            plugins.load_guarded(calls, plugin, "assignor", classpath, sample)
            if isinstance(plugin, str)
            else factory_of(plugin)
        )
        for plugin in given
    ]


def candidates(
    scenario: Scenario,
    given: Iterable[tuple[PluginLike, PluginDescription]],
    *,
    only: bool,
    moving_to: str | None = None,
) -> list[Candidate]:
    """The scenario's own strategy, those given and the built-in ones, in order of preference.

    If the scenario moves its groups to another protocol, the first candidate is not to move, and
    the built-in ones are those of that protocol.
    """
    members = [member.settings for member in scenario.everyone()]
    clients: set[str] = {settings.client for settings in members}
    protocols = {settings.protocol for settings in members}
    if moving_to:
        staying = {"protocol": "classic" if moving_to == "consumer" else "consumer"}
        current = _current([settings.model_copy(update=staying) for settings in members])
        current = replace(current, settings=staying)
        built_in = [c for c in _built_in(scenario, clients) if c.protocol == moving_to]
        built_in[0] = replace(built_in[0], given=True)
    else:
        current, built_in = _current(members), list(_built_in(scenario, clients))

    def under_its_protocol(candidate: Candidate) -> Candidate:
        if candidate.protocol == moving_to or protocols == {candidate.protocol}:
            return candidate
        return replace(candidate, settings={**candidate.settings, "protocol": candidate.protocol})

    found = {current.label: current}
    for plugin, described in given:
        candidate = under_its_protocol(_given(plugin, described, clients))
        label, copies = candidate.label, 1
        if isinstance(plugin, str):
            candidate = found.get(label, candidate)
        else:
            while label in found:
                copies += 1
                label = f"{candidate.label} #{copies}"
        found[label] = replace(candidate, label=label, given=True)
    for candidate in built_in:
        if candidate.given or not only:
            found.setdefault(candidate.label, under_its_protocol(candidate))
    return list(found.values())


def _current(members: Sequence[Settings]) -> Candidate:
    first = members[0]
    if {settings.protocol for settings in members} == {"consumer"}:
        votes = {settings.remote_assignor for settings in members} - {None}
        if len(votes) <= 1:
            remote = _remote(next(iter(votes), None) or "uniform")
            return replace(remote, current=True, settings={})
    elif all(s.protocol == "classic" and s.assignor == first.assignor for s in members):
        listed = [describe(plugins.assignor_named(entry)) for entry in first.assignor]
        return Candidate(", ".join(each.label for each in listed), None, listed, current=True)
    return Candidate(AS_WRITTEN, None, [], current=True)


def _given(plugin: PluginLike, described: PluginDescription, clients: set[str]) -> Candidate:
    label, interface = described.label, described.interface
    if isinstance(plugin, str) and all(label in OFFERED[client] for client in clients):
        return _named(label)
    if not clients <= _RUNS_IN[interface]:
        client = "java" if interface in ("java", "broker") else "group-consumer"
        return Candidate(label, plugin, [described], settings={"client": client})
    if interface == "broker" and (name := label.removeprefix("broker:")) in BROKER_ASSIGNORS:
        return _remote(name)
    return Candidate(label, plugin, [described])


def _built_in(scenario: Scenario, clients: set[str]) -> Iterator[Candidate]:
    for name in _IN_PYTHON:
        if all(name in OFFERED[client] for client in clients):
            yield _named(name)
    if clients <= _RUNS_IN["broker"]:
        yield from map(_remote, BROKER_ASSIGNORS)
    # A Java team is not told to move to Python. Users of librdkafka may well be there already.
    if "java" not in clients and clients != {"group-consumer"}:
        names = ["cooperative-sticky"]
        if scenario.producers and "librdkafka" in clients:
            names.append("weighted")
        for name in names:
            yield replace(_named(name, client="group-consumer"), label=f"{name} in GroupConsumer")
        remote = _remote("uniform")
        settings = {**remote.settings, "client": "group-consumer"}
        yield replace(remote, label=f"{remote.label} in GroupConsumer", settings=settings)


def _named(name: str, **settings: Any) -> Candidate:
    """As if the scenario named it, so that Java members can run Kafka's own class."""
    entry = Plugin(name=name)
    listed = [describe(plugins.assignor_named(entry))]
    return Candidate(name, None, listed, settings={"assignor": (entry,), **settings})


def _remote(name: str) -> Candidate:
    listed = [describe(factory_of(BROKER_ASSIGNORS[name], name))]
    return Candidate(
        f"{name} (consumer protocol)", None, listed, settings={"remote_assignor": name}
    )
