"""Our parser, judged by kafka-python's own on the same bytes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from assignors.clients.kafka_python import record_batches
from assignors.clients.kafka_python.record_batches import SLICE_BYTES, extent, slices

NAME = TopicPartition("orders", 3)
payloads = st.none() | st.binary(max_size=200)
headers = st.lists(st.tuples(st.text(max_size=5), payloads), max_size=2)
fields = st.tuples(st.integers(0, 2**45), payloads, payloads, headers)


def batch(records, base=0, codec=0, magic=2):
    builder = MemoryRecordsBuilder(magic, codec, 2**30, offset=0 if magic == 2 else base)
    for timestamp, key, value, its_headers in records:
        builder.append(timestamp, key, value, its_headers if magic == 2 else [])
    builder.close()
    data = bytes(builder.buffer())
    return base.to_bytes(8) + data[8:] if magic == 2 else data


def plain(count, base=0, value=b"v", **options):
    return batch([(1, None, value, [])] * count, base, **options)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.lists(fields, min_size=1, max_size=4),
            st.sampled_from([(0, 2), (1, 2), (2, 2), (3, 2), (4, 2), (0, 1), (0, 0)]),
        ),
        min_size=1,
        max_size=4,
    ),
    st.integers(0, 3),
    st.integers(0, 70),
)
def test_records_are_those_that_kafka_python_finds(batches, start, cut):
    data, base = b"", 0
    for records, (codec, magic) in sorted(batches, key=lambda each: each[1][1]):
        data, base = data + batch(records, base, codec, magic), base + len(records) + 2
    data += plain(9, base)[:cut]
    theirs = Fetcher.PartitionRecords(start, NAME, MemoryRecords(data))
    found = [*slices(NAME, data, start)]
    assert [record for each in found for record in each.records] == theirs.take()
    assert extent(data).next_offset == base - 2
    assert (found[-1].position, found[-1].last) == (max(base - 2, start), True)


def test_a_slice_is_bounded_by_decompressed_bytes():
    data = plain(40, value=bytes(300_000), codec=1)
    found = [*slices(NAME, data, 0)]
    assert max(each.size for each in found) < SLICE_BYTES + 300_100
    assert sum(each.size for each in found) > 40 * 300_000


def test_a_spoiled_batch_names_its_place_after_the_records_before_it():
    content = slices(NAME, plain(2) + plain(2, 2)[:-1] + b"x", 0)
    assert [record.offset for record in next(content).records] == [0, 1]
    with pytest.raises(errors.CorruptRecordError, match="CRC") as raised:
        next(content)
    assert raised.value.record_position == (*NAME, 2)


@pytest.mark.parametrize("codec", [2, 3, 4])
def test_a_missing_codec_names_the_extra(codec, monkeypatch):
    name, _, decompress = record_batches._CODECS[codec]
    monkeypatch.setitem(record_batches._CODECS, codec, (name, lambda: False, decompress))
    with pytest.raises(errors.UnsupportedCodecError, match=rf"{name}.*kafka-assignors\[codecs\]"):
        [*slices(NAME, plain(50, value=bytes(99), codec=codec), 0)]
