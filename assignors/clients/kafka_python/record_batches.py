"""Turns a fetch's bytes into kafka-python's `ConsumerRecord`s, a bounded slice at a time.

kafka-python's parser cannot be stopped by size, and gives up at a header name that is not UTF-8.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from kafka import codec, errors
from kafka.consumer.fetcher import ConsumerRecord
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c
from kafka.structs import TopicPartition

from assignors.delivery.records import RecordPosition, locate

SLICE_RECORDS, SLICE_BYTES = 2_000, 2**20

_FRAME = struct.Struct(">qiib")  # Offset, length, leader epoch, magic.
_HEADER = struct.Struct(">qiibIhiqqqhii")
_BEFORE_LENGTH_COUNTS, _BEFORE_CRC_COVERS = 12, 21
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_ABORT = b"\0\0"
_CODECS: dict[int, tuple[str, Callable[[], bool], Callable[[bytes], bytes]]] = {
    1: ("gzip", codec.has_gzip, codec.gzip_decode),
    2: ("snappy", codec.has_snappy, codec.snappy_decode),
    3: ("lz4", codec.has_lz4, codec.lz4_decode),
    4: ("zstd", codec.has_zstd, codec.zstd_decode),
}


class _Header(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    records: int


class Extent(NamedTuple):
    """What the batches' headers say, which is enough to send the next fetch."""

    next_offset: int
    leader_epoch: int
    records: int


class Slice(NamedTuple):
    records: list[Any]
    size: int
    rejected: dict[int, Exception]
    position: int
    last: bool = False


def extent(data: bytes) -> Extent | None:
    """None without a whole batch."""
    next_offset, epoch, count = None, -1, 0
    for start, _, magic in _frames(data):
        if magic < 2:
            next_offset, count = _FRAME.unpack_from(data, start)[0] + 1, count + 1
        else:
            base, _, epoch, _, _, _, delta, *_, records = _HEADER.unpack_from(data, start)
            next_offset, count = base + delta + 1, count + records
    return None if next_offset is None else Extent(next_offset, epoch, count)


def slices(
    name: TopicPartition,
    data: bytes,
    offset: int,
    aborted: Iterable[tuple[int, int]] = (),
    *,
    check_crcs: bool = True,
) -> Iterator[Slice]:
    """The records from `offset` on, without those of the `aborted` (first offset, producer id).

    A batch that cannot be read raises, with its `record_position`, after all that came before it.
    """
    records: list[Any] = []
    rejected: dict[int, Exception] = {}
    size, transactions = 0, _AbortedTransactions(aborted)
    try:
        for start, end, magic in _frames(data):
            if magic < 2:
                found, after = _legacy_records(name, data[start:end], check_crcs), 0
            else:
                header = _Header._make(_HEADER.unpack_from(data, start))
                checked = memoryview(data)[start + _BEFORE_CRC_COVERS : end]
                if check_crcs and calc_crc32c(checked) != header.crc:
                    raise errors.CorruptRecordError("a record batch failed its CRC check")
                found = _records(name, header, data[start + _HEADER.size : end], rejected)
                after = header.base_offset + header.last_offset_delta + 1
                if header.attributes & (_TRANSACTIONAL | _CONTROL):
                    found = transactions.visible(header, found)
            for record, length in found:
                if record.offset >= offset:
                    records.append(record)
                    offset, size = record.offset + 1, size + length
                    if size >= SLICE_BYTES or len(records) >= SLICE_RECORDS:
                        yield _slice(records, size, rejected, offset)
                        records, size = [], 0
            offset = max(offset, after)
    except Exception as error:
        yield _slice(records, size, rejected, offset)
        if not isinstance(error, errors.KafkaError):
            error = errors.CorruptRecordError(error)
        locate(error, RecordPosition(*name, offset), "reading")
        raise error from None
    yield _slice(records, size, rejected, offset)._replace(last=True)


def _slice(records: list[Any], size: int, rejected: dict[int, Exception], position: int) -> Slice:
    own = {}
    if rejected:
        own = {each.offset: rejected[each.offset] for each in records if each.offset in rejected}
    return Slice(records, size, own, position)


class _AbortedTransactions:
    def __init__(self, aborted: Iterable[tuple[int, int]]) -> None:
        self._ahead = sorted(aborted, reverse=True)
        self._producers: set[int] = set()

    def visible(self, header: _Header, records: Iterator[Any]) -> Iterator[Any]:
        last_offset = header.base_offset + header.last_offset_delta
        while self._ahead and self._ahead[-1][0] <= last_offset:
            self._producers.add(self._ahead.pop()[1])
        if header.attributes & _CONTROL:
            if any(marker.key[2:4] == _ABORT for marker, _ in records):
                self._producers.discard(header.producer_id)
            return iter(())
        return iter(()) if header.producer_id in self._producers else records


