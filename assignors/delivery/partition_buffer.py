"""One partition's fetched records, lined up in lanes, and how far they are done."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from assignors.delivery.commit_metadata import MAX_UNFINISHED, Progress
from assignors.delivery.lane import ALONE, Lane
from assignors.delivery.records import Activity, Fetched, KeyAndValue, RecordFormat, Rejection

if TYPE_CHECKING:
    from assignors.delivery.partition import Partition


class BufferTotals:
    """What all of a consumer's buffers hold. The buffers keep it up to date."""

    def __init__(self) -> None:
        self.records = 0
        self.size = 0.0
        self.window = MAX_UNFINISHED
        """So many of a partition's records are in lanes at once, so that a commit can list them."""
        self.progressed: dict[Partition, None] = {}
        """The partitions whose progress may differ from their last commit."""

    def add(self, records: int, size: float) -> None:
        self.records += records
        self.size = self.size + size if self.records else 0.0

    def take_progressed(self, partition: "Partition") -> None:
        """Its progress is being committed, or it is gone."""
        self.progressed.pop(partition, None)

    def narrow_window(self, records: int) -> None:
        self.window = min(self.window, records)

    def reset(self) -> None:
        self.records, self.size = 0, 0.0


class PartitionBuffer:
    def __init__(self, partition: "Partition", form: RecordFormat, totals: BufferTotals) -> None:
        self.format = form
        self.fetched: int | None = None
        """The offset that the reader must return next. None while it is being looked up."""
        self.leader_epoch = -1
        """Of the newest record that was fetched."""
        self.lanes: dict[Hashable, Lane] = {}
        self.count = 0
        self.record_size = 0.0
        self.rejected: dict[int, Rejection] = {}
        self.originals: dict[int, KeyAndValue] = {}
        self._partition, self._totals, self._offset_of = partition, totals, form.offset
        self._overflow: deque[tuple[Hashable, Any]] = deque()
        """With their keys, the records for which the window has no room yet."""
        self._horizon = 0
        """Every record below it is done, in the buffer, or listed in `_to_fetch_again`."""
        self._to_fetch_again: list[int] = []
        self._failed_outputs: dict[int, tuple[Exception | None, int]] = {}
        """The last error and the count, until a commit covers the record."""

    @property
    def size(self) -> float:
        return self.count * self.record_size

    @property
    def in_lanes(self) -> int:
        return self.count - len(self._overflow)

    @property
    def window_is_full(self) -> bool:
        return bool(self._overflow)

    @property
    def furthest(self) -> int:
        """The offset after the newest record that this or an earlier owner has seen."""
        return max(self.fetched or 0, self._horizon)

    @property
    def has_turns(self) -> bool:
        return any(lane.turn for lane in self.lanes.values())

    def undone_below(self, log_end: int | None) -> int:
        """The lag: records that are not done, whether they are here or not."""
        return self.count + len(self._to_fetch_again) + max((log_end or 0) - self.furthest, 0)

    def original(self, record: Any) -> KeyAndValue:
        kept = self.originals.get(self._offset_of(record))
        return kept or (self.format.key(record), self.format.value(record))

    # Filling

    def add(self, fetched: Fetched) -> list[Lane]:
        """Buffer records, and return the lanes that may have got their first."""
        records, keys, offset_of = fetched.records, fetched.keys, self._offset_of
        last, size = records[-1], fetched.size / len(records)
        if offset_of(records[0]) < (fresh := self.furthest):
            owed = set(self._to_fetch_again)
            offsets = enumerate(map(offset_of, records))
            wanted = [index for index, offset in offsets if offset >= fresh or offset in owed]
            records = [records[index] for index in wanted]
            keys = keys and [keys[index] for index in wanted]
        if fetched.rejected or fetched.originals or self._failed_outputs:
            self._note_exceptions(records, fetched)
        if (epoch := self.format.leader_epoch(last)) is not None:
            self.leader_epoch = max(self.leader_epoch, epoch)
        self.skip_to(offset_of(last) + 1)
        if not records:
            return []
        self.record_size = (self.size + size * len(records)) / (self.count + len(records))
        self.count += len(records)
        self._totals.add(len(records), size * len(records))
        if keys is not None:
            self._overflow.extend(zip(keys, records, strict=True))
            return self.fill_window()
        if (lane := self.lanes.get(None)) is None:
            lane = self.lanes[None] = Lane(self._partition, None, [])
        lane.records += records
        return [lane]

    def fill_window(self) -> list[Lane]:
        """Move records into their lanes. Returns the lanes that were empty."""
        overflow, lanes, partition = self._overflow, self.lanes, self._partition
        filled: list[Lane] = []
        if ALONE in lanes and lanes[ALONE].records:
            return filled
        for _ in range(min(self._totals.window - self.in_lanes, len(overflow))):
            key, record = overflow.popleft()
            if key is ALONE and lanes:
                overflow.appendleft((key, record))
                break
            if (lane := lanes.get(key)) is None:
                lane = lanes[key] = Lane(partition, key, [record])
                filled.append(lane)
            else:
                lane.records.append(record)
            if key is ALONE:
                break
        return filled

    def skip_to(self, offset: int) -> None:
        """The reader has nothing more below `offset`."""
        assert self.fetched is not None
        self.fetched = max(self.fetched, offset)
        if self._to_fetch_again:
            del self._to_fetch_again[: bisect_left(self._to_fetch_again, offset)]
        self.note_progress()

    def single_out(self, offset: int, error: Exception | None) -> None:
        """A record's output has failed. When it is read again it has a turn of its own.

        Without an error it is only a suspect, as its batch's output has failed.
        """
        earlier, count = self._failed_outputs.get(offset, (None, 0))
        self._failed_outputs[offset] = (earlier, count) if error is None else (error, count + 1)

    def forget_committed_outputs(self, progress: Progress) -> None:
        if self._failed_outputs:
            unfinished = set(progress.unfinished)
            self._failed_outputs = {
                offset: failure
                for offset, failure in self._failed_outputs.items()
                if offset >= progress.horizon or offset in unfinished
            }

    def forget_failed_outputs(self) -> None:
        self._failed_outputs = {}

    # Emptying

    def complete(self, lane: Lane, count: int) -> None:
        """Take `count` leading records of `lane` as done."""
        records = lane.records
        if (after := self._offset_of(records[count - 1]) + 1) > self._horizon:
            self._horizon = after
        if self.rejected or self.originals:
            for offset in map(self._offset_of, records[:count]):
                self.rejected.pop(offset, None)
                self.originals.pop(offset, None)
        del records[:count]
        self.count -= count
        self._totals.add(-count, -count * self.record_size)
        self._totals.progressed[self._partition] = None

    def remove(self, lane: Lane) -> None:
        """It has neither records nor a turn."""
        del self.lanes[lane.key]

    def restart(self, progress: Progress | None, leader_epoch: int) -> None:
        """Drop what is buffered, and read on from `progress`."""
        self._drop_from(0, keep_in_hand=False)
        self.fetched, self.leader_epoch = progress and progress.offset, leader_epoch
        self._horizon = progress.horizon if progress else 0
        self._to_fetch_again = [*progress.unfinished] if progress else []

    def abandon(self) -> None:
        """Forget all records without looking at them: an interrupt may have left them anyhow."""
        self.lanes, self._overflow, self.count = {}, deque(), 0

    def trim(self, keep: int) -> bool:
        """Keep so many records, and those in hand. Says whether any must be fetched again."""
        if self.count <= keep or self.fetched is None:
            return False
        lined_up = [record for lane in self.lanes.values() for record in lane.records]
        offsets = sorted(map(self._offset_of, [*lined_up, *(each for _, each in self._overflow)]))
        dropped = self._drop_from(offsets[keep], keep_in_hand=True)
        for lane in self.lanes.values():
            if lane.records and (last := self._offset_of(lane.records[-1])) >= offsets[keep]:
                self._horizon = max(self._horizon, last + 1)
        passed = [offset for offset in map(self._offset_of, dropped) if offset < self._horizon]
        self._to_fetch_again = sorted([*self._to_fetch_again, *passed])
        self.fetched = min([self.fetched, *map(self._offset_of, dropped)])
        return bool(dropped)

    def cut_back(self, end: int) -> None:
        """Forget everything from `end` on, whether it is done or not.

        The leader epoch stays, for a second cut before the next record is read.
        """
        assert self.fetched is not None
        self._drop_from(end, keep_in_hand=False)
        self.fetched, self._horizon = min(self.fetched, end), min(self._horizon, end)
        del self._to_fetch_again[bisect_left(self._to_fetch_again, end) :]
        self.forget_failed_outputs()

    # Progress

    def note_progress(self) -> None:
        self._totals.progressed[self._partition] = None

    def progress(self, ahead: Callable[[Lane], int] | None = None) -> Progress | None:
        """What is done. `ahead` says how many more of a lane's records count as done."""
        if self.fetched is None:
            return None
        offset_of, horizon = self._offset_of, self._horizon
        rests = []
        for lane in self.lanes.values():
            if done := ahead(lane) if ahead else 0:
                horizon = max(horizon, offset_of(lane.records[done - 1]) + 1)
            if done < len(lane.records):
                rests.append((lane.records, done))
        unfinished = [*self._to_fetch_again]
        lowest = max(self.fetched, horizon)
        for records, done in rests:
            lowest = min(lowest, first := offset_of(records[done]))
            if first < horizon:
                end = bisect_left(records, horizon, done, key=offset_of)
                unfinished += map(offset_of, records[done:end])
        for _, record in self._overflow:
            lowest = min(lowest, offset := offset_of(record))
            if offset >= horizon:
                break
            unfinished.append(offset)
        return Progress(horizon, sorted(unfinished)) if unfinished else Progress(lowest)

    def _note_exceptions(self, records: list[Any], fetched: Fetched) -> None:
        for record in records:
            offset = self._offset_of(record)
            if offset in fetched.originals:
                self.originals[offset] = fetched.originals[offset]
            if offset in fetched.rejected:
                self.rejected[offset] = fetched.rejected[offset]
            elif offset in self._failed_outputs:
                error, count = self._failed_outputs[offset]
                self.rejected[offset] = Rejection(record, Activity.SENDING, error, count)

    def _drop_from(self, cut: int, *, keep_in_hand: bool) -> list[Any]:
        offset_of, dropped = self._offset_of, []
        for lane in [*self.lanes.values()]:
            kept = bisect_left(lane.records, cut, key=offset_of)
            if keep_in_hand:
                kept = max(kept, lane.in_hand)
            if kept < len(lane.records):
                dropped += lane.records[kept:]
                lane.keep(kept)
            if not (kept or lane.turn):
                self.remove(lane)
        while self._overflow and offset_of(self._overflow[-1][1]) >= cut:
            dropped.append(self._overflow.pop()[1])
        if self.rejected or self.originals:
            gone = set(map(offset_of, dropped))
            self.rejected = {at: each for at, each in self.rejected.items() if at not in gone}
            # A new dictionary: a worker may still need the old one, for its record in hand.
            self.originals = {at: each for at, each in self.originals.items() if at not in gone}
        self.count -= len(dropped)
        self._totals.add(-len(dropped), -len(dropped) * self.record_size)
        self.note_progress()
        return dropped
