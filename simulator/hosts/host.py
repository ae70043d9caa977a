"""Builds the plug-ins of one run: those that were given, or else those that the scenario names."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from assignors.protocol.client import Client
from simulator.engine.interfaces import Assignors, Load, Partitioner
from simulator.hosts import plugins, python
from simulator.hosts.assignors import AssignorList
from simulator.hosts.calls import Calls
from simulator.hosts.partitioners import HostedPartitioner
from simulator.hosts.plugins import Factory
from simulator.scenario.resolved import Member, Producer

T = TypeVar("T")


class PluginHost:
    def __init__(
        self, assignors: Sequence[Factory], partitioner: Factory | None, calls: Calls
    ) -> None:
        self._assignors = assignors
        self._partitioner = partitioner
        self._calls = calls

    def assignors(self, group: str, member: Member, client: Client, load: Load) -> Assignors:
        settings, calls = member.settings, self._calls
        offered = {"rack": settings.rack, "slot": settings.slot, "weight": settings.weight}
        built = [
            calls.run("__init__", partial(factory.build, load=load, **offered))
            for factory in self._assignors or map(plugins.assignor_named, settings.assignor)
        ]
        return AssignorList([python.hosted(each, client, calls) for each in built], client, calls)

    def partitioner(self, producer: Producer) -> Partitioner:
        factory = self._partitioner or plugins.partitioner_named(producer.settings.partitioner)
        return HostedPartitioner(factory.build(), producer, self._calls)

    def guarded(self, call: str, function: Callable[..., T], *arguments: Any) -> T:
        return self._calls.run(call, function, *arguments)
