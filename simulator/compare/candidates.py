"""The strategies that take part."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from simulator.api import PluginLike
from simulator.hosts import plugins
from simulator.scenario import Scenario

AS_WRITTEN = "as written"
IN_GROUP_CONSUMER = "cooperative-sticky in GroupConsumer"
# Among equals, advise the strategy that suits most groups and that other clients share.
_PREFERRED = ("cooperative-sticky", "sticky", "range", "roundrobin")


@dataclass(frozen=True)
class Candidate:
    label: str
    assignor: PluginLike | None
    """What `run` is given. A name stays a name, so that another process can load it."""
    factories: Sequence[plugins.Factory]
    """What every member lists; empty if members differ."""
    current: bool = False
    """It is what the scenario itself names."""
    given: bool = False
    switches_client: bool = False
    """Every member is a `GroupConsumer`, whatever the scenario says."""


def candidates(scenario: Scenario, given: Iterable[PluginLike], *, only: bool) -> list[Candidate]:
    """The scenario's own strategy, those given and the built-in ones, in order of preference."""
    current = _current(scenario)
    found = {current.label: current}
    for plugin in given:
        candidate = _candidate(plugin)
        label, copies = candidate.label, 1
        if isinstance(plugin, str):
            candidate = found.get(label, candidate)
        else:
            while label in found:
                copies += 1
                label = f"{candidate.label} #{copies}"
        found[label] = replace(candidate, label=label, given=True)
    for name in () if only else (*_PREFERRED, *plugins.ASSIGNORS):
        if name not in found:
            found[name] = _candidate(name)
    clients = {member.settings.client for member in scenario.everyone()}
    # Last among equals, as the largest change; and not for Java's clients, which cannot make it.
    if not only and "kafka-python" in clients and clients.isdisjoint({"java", "librdkafka"}):
        candidate = _candidate("cooperative-sticky")
        found[IN_GROUP_CONSUMER] = replace(candidate, label=IN_GROUP_CONSUMER, switches_client=True)
    return list(found.values())


def _candidate(plugin: PluginLike) -> Candidate:
    load = plugins.load_assignor if isinstance(plugin, str) else plugins.factory_of
    factory = load(plugin)  # type: ignore[arg-type]
    return Candidate(factory.label, plugin, [factory])


def _current(scenario: Scenario) -> Candidate:
    lists = [member.settings.assignor for member in scenario.everyone()]
    if not lists or lists.count(lists[0]) < len(lists):
        return Candidate(AS_WRITTEN, None, [], current=True)
    factories = [plugins.assignor_named(entry) for entry in lists[0]]
    label = ", ".join(factory.label for factory in factories)
    return Candidate(label, None, factories, current=True)