def _frames(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The start, end and magic of each whole batch. The broker may cut the last one short."""
    start = 0
    while start + _FRAME.size <= len(data):
        _, length, _, magic = _FRAME.unpack_from(data, start)
        end = start + _BEFORE_LENGTH_COUNTS + length
        if not start + (_FRAME.size if magic < 2 else _HEADER.size) <= end <= len(data):
            return
        yield start, end, magic
        start = end


def _records(
    name: TopicPartition, header: _Header, body: bytes, rejected: dict[int, Exception]
) -> Iterator[tuple[Any, int]]:
    """Each with its bytes."""
    if header.attributes & _CODEC:
        body = _decompressor(header.attributes & _CODEC)(body)
    topic, number = name
    base, epoch, first_timestamp = header.base_offset, header.leader_epoch, header.first_timestamp
    appended = 1 if header.attributes & _LOG_APPEND_TIME else 0
    at = 0
    for _ in range(header.records):
        length, at = _varint(body, at)
        end = at + length
        delay, at = _varint(body, at + 1)
        delta, at = _varint(body, at)
        key_size, at = _varint(body, at)
        key = value = None
        if key_size >= 0:
            key, at = body[at : at + key_size], at + key_size
        value_size, at = _varint(body, at)
        if value_size >= 0:
            value, at = body[at : at + value_size], at + value_size
        if body[at]:
            headers, header_size, error, at = _headers(body, at)
            if error:
                rejected[base + delta] = error
        else:
            headers, header_size, at = [], -1, at + 1
        if at != end:
            raise errors.CorruptRecordError("a record is not as long as it says")
        timestamp = header.max_timestamp if appended else first_timestamp + delay
        fields = (
            topic, number, epoch, base + delta, timestamp, appended, key, value, headers,
            None, key_size, value_size, header_size,
        )  # fmt: skip
        yield ConsumerRecord._make(fields), length
    if at != len(body):
        raise errors.CorruptRecordError("a record batch is not as long as it says")


def _headers(body: bytes, at: int) -> tuple[list[Any], int, Exception | None, int]:
    headers, size, error = [], 0, None
    count, at = _varint(body, at)
    for _ in range(count):
        name_size, at = _varint(body, at)
        if name_size < 0:
            raise errors.CorruptRecordError("a header has no name")
        raw = body[at : at + name_size]
        try:
            name = raw.decode()
        except UnicodeDecodeError:
            name = raw.decode(errors="backslashreplace")
            error = errors.CorruptRecordError("the name of a header is not UTF-8")
        value_size, at = _varint(body, at + name_size)
        value = None
        if value_size >= 0:
            value, at, size = body[at : at + value_size], at + value_size, size + value_size
        headers.append((name, value))
        size += name_size
    return headers, size, error, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A zigzag integer, and where it ends."""
    value = byte = data[at]
    if byte > 0x7F:
        value, shift = value & 0x7F, 7
        while byte > 0x7F:
            at += 1
            byte = data[at]
            value |= (byte & 0x7F) << shift
            shift += 7
    return (value >> 1) ^ -(value & 1), at + 1


def _legacy_records(
    name: TopicPartition, data: bytes, check_crcs: bool
) -> Iterator[tuple[Any, int]]:
    """The formats from before Kafka 0.11, which a long-lived log may still hold."""
    batch: Any = LegacyRecordBatch(memoryview(data), _FRAME.unpack_from(data)[3])
    if check_crcs and not batch.validate_crc():
        raise errors.CorruptRecordError("a record failed its CRC check")
    if batch.compression_type:
        _decompressor(batch.compression_type)
    for each in batch:
        sizes = [-1 if field is None else len(field) for field in (each.key, each.value)]
        stamped = each.offset, each.timestamp, each.timestamp_type
        fields = (*name, -1, *stamped, each.key, each.value, [*each.headers], each.checksum)
        yield ConsumerRecord._make((*fields, *sizes, -1)), each.size_in_bytes


def _decompressor(number: int) -> Callable[[bytes], bytes]:
    if number not in _CODECS:
        raise errors.UnsupportedCodecError(f"compression type {number} is unknown")
    name, installed, decompress = _CODECS[number]
    if not installed():
        raise errors.UnsupportedCodecError(
            f"these records are compressed with {name}: pip install 'kafka-assignors[codecs]'"
        )
    return decompress
