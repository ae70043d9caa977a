"""What to know before changing to the best strategy."""

from collections import Counter
from collections.abc import Iterator, Sequence

from simulator.common.wording import listing
from simulator.compare.candidates import Candidate
from simulator.compare.configuration import configuration
from simulator.compare.result import Row
from simulator.scenario import Scenario

_ALIGNING = {"range", "id-mod", "copartitioned"}
_CHANGING_PROTOCOL = {
    "consumer": "The consumer protocol needs brokers of Kafka 4.0, and Java's client 4.0 or "
    "librdkafka 2.12, or later. One rolling deploy moves the group. In it, also remove "
    "partition.assignment.strategy, session.timeout.ms and heartbeat.interval.ms, which the client "
    "then refuses.",
    "classic": "One rolling deploy moves the group back to the classic protocol. In it, also "
    "remove group.remote.assignor.",
}


def on_the_model(scenario: Scenario, *, has_jars: bool) -> Iterator[str]:
    clients = {member.settings.client for member in scenario.everyone()}
    if "java" in clients and not has_jars:
        yield (
            "The group was played as Java consumers. Our strategies stood in for Kafka's, whose "
            "sticky ones may move other partitions. To play Kafka's own, give --classpath."
        )
    if "librdkafka" in clients:
        yield "Our cooperative-sticky stands in for librdkafka's, which may move other partitions."


def on_overload(ranked: Sequence[Row]) -> Iterator[str]:
    """The peak lag of an overloaded group says only for how long it was played."""
    if overloaded := [row for row in ranked if row.overload]:
        under = "every strategy"
        if len(overloaded) < len(ranked):
            under = listing(row.label for row in overloaded)
        yield (
            f"The group is overloaded under {under}. Under {overloaded[0].label}, "
            f"{overloaded[0].overload}. `groupsim size` says how many members it needs."
        )


def on_moving_anyway(scenario: Scenario, ranked: Sequence[Row]) -> Iterator[str]:
    """The user asked about a change of protocol, and staying has come out best."""
    movers = (row.candidate for row in ranked if not row.failure and not row.candidate.current)
    if (best := next(movers, None)) and (properties := configuration(scenario, best)):
        settings = listing(line for line in properties.split("\n") if not line.startswith("#"))
        yield f"To move all the same, {best.label} does best: set {settings}."
        yield _CHANGING_PROTOCOL[str(best.protocol)]


def on_changing(scenario: Scenario, best: Candidate, current: Candidate) -> Iterator[str]:
    if best is current:
        return
    members = [member.settings for member in scenario.everyone()]
    clients = {settings.client for settings in members}
    name = _strategy(best.listed[0].label)
    before = {_strategy(entry.name) for settings in members for entry in settings.assignor}
    if current.protocol == "consumer":
        before = {current.listed[0].label}
    cooperative = "cooperative-sticky"
    if best.protocol != current.protocol and current.protocol:
        yield _CHANGING_PROTOCOL[str(best.protocol)]
        if "protocol" in best.settings:
            what_if = f"--what-if protocol={best.protocol}"
            yield f"Its figures are those of a group that has moved. {what_if} plays the move."
    elif best.protocol == "consumer":
        yield "Deploy the setting once. The broker changes over when most members ask for it."
    elif "librdkafka" in clients and (cooperative in before) != (name == cooperative):
        yield (
            "librdkafka cannot list an eager and a cooperative strategy together. To switch, stop "
            "every member, and then start them with the new one."
        )
    elif name not in before:
        yield (
            "To switch a running group, deploy twice: first list the new strategy ahead of the "
            "old one, then drop the old one. See docs/guides/migrating.md."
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
    return (
        label.partition("(")[0]
        .removeprefix("kafka-python:")
        .removeprefix("java:")
        .removeprefix("broker:")
    )


def _may_join_topics(scenario: Scenario) -> bool:
    for topics in {member.topics for member in scenario.everyone()}:
        sizes = Counter(scenario.topics[t].partitions for t in topics if t in scenario.topics)
        if any(count > 1 for count in sizes.values()):
            return True
    return False
