"""Who commits and who does not, from one sample of the offsets to the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from simulator.diagnosis.recorder import RecordedMember
from simulator.importers.snapshot import OffsetsByTopic, PartitionsByTopic, Sample

_MARKER = 1
"""A transaction's marker takes an offset, which a consumer may never commit."""


@dataclass(slots=True)
class CommitStall:
    member: RecordedMember
    since_ms: int
    until_ms: int
    partitions: PartitionsByTopic = field(default_factory=dict)
    reads_others: bool = False


class CommitTracker:
    def __init__(self) -> None:
        self.latest: Sample | None = None
        self.committed_ms: dict[RecordedMember, int] = {}
        self.waiting_ms: dict[RecordedMember, int] = {}
        """Since when records have waited for a member, with no commit of any of its partitions."""
        self._first_ends: OffsetsByTopic = {}
        self._owners: dict[str, dict[int, RecordedMember]] = {}
        self._waiting_since: dict[str, dict[int, int]] = {}
        self._behind: set[RecordedMember] = set()
        self._stalls: dict[RecordedMember, CommitStall] = {}

    def assign(self, members: Iterable[RecordedMember]) -> None:
        """A partition's new owner is not to blame for the time before."""
        before, self._owners = self._owners, {}
        for member in members:
            for topic, numbers in member.seen.owns.items():
                self._owners.setdefault(topic, {}).update(dict.fromkeys(numbers, member))
        for topic, since in self._waiting_since.items():
            old, new = before.get(topic, {}), self._owners.get(topic, {})
            self._waiting_since[topic] = {p: ms for p, ms in since.items() if old[p] is new.get(p)}

    def restart_clocks(self) -> None:
        """After a time in which nobody could commit, or be seen to."""
        self._waiting_since.clear()
        self.waiting_ms.clear()

    def see(self, at_ms: int, sample: Sample) -> set[RecordedMember]:
        """The owners that have committed since the last sample."""
        before, self.latest = self.latest or sample, sample
        for topic in sample.log_ends.keys() - self._first_ends.keys():
            self._first_ends[topic] = sample.log_ends[topic]
        committed, self._behind = set(), set()
        for topic, owners in self._owners.items():
            old, new = before.committed.get(topic, {}), sample.committed.get(topic, {})
            ends, first = sample.log_ends.get(topic, {}), self._first_ends.get(topic, {})
            was, since = self._waiting_since.get(topic, {}), {}
            for number, member in owners.items():
                offset = new.get(number)
                if moved := offset != old.get(number):
                    committed.add(member)
                # Without a commit, only the records that came since the first sample surely wait.
                read_to = first.get(number, 0) if offset is None else offset
                if ends.get(number, 0) > read_to + _MARKER:
                    self._behind.add(member)
                    since[number] = at_ms if moved else was.get(number, at_ms)
            self._waiting_since[topic] = since
        return committed

    def update_waits(self, at_ms: int, committed: set[RecordedMember]) -> None:
        """Apart from `see`, because a departure is judged by the wait before its last commit."""
        waiting = self.waiting_ms
        self.waiting_ms = {
            member: at_ms if member in committed else waiting.get(member, at_ms)
            for member in self._behind
        }

    def new_stalls(self, at_ms: int, patience_ms: int) -> Iterator[CommitStall]:
        """Members with partitions that have waited that long. Earlier ones grow as they last."""
        stalled: dict[RecordedMember, list[tuple[int, str, int]]] = {}
        for topic, since in self._waiting_since.items():
            for number, since_ms in since.items():
                if at_ms - since_ms >= patience_ms:
                    member = self._owners[topic][number]
                    stalled.setdefault(member, []).append((since_ms, topic, number))
        known, self._stalls = self._stalls, {}
        for member, waits in stalled.items():
            stall = self._stalls[member] = known.get(member) or CommitStall(
                member, min(waits)[0], at_ms
            )
            stall.until_ms, stall.partitions = at_ms, {}
            for _, topic, number in sorted(waits, key=lambda wait: wait[1:]):
                stall.partitions.setdefault(topic, []).append(number)
            stall.reads_others = self.committed_ms.get(member, 0) > at_ms - patience_ms // 2
            if member not in known:
                yield stall
