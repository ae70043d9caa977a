"""`subscribed`: a member is given only partitions that exist, of topics that it asked for."""

from collections.abc import Iterator, Sequence
from functools import cache

from simulator.rules.findings import Finding, name_partitions
from simulator.trace import Assigned, Event, Partition, Partitions, TopicChanged
from simulator.wording import listing


def check(events: Sequence[Event]) -> Iterator[Finding]:
    counts: dict[str, int] = {}
    largest: dict[str, int] = {}
    every_partition = cache(lambda topic, count: frozenset((topic, n) for n in range(count)))
    for event in events:
        if type(event) is TopicChanged:
            counts[event.topic] = event.partitions
            largest[event.topic] = max(largest.get(event.topic, 0), event.partitions)
        elif type(event) is Assigned:
            audiences: dict[tuple[str, ...], set[Partition]] = {}
            for share in event.shares:
                audiences.setdefault(share.topics, set()).update(share.partitions)
            for topics, given in audiences.items():
                for topic in topics:
                    # A leader cannot tell a deleted topic from one that it has not looked up, and
                    # may be behind on one that it knows.
                    seen = (event.known or {}).get(topic)
                    count = max(seen, counts[topic]) if seen else largest.get(topic, 0)
                    given -= every_partition(topic, count)
            if any(audiences.values()):
                yield _finding(event, audiences)


def _finding(plan: Assigned, wrong_by_topics: dict[tuple[str, ...], set[Partition]]) -> Finding:
    wrong: dict[str, Partitions] = {}
    message = ""
    for share in sorted(plan.shares):
        if given := share.partitions & wrong_by_topics[share.topics]:
            wrong[share.member] = given
            foreign = [partition for partition in given if partition[0] not in share.topics]
            why = "it does not subscribe to" if foreign else "does not exist"
            message = message or (
                f"generation {plan.generation} gives {share.member} "
                f"{name_partitions(foreign or given)}, which {why}"
            )
    if len(wrong) > 1:
        message += f"; likewise {listing(list(wrong)[1:])}"
    partitions = tuple(sorted({partition for given in wrong.values() for partition in given}))
    return Finding(
        "subscribed", plan.at_ms, plan.group, message, plan.generation, partitions, tuple(wrong)
    )
