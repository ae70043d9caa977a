"""Who commits and who does not, from one sample of the offsets to the next."""

from collections.abc import Iterator

from simulator.importers.snapshot import OffsetsByTopic, PartitionsByTopic, Sample
from simulator.watch.history import Delay, Stay

_MARKER = 1
"""A transaction's marker takes an offset, which a consumer may never commit."""


class CommitTracker:
    def __init__(self) -> None:
        self.latest: Sample | None = None
        self._first_ends: OffsetsByTopic = {}
        self._owners: dict[str, dict[int, Stay]] = {}
        self._waiting_since: dict[str, dict[int, int]] = {}
        self._stalls: dict[Stay, Delay] = {}

    def assign(self, owned: dict[Stay, PartitionsByTopic]) -> None:
        """A partition's new owner is not to blame for the time before."""
        before, self._owners = self._owners, {}
        for stay, partitions in owned.items():
            for topic, numbers in partitions.items():
                self._owners.setdefault(topic, {}).update(dict.fromkeys(numbers, stay))
        for topic, since in self._waiting_since.items():
            old, new = before.get(topic, {}), self._owners.get(topic, {})
            self._waiting_since[topic] = {p: ms for p, ms in since.items() if old[p] is new.get(p)}

    def forgive(self) -> None:
        """Start every clock again, after a time in which nobody could commit or be seen to."""
        self._waiting_since.clear()
        for owners in self._owners.values():
            for stay in owners.values():
                stay.waiting_ms = None

    def see(self, at_ms: int, sample: Sample) -> tuple[set[Stay], set[Stay]]:
        """The owners that have committed since the last sample, and those with records waiting."""
        before, self.latest = self.latest or sample, sample
        for topic in sample.ends.keys() - self._first_ends.keys():
            self._first_ends[topic] = sample.ends[topic]
        committed, behind = set(), set()
        for topic, owners in self._owners.items():
            old, new = before.committed.get(topic, {}), sample.committed.get(topic, {})
            ends, first = sample.ends.get(topic, {}), self._first_ends.get(topic, {})
            was, since = self._waiting_since.get(topic, {}), {}
            for number, stay in owners.items():
                offset = new.get(number)
                if moved := offset != old.get(number):
                    committed.add(stay)
                # Without a commit, only the records that came since the first look surely wait.
                read_to = first.get(number, 0) if offset is None else offset
                if ends.get(number, 0) > read_to + _MARKER:
                    behind.add(stay)
                    since[number] = at_ms if moved else was.get(number, at_ms)
            self._waiting_since[topic] = since
        return committed, behind

    def new_stalls(self, at_ms: int, patience_ms: int) -> Iterator[Delay]:
        """Members with partitions that have waited that long. Earlier ones grow as they last."""
        stalled: dict[Stay, list[tuple[int, str, int]]] = {}
        for topic, since in self._waiting_since.items():
            for number, start_ms in since.items():
                if at_ms - start_ms >= patience_ms:
                    stay = self._owners[topic][number]
                    stalled.setdefault(stay, []).append((start_ms, topic, number))
        known, self._stalls = self._stalls, {}
        for stay, waits in stalled.items():
            start_ms = min(waits)[0]
            stall = self._stalls[stay] = known.get(stay) or Delay(stay, start_ms, at_ms)
            stall.end_ms, stall.partitions = at_ms, {}
            for _, topic, number in sorted(waits, key=lambda wait: wait[1:]):
                stall.partitions.setdefault(topic, []).append(number)
            stall.reads_others = (stay.committed_ms or 0) > at_ms - patience_ms // 2
            if stay not in known:
                yield stall
