"""The consumer configuration for the best strategy, and what to know before using it."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from simulator.compare.candidates import Candidate
from simulator.hosts.plugins import Factory
from simulator.scenario import Scenario

_OWN_SETTINGS = ("rack", "slot", "weight")
_TOPICS_SHOWN = 4
_ALIGNING = {"range", "id-mod", "copartitioned"}
_JAVA = {
    "range": "RangeAssignor",
    "roundrobin": "RoundRobinAssignor",
    "sticky": "StickyAssignor",
    "cooperative-sticky": "CooperativeStickyAssignor",
}


def configuration(scenario: Scenario, best: Candidate) -> str | None:
    """Python for one member of the first group, with the client that was simulated."""
    first = next(((g, m) for g in scenario.groups for m in scenario.everyone(g)), None)
    if first is None or not best.factories:
        return None
    group, member = first
    settings = member.settings
    offered = {key: getattr(settings, key) for key in _OWN_SETTINGS}
    # The simulator hands over each partition's rate, which in production a GroupConsumer measures.
    measures = scenario.producers and any(_is_ours(f) and f.takes("load") for f in best.factories)
    offered["load"] = "rate" if measures else None
    ours = best.switches_client or settings.client != "kafka-python" or measures
    module, consumer = ("assignors", "GroupConsumer") if ours else ("kafka", "KafkaConsumer")
    imports = {module: {consumer}}
    strategies = []
    for factory in best.factories:
        if not (home := _home(factory)):
            return None
        imports.setdefault(home, set()).add(factory.target.__name__)
        strategies.append(_expression(factory, offered))

    few = 0 < len(member.topics) <= _TOPICS_SHOWN
    own = [key for key in _OWN_SETTINGS if any(f"{key}=" in each for each in strategies)]
    lines = [f"from {home} import {', '.join(sorted(imports[home]))}" for home in sorted(imports)]
    lines += [
        "",
        f"consumer = {consumer}(",
        f"    {', '.join(map(_literal, member.topics)) if few else '*TOPICS'},",
        "    bootstrap_servers=SERVERS,",
        f"    group_id={_literal(group)},",
    ]
    if member.instance_id:
        lines.append(f"    group_instance_id={_literal(member.instance_id)},  # each member's own")
    remark = f"  # each member's own {' and '.join(own)}" if own else ""
    lines += [f"    partition_assignment_strategy=[{', '.join(strategies)}],{remark}", ")"]
    return "\n".join(lines)


def _is_ours(factory: Factory) -> bool:
    return factory.target.__module__.startswith("assignors.")


def _home(factory: Factory) -> str | None:
    """The module to import a plug-in from. None for one that cannot be imported."""
    target = factory.target
    if not getattr(target, "__qualname__", "").isidentifier():
        return None
    if _is_ours(factory):
        return "assignors"
    if target.__module__.startswith("_groupsim_"):
        return Path(inspect.getfile(target)).stem
    return target.__module__


def _expression(factory: Factory, offered: Mapping[str, object]) -> str:
    own = {key: value for key, value in offered.items() if factory.takes(key)}
    named = {key: value for key, value in own.items() if value is not None} | {**factory.arguments}
    arguments = [*map(_literal, factory.positional)]
    arguments += [f"{key}={_literal(value)}" for key, value in named.items()]
    name = factory.target.__name__
    return (
        f"{name}({', '.join(arguments)})"
        if arguments or not inspect.isclass(factory.target)
        else name
    )


def _literal(value: object) -> str:
    text = repr(value)
    return text if '"' in text or "\\" in text else text.replace("'", '"')


def notes(scenario: Scenario, best: Candidate, current: Candidate) -> Iterator[str]:
    if best is current:
        return
    name = best.factories[0].build().name
    listed = (entry.name for member in scenario.everyone() for entry in member.settings.assignor)
    before = {each.removeprefix("kafka-python:") for each in listed}
    if name not in before:
        yield (
            "To switch a running group, deploy twice: first list the new strategy ahead of the "
            "old one, then drop the old one. See docs/migrating.md."
        )
    if best.switches_client:
        yield (
            "GroupConsumer takes KafkaConsumer's arguments. It reads on during a rebalance, and "
            "hears of the next one sooner; the other rows keep the scenario's client. "
            "See docs/delivery.md."
        )
    if before <= _ALIGNING and name not in _ALIGNING and _may_join_topics(scenario):
        yield (
            "Today one member has the same partition numbers of all equally large topics, and "
            f"{best.label} would end that. If your consumers join topics, use copartitioned."
        )
    if "id-mod" in before and name != "id-mod":
        yield (
            f"id-mod keeps each partition with a known slot, and {best.label} does not. "
            "If you rely on which member gets an id, keep id-mod."
        )
    incremental = any(member.settings.client == "java" for member in scenario.everyone())
    if name == "sticky":
        yield (
            f"{best.label} revokes every partition in every rebalance, and the simulator "
            "charges only the wait for that. If your consumers keep state for a partition, "
            "cooperative-sticky revokes only those that move."
        )
    if best.label in _JAVA and incremental:
        yield (
            "Java's strategy of this name is partition.assignment.strategy="
            f"org.apache.kafka.clients.consumer.{_JAVA[best.label]}; its plans may differ."
        )


def _may_join_topics(scenario: Scenario) -> bool:
    for topics in {member.topics for member in scenario.everyone()}:
        sizes = Counter(scenario.topics[t].partitions for t in topics if t in scenario.topics)
        if any(count > 1 for count in sizes.values()):
            return True
    return False
