"""What a group's members share about records: commits, their database, and the trace's columns."""

from array import array
from collections.abc import Iterable

from simulator import trace
from simulator.engine.cluster import Cluster
from simulator.engine.divergence import Divergence


class Ledger:
    def __init__(
        self,
        group: str,
        cluster: Cluster,
        committed: dict[trace.Partition, int],
        divergence: Divergence,
        written: trace.Trace,
    ) -> None:
        self.group = group
        self.cluster = cluster
        self._committed = committed
        self.processed: dict[tuple[trace.Partition, int], int] = {}
        """The marker that effectively-once handlers keep in their database: the next offset.

        It is kept by partition and `Log.deletions`, since a topic that is made anew starts at 0.
        """
        self.divergence = divergence
        self.emit = written.events.append
        self._handled = written.handled[group]
        self._member_numbers: dict[str, trace.Column] = {}
        cluster.brokers.ledgers.append(self)

    def note_handled(
        self, member: str, offset: int, records: trace.Column, times_ms: Iterable[int]
    ) -> None:
        handled = self._handled
        if member not in self._member_numbers:
            self._member_numbers[member] = array("i", [len(handled.members)])
            handled.members.append(member)
        handled.member.extend(self._member_numbers[member] * len(records))
        handled.record.extend(records)
        handled.offset.extend(range(offset, offset + len(records)))
        handled.at_ms.extend(times_ms)

    def on_truncation(self, partition: trace.Partition, length: int, *, deleted: bool) -> None:
        # Leader epochs let a consumer find where the log was cut. Its database knows of none.
        for offsets in (self._committed, self._handled.first_offsets):
            if partition in offsets:
                offsets[partition] = min(offsets[partition], length)
        if deleted:
            self._committed.pop(partition, None)
