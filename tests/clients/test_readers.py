"""Each client's reader alone, on a real broker."""

import logging
import threading
import time

import confluent_kafka
import pytest
from kafka import KafkaProducer, TopicPartition, errors

from tests.support.broker import unique

kafka_python = pytest.mark.parametrize("client", ["kafka-python"])


class Reading:
    """Keeps all that a reader returns."""

    def __init__(self, reader, *partitions):
        self.reader, self.chunks, self.invalid, self.errors = reader, [], set(), []
        reader.move([], dict.fromkeys(partitions, 0))

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, (self.invalid, self.errors)
            chunks, invalid, error = self.reader.read(0.05)
            self.chunks += chunks
            self.invalid.update(invalid)
            self.errors += filter(None, [error])

    def during(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def offsets(self, partition):
        own = [chunk.records for chunk in self.chunks if chunk.partition == partition]
        return [self.reader.format.offset(record) for records in own for record in records]

    def expect(self, partition, offsets):
        self.until(lambda: len(self.offsets(partition)) >= len(offsets))
        assert self.offsets(partition) == [*offsets]


def new_partitions(broker, count):
    topic = broker.create_topic(count)
    return [TopicPartition(topic, number) for number in range(count)]


def send(producer, partition, count, value=b"v", **fields):
    for _ in range(count):
        producer.produce(partition.topic, value, partition=partition.partition, **fields)
    assert producer.flush(60) == 0


def test_a_read_is_bounded_and_counts_keys_headers_and_decompressed_bytes(broker, open_reader):
    (partition,) = new_partitions(broker, 1)
    settings = {"bootstrap.servers": broker.bootstrap, "compression.type": "gzip"}
    with confluent_kafka.Producer(settings) as producer:
        send(
            producer, partition, 400, bytes(20_000), key=bytes(20_000), headers={"h": bytes(20_000)}
        )
    reading = Reading(open_reader(broker.bootstrap), partition)
    reading.expect(partition, range(400))
    assert sum(chunk.size for chunk in reading.chunks) == pytest.approx(400 * 60_000, rel=0.01)
    assert max(chunk.size for chunk in reading.chunks) < 2.2 * 2**20


def test_ends_and_positions_follow_transactions(broker, open_reader):
    (partition,) = new_partitions(broker, 1)
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("id")}
    producer = confluent_kafka.Producer(settings)
    producer.init_transactions(60)
    for end in (producer.commit_transaction, producer.abort_transaction, lambda: None):
        producer.begin_transaction()
        send(producer, partition, 2)
        end()
    reader = open_reader(broker.bootstrap, isolation_level="read_committed")
    reading = Reading(reader, partition)

    def stands_at(offset):
        both = reader.positions([partition]), reader.log_end_offsets([partition])
        return both == ({partition: offset},) * 2

    reading.until(lambda: stands_at(6))  # The open transaction ends at 8.
    assert reading.offsets(partition) == [0, 1]
    reader.move([partition], {partition: 2})
    assert not stands_at(6)
    reading.until(lambda: stands_at(6))  # With no record to read.
    producer.commit_transaction()
    reading.until(lambda: stands_at(9))
    assert reading.offsets(partition) == [0, 1, 6, 7]


def test_the_end_of_a_backlog_is_known_from_its_first_fetch(broker, producer, open_reader):
    (partition,) = new_partitions(broker, 1)
    send(producer, partition, 5000)
    reading = Reading(open_reader(broker.bootstrap), partition)
    reading.until(lambda: reading.chunks)
    assert reading.reader.log_end_offsets([partition]) == {partition: 5000}


def test_pauses_and_moves_in_a_backlog_lose_and_repeat_nothing(broker, producer, open_reader):
    one, other = new_partitions(broker, 2)
    for _ in range(12):
        send(producer, one, 100, bytes(3000))
    reader = open_reader(broker.bootstrap, max_partition_fetch_bytes=400_000)
    reading = Reading(reader, one, other)
    for round_ in range(3):
        before = len(reading.offsets(one))
        reading.until(lambda before=before: len(reading.offsets(one)) > min(before, 1199))
        reader.pause([one])
        held = len(reading.offsets(one))
        send(producer, other, 1)
        reading.expect(other, range(round_ + 1))
        assert len(reading.offsets(one)) == held
        reader.resume({one: held})
    reading.expect(one, range(1200))
    reader.move([one], {one: 1198})
    reading.expect(one, [*range(1200), 1198, 1199])


def test_an_offset_that_is_not_in_the_log_is_reported(broker, open_reader):
    (partition,) = new_partitions(broker, 1)
    reading = Reading(open_reader(broker.bootstrap))
    reading.reader.move([], {partition: 7})
    reading.until(lambda: reading.invalid)
    assert (reading.invalid, reading.errors) == ({partition}, [])


def test_wake_ends_a_read(broker, open_reader):
    reader = open_reader(broker.bootstrap)
    threading.Timer(0.1, reader.wake).start()
    assert reader.read(3600).chunks == []
    reader.wake()
    assert reader.read(3600).chunks == []


class Latin1(str):
    """A header name as a C or Go producer may send it."""

    def encode(self, *_):
        return str.encode(self, "latin-1")


