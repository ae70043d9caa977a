"""Builds the plug-ins of one run: those that were given, or else those that the scenario names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from assignors.protocol.client import Client
from simulator.engine.interfaces import (
    BrokerAssignor,
    GroupSpec,
    HostedAssignors,
    Load,
    Partitioner,
)
from simulator.errors import InputError, quote, unknown
from simulator.hosts import plugins, python
from simulator.hosts.assignors import AssignorList, HostedAssignor
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Factory, factory_of
from simulator.hosts.java.assignors import BROKER_SIDE, CLIENT_SIDE, JavaClass, java_class
from simulator.hosts.java.build import ClassPath, has_broker_jars
from simulator.hosts.java.jvm import jvm_for
from simulator.hosts.partitioners import HostedPartitioner
from simulator.scenario.changes import with_settings
from simulator.scenario.resolved import Scenario, ScenarioMember, ScenarioProducer
from simulator.scenario.settings import Settings

T = TypeVar("T")


class GivenPlugins(NamedTuple):
    """What stands in for the plug-ins that a scenario names."""

    assignors: Sequence[Factory] = ()
    partitioner: Factory | None = None
    classpath: ClassPath = ()
    """With Kafka's jars on it, Java members and brokers run Kafka's own assignors, not ours."""

    @property
    def client_side(self) -> list[Factory]:
        return [factory for factory in self.assignors if factory.interface != "broker"]

    @property
    def broker_side(self) -> list[Factory]:
        return [factory for factory in self.assignors if factory.interface == "broker"]

    def fitted(self, scenario: Scenario) -> Scenario:
        """The scenario with the client and the protocol in which these assignors are called."""
        if len(self.broker_side) > 1:
            raise InputError("give one broker-side assignor: a group uses one at a time")
        if not self.assignors:
            return scenario
        wanted = {"consumer" if f.interface == "broker" else "classic" for f in self.assignors}
        spoken = {member.settings.protocol for member in scenario.everyone()}
        protocol = None if wanted & spoken else wanted.pop()
        # aiokafka is like Java's client in all that an eager assignor can notice.
        in_java = any(factory.interface in ("java", "aiokafka") for factory in self.assignors)
        if not (protocol or in_java):
            return scenario

        def changes(settings: Settings) -> dict[str, str]:
            update = {"protocol": protocol} if protocol else {}
            needs_java = in_java or (protocol == "consumer" and settings.client != "librdkafka")
            if needs_java and settings.client != "java":
                update["client"] = "java"
            return update

        return with_settings(scenario, changes)


class PluginHost:
    def __init__(self, given: GivenPlugins, calls: Calls) -> None:
        self._given = given
        self._client_side = given.client_side
        self._calls = calls
        self._has_broker_jars = has_broker_jars(given.classpath)
        if self._has_broker_jars:  # Loading the first may start the JVM anew, so not in mid-run.
            java_class("uniform", given.classpath)
        classes = [f.target for f in given.assignors if isinstance(f.target, JavaClass)]
        for classpath in filter(None, {given.classpath, *(each.classpath for each in classes)}):
            jvm_for(classpath).reset()

    def assignors(
        self, group: str, member: ScenarioMember, client: Client, load: Load
    ) -> HostedAssignors:
        hosted = [self._hosted(f, group, member, client, load) for f in self._factories(member)]
        return AssignorList(hosted, client, self._calls)

    def _factories(self, member: ScenarioMember) -> Iterator[Factory]:
        settings, classpath = member.settings, self._given.classpath
        if self._client_side:
            yield from self._client_side
            return
        for entry in settings.assignor:
            if classpath and settings.client == "java" and entry.name in CLIENT_SIDE:
                yield factory_of(java_class(entry.name, classpath), entry.name)
            else:
                yield plugins.assignor_named(entry)

    def _hosted(
        self, factory: Factory, group: str, member: ScenarioMember, client: Client, load: Load
    ) -> HostedAssignor:
        settings, run = member.settings, self._calls.run
        if settings.arguments:
            factory = _with_own_arguments(factory, member)
        if factory.interface == "java":
            properties = _consumer_properties(group, member) | dict(factory.arguments)
            built: HostedAssignor = run("__init__", replace(factory, arguments=properties).build)
            return built
        offered = {"rack": settings.rack, "slot": settings.slot, "weight": settings.weight}
        assignor = run("__init__", partial(factory.build, load=load, **offered))
        return python.hosted(assignor, client, self._calls)

    def broker_assignor(self, name: str) -> BrokerAssignor:
        build: Callable[[], BrokerAssignor] = BROKER_ASSIGNORS[name]
        if given := self._given.broker_side:
            build = given[0].build
        elif self._has_broker_jars:
            build = factory_of(java_class(BROKER_SIDE[name], self._given.classpath)).build
        return _GuardedBrokerAssignor(self._calls.run("__init__", build), self._calls)

    def partitioner(self, producer: ScenarioProducer) -> Partitioner:
        named = producer.settings.partitioner
        factory = self._given.partitioner or plugins.partitioner_named(named)
        built = plugins.guarded(self._calls, factory.label, factory.build)
        return HostedPartitioner(built, producer, self._calls)

    def guarded(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        return self._calls.run(call, function, *arguments)


class _GuardedBrokerAssignor:
    def __init__(self, assignor: BrokerAssignor, calls: Calls) -> None:
        self.name = assignor.name
        self._assignor = assignor
        self._calls = calls

    def assign(self, group: GroupSpec) -> Mapping[str, frozenset[tuple[str, int]]]:
        return self._calls.run("assign", self._assignor.assign, group)


def _with_own_arguments(factory: Factory, member: ScenarioMember) -> Factory:
    """A built-in assignor passes over what it does not take, so that it can be compared."""
    arguments = member.settings.arguments
    strange = [key for key in arguments if not factory.accepts(key)]
    if strange and not plugins.is_built_in(factory.label):
        problem = unknown("argument", strange[0], factory.parameters)
        raise InputError(f"cannot build {factory.label} for {quote(member.name)}: {problem}")
    return factory.given({key: arguments[key] for key in arguments if key not in strange})


def _consumer_properties(group: str, member: ScenarioMember) -> dict[str, object]:
    settings = member.settings
    properties = {
        "group.id": group,
        "client.id": member.name,
        "group.instance.id": member.instance_id,
        "client.rack": settings.rack,
        "session.timeout.ms": settings.session_timeout_ms,
        "max.poll.interval.ms": settings.max_poll_interval_ms,
    }
    return {key: value for key, value in properties.items() if value is not None}
