"""`simulator.run`: a scenario in, a judged result out."""

import gc
import os
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from simulator.analysis.rules.qualities import Twin
from simulator.engine.choices import Choices, InOrderOfId
from simulator.engine.simulation import simulate
from simulator.errors import InputError, quote
from simulator.hosts import plugins
from simulator.hosts.calls import Calls
from simulator.hosts.host import PluginHost
from simulator.hosts.watchdog import watchdog
from simulator.result import Result, assess
from simulator.scenario import Scenario, build_scenario, load_scenario
from simulator.trace import Trace

ScenarioLike: TypeAlias = Scenario | Mapping[str, Any] | str | os.PathLike[str]
PluginLike: TypeAlias = str | Callable[..., Any] | object

TIME_LIMIT_S = 30.0


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A trace only grows, and walking it for garbage would take a fifth of the run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_rare_collections()
def run(
    scenario: ScenarioLike,
    assignor: PluginLike | Sequence[PluginLike] | None = None,
    seed: int | None = None,
    *,
    partitioner: PluginLike | None = None,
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
        optimum: Whether to compare the assignments with the best possible, which takes time.
        time_limit: Seconds after which one call into a plug-in counts as hanging.
        choices: Pins what Kafka leaves open, such as member ids.
        calls: Every call into a plug-in goes through this, so a subclass can observe them.
    """
    scenario = scenario_of(scenario)
    if partitioner is not None and not scenario.producers:
        raise InputError(f"{quote(scenario.name)} has no `producers:` to use the partitioner")
    seed = scenario.seed if seed is None else seed
    listed = assignor if isinstance(assignor, list | tuple) else [assignor]
    chosen = [_factory(each, plugins.load_assignor) for each in listed if each is not None]
    chosen_partitioner = (
        None if partitioner is None else _factory(partitioner, plugins.load_partitioner)
    )

    def play(choices: Choices) -> Trace:
        door = calls or Calls()
        with _seeded(seed), watchdog(door, time_limit):
            return simulate(scenario, PluginHost(chosen, chosen_partitioner, door), choices)

    trace = play(choices or Choices(seed))
    twin = None
    if "order-independent" in scenario.expect.require:
        reordered = InOrderOfId(seed)
        twin = Twin(play(reordered), reordered.drawn)
    label = ", ".join(factory.label for factory in chosen) or None
    return assess(scenario, trace, seed, label, twin, optimum=optimum)


def scenario_of(scenario: ScenarioLike) -> Scenario:
    if isinstance(scenario, Mapping):
        return build_scenario(scenario)
    return scenario if isinstance(scenario, Scenario) else load_scenario(scenario)


def _factory(plugin: PluginLike, load: Callable[[str], plugins.Factory]) -> plugins.Factory:
    return load(plugin) if isinstance(plugin, str) else plugins.factory_of(plugin)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Plug-ins that draw from the `random` module repeat themselves too."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
