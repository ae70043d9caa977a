"""Reads through kafka-python's connections: parses what the fetcher has brought."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from kafka import errors
from kafka.structs import TopicPartition

from assignors.clients.kafka_python.fetcher import FetchSender
from assignors.clients.kafka_python.metrics import FetchMetrics
from assignors.clients.kafka_python.network import ReaderNetwork
from assignors.clients.kafka_python.prefetched import Cursor, InvalidPositionError
from assignors.clients.kafka_python.record_batches import SLICE_BYTES, SLICE_RECORDS, Slice
from assignors.delivery.records import KAFKA_PYTHON
from assignors.runtime.reader import Chunk, Read

_LONGEST_WAIT = 3600.0


class KafkaPythonReader:
    format = KAFKA_PYTHON

    def __init__(
        self, network: ReaderNetwork, config: Mapping[str, Any], metrics: FetchMetrics | None
    ) -> None:
        # Unlike a condition, it may be used from a signal handler.
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._woken = False
        self._fetcher = FetchSender(network, config, metrics, self._ring)

    def prepare(self, topics: Collection[str]) -> None:
        with self._fetcher.lock:
            self._fetcher.expect(topics)

    def read_committed(self) -> None:
        with self._fetcher.lock:
            self._fetcher.read_committed = True

    def move(self, remove: Collection[TopicPartition], add: Mapping[TopicPartition, int]) -> None:
        fetcher = self._fetcher
        with fetcher.lock:
            for name in (*remove, *add):
                if cursor := fetcher.cursors.pop(name, None):
                    fetcher.prefetched.stop(cursor)
            for name, offset in add.items():
                fetcher.cursors[name] = Cursor(name, position=offset, offset=offset)
            fetcher.replan()

    def pause(self, partitions: Collection[TopicPartition]) -> None:
        fetcher = self._fetcher
        with fetcher.lock:
            for name in partitions:
                fetcher.prefetched.pause(fetcher.cursors[name])
            fetcher.replan()

    def resume(self, partitions: Mapping[TopicPartition, int]) -> None:
        fetcher = self._fetcher
        with fetcher.lock:
            for name in partitions:
                fetcher.prefetched.resume(fetcher.cursors[name])
            fetcher.replan()

    def read(self, seconds: float) -> Read:
        deadline = monotonic() + seconds
        while (cursor := self._next_ready()) is None and not (self._woken or self._fetcher.failure):
            if (left := deadline - monotonic()) <= 0:
                break
            with suppress(Empty):
                self._bell.get(timeout=min(left, _LONGEST_WAIT))
        self._woken = False
        chunks: dict[TopicPartition, Chunk] = {}
        count = size = 0
        while cursor is not None:
            try:
                found = self._parse(cursor)
            except (InvalidPositionError, errors.KafkaError) as error:
                if chunks:  # A caller may drop the records that come with an error.
                    break
                with self._fetcher.lock:
                    self._fetcher.prefetched.stop(cursor)
                    self._fetcher.replan()
                to_report = None if isinstance(error, InvalidPositionError) else error
                return Read([], [cursor.name], to_report)
            if found.records:
                chunks[cursor.name] = _joined(cursor.name, chunks.get(cursor.name), found)
            count, size = count + len(found.records), size + found.size
            cursor = self._next_ready() if count < SLICE_RECORDS and size < SLICE_BYTES else None
        return Read([*chunks.values()], (), self._fetcher.failure)

    def wake(self) -> None:
        self._woken = True
        self._ring()

    def log_end_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> Mapping[TopicPartition, int]:
        cursors = filter(None, map(self._fetcher.cursors.get, partitions))
        return {each.name: each.end for each in cursors if each.end >= 0 and not each.paused}

    def high_watermark(self, partition: TopicPartition) -> int | None:
        cursor = self._fetcher.cursors.get(partition)
        return cursor.high_watermark if cursor else None

    def positions(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        with self._fetcher.lock:
            cursors = filter(None, map(self._fetcher.cursors.get, partitions))
            return {each.name: each.position for each in cursors}

    def _ring(self) -> None:
        if self._bell.empty():
            self._bell.put(None)

    def _next_ready(self) -> Cursor | None:
        with self._fetcher.lock:
            return self._fetcher.prefetched.next_ready()

    def _parse(self, cursor: Cursor) -> Slice:
        """Raises the same error again until the cursor is stopped."""
        piece = cursor.pieces[0]
        if isinstance(piece.content, Exception):
            raise piece.content
        try:
            found = next(piece.content, None)
        except errors.KafkaError as error:
            cursor.pieces[0] = piece._replace(content=error)
            raise
        if found is None:  # An interrupt has ended the generator.
            raise InvalidPositionError
        cursor.position = found.position
        if found.last:
            with self._fetcher.lock:
                if self._fetcher.prefetched.finish(cursor):
                    self._fetcher.replan()
        return found


def _joined(name: TopicPartition, chunk: Chunk | None, more: Slice) -> Chunk:
    if chunk is None:
        return Chunk(name, more.records, more.size, more.rejected)
    chunk.records.extend(more.records)
    return Chunk(name, chunk.records, chunk.size + more.size, {**chunk.rejected, **more.rejected})
