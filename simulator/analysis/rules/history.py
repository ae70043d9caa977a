"""Looking back through a group's events for the cause of what happened to a record."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from simulator.analysis.findings import clock_time
from simulator.trace import (
    NO_KEY,
    Event,
    GenerationFormed,
    Incident,
    Partition,
    Removed,
    Sent,
    Skipped,
    Started,
    TargetComputed,
    TopicChanged,
    Truncated,
)


class _Removal(NamedTuple):
    at_ms: int
    removed: bool
    """False when it is taken back."""


E = TypeVar("E", bound=Event | _Removal)


class PastEvents:
    def __init__(self, events: Sequence[Event]) -> None:
        self._starts: defaultdict[str, list[Started]] = defaultdict(list)
        self._removals: defaultdict[str, list[_Removal]] = defaultdict(list)
        self._by_member: defaultdict[str | None, list[Incident]] = defaultdict(list)
        self._by_kind: defaultdict[str, list[Incident]] = defaultdict(list)
        self._incidents: list[Incident] = []
        self._by_topic: defaultdict[str, list[Incident]] = defaultdict(list)
        self.skips: defaultdict[Partition, list[Skipped]] = defaultdict(list)
        self.truncations: defaultdict[Partition, list[Truncated]] = defaultdict(list)
        absent: Sequence[str] = ()
        for event in events:
            if type(event) is Started:
                self._starts[event.member].append(event)
            elif type(event) is Removed and event.cause != "leave":
                self._note_removal([event.member], event.at_ms, removed=True)
            elif type(event) is GenerationFormed:
                absent = event.absent
                self._note_removal(absent, event.at_ms, removed=True)
            elif type(event) is TargetComputed:
                present = {part.member for part in event.new_parts}.difference(absent)
                self._note_removal(present, event.at_ms, removed=False)
            elif type(event) is Incident:
                self._incidents.append(event)
                self._by_kind[event.kind].append(event)
                if event.kind != "join":
                    self._by_member[event.member].append(event)
            elif type(event) is TopicChanged and self._incidents:
                self._by_topic[event.topic].append(self._incidents[-1])
            elif type(event) is Skipped:
                self.skips[event.partition].append(event)
            elif type(event) is Truncated:
                self.truncations[event.partition].append(event)
        self._eras = [0, *(incident.at_ms for incident in self._incidents)]

    def _note_removal(self, members: Iterable[str], at_ms: int, *, removed: bool) -> None:
        for member in members:
            if removed or member in self._removals:
                self._removals[member].append(_Removal(at_ms, removed))

    def era(self, at_ms: int) -> int:
        """When the latest incident took place. No mode or cause changes before the next."""
        return self._eras[bisect_right(self._eras, at_ms) - 1]

    def delivery(self, member: str, at_ms: int) -> str:
        """The mode that the member promised at that time."""
        starts = self._starts[member]
        return (_latest(starts, at_ms) or starts[0]).delivery

    def was_removed(self, member: str, at_ms: int) -> bool:
        """And not yet taken back. A batch can end in the very millisecond of either."""
        changes = self._removals.get(member, ())
        states = [_latest(changes, at_ms - 1), _latest(changes, at_ms)]
        return any(state is not None and state.removed for state in states)

    def befell(self, member: str, at_ms: int) -> Incident | None:
        """What last happened to the member, or else to anybody."""
        return _latest(self._by_member[member], at_ms) or _latest(self._incidents, at_ms)

    def last(self, kind: str, at_ms: int) -> Incident | None:
        return _latest(self._by_kind[kind], at_ms)

    def resized(self, topic: str, at_ms: int) -> Incident | None:
        return _latest(self._by_topic[topic], at_ms)

    def skip_of(self, partition: Partition, offset: int) -> Skipped | None:
        return next((skip for skip in self.skips[partition] if offset in skip.offsets), None)


def _latest(events: Sequence[E], at_ms: int) -> E | None:
    index = bisect_right(events, at_ms, key=attrgetter("at_ms"))
    return events[index - 1] if index else None


def after(incident: Incident | None) -> str:
    return f", after {incident.text} at {clock_time(incident.at_ms)}" if incident else ""


def name_key(sent: Sent, record: int | None) -> str:
    if record is None:
        return "no key"
    key, texts = sent.key[record], sent.sources[sent.source[record]].keys
    return "no key" if key == NO_KEY else f"key {texts[key] if texts else key}"
