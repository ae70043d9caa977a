"""What virtual time cannot show: real producers' refusals, a real database, and a real clock."""

import threading
from collections import Counter

import confluent_kafka
import pytest
import sqlalchemy as sa
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from assignors import Batch
from assignors.sql import ProcessedRecords
from tests.consumer.support import place, stop
from tests.consumer.test_processed_failures import cut
from tests.support.broker import free_port, unique

either_guarantee = pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])


def producer_for(group, delivery):
    name = unique("producer") if delivery == "exactly-once" else None
    if group.client == "confluent":
        config = {"bootstrap.servers": group.broker.bootstrap, "log_level": 0}
        config |= {"transactional.id": name} if name else {"enable.idempotence": True}
        return confluent_kafka.Producer(config)
    made = KafkaProducer(bootstrap_servers=group.broker.bootstrap, transactional_id=name)
    group.callback(made.close, timeout=1)
    return made


def read(group, topic):
    partition, records = TopicPartition(topic, 0), []
    consumer = KafkaConsumer(
        bootstrap_servers=group.broker.bootstrap,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=50,
    )
    group.callback(consumer.close)
    consumer.assign([partition])

    def has_read_all():
        records.extend(consumer.poll(50).get(partition, ()))
        return consumer.position(partition) >= consumer.end_offsets([partition])[partition]

    group.wait(has_read_all)
    return records


def too_large_for(bad, topic):
    def handle(record, out):
        size = 20_000 if place(record) in bad else 0
        out.send(topic, bytes(size), repr(place(record)).encode())

    return handle


@either_guarantee
def test_outputs_that_the_broker_refuses_make_dead_letters(group, delivery):
    topic = group.broker.create_topic(1, configs={"max.message.bytes": "10000"})
    dead_topic, sent = group.broker.create_topic(1), group.send(5)
    bad = [sent[1], sent[3], sent[12]]
    consumer = group.start(
        too_large_for(bad, topic),
        delivery=delivery,
        output=producer_for(group, delivery),
        dead_letter=dead_topic,
    )
    group.wait_until_committed()
    stop(consumer)
    written = Counter(record.key.decode() for record in read(group, topic))
    dead = Counter(
        (group.topic, int(headers["dead-letter.partition"]), int(headers["dead-letter.offset"]))
        for headers in (dict(record.headers) for record in read(group, dead_topic))
    )
    assert sorted(dead) == bad and written.keys() == {repr(at) for at in sent if at not in bad}
    assert delivery == "at-least-once" or written.total() + dead.total() == len(sent)


@either_guarantee
def test_without_a_dead_letter_the_refusal_names_its_record(group, delivery):
    topic = group.broker.create_topic(1, configs={"max.message.bytes": "10000"})
    bad = group.send(5)[7]
    how = {"delivery": delivery, "output": producer_for(group, delivery)}
    error = group.start(too_large_for([bad], topic), **how).outcome.exception(90)
    assert error.record_position == bad and "large" in repr(error).lower()
    assert group.committed().get(bad[:2], 0) <= bad[2]


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_batch_of_thousands_of_keys_begins_however_long_it_took_to_collect(group, concurrency):
    producer = confluent_kafka.Producer({"bootstrap.servers": group.broker.bootstrap})
    for n in range(3200):
        producer.produce(group.topic, b"", b"%d" % n, partition=n % 4)
    producer.flush()
    sizes = []
    how = {"batch": Batch(3200, max_wait=60), "order_by": "key", "concurrency": concurrency}
    group.start(lambda records: sizes.append(len(records)), **how)
    group.wait(lambda: sizes, timeout=30)
    assert sizes == [3200]


@pytest.fixture
def engine(postgres):
    made = sa.create_engine(postgres.new_database())
    with made.begin() as connection:
        connection.exec_driver_sql("create table account (id integer primary key, n integer)")
        connection.exec_driver_sql("insert into account values (0, 0), (1, 0)")
        connection.exec_driver_sql(
            "create table card (owner integer references account deferrable initially deferred)"
        )
    yield made
    made.dispose()


def apply(rig, engine, handler, **how):
    """Returns the dead letters, and the balances."""
    dead = []
    consumer = rig.start(
        handler,
        delivery="effectively-once",
        processed=ProcessedRecords(engine),
        dead_letter=lambda record, error: dead.append(place(record)),
        **how,
    )
    rig.wait_until_committed()
    stop(consumer)
    with engine.connect() as connection:
        return dead, connection.exec_driver_sql("select n from account").scalars().all()


def credit(connection, *accounts):
    for account in accounts:
        connection.exec_driver_sql(f"update account set n = n + 1 where id = {account}")


def test_a_deadlock_makes_no_dead_letter(rig, engine):
    both_locked, calls = threading.Barrier(2, timeout=60), Counter()

    def transfer(record, connection):
        calls[record.partition] += 1
        connection.exec_driver_sql("set local deadlock_timeout = 50")
        credit(connection, record.partition)
        if calls[record.partition] == 1:
            both_locked.wait()
        credit(connection, 1 - record.partition)

    rig.send(1, rig.partitions[:2])
    assert apply(rig, engine, transfer, concurrency=2) == ([], [2, 2])
    assert calls.total() > 2


def test_a_database_that_goes_and_comes_back_makes_no_dead_letter(rig, engine):
    closed, refusals_left, calls = free_port(), [], []

    @sa.event.listens_for(engine, "do_connect")
    def refuse_while_down(dialect, record, arguments, settings):
        if refusals_left:
            refusals_left.pop()
            return dialect.connect(*arguments, **settings | {"port": closed})
        return None

    def handle(record, connection):
        calls.append(record)
        if len(calls) == 3:
            cut(engine, connection)
            refusals_left.extend(range(6))
        credit(connection, 0, 1)

    rig.send(5)
    assert apply(rig, engine, handle) == ([], [20, 20]) and not refusals_left


@pytest.mark.parametrize("how", [{}, {"batch": Batch(20, max_wait=0.2)}], ids=str)
def test_a_deferred_constraint_makes_one(rig, engine, how):
    bad = rig.send(5)[7]

    def handle(given, connection):
        for record in given if how else [given]:
            credit(connection, 0, 1)
            connection.exec_driver_sql(f"insert into card values ({9 * (place(record) == bad)})")

    assert apply(rig, engine, handle, **how) == ([bad], [19, 19])
