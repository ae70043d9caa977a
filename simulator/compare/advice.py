"""What to know before changing to the best strategy."""

from collections import Counter
from collections.abc import Iterator

from simulator.compare.candidates import Candidate
from simulator.scenario import Scenario

_ALIGNING = {"range", "id-mod", "copartitioned"}


def on_the_model(scenario: Scenario, *, has_jars: bool) -> Iterator[str]:
    clients = {member.settings.client for member in scenario.everyone()}
    if "java" in clients and not has_jars:
        yield (
            "Our sticky strategies stood in for Java's, which may move other partitions. To play "
            "Kafka's own classes, give --classpath with kafka-clients and slf4j-api."
        )
    if "librdkafka" in clients:
        yield "Our cooperative-sticky stood in for librdkafka's, which may move other partitions."


def on_changing(scenario: Scenario, best: Candidate, current: Candidate) -> Iterator[str]:
    if best is current:
        return
    clients = {member.settings.client for member in scenario.everyone()}
    name = _strategy(best.listed[0].label)
    before = {_strategy(e.name) for member in scenario.everyone() for e in member.settings.assignor}
    if "librdkafka" in clients and ("cooperative-sticky" in before) != (
        name == "cooperative-sticky"
    ):
        yield (
            "librdkafka cannot list an eager and a cooperative strategy together. To switch, stop "
            "every member, and then start them with the new one."
        )
    elif name not in before:
        yield (
            "To switch a running group, deploy twice: first list the new strategy ahead of the "
            "old one, then drop the old one. See docs/migrating.md."
        )
    if before <= _ALIGNING and name not in _ALIGNING and _may_join_topics(scenario):
        keep = "keep range" if clients & {"java", "librdkafka"} else "use copartitioned"
        yield (
            "Today one member has the same partition numbers of all equally large topics, and "
            f"{best.label} would end that. If your consumers join topics, {keep}."
        )
    if "id-mod" in before and name != "id-mod":
        yield (
            f"id-mod keeps each partition with a known slot, and {best.label} does not. "
            "If you rely on which member gets an id, keep id-mod."
        )
    if name == "sticky":
        yield (
            f"{best.label} revokes every partition in every rebalance, and the simulator "
            "charges only the wait for that. If your consumers keep state for a partition, "
            "cooperative-sticky revokes only those that move."
        )


def _strategy(label: str) -> str:
    return label.partition("(")[0].removeprefix("kafka-python:").removeprefix("java:")


def _may_join_topics(scenario: Scenario) -> bool:
    for topics in {member.topics for member in scenario.everyone()}:
        sizes = Counter(scenario.topics[t].partitions for t in topics if t in scenario.topics)
        if any(count > 1 for count in sizes.values()):
            return True
    return False
