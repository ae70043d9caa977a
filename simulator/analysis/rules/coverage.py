"""`coverage` and the `unread` hazard: a settled group reads all that it subscribes to.

A gap breaks the rule only if the leader's assignor could have filled it.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from simulator.analysis.findings import Finding, name_partitions
from simulator.analysis.tally import Catalogue, Tally
from simulator.common.wording import listing
from simulator.trace import (
    NOTHING,
    AssignorFailed,
    Diverged,
    Event,
    GenerationFormed,
    GroupConverted,
    GroupEpochRaised,
    Held,
    Inherited,
    Partition,
    Partitions,
    Settled,
    Started,
    Stopped,
    Subscribed,
    TargetComputed,
    TopicChanged,
)

_ASSIGNOR = "{target} gives it to nobody, and no member has a reason to rejoin"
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
_ONLY_CLASSIC = (
    "only classic members are left, the migration policy keeps the group on the consumer protocol, "
    "and their heartbeats do not make the broker compute a new target"
)
_CONVERTED = "the group changed its protocol in the middle of a rebalance, which was then forgotten"


def check(events: Sequence[Event]) -> Iterator[Finding]:
    readers = _Readers()
    target: TargetComputed | None = None
    stand_ins: set[str] = set()  # Members whose part in the latest target another process took up.
    reported: set[Partition] = set()
    converted: GroupConverted | None = None
    for index, event in enumerate(events):
        if type(event) is Held:
            readers.held[event.member] = event.partitions
        elif type(event) is TargetComputed:
            target = event
        elif type(event) is GenerationFormed:
            stand_ins = set(event.absent)
        elif type(event) is Settled and target:
            gaps = readers.gaps()
            reported &= gaps
            if fresh := gaps - reported:
                if target.leader is None:
                    findings = _explain_broker(event, fresh, target, converted)
                else:
                    findings = _explain(event, fresh, target, stand_ins, events[:index])
                for finding in findings:
                    reported.update(finding.partitions)
                    yield finding
        elif type(event) is Inherited:
            stand_ins.add(event.predecessor)
        elif type(event) is Started or type(event) is Subscribed:
            readers.topics[event.member] = event.topics
        elif type(event) is Stopped:
            readers.topics[event.member] = ()
        elif type(event) is TopicChanged:
            readers.resize(event.topic, event.partitions)
        elif type(event) is GroupConverted:
            converted = event
        elif type(event) is AssignorFailed or type(event) is Diverged:
            return
    # Under the consumer protocol, a group can also come to rest short of its target.
    if target and target.leader is None and type(events[-1]) is not Settled:
        downgraded = converted and converted.protocol == "classic"
        if (downgraded or _outdated(events, target)) and (gaps := readers.gaps() - reported):
            cause = _CONVERTED if downgraded else _ONLY_CLASSIC
            yield _finding(events[-1].at_ms, target, cause, sorted(gaps))


def _outdated(events: Sequence[Event], target: TargetComputed) -> bool:
    raised = (event.epoch for event in reversed(events) if type(event) is GroupEpochRaised)
    return next(raised, 0) > target.epoch


class _Readers:
    """What members want and hold. A new count costs only as much as has changed since the last."""

    def __init__(self) -> None:
        self.held: dict[str, Partitions] = {}
        self.topics: dict[str, tuple[str, ...]] = {}
        """Both have only the members that have changed since the last count."""
        self._catalogue = Catalogue()
        self._counts: dict[str, int] = {}
        self._topics: dict[str, tuple[str, ...]] = {}
        self._subscriptions: Counter[tuple[str, ...]] = Counter()
        self._held = Tally()
        self._wanted: Partitions | None = None
        self._gaps = NOTHING

    def resize(self, topic: str, partitions: int) -> None:
        self._counts[topic], self._wanted = partitions, None

    def gaps(self) -> Partitions:
        subscriptions, released = self._subscriptions, set(self._gaps)
        moved = {}
        for member, held in self.held.items():
            if held != (held_before := self._held.by_member.get(member, NOTHING)):
                released |= held_before
                self._held.put(member, NOTHING)  # First, or each move would look like sharing.
                moved[member] = held
        for member, held in moved.items():
            self._held.put(member, held)
        for member, topics in self.topics.items():
            if topics != (before := self._topics.get(member, ())):
                self._topics[member] = topics
                subscriptions[before] -= 1
                subscriptions[topics] += 1
                last_has_gone = before and not subscriptions[before]
                first_has_come = topics and subscriptions[topics] == 1
                if last_has_gone or first_has_come:
                    self._wanted = None
        self.held.clear()
        self.topics.clear()
        if self._wanted is None:
            read = {t for each, members in subscriptions.items() if members > 0 for t in each}
            self._wanted = self._catalogue.partitions({t: self._counts.get(t, 0) for t in read})
            self._gaps = self._wanted - self._held.taken
        else:
            self._gaps = self._wanted & (released - self._held.taken)
        return self._gaps


def _explain(
    settled: Settled,
    gaps: Partitions,
    target: TargetComputed,
    stand_ins: set[str],
    history: Sequence[Event],
) -> Iterator[Finding]:
    asked_for = {topic for part in target.assignments for topic in part.topics}
    planned = NOTHING.union(*(part.partitions for part in target.assignments))
    interrupted = NOTHING.union(
        *(part.partitions for part in target.assignments if part.member in stand_ins),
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
        elif target.known is None:
            cause = _START
        elif number < target.known.get(topic, 0):
            cause = _ASSIGNOR
        elif settled.final:
            cause = _UNWATCHED
        else:
            continue  # The leader has yet to refresh its metadata.
        causes.setdefault(cause, []).append(partition)
    for cause, partitions in causes.items():
        yield _finding(settled.at_ms, target, cause, partitions, stand_ins)


def _explain_broker(
    settled: Settled, gaps: Partitions, target: TargetComputed, converted: GroupConverted | None
) -> Iterator[Finding]:
    causes: dict[str, list[Partition]] = {}
    for partition in sorted(gaps):
        topic, number = partition
        if target.known is None:
            cause = _CONVERTED if converted else _START
        elif number < target.known.get(topic, 0):
            cause = _ASSIGNOR
        elif settled.final:
            cause = _CONVERTED if converted and converted.protocol == "classic" else _ONLY_CLASSIC
        else:
            continue  # The next heartbeat brings a new target.
        causes.setdefault(cause, []).append(partition)
    for cause, partitions in causes.items():
        yield _finding(settled.at_ms, target, cause, partitions)


def _finding(
    at_ms: int,
    target: TargetComputed,
    cause: str,
    partitions: Sequence[Partition],
    stand_ins: Collection[str] = (),
) -> Finding:
    why = cause.format(target=target.title, members=listing(sorted(stand_ins)))
    return Finding(
        "coverage" if cause is _ASSIGNOR else "unread",
        at_ms,
        target.group,
        f"the group has settled and nobody reads {name_partitions(partitions)}: {why}",
        target.epoch,
        tuple(partitions),
        hazard=cause is not _ASSIGNOR,
    )
