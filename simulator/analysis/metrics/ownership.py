"""Generations, moves, paused partition-time and balance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from simulator.analysis.tally import Tally
from simulator.trace import (
    NOTHING,
    AssignorFailed,
    Diverged,
    Event,
    GenerationFormed,
    Held,
    Partition,
    Partitions,
    Paused,
    Resumed,
    Started,
    Stopped,
    Subscribed,
    TargetComputed,
    TopicChanged,
    by_topic,
)


@dataclass(frozen=True, slots=True)
class Balance:
    """The fewest and the most partitions that a member holds at the end."""

    fewest: int
    most: int


class OwnershipMetrics:
    """One pass over a group's events."""

    def __init__(self, events: Sequence[Event], end_ms: int) -> None:
        self.generations = self.moves = self.paused_partition_ms = 0
        self._held: dict[str, Partitions] = {}
        self._last_holder: dict[Partition, str] = {}
        self._paused: set[str] = set()
        self._reading = Tally()
        self._counts: dict[str, int] = {}
        self._subscriptions: dict[str, tuple[str, ...]] = {}
        self._subscribers: Counter[str] = Counter()
        self._wanted: set[Partition] = set()
        self._strays: set[Partition] = set()  # Read, although no longer wanted.
        self._since_ms: int | None = None
        # A member that will be back still wants its topics, or a restart would cost nothing.
        self._last_starts = {e.member: i for i, e in enumerate(events) if type(e) is Started}

        for index, event in enumerate(events):
            self._pass_time(event.at_ms)
            if type(event) is AssignorFailed or type(event) is Diverged:
                return
            self._follow(event, index)
        self._pass_time(end_ms)

    def _pass_time(self, to_ms: int) -> None:
        """Paused time counts from the first target on."""
        if self._since_ms is not None:
            unread = len(self._wanted) - len(self._reading.taken) + len(self._strays)
            self.paused_partition_ms += unread * (to_ms - self._since_ms)
            self._since_ms = to_ms

    def _on_held(self, member: str, partitions: Partitions) -> None:
        for partition in partitions - self._held.get(member, NOTHING):
            if self._last_holder.setdefault(partition, member) != member:
                self._last_holder[partition] = member
                self.moves += 1
        self._held[member] = partitions
        if member not in self._paused:
            self._read(member, partitions)

    def _read(self, member: str, partitions: Partitions) -> None:
        before = self._reading.by_member.get(member, NOTHING)
        self._reading.put(member, partitions)
        self._strays -= before - self._reading.taken
        self._strays |= partitions - self._wanted

    def _follow(self, event: Event, index: int) -> None:
        if type(event) is Held:
            self._on_held(event.member, event.partitions)
        elif type(event) is Paused:
            self._paused.add(event.member)
            self._read(event.member, NOTHING)
        elif type(event) is Resumed:
            self._paused.discard(event.member)
            self._read(event.member, self._held.get(event.member, NOTHING))
        elif type(event) is GenerationFormed:
            self.generations += 1
        elif type(event) is TargetComputed:
            if event.leader is None and event.known is not None:  # The broker has computed it.
                self.generations += 1
            self._since_ms = event.at_ms
        elif type(event) is Started or type(event) is Subscribed:
            self._held.setdefault(event.member, NOTHING)
            self._subscribe(event.member, event.topics)
        elif type(event) is Stopped:
            del self._held[event.member]
            if self._last_starts[event.member] < index:
                self._subscribe(event.member, ())
        elif type(event) is TopicChanged:
            self._want(event.topic, False)
            self._counts[event.topic] = event.partitions
            self._want(event.topic, self._subscribers[event.topic] > 0)

    def _subscribe(self, member: str, topics: tuple[str, ...]) -> None:
        before = self._subscriptions.get(member, ())
        self._subscriptions[member] = topics
        for topic in topics:
            self._subscribers[topic] += 1
            if self._subscribers[topic] == 1:
                self._want(topic, True)
        for topic in before:
            self._subscribers[topic] -= 1
            if not self._subscribers[topic]:
                self._want(topic, False)

    def _want(self, topic: str, wanted: bool) -> None:
        partitions = {(topic, number) for number in range(self._counts.get(topic, 0))}
        if wanted:
            self._wanted |= partitions
            self._strays -= partitions
        else:
            self._wanted -= partitions
            self._strays |= partitions & self._reading.taken

    def final(self) -> dict[str, dict[str, list[int]]]:
        return {member: by_topic(held) for member, held in sorted(self._held.items())}

    def balance(self) -> Balance:
        counts = [len(held) for held in self._held.values()]
        return Balance(min(counts, default=0), max(counts, default=0))
