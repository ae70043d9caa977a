"""`subscribed`: a member is given only partitions that exist, of topics that it asked for."""

from collections.abc import Iterator, Sequence

from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.tally import Catalogue
from simulator.common.wording import listing
from simulator.trace import NOTHING, Event, MemberTarget, Partitions, TargetComputed, TopicChanged


def check(events: Sequence[Event]) -> Iterator[Finding]:
    counts: dict[str, int] = {}
    largest: dict[str, int] = {}
    catalogue = Catalogue()
    for event in events:
        if type(event) is TopicChanged:
            counts[event.topic] = event.partitions
            largest[event.topic] = max(largest.get(event.topic, 0), event.partitions)
        elif type(event) is TargetComputed and event.known is not None:
            # A leader cannot tell a deleted topic from one that it has not looked up, and may be
            # behind on one that it knows.
            seen = {topic: max(n, counts[topic]) for topic, n in event.known.items()}
            existing = catalogue.partitions(largest | seen)
            if culprits := [part for part in event.new_parts if not _is_sound(part, existing)]:
                yield _finding(event, sorted(culprits), existing)


def _is_sound(part: MemberTarget, existing: Partitions) -> bool:
    topics = {topic for topic, _ in part.partitions}
    return part.partitions <= existing and not topics.difference(part.topics)


def _finding(
    target: TargetComputed, culprits: Sequence[MemberTarget], existing: Partitions
) -> Finding:
    foreign = [frozenset(p for p in s.partitions if p[0] not in s.topics) for s in culprits]
    unreal = [part.partitions - existing for part in culprits]
    members = tuple(part.member for part in culprits)
    given = name_partitions(foreign[0] or unreal[0])
    why = "it does not subscribe to" if foreign[0] else "does not exist"
    message = f"{target.title} gives {members[0]} {given}, which {why}"
    if members[1:]:
        message += f"; likewise {listing(members[1:])}"
    partitions = tuple(sorted(NOTHING.union(*foreign, *unreal)))
    return Finding(
        "subscribed", target.at_ms, target.group, message, target.epoch, partitions, members
    )
