"""What became of a group's counted records. They are accounted for in ranges of offsets."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from simulator.trace import Event, Flow, Handled, Partition, Sent, Span, Truncated


class Repeat(NamedTuple):
    partition: Partition
    offsets: range
    first: Span
    again: Span


class Gap(NamedTuple):
    """Records that the group never handled, and never will."""

    partition: Partition
    offsets: range
    deletion: Truncated | None
    """None if they are in the log, behind the group's commit."""


class CountedAccount:
    def __init__(
        self, sent: Sent, handled: Handled, events: Sequence[Event], topics: Collection[str]
    ) -> None:
        self.owed: dict[Partition, tuple[Flow, range]] = {}
        """The offsets that the group had to handle."""
        self.firsts: dict[Partition, list[Span]] = {}
        """Each record's first handling."""
        self.repeats: list[Repeat] = []
        self.gaps: list[Gap] = []
        self.unread = 0
        flows = {topic: sent.flows[topic] for topic in sorted(sent.flows) if topic in topics}
        if not flows:
            return
        deletions = {e.partition: e for e in events if type(e) is Truncated and e.counted}
        for topic in flows:
            for number, flow in enumerate(flows[topic]):
                partition = topic, number
                if offsets := range(handled.first_offsets.get(partition, 0), flow.total):
                    self.owed[partition] = flow, offsets
                    firsts = self._separate(partition, sorted(handled.spans.get(partition, ())))
                    self.firsts[partition] = firsts
                    committed = handled.committed.get(partition, 0)
                    self._find_gaps(partition, committed, deletions.get(partition))

    def _separate(self, partition: Partition, spans: list[Span]) -> list[Span]:
        """Where spans overlap, keep the earliest, and note the others as repeats."""
        if all(a.offset + a.records <= b.offset for a, b in pairwise(spans)):
            return spans
        firsts, waiting = [], spans[::-1]
        covering: list[Span] = []
        edges = sorted({edge for s in spans for edge in (s.offset, s.offset + s.records)})
        for start, stop in pairwise(edges):
            covering = [span for span in covering if span.offset + span.records > start]
            while waiting and waiting[-1].offset == start:
                covering.append(waiting.pop())
            if covering:
                first, *others = sorted(covering, key=lambda span: span.finished_ms(start))
                began_ms = first.finished_ms(start) - first.step_ms
                firsts.append(Span(start, stop - start, first.member, began_ms, first.step_ms))
                self.repeats += (Repeat(partition, range(start, stop), first, s) for s in others)
        return firsts

    def _find_gaps(self, partition: Partition, committed: int, deletion: Truncated | None) -> None:
        _, owed = self.owed[partition]
        passed = owed.stop if deletion else committed
        start = owed.start
        for span in (*self.firsts[partition], Span(owed.stop, 0, "", 0, 0)):
            if start < span.offset:
                if lost := range(start, min(span.offset, passed)):
                    self.gaps.append(Gap(partition, lost, deletion))
                self.unread += span.offset - start - len(lost)
            start = span.offset + span.records
