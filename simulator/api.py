"""`simulator.run`: a scenario in, a judged result out."""

import logging
import os
import random
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from simulator.analysis.rules.qualities import Twin
from simulator.engine.choices import Choices, InOrderOfId
from simulator.engine.simulation import simulate
from simulator.errors import InputError, quote
from simulator.hosts import plugins
from simulator.hosts.calls import Calls
from simulator.hosts.factory import Factory, factory_of
from simulator.hosts.host import GivenPlugins, PluginHost
from simulator.hosts.java.build import ClassPath, ClassPathLike, class_path
from simulator.hosts.plugins import PluginLike
from simulator.result import Played, Result, assess
from simulator.scenario import Scenario, build_scenario, load_scenario
from simulator.scenario.plugins import PluginKind
from simulator.trace import Trace

ScenarioLike: TypeAlias = Scenario | Mapping[str, Any] | str | os.PathLike[str]

TIME_LIMIT_S = 30.0


def run(
    scenario: ScenarioLike,
    assignor: PluginLike | Sequence[PluginLike] | None = None,
    seed: int | None = None,
    *,
    partitioner: PluginLike | None = None,
    classpath: ClassPathLike = None,
    optimum: bool = True,
    time_limit: float | None = TIME_LIMIT_S,
    choices: Choices | None = None,
    calls: Calls | None = None,
) -> Result:
    """Replay a scenario and judge it. Bad input raises `InputError`.

    Args:
        scenario: A path, a bundled name, the data of a scenario file, or a loaded scenario.
        assignor: For every member, in place of the scenario's: a name as on the command line, a
            class, a function that builds one, an object to copy, or a list in order of preference.
        seed: In place of the scenario's.
        partitioner: The same for every producer.
        classpath: Jars and folders, for a `java:` assignor. With it, members whose client is Java
            also run Kafka's own class for the strategy that the scenario names.
        optimum: Whether to compare the assignments with the best possible, which takes time.
        time_limit: Seconds after which one call into a plug-in counts as hanging.
        choices: Pins what Kafka leaves open, such as member ids.
        calls: Every call into a plug-in goes through this, so a subclass can observe them.
    """
    played = replay(
        scenario_of(scenario),
        assignor,
        seed,
        partitioner=partitioner,
        classpath=classpath,
        time_limit=time_limit,
        choices=choices,
        calls=calls,
    )
    return assess(played, optimum=optimum)


def replay(
    scenario: Scenario,
    assignor: PluginLike | Sequence[PluginLike] | None,
    seed: int | None = None,
    *,
    partitioner: PluginLike | None = None,
    classpath: ClassPathLike = None,
    time_limit: float | None,
    choices: Choices | None = None,
    calls: Calls | None,
) -> Played:
    """`run` without the judging."""
    if partitioner is not None and not scenario.producers:
        raise InputError(f"{quote(scenario.name)} has no `producers:` to use the partitioner")
    seed = scenario.seed if seed is None else seed
    calls = calls or Calls()
    plugins.try_arguments(scenario)
    given = _given(scenario, assignor, partitioner, class_path(classpath), calls)
    scenario = given.fitted(scenario)

    def play(choices: Choices) -> Trace:
        host = PluginHost(given, calls)
        with _seeded(seed), _silent_members(), calls.limited_to(time_limit):
            return simulate(scenario, host, choices)

    trace = play(choices or Choices(seed))
    twin = None
    if "order-independent" in scenario.expect.require:
        if {member.settings.protocol for member in scenario.everyone()} == {"consumer"}:
            raise InputError(
                "`order-independent` is about the order in which a leader is given the members, "
                "and under `protocol: consumer` no member leads"
            )
        reordered = InOrderOfId(seed)
        twin = Twin(play(reordered), reordered.drawn)
    label = ", ".join(factory.label for factory in given.assignors) or None
    return Played(scenario, trace, seed, label, twin)


def scenario_of(scenario: ScenarioLike) -> Scenario:
    if isinstance(scenario, Mapping):
        return build_scenario(scenario)
    return scenario if isinstance(scenario, Scenario) else load_scenario(scenario)


def _given(
    scenario: Scenario,
    assignor: PluginLike | Sequence[PluginLike] | None,
    partitioner: PluginLike | None,
    classpath: ClassPath,
    calls: Calls,
) -> GivenPlugins:
    def load(plugin: PluginLike, kind: PluginKind) -> Factory:
        if not isinstance(plugin, str):
            return factory_of(plugin)
        members = scenario.everyone() if kind == "assignor" else ()
        sample = next((member.settings.arguments for member in members), None)
        return plugins.load_guarded(calls, plugin, kind, classpath, sample)

    listed = assignor if isinstance(assignor, list | tuple) else [assignor]
    assignors = [load(each, "assignor") for each in listed if each is not None]
    return GivenPlugins(
        assignors, None if partitioner is None else load(partitioner, "partitioner"), classpath
    )


@contextmanager
def _silent_members() -> Iterator[None]:
    """What a simulated `GroupConsumer` logs is in the trace. A real one has other threads."""
    log, thread = logging.getLogger("assignors.consumer"), threading.get_ident()

    def from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(from_another_thread)
    try:
        yield
    finally:
        log.removeFilter(from_another_thread)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Plug-ins that draw from the `random` module repeat themselves too."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
