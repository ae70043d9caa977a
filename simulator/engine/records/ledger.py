"""What a group's members share about records: their database, and the trace's columns."""

from array import array

from simulator import trace
from simulator.engine import memory
from simulator.engine.cluster import ClusterState
from simulator.engine.divergence import Divergence
from simulator.engine.records.cursor import Run


class Ledger:
    def __init__(
        self,
        group: str,
        cluster: ClusterState,
        committed: dict[trace.Partition, int],
        divergence: Divergence,
        written: trace.Trace,
    ) -> None:
        self.group = group
        self.cluster = cluster
        self.divergence = divergence
        self.emit = written.events.append
        self.sent = written.sent
        self._committed = committed
        self._processed: dict[tuple[trace.Partition, int], int] = {}
        self._handled = written.handled[group]
        self._member_numbers: dict[str, trace.Column] = {}
        cluster.brokers.ledgers.append(self)

    def note_handled(self, member: str, run: Run, start_ms: float, step_ms: float) -> None:
        """The n-th record of the run, from 1, was finished at `start_ms + n * step_ms`."""
        handled = self._handled
        cursor, offset, size, records, _ = run
        if records is None:
            spans = handled.spans.setdefault(cursor.log.partition, [])
            if spans and spans[-1].goes_on_as(offset, member, start_ms, step_ms):
                spans[-1].records += size
            else:
                self.cluster.memory.spend(memory.SPAN)
                spans.append(trace.Span(offset, size, member, start_ms, step_ms))
            return
        if member not in self._member_numbers:
            self._member_numbers[member] = array("i", [len(handled.members)])
            handled.members.append(member)
        handled.member.extend(self._member_numbers[member] * size)
        handled.record.extend(records)
        handled.offset.extend(range(offset, offset + size))
        handled.at_ms.fromlist([int(start_ms + n * step_ms) for n in range(1, size + 1)])

    def last_span(self, partition: trace.Partition) -> trace.Span:
        return self._handled.spans[partition][-1]

    def processed(self, partition: trace.Partition, deletions: int) -> int:
        """The marker that effectively-once handlers keep in their database: the next offset.

        It is kept by `Log.deletions` too, since a topic that is made anew starts at 0.
        """
        return self._processed.get((partition, deletions), 0)

    def transact(self, member: str, run: Run, start_ms: float, step_ms: float) -> None:
        """As `note_handled`, for the records that are past the marker, and move the marker."""
        partition = run.cursor.log.partition
        done = max(self.processed(partition, run.deletions) - run.offset, 0)
        if done < run.size:
            self.note_handled(member, run.part(done, run.size), start_ms + done * step_ms, step_ms)
            self._processed[partition, run.deletions] = run.offset + run.size
            self.divergence.progressed = True

    def on_truncation(self, partition: trace.Partition, length: int, *, deleted: bool) -> None:
        # Leader epochs let a consumer find where the log was cut. Its database knows of none.
        if deleted:
            self._committed.pop(partition, None)
        elif partition in self._committed:
            self._committed[partition] = min(self._committed[partition], length)