def test_a_header_name_that_is_not_utf_8_costs_no_other_record(broker, client, open_reader):
    (partition,) = new_partitions(broker, 1)
    with KafkaProducer(bootstrap_servers=broker.bootstrap) as producer:
        for headers in ([(Latin1("gr\xf6\xdfe"), b"1"), ("fine", b"2")], []):
            producer.send(partition.topic, b"event", headers=headers).get(60)
    reading = Reading(open_reader(broker.bootstrap), partition)
    reading.expect(partition, [0, 1])
    first = reading.chunks[0]
    if client == "confluent":
        assert first.records[0].headers() == [("\ufffd", b"1"), ("fine", b"2")]
    else:
        assert first.records[0].headers == [(r"gr\xf6\xdfe", b"1"), ("fine", b"2")]
        assert [*first.rejected] == [0]


@kafka_python
def test_a_new_partition_does_not_wait_for_the_long_poll_of_others(
    proxy, broker, producer, open_reader
):
    (quiet,), (new,) = new_partitions(broker, 1), new_partitions(broker, 1)
    send(producer, new, 1)
    waits = {"fetch_max_wait_ms": 200_000, "request_timeout_ms": 250_000}
    reading = Reading(open_reader(proxy.bootstrap, **waits), quiet)
    reading.until(lambda: proxy.requests()["Fetch"])
    reading.reader.move([], {new: 0})
    reading.expect(new, [0])
    send(producer, new, 1)
    reading.expect(new, [0, 1])
    send(producer, quiet, 1)
    reading.expect(quiet, [0])
    send(producer, new, 1)
    reading.expect(new, [0, 1, 2])


@kafka_python
def test_a_prepared_reader_needs_only_a_fetch(proxy, broker, producer, open_reader):
    (partition,) = new_partitions(broker, 1)
    send(producer, partition, 1)
    reading = Reading(open_reader(proxy.bootstrap))
    reading.reader.prepare([partition.topic])
    reading.until(lambda: proxy.connections() == 3)  # Bootstrap, metadata and fetches.
    before = proxy.requests()["Metadata"]
    reading.reader.move([], {partition: 0})
    reading.expect(partition, [0])
    assert (proxy.connections(), proxy.requests()["Metadata"]) == (3, before)


@kafka_python
def test_an_address_that_accepts_and_closes_is_tried_ever_less_often(
    proxy, broker, producer, open_reader, caplog
):
    (partition,) = new_partitions(broker, 1)
    send(producer, partition, 1)
    reading = Reading(open_reader(proxy.bootstrap), partition)
    reading.expect(partition, [0])
    before, started = proxy.connections(), time.monotonic()
    proxy.accept_and_close()
    reading.during(2)
    tries, lines = proxy.connections() - before, len(caplog.records)
    allowed = 14 + time.monotonic() - started
    assert 0 < tries < allowed
    assert lines < 6 * allowed
    proxy.heal()
    send(producer, partition, 1)
    reading.expect(partition, [0, 1])


def test_reading_goes_on_when_every_broker_has_a_new_address(proxy, broker, producer, open_reader):
    (partition,) = new_partitions(broker, 1)
    send(producer, partition, 1)
    reading = Reading(open_reader(proxy.bootstrap), partition)
    reading.expect(partition, [0])
    proxy.move_brokers()
    send(producer, partition, 1)
    reading.expect(partition, [0, 1])


@kafka_python
def test_a_deleted_topic_stays_deleted_and_is_not_logged(broker, producer, open_reader, caplog):
    (partition,) = new_partitions(broker, 1)
    send(producer, partition, 1)
    producer.close()
    reading = Reading(open_reader(broker.bootstrap), partition)
    reading.expect(partition, [0])
    broker.delete_topic(partition.topic)
    caplog.clear()
    reading.during(1.5)
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []
    with broker.admin() as admin:
        assert partition.topic not in admin.list_topics()


@kafka_python
@pytest.mark.parametrize(
    "fault",
    [
        {"error_code": errors.NotLeaderForPartitionError.errno},
        {"error_code": errors.UnknownError.errno},
        {"error_code": errors.FetchSessionIdNotFoundError.errno},
        {"throttle_time_ms": 100},
        {"session_id": 0},
        {"preferred_read_replica": 0},
        {"preferred_read_replica": 77},
    ],
    ids=str,
)
def test_a_passing_fault_of_a_fetch_is_ridden_out(proxy, broker, producer, open_reader, fault):
    (partition,) = new_partitions(broker, 1)
    reading = Reading(open_reader(proxy.bootstrap), partition)
    for count in (1, 2, 3):
        send(producer, partition, 1)
        reading.expect(partition, range(count))
        proxy.edit_replies("Fetch", 2, **fault)
    assert (reading.invalid, reading.errors) == (set(), [])


@kafka_python
def test_read_committed_can_be_turned_on(broker, open_reader):
    (partition,) = new_partitions(broker, 1)
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("id")}
    producer = confluent_kafka.Producer(settings)
    producer.init_transactions(60)
    for end in (producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        send(producer, partition, 1)
        end()
    reading = Reading(open_reader(broker.bootstrap), partition)
    reading.expect(partition, [0, 2])
    reading.reader.read_committed()
    reading.reader.move([partition], {partition: 0})
    reading.expect(partition, [0, 2, 2])
