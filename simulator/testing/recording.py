"""Writes the trace of a `Cluster`, for the simulator's rules, metrics and page."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

from assignors.network.messages import OffsetsToCommit
from simulator import trace
from simulator.engine.clock import Clock
from simulator.result import Played, Result, assess
from simulator.scenario import resolved
from simulator.scenario.settings import ClusterSettings, Expect, Settings
from simulator.testing.brokers.log import PartitionLog, Payload
from simulator.trace import NO_KEY


class _Source:
    """One sender's records in one topic."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.records = array("i")
        self.keys: dict[bytes, int] = {}


class Recording:
    def __init__(self, clock: Clock) -> None:
        self.trace = trace.Trace()
        self.progress_ms = 0
        """When a record was last sent or handled, or a commit moved."""
        self.unordered_topics: set[str] = set()
        """A consumer keeps them in order by something other than the key."""
        self.passed_over: set[int] = set()
        """Records that effectively-once took for repeats when it first met them."""
        self.dead_letters: dict[int, BaseException] = {}
        """Each one's error, by the record's number."""
        self._clock = clock
        self._seen: dict[str, set[int]] = {}
        self._sources: dict[tuple[str, str], _Source] = {}
        self._first_positions: dict[tuple[str, trace.Partition], int] = {}

    def note(self, event: trace.Event) -> None:
        self.trace.events.append(event)

    def note_progress(self) -> None:
        self.progress_ms = self._clock.now

    def incident(
        self, kind: str, text: str, group: str | None = None, member: str | None = None
    ) -> None:
        self.note_progress()
        self.note(trace.Incident(self._clock.now, group, member, kind, text))

    def topic_changed(self, name: str, partitions: int, placement: Sequence[Sequence[int]]) -> None:
        self.note(trace.TopicChanged(self._clock.now, None, name, partitions, placement))

    def sent(self, sender: str, payload: Payload) -> int:
        """Returns the record's number."""
        sent, key = self.trace.sent, payload.key
        topic, partition = payload.partition
        if (source := self._sources.get((sender, topic))) is None:
            source = self._sources[sender, topic] = _Source(len(self._sources))
        number = len(sent.source)
        source.records.append(number)
        sent.source.append(source.number)
        sent.key.append(NO_KEY if key is None else source.keys.setdefault(key, len(source.keys)))
        sent.partition.append(partition)
        sent.at_ms.append(self._clock.now)
        self.note_progress()
        return number

    def vanished(self, log: PartitionLog, offsets: range, cause: trace.Truncation) -> None:
        if offsets:
            self.trace.sent.failed.extend(_aborted(log, offsets))
            numbers, now = log.numbers[offsets.start : offsets.stop], self._clock.now
            self.note(trace.Truncated(now, None, log.partition, offsets[0], numbers, cause, None))

    def handled_by(self, group: str) -> trace.Handled:
        if group not in self.trace.handled:
            self.trace.handled[group] = trace.Handled()
        return self.trace.handled[group]

    def committed(self, group: str, offsets: OffsetsToCommit) -> None:
        committed = self.handled_by(group).committed
        for partition, (offset, _, _) in offsets.items():
            if committed.get(partition) != offset:
                committed[partition] = offset
                self.note_progress()

    def reads_from(self, group: str, member: str, partition: trace.Partition, offset: int) -> None:
        """A group's first position is where its reset policy has put it."""
        if (group, partition) not in self._first_positions:
            self._first_positions[group, partition] = offset
            if offset:
                now, before = self._clock.now, range(offset)
                self.note(trace.Skipped(now, group, member, partition, before, "offset reset"))

    def first_seen(self, group: str, numbers: Sequence[int]) -> set[int]:
        """Those of these records that the group's table of processed records had never met."""
        seen = self._seen.setdefault(group, set())
        fresh = set(numbers) - seen
        seen |= fresh
        return fresh

    def first_position(self, group: str, partition: trace.Partition) -> int:
        return self._first_positions.get((group, partition), 0)

    def subscriptions(self) -> dict[str, tuple[str, ...]]:
        """Each group's latest."""
        kinds = trace.Started | trace.Subscribed
        return {e.group: e.topics for e in self.trace.events if isinstance(e, kinds) and e.topics}

    def result(self, logs: Mapping[str, Sequence[PartitionLog]], seed: int) -> Result:
        """It stays as it is when the cluster runs on."""
        groups = {event.group for event in self.trace.events if isinstance(event, trace.Started)}
        so_far = trace.Trace(
            [each for each in self.trace.events if each.group is None or each.group in groups],
            self._clock.now,
            self._sent(log for each in logs.values() for log in each),
            {
                topic: [array("i", log.numbers[log.start :]) for log in logs[topic]]
                for topic in logs
            },
            {topic: [log.start for log in logs[topic]] for topic in logs},
            {name: _copied(each) for name, each in self.trace.handled.items() if name in groups},
        )
        for topic in sorted(self.unordered_topics):
            note = f"The order of {topic}'s keys was not judged: a consumer has its own order_by."
            so_far.notes[note] = None
        return assess(Played(_scenario(so_far, seed), so_far, seed, None), optimum=True)

    def _sent(self, logs: Iterable[PartitionLog]) -> trace.Sent:
        sent = self.trace.sent
        sent = replace(sent, sources=[], **{name: copy(getattr(sent, name)) for name in _COLUMNS})
        for (name, topic), source in self._sources.items():
            keys = [key.decode(errors="backslashreplace") for key in source.keys]
            sent.sources.append(trace.Sender(name, topic, copy(source.records), keys=keys))
            if topic in self.unordered_topics:
                for number in source.records:
                    sent.key[number] = NO_KEY
        for log in logs:
            sent.failed.extend(_aborted(log, range(log.start, log.end())))
        return sent


_COLUMNS = ("source", "key", "partition", "at_ms", "failed")


def _aborted(log: PartitionLog, offsets: range) -> list[int]:
    return [log.numbers[offset] for offset in offsets if log.is_aborted(offset)]


def _copied(handled: trace.Handled) -> trace.Handled:
    names = "members", "member", "record", "offset", "at_ms", "committed"
    return replace(handled, **{name: copy(getattr(handled, name)) for name in names})


def _scenario(written: trace.Trace, seed: int) -> resolved.Scenario:
    """What a report needs to know besides the trace."""
    members: dict[str, dict[str, resolved.ScenarioMember]] = {name: {} for name in written.handled}
    for event in written.events:
        if isinstance(event, trace.Started):
            members[event.group][event.member] = resolved.ScenarioMember(
                event.member, event.topics, event.instance_id, Settings()
            )
    return resolved.Scenario(
        name="cluster",
        description="A service's own code, run in a simulated cluster.",
        seed=seed,
        cluster=ClusterSettings(),
        brokers={0: None},
        topics={},
        groups={name: resolved.ScenarioGroup(name, members[name], None, {}) for name in members},
        producers={},
        events=(),
        until_ms=written.end_ms,
        expect=Expect(),
        written={},
    )
