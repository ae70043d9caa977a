"""Builds the plug-ins of one run: those that were given, or else those that the scenario names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from assignors.protocol.client import Client
from simulator.engine.interfaces import Assignors, BrokerAssignor, Load, Partitioner
from simulator.errors import InputError, quote, unknown
from simulator.hosts import plugins, python
from simulator.hosts.assignors import AssignorList, HostedAssignor
from simulator.hosts.broker_assignors import BROKER_ASSIGNORS
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Factory, factory_of
from simulator.hosts.java.assignors import CLIENT_SIDE, JavaClass, java_class
from simulator.hosts.java.build import ClassPath
from simulator.hosts.java.jvm import jvm_for
from simulator.hosts.partitioners import HostedPartitioner
from simulator.scenario.changes import with_settings
from simulator.scenario.resolved import Member, Producer, Scenario

T = TypeVar("T")


class Given(NamedTuple):
    """What stands in for the plug-ins that a scenario names."""

    assignors: Sequence[Factory] = ()
    partitioner: Factory | None = None
    classpath: ClassPath = ()
    """With Kafka's jars on it, Java members run Kafka's own assignors and not our likenesses."""

    def fitted(self, scenario: Scenario) -> Scenario:
        """The scenario with the client in which these assignors run."""
        # aiokafka is like Java's client in all that an eager assignor can notice.
        if any(factory.interface in ("java", "aiokafka") for factory in self.assignors):
            update = {"client": "java"}
            return with_settings(scenario, lambda s: {} if s.client == "java" else update)
        return scenario


class PluginHost:
    def __init__(self, given: Given, calls: Calls) -> None:
        self._given = given
        self._calls = calls
        classes = [f.target for f in given.assignors if isinstance(f.target, JavaClass)]
        for classpath in filter(None, {given.classpath, *(each.classpath for each in classes)}):
            jvm_for(classpath).reset()

    def assignors(self, group: str, member: Member, client: Client, load: Load) -> Assignors:
        hosted = [self._hosted(f, group, member, client, load) for f in self._factories(member)]
        return AssignorList(hosted, client, self._calls)

    def _factories(self, member: Member) -> Iterator[Factory]:
        settings, classpath = member.settings, self._given.classpath
        yield from self._given.assignors
        for entry in () if self._given.assignors else settings.assignor:
            if classpath and settings.client == "java" and entry.name in CLIENT_SIDE:
                yield factory_of(java_class(entry.name, classpath), entry.name)
            else:
                yield plugins.assignor_named(entry)

    def _hosted(
        self, factory: Factory, group: str, member: Member, client: Client, load: Load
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
        return BROKER_ASSIGNORS[name]()

    def partitioner(self, producer: Producer) -> Partitioner:
        named = producer.settings.partitioner
        factory = self._given.partitioner or plugins.partitioner_named(named)
        built = plugins.guarded(self._calls, factory.label, factory.build)
        return HostedPartitioner(built, producer, self._calls)

    def guarded(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        return self._calls.run(call, function, *arguments)


def _with_own_arguments(factory: Factory, member: Member) -> Factory:
    """A built-in assignor passes over what it does not take, so that it can be compared."""
    arguments = member.settings.arguments
    strange = [key for key in arguments if not factory.accepts(key)]
    if strange and not plugins.is_built_in(factory.label):
        problem = unknown("argument", strange[0], factory.parameters)
        raise InputError(f"cannot build {factory.label} for {quote(member.name)}: {problem}")
    return factory.given({key: arguments[key] for key in arguments if key not in strange})


def _consumer_properties(group: str, member: Member) -> dict[str, object]:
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
