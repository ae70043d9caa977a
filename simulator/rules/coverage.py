"""`coverage` and the `unread` hazard: a settled group reads all that it subscribes to.

A gap breaks the rule only if the leader's assignor could have filled it.
"""

from collections.abc import Iterator, Sequence

from simulator.evidence.tally import Catalogue
from simulator.rules.findings import Finding, name_partitions
from simulator.trace import (
    NOTHING,
    Assigned,
    Event,
    GenerationFormed,
    Held,
    Inherited,
    Partition,
    Partitions,
    Settled,
    Started,
    Stopped,
    Subscribed,
    TopicChanged,
)
from simulator.wording import listing

_ASSIGNOR = "generation {generation} gives it to nobody, and no member has a reason to rejoin"
_START = "the starting assignment leaves it out, and nothing has caused a rebalance"
_NEW_TOPIC = (
    "a static member returned with a new subscription, and the classic protocol stores that "
    "without a rebalance"
)
_UNWATCHED = (
    "the leader returned as a static member, and under the classic protocol kafka-python then "
    "takes itself for a follower and no longer watches the topics"
)
_INHERITED = (
    "{members} came back as a static member in the middle of a change, and the classic protocol "
    "hands such a member its old assignment without a rebalance"
)


def check(events: Sequence[Event]) -> Iterator[Finding]:
    catalogue = Catalogue()
    counts: dict[str, int] = {}
    subscriptions: dict[str, tuple[str, ...]] = {}
    held: dict[str, Partitions] = {}
    plan: Assigned | None = None
    stand_ins: set[str] = set()  # Members whose part in the latest plan another process took up.
    reported: set[Partition] = set()
    for index, event in enumerate(events):
        if type(event) is Held:
            held[event.member] = event.partitions
        elif type(event) is Assigned:
            plan = event
        elif type(event) is GenerationFormed:
            stand_ins = set(event.absent)
        elif type(event) is Settled and plan:
            topics = {topic for each in set(subscriptions.values()) for topic in each}
            wanted = catalogue.partitions({topic: counts.get(topic, 0) for topic in topics})
            gaps = wanted.difference(*held.values())
            reported &= gaps
            if fresh := gaps - reported:
                for finding in _explain(event, fresh, plan, stand_ins, events[:index]):
                    reported.update(finding.partitions)
                    yield finding
        elif type(event) is Inherited:
            stand_ins.add(event.predecessor)
        elif type(event) is Started or type(event) is Subscribed:
            subscriptions[event.member] = event.topics
        elif type(event) is Stopped:
            del subscriptions[event.member]
        elif type(event) is TopicChanged:
            counts[event.topic] = event.partitions


def _explain(
    settled: Settled,
    gaps: Partitions,
    plan: Assigned,
    stand_ins: set[str],
    history: Sequence[Event],
) -> Iterator[Finding]:
    asked_for = {topic for share in plan.shares for topic in share.topics}
    planned = NOTHING.union(*(share.partitions for share in plan.shares))
    interrupted = NOTHING.union(
        *(share.partitions for share in plan.shares if share.member in stand_ins),
        *(e.partitions for e in history if type(e) is Held and e.member in stand_ins),
    )
    causes: dict[str, list[Partition]] = {}
    for partition in sorted(gaps):
        topic, number = partition
        if topic not in asked_for:
            cause = _NEW_TOPIC
        elif partition in interrupted:
            cause = _INHERITED
        elif partition in planned:
            continue  # Its member refused the whole assignment, which another rule reports.
        elif plan.known is None:
            cause = _START
        elif number < plan.known.get(topic, 0):
            cause = _ASSIGNOR
        elif settled.final:
            cause = _UNWATCHED
        else:
            continue  # The leader has yet to refresh its metadata.
        causes.setdefault(cause, []).append(partition)
    for cause, partitions in causes.items():
        why = cause.format(generation=plan.generation, members=listing(sorted(stand_ins)))
        yield Finding(
            "coverage" if cause is _ASSIGNOR else "unread",
            settled.at_ms,
            settled.group,
            f"the group has settled and nobody reads {name_partitions(partitions)}: {why}",
            plan.generation,
            tuple(partitions),
            hazard=cause is not _ASSIGNOR,
        )
