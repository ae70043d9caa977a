"""The strategies that take part: those that the group's client can run, and a change of client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simulator.hosts import plugins
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Description, describe, factory_of
from simulator.hosts.java.build import ClassPath
from simulator.hosts.plugins import PluginLike
from simulator.scenario import Scenario
from simulator.scenario.plugins import ASSIGNORS
from simulator.scenario.settings import Plugin

AS_WRITTEN = "as written"
IN_GROUP_CONSUMER = "cooperative-sticky in GroupConsumer"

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
_RUNS_IN = {"kafka-python": _PYTHON_CLIENTS, "aiokafka": _PYTHON_CLIENTS, "java": {"java"}}


@dataclass(frozen=True)
class Candidate:
    label: str
    assignor: PluginLike | None
    """What `run` is given. None leaves it to the members' settings."""
    listed: Sequence[Description]
    """The assignors that every member lists; empty if members differ."""
    current: bool = False
    """It is what the scenario itself names."""
    given: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    """In place of those of every member."""

    @property
    def switches_client(self) -> bool:
        return "client" in self.settings


def describe_given(
    given: Sequence[PluginLike], scenario: Scenario, classpath: ClassPath, calls: Calls
) -> list[Description]:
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
    scenario: Scenario, given: Iterable[tuple[PluginLike, Description]], *, only: bool
) -> list[Candidate]:
    """The scenario's own strategy, those given and the built-in ones, in order of preference."""
    clients: set[str] = {member.settings.client for member in scenario.everyone()}
    current = _current(scenario)
    found = {current.label: current}
    for plugin, described in given:
        candidate = _given(plugin, described, clients)
        label, copies = candidate.label, 1
        if isinstance(plugin, str):
            candidate = found.get(label, candidate)
        else:
            while label in found:
                copies += 1
                label = f"{candidate.label} #{copies}"
        found[label] = replace(candidate, label=label, given=True)
    for candidate in () if only else _built_in(scenario, clients):
        found.setdefault(candidate.label, candidate)
    return list(found.values())


def _current(scenario: Scenario) -> Candidate:
    lists = [member.settings.assignor for member in scenario.everyone()]
    if lists.count(lists[0]) < len(lists):
        return Candidate(AS_WRITTEN, None, [], current=True)
    listed = [describe(plugins.assignor_named(entry)) for entry in lists[0]]
    return Candidate(", ".join(each.label for each in listed), None, listed, current=True)


def _given(plugin: PluginLike, described: Description, clients: set[str]) -> Candidate:
    if isinstance(plugin, str) and all(described.label in OFFERED[each] for each in clients):
        return _named(described.label)
    if clients <= _RUNS_IN[described.interface]:
        return Candidate(described.label, plugin, [described])
    client = "java" if described.interface == "java" else "group-consumer"
    return Candidate(described.label, plugin, [described], settings={"client": client})


def _built_in(scenario: Scenario, clients: set[str]) -> Iterator[Candidate]:
    for name in _IN_PYTHON:
        if all(name in OFFERED[client] for client in clients):
            yield _named(name)
    # A Java team is not told to move to Python. Users of librdkafka may well be there already.
    if "java" not in clients and clients != {"group-consumer"}:
        lacking = ["weighted"] if scenario.producers and "librdkafka" in clients else []
        for name in "cooperative-sticky", *lacking:
            yield replace(_named(name, client="group-consumer"), label=f"{name} in GroupConsumer")


def _named(name: str, **settings: Any) -> Candidate:
    """As if the scenario named it, so that Java members can run Kafka's own class."""
    entry = Plugin(name=name)
    listed = [describe(plugins.assignor_named(entry))]
    return Candidate(name, None, listed, settings={"assignor": (entry,), **settings})
